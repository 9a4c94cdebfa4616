"""Standard input: the `listen` command, and `predict -`."""

import io
import json
import os
import sys
import threading
from types import SimpleNamespace

import pytest
import soundfile
import soxr
import typer

from tests.utils.spoken_orders import build_marker_predictor, list_fillers, synthesize_script
from voxrepro import UserError
from voxrepro.cli.listen import run_listen
from voxrepro.cli.predict import run_predict
from voxrepro.cli.transcript_files import OutputFormat


@pytest.fixture(autouse=True)
def use_marker_predictor(monkeypatch):
    monkeypatch.setattr("voxrepro.load", lambda name, **_: build_marker_predictor(is_transcriber=name == "transcriber"))


def set_stdin(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))


def encode_orders(file_format, sample_rate=16000, subtype="PCM_16"):
    waveform, _ = synthesize_script(0.5, "bring me small latte", 1, "bring me large mocha")
    buffer = io.BytesIO()
    soundfile.write(buffer, soxr.resample(waveform, 16000, sample_rate), sample_rate, subtype, format=file_format)
    return buffer.getvalue()


def parse_output(capsys):
    return list(map(json.loads, capsys.readouterr().out.splitlines()))


@pytest.mark.parametrize(("file_format", "options"), [("RAW", {"sample_rate": 48000}), ("WAV", {})])
def test_listen_prints_a_line_for_each_command(monkeypatch, capsys, file_format, options):
    set_stdin(monkeypatch, encode_orders(file_format, 48000))
    run_listen("model", **options)
    predictions = parse_output(capsys)
    assert list_fillers(predictions) == ["small latte", "large mocha"]
    assert [each["start"] for each in predictions] == pytest.approx([0.5, 3.3], abs=0.2)


def test_listen_prints_a_command_before_its_input_ends(monkeypatch):
    stdin_descriptor, input_descriptor = os.pipe()
    output_descriptor, stdout_descriptor = os.pipe()
    with (
        os.fdopen(stdin_descriptor) as stdin,
        os.fdopen(stdout_descriptor, "w") as stdout,
        os.fdopen(output_descriptor) as output,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", stdout)
        thread = threading.Thread(target=run_listen, args=("model",), daemon=True)
        thread.start()
        with os.fdopen(input_descriptor, "wb") as input_file:
            input_file.write(encode_orders("RAW")[: 2 * 52_000 + 1])
            input_file.flush()
            assert list_fillers([json.loads(output.readline())]) == ["small latte"]
        thread.join()


@pytest.mark.parametrize(
    ("file_format", "subtype", "message"),
    [
        *((file_format, "PCM_16", "an encoded file") for file_format in ("FLAC", "RF64", "CAF", "NIST", "AU", "W64")),
        ("WAV", "PCM_24", "24 bits"),
        ("WAV", "FLOAT", "not PCM"),
    ],
)
def test_listen_rejects_another_encoding(monkeypatch, file_format, subtype, message):
    set_stdin(monkeypatch, encode_orders(file_format, subtype=subtype))
    with pytest.raises(UserError, match=message):
        run_listen("model")


def test_listen_rejects_mp4_and_a_closed_input(monkeypatch):
    set_stdin(monkeypatch, b"\0\0\0\x1cftypM4A " + bytes(99))
    with pytest.raises(UserError, match="an encoded file"):
        run_listen("model")
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(UserError, match="is closed"):
        run_listen("model")


def test_predict_reads_an_audio_file_from_standard_input(monkeypatch, capsys):
    set_stdin(monkeypatch, encode_orders("FLAC"))
    with pytest.raises(typer.Exit):
        run_predict("model", ["-"])
    [prediction] = parse_output(capsys)
    assert list_fillers(prediction["segments"]) == ["small latte", "large mocha"]

    set_stdin(monkeypatch, encode_orders("FLAC"))
    with pytest.raises(typer.Exit):
        run_predict("transcriber", ["-"], output_format=OutputFormat.TXT)
    assert capsys.readouterr().out == "bring me small latte bring me large mocha\n"


@pytest.fixture
def use_text_predictor(monkeypatch):
    predictor = SimpleNamespace(takes_text=True, predict_texts=lambda texts, _: [{"sentence": text} for text in texts])
    monkeypatch.setattr("voxrepro.load", lambda *_, **__: predictor)


@pytest.mark.usefixtures("use_text_predictor")
def test_text_model_reads_a_sentence_from_each_line(tmp_path, monkeypatch, capsys):
    content = "\ufeffcafé\r\n \r\ndim it".encode()
    (path := tmp_path / "sentences.txt").write_bytes(content)
    set_stdin(monkeypatch, content)
    with pytest.raises(typer.Exit):
        run_predict("model", [str(path), "-"])
    assert parse_output(capsys) == [
        {"sentence": sentence, "file": name, "line": line_number}
        for name in (str(path), "<stdin>")
        for line_number, sentence in ((1, "café"), (3, "dim it"))
    ]


@pytest.mark.usefixtures("use_text_predictor")
def test_text_model_rejects_audio_and_other_encodings(monkeypatch):
    for encoding in ("utf-16", "utf-16-le"):
        set_stdin(monkeypatch, "dim it".encode(encoding))
        with pytest.raises(UserError, match="not UTF-8"):
            run_predict("model", ["-"])
    with pytest.raises(UserError, match="takes text, not audio"):
        run_predict("model", ["order.wav"])
    with pytest.raises(UserError, match="voxrepro predict model -"):
        run_listen("model")


@pytest.mark.usefixtures("use_text_predictor")
@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot be read"), (b" \n", "is empty"), ("dim".encode("utf-16-le"), "not UTF-8")]
)
def test_invalid_file_of_sentences_gets_an_error_line(tmp_path, monkeypatch, capsys, content, message):
    path = tmp_path / "sentences.txt"
    if content:
        path.write_bytes(content)
    set_stdin(monkeypatch, b"dim it")
    with pytest.raises(typer.Exit) as raised:
        run_predict("model", [str(path), "-"])
    invalid, valid = parse_output(capsys)
    assert (raised.value.exit_code, invalid["file"], valid["sentence"]) == (1, str(path), "dim it")
    assert message in invalid["error"]
