"""The roles of a table's columns, and the units of its times."""

import pytest

from voxrepro import UserError
from voxrepro.corpora.columns import parse_column_options
from voxrepro.corpora.reading import read_corpus


def read_utterance(directory, header, row, *options):
    (directory / "table.csv").write_text(f"{header}\n{row}\n", encoding="utf-8")
    splits = read_corpus([directory / "table.csv"], "audio", parse_column_options(options), default_split="test")
    return splits["test"][0]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("audio_filepath,transcript,speaker_id", "a.wav,hi,ann"),
        ("Path,Sentence,client_id", "a.wav,hi,ann"),
        ("wav,wrd,speakerId", "a.wav,hi,ann"),
        ("path,audio,sentence,text,speaker", "other.wav,a.wav,other,hi,ann"),
        ("file_name,path,transcription,raw_text,speaker", "other.wav,a.wav,hi,other,ann"),
        ("wav,path,text,speaker,category,dataset", "a.wav,a.wav,hi,ann,news,podcasts"),
    ],
)
def test_aliases_fill_the_roles(tmp_path, header, row):
    utterance = read_utterance(tmp_path, header, row)
    assert (utterance.audio, utterance.text, utterance.speaker, utterance.intent) == ("a.wav", "hi", "ann", "")


def test_column_option_selects_and_ignores_columns(tmp_path):
    options = ["audio=Where", "text=said", "slot.cupSize=size", "intent=", "start=from (ms)"]
    utterance = read_utterance(tmp_path, "where,said,text,size,label,from (ms)", "a.wav,hi,no,big,x,250", *options)
    assert (utterance.audio, utterance.text, utterance.intent, utterance.start) == ("a.wav", "hi", "", 0.25)
    assert utterance.entities == (("cupSize", "big"),)


@pytest.mark.parametrize("options", [["audio"], ["sound=x"], ["slot.=x"], ["text=a", "text=b"]])
def test_invalid_column_option_is_rejected(options):
    with pytest.raises(UserError, match="--column"):
        parse_column_options(options)


def test_column_option_must_name_a_column(tmp_path):
    with pytest.raises(UserError, match=r"no column 'who'.*Its columns are audio, text"):
        read_utterance(tmp_path, "audio,text", "a.wav,hi", "speaker=who")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("offset;duration", "61.1;1.4"),
        ("start;stop", "61,1;62,5"),
        ("begin;end_time", "01:01.1;0:01:02,500"),
        ("startTime (ms);end_ms", "61100;62500"),
        ("segment_start;duration_ms", "６１．１;1400"),  # noqa: RUF001
        ("start_sample;end_sample;sample_rate", "488800;500000;8000"),
        ("start;end;duration", "61.1;62.5;300"),
    ],
)
def test_segment_times_are_converted_to_seconds(tmp_path, header, row):
    utterance = read_utterance(tmp_path, f"audio;text;{header}", f"a.wav;hi;{row}")
    assert (utterance.start, utterance.end) == (61.1, 62.5)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("sentence;transcript", "a;b", "'sentence' and 'transcript' could both be the text"),
        ("text;start_frame", "hi;25", "'start_frame' seems to be a segment's start, in the unknown unit 'frame'"),
        ("text;start_sample", "hi;8000", "'start_sample' counts samples"),
        ("text;start;stop;duration", "hi;0;32000;2", "'stop' contains '32000'.*longer than its duration"),
        ("text;start;end", "hi;1,200;1,300", "',' could be a decimal or a thousands separator"),
        ("text;start;end", "hi;0,5;1.300", "'.' could be a decimal or a thousands separator"),
        ("text;is_valid", "hi;True", "'is_valid' contains 'True'. Write train, valid or test"),
        ("text;intent;ner_tags", "hi;go;O B-time", "'ner_tags' contains .* --column slots="),
    ],
)
def test_ambiguous_column_is_rejected(tmp_path, header, row, message):
    with pytest.raises(UserError, match=message):
        read_utterance(tmp_path, f"audio;{header}", f"a.wav;{row}")
