"""The types of input that `predict` takes, and how far `predict_many` reads ahead."""

import io
import json
import os
import re
import runpy
import threading
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from wsgiref.simple_server import make_server

import numpy as np
import pytest
import soundfile

from tests.utils.audio import generate_white_noise
from tests.utils.spoken_orders import build_marker_predictor, list_fillers, synthesize_script
from voxrepro import UserError
from voxrepro.data.audio import read_audio
from voxrepro.runtime.sources import get_source_name, load_waveform


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_bytes_open_files_and_dictionaries_equal_the_file(tmp_path, suffix):
    path = tmp_path / f"clip.{suffix}"
    soundfile.write(path, generate_white_noise(0.2).reshape(-1, 2), 22050)
    content = path.read_bytes()
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, content)
    os.close(write_descriptor)
    with path.open("rb") as file, os.fdopen(read_descriptor, "rb") as pipe:
        unnamed = [content, bytearray(content), io.BytesIO(content), pipe, {"bytes": content, "path": None}]
        unnamed.append({"bytes": bytearray(content)})
        named = [file, {"bytes": content, "path": str(path)}, {"bytes": None, "path": str(path)}]
        for source in unnamed + named:
            np.testing.assert_array_equal(load_waveform(source, 16000, 30), read_audio(path))
        assert list(map(get_source_name, unnamed + named)) == [None] * 6 + [str(path)] * 3


def test_decoded_hugging_face_audio_has_its_own_sample_rate():
    samples = generate_white_noise(0.5)
    decoder = SimpleNamespace(get_all_samples=lambda: SimpleNamespace(data=samples[None], sample_rate=8000))
    expected = load_waveform(samples, 8000, 30)
    assert len(expected) == 16000
    for source in (
        {"array": samples.tolist(), "sampling_rate": 8000, "path": "absent.wav"},
        {"array": list(samples), "sampling_rate": 8000},
        {"raw": samples, "sampling_rate": 8000},
        decoder,
    ):
        np.testing.assert_array_equal(load_waveform(source, 16000, 30), expected)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "<bytes> is"),
        (bytes(range(256)), "<bytes> is damaged or is not audio"),
        (io.BytesIO(), r"seek\(0\)"),
        (io.StringIO("RIFF"), "mode='rb'"),
        (io.BufferedWriter(io.BytesIO()), "cannot be read"),
        ({"array": [0.0] * 99, "sampling_rate": np.nan}, "at nan Hz"),
        ({"audio": {}}, r"row\['audio'\]"),
        ({"array": [0.0] * 99}, "sampling_rate"),
    ],
)
def test_invalid_source_is_an_error_that_names_the_cause(source, message):
    with pytest.raises(UserError, match=message):
        build_marker_predictor().predict(source)
    [prediction] = build_marker_predictor().predict_many(source)
    assert re.search(message, prediction["error"])


def test_endless_file_is_rejected(monkeypatch):
    monkeypatch.setattr("voxrepro.runtime.sources.MAX_ENCODED_BYTES", 2**21)
    with pytest.raises(UserError, match="exceeds the limit"):
        load_waveform(SimpleNamespace(read=bytes), 16000, 30)


@pytest.mark.parametrize(("batch_size", "max_lookahead"), [(None, 31), (1, 0)])
def test_predict_many_yields_after_one_input_and_reads_at_most_a_batch_ahead(batch_size, max_lookahead):
    read_indices = []

    def generate_sources():
        for index in range(100):
            read_indices.append(index)
            yield np.zeros(400)

    predictions = build_marker_predictor().predict_many(generate_sources(), batch_size=batch_size)
    lookaheads = [read_indices[-1] - index for index, _ in enumerate(predictions)]
    assert (len(lookaheads), lookaheads[0], max(lookaheads)) == (100, 0, max_lookahead)


def test_http_service_of_the_documentation(tmp_path, monkeypatch):
    documentation = (Path(__file__).parents[2] / "docs/streaming.md").read_text(encoding="utf-8")
    [source] = re.findall(r'```python\n("""python service.py.*?)```', documentation, re.DOTALL)
    (tmp_path / "service.py").write_text(source, encoding="utf-8")
    soundfile.write(tmp_path / "order.flac", synthesize_script(0.5, "bring me small latte", 0.5)[0], 16000)
    servers = []
    is_listening = threading.Event()

    def record_server(*arguments):
        servers.append(make_server(*arguments))
        is_listening.set()
        return servers[0]

    def send_request(body, **headers):
        connection = HTTPConnection(*servers[0].server_address, timeout=60)
        connection.request("POST", "/", body, headers)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    monkeypatch.setattr("wsgiref.simple_server.make_server", record_server)
    monkeypatch.setattr("voxrepro.load", lambda _: build_marker_predictor())
    monkeypatch.setattr("sys.argv", ["service.py", "model", "0"])
    thread = threading.Thread(target=runpy.run_path, args=(str(tmp_path / "service.py"), None, "__main__"), daemon=True)
    thread.start()
    assert is_listening.wait(60)
    try:
        assert send_request(b"not audio")[0] == 400
        assert send_request(None, **{"Content-Length": str(10**12)})[0] == 400
        status, prediction = send_request((tmp_path / "order.flac").read_bytes())
        assert (status, list_fillers([prediction])) == (200, ["small latte"])
    finally:
        servers[0].shutdown()
        thread.join()
