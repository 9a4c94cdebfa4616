"""Reading NIST SPHERE files, with and without shorten compression."""

import hashlib
import json
import os

import numpy as np
import pytest

from voxrepro import UserError
from voxrepro.data import audio
from voxrepro.data.audio import read_audio


def test_every_sphere_encoding_matches_sph2pipe(shared_data, monkeypatch):
    sample_rates = []

    def skip_resampling(waveform, sample_rate):
        sample_rates.append(sample_rate)
        return waveform

    monkeypatch.setattr(audio, "resample_waveform", skip_resampling)
    expected_by_name = json.loads((shared_data / "sphere/expected.json").read_text())
    assert len(expected_by_name) >= 13
    for name, expected in expected_by_name.items():
        path = shared_data / "sphere" / name
        samples = np.stack([read_audio(path, channel=channel) for channel in range(expected["channels"])], axis=1)
        assert sample_rates[-1] == expected["rate"]
        assert len(samples) == expected["frames"]
        assert hashlib.md5((samples * 32768).astype("<i2").tobytes()).hexdigest() == expected["md5_s16le_interleaved"]


def test_shorten_file_is_decoded_once_until_it_changes(tmp_path, shared_data, monkeypatch):
    path = tmp_path / "call.sph"
    path.write_bytes((shared_data / "sphere/123_2ulaw_shn.sph").read_bytes())
    expected = read_audio(shared_data / "sphere/123_2ulaw.sph", 0.5, 1.0, channel=1)
    np.testing.assert_array_equal(read_audio(path, 0.5, 1.0, channel=1, use_cache=True), expected)
    with monkeypatch.context() as patch:
        patch.setattr("desphere.transcode_bytes", None)
        np.testing.assert_array_equal(read_audio(path, 0.5, 1.0, channel=1, use_cache=True), expected)
    os.truncate(path, 9000)
    with pytest.raises(UserError, match=r"call\.sph is damaged"):
        read_audio(path)


def test_shorten_file_over_the_size_limit_is_rejected(tmp_path, shared_data):
    path = tmp_path / "call.sph"
    path.write_bytes((shared_data / "sphere/123_2ulaw_shn.sph").read_bytes())
    os.truncate(path, 2**26 + 1)
    with pytest.raises(UserError, match="limit of 64 MiB"):
        read_audio(path)
