from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxrepro.corpora.layouts.pipeline_parser import AudioSource, UnsupportedPipelineError, parse_pipeline


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("cat a.wav |", AudioSource("a.wav")),
        ("flac -cds 'my files/a|b.flac' |", AudioSource("my files/a|b.flac")),
        ("$KALDI_ROOT/tools/sph2pipe_v2.5/sph2pipe -f wav -p -c 2 a.sph |", AudioSource("a.sph", 1)),
        ("sph2pipe -f rif -t 1.5:4 a.sph|", AudioSource("a.sph", None, 1.5, 4)),
        (
            "sph2pipe a.sph -f wav -c 1 -p | ffmpeg -threads 1 -i pipe:0 -ar 8000 -f wav pipe:1 |",
            AudioSource("a.sph", 0),
        ),
        ("sph2pipe -p -c 2 a.sph | sox -R -t wav - -t wav - remix 1 rate -v 16k dither |", AudioSource("a.sph", 1)),
        ("sox a.mp3 -r 16000 -b16 -c 1 -e signed-integer -t wav - 2>/dev/null |", AudioSource("a.mp3")),
        (r"sox a\ b.wav -t wav - remix 2 trim 1 2 |", AudioSource("a b.wav", 1, 1, 3)),
        ("sox a.wav -t wav - trim 1:00 =1:30.5 trim 10 |", AudioSource("a.wav", None, 70, 90.5)),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -ac 1 -|", AudioSource("a.m4a")),
        ("ffmpeg -ss 10 -i a.mp4 -to 3 -map_channel 0.0.1 -f wav - |", AudioSource("a.mp4", 1, 10, 13)),
        ("ffmpeg -i a.mp4 -ss 2 -to 3 -af 'pan=mono|c0=c0' -f wav - |", AudioSource("a.mp4", 0, 2, 3)),
        ("ffmpeg -i a.mp4 -t 3 -ss 2 -f wav - |", AudioSource("a.mp4", None, 2, 5)),
    ],
)
def test_pipeline_gives_its_file_channel_and_span(pipeline, expected):
    assert parse_pipeline(pipeline) == expected


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("flac -cds a.flac | sox -t wav - -t wav - speed 0.9 |", "sox: 'speed 0.9' would change"),
        ("sox --vol 1.3 a.wav -t wav - |", "'--vol'"),
        ("sox -r 8000 a.wav -t wav - |", "'-r 8000'"),
        ("sox -t raw a.pcm -t wav - |", "'-t raw'"),
        ("sox a.wav -t wav - trim 8000s |", "'8000s' is not a time"),
        ("sox a.wav -t wav - trim 0 1 2 1 |", "'trim 0 1 2 1'"),
        ("sox a.wav -t wav - remix 1,2 |", "'remix 1,2'"),
        ("sox a.wav b.wav -t wav - |", "'b.wav' is a second file"),
        ("cat a.wav b.wav |", "second file"),
        ("flac -cd --skip=100 a.flac |", "'--skip=100'"),
        ("ffmpeg -i a.wav -af atempo=2 -f wav - |", "'-af atempo=2'"),
        ("ffmpeg -f s16le -i a.pcm -f wav - |", "'-f'"),
        ("wav-reverberate --impulse-response=r.wav a.wav - |", "'wav-reverberate' is not one of"),
        ("cat a.wav; cat b.wav |", "shell syntax"),
        ("cat $DATA/a.wav |", "shell variable"),
        ("cat 'a.wav |", "unmatched quotation mark"),
        ("sox a.wav |", "an argument is missing"),
        ("cat - |", "no input file"),
    ],
)
def test_pipeline_that_changes_the_audio_is_refused_with_its_cause(pipeline, cause):
    with pytest.raises(UnsupportedPipelineError, match=cause):
        parse_pipeline(pipeline)


WORDS = "sox ffmpeg sph2pipe flac cat | - -t -c -i -ss -r -f wav a.wav 1 2:3 =4 trim remix ' \\ '' --rate"


@given(st.sampled_from(WORDS.split()[:5]), st.lists(st.sampled_from(WORDS.split()), max_size=8))
def test_any_pipeline_is_parsed_or_refused(program, words):
    with suppress(UnsupportedPipelineError):
        assert parse_pipeline(" ".join([program, *words])).path
