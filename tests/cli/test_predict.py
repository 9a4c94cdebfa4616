"""The output of the `predict` command."""

import io
import json
from types import SimpleNamespace

import av
import pytest
import typer

from voxrepro import UserError
from voxrepro.cli.predict import run_predict
from voxrepro.cli.transcript_files import OutputFormat, format_transcript


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_redirected_output_is_utf8_without_escapes(monkeypatch, encoding):
    prediction = {"file": "caf\udce9.wav", "text": "서울 łódź 👍"}  # a file name that is not UTF-8 has a surrogate
    predictor = SimpleNamespace(predict_many=lambda *_, **__: [prediction], takes_text=False)
    monkeypatch.setattr("voxrepro.load", lambda *_, **__: predictor)
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), encoding))
    with pytest.raises(typer.Exit):
        run_predict("model", ["clips"])
    assert prediction["text"].encode() in stdout.buffer.getvalue()
    assert json.loads(stdout.buffer.getvalue()) == prediction


@pytest.fixture(name="recordings")
def create_recordings(tmp_path, monkeypatch):
    """Return a directory of recordings. The transcript of each is its file name, and bad.wav is unreadable."""

    def predict_many(paths, with_cues):
        for path in paths:
            cues = [{"start": 0.5, "end": 2.0, "text": path.name}]
            yield {"error": "unreadable"} if path.stem == "bad" else {"text": path.name, "cues": cues}

    predictor = SimpleNamespace(predict_many=predict_many, is_transcriber=True)
    monkeypatch.setattr("voxrepro.load", lambda *_, **__: predictor)
    (tmp_path / "in/day2").mkdir(parents=True)
    for name in ("a.wav", "a.flac", "bad.wav", "day2/a.wav"):
        (tmp_path / "in" / name).touch()
    return tmp_path / "in"


def test_each_recording_gets_its_own_file_and_none_is_replaced(tmp_path, recordings):
    options = {"output_format": OutputFormat.TXT, "output_directory": tmp_path / "out"}
    with pytest.raises(typer.Exit) as exit_info:
        run_predict("model", [str(recordings)], **options)
    assert exit_info.value.exit_code == 1
    contents = {str(path.relative_to(tmp_path / "out")): path.read_text() for path in tmp_path.rglob("*.txt")}
    assert contents == {"a.wav.txt": "a.wav\n", "a.flac.txt": "a.flac\n", "day2/a.txt": "a.wav\n"}

    (tmp_path / "out/a.flac.txt").unlink()
    with pytest.raises(UserError, match=r"a\.wav\.txt exists"):
        run_predict("model", [str(recordings)], **options)
    assert not (tmp_path / "out/a.flac.txt").exists()


def test_subtitles_of_only_one_recording_are_printed(recordings, capsys):
    with pytest.raises(typer.Exit):
        run_predict("model", [str(recordings / "a.wav")], output_format=OutputFormat.SRT)
    assert capsys.readouterr().out == "1\n00:00:00,500 --> 00:00:02,000\na.wav\n\n"
    with pytest.raises(UserError, match="each of the 4 recordings"):
        run_predict("model", [str(recordings)], output_format=OutputFormat.SRT)


@pytest.mark.parametrize("output_format", [OutputFormat.SRT, OutputFormat.VTT])
def test_ffmpeg_reads_the_times_and_takes_markup_as_text(tmp_path, output_format):
    texts = ["<i>R&D</i> --> é\x1b", "00:00:09,000 --> 00:00:10,000"]
    cues = [{"start": 59.9996, "end": 61.25, "text": texts[0]}, {"start": 3725.5, "end": 3727, "text": texts[1]}]
    path = tmp_path / f"talk.{output_format}"
    path.write_text(format_transcript({"cues": cues}, output_format), encoding="utf-8")
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        assert [(packet.pts, packet.duration) for packet in packets] == [(60_000, 1250), (3_725_500, 1500)]
        actual = [subtitle.dialogue.decode() for packet in packets for subtitle in packet.decode()]
    assert [text.replace("\N{WORD JOINER}", "") for text in actual] == [texts[0][:-1], texts[1]]
