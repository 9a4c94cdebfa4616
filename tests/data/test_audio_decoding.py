"""Files that are decoded in full: compressed formats, videos, concatenated files and WAVs with wrong sizes."""

import os
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro import UserError
from voxrepro.data import audio
from voxrepro.data.audio import read_audio, write_audio


def encode_click(path, codec, delay_seconds=0, video_seconds=0, options=None):
    """Write 1 s of faint noise at 48 kHz, with a click at 0.5 s."""
    samples = generate_white_noise(3) / 20
    samples[24_000] = 0.9
    with av.open(path, "w", container_options=options or {}) as container:
        video_stream = video_seconds and container.add_stream("mpeg4", rate=1, width=16, height=16)
        stream = container.add_stream(codec, rate=48000, layout="mono", options={"b": "96000"})
        for index in range(video_seconds):
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            picture.pts = index
            container.mux(video_stream.encode(picture))
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate = 48000
        frame.time_base = Fraction(1, 48000)
        frame.pts = delay_seconds * 48000
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def write_pcm_wav(path, waveform, data_size=None, suffix=b""):
    """Write a 16-bit WAV whose header declares `data_size` bytes, and return the samples that it contains."""
    pcm = (waveform * 32768).astype("<i2")
    data_size = pcm.nbytes if data_size is None else data_size
    fields = (b"RIFF", min(data_size + 36, 2**32 - 1), b"WAVEfmt ", 16, 1, 1, 16000, 32000, 2, 16, b"data", data_size)
    path.write_bytes(struct.pack("<4sI8sIHHIIHH4sI", *fields) + pcm.tobytes() + suffix)
    return pcm / np.float32(32768)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("m4a", "aac"),
        ("webm", "libopus"),
        ("opus", "libopus"),
        ("mp3", "libmp3lame"),
        ("m4a", "alac"),
        ("mka", "pcm_u8"),
    ],
)
def test_declared_encoder_delay_is_removed_and_segments_are_exact(tmp_path, suffix, codec):
    path = encode_click(tmp_path / f"a.{suffix}", codec)
    waveform = read_audio(path)
    assert (len(waveform), waveform.argmax()) == (16000, 8000)
    assert 0.2 < waveform.max() < 0.4  # a third of the click's spectrum is below 8 kHz
    np.testing.assert_array_equal(read_audio(path, 0.25, 0.75), waveform[4000:12_000])


@pytest.mark.parametrize(("suffix", "codec"), [("aac", "aac"), ("wma", "wmav2")])
def test_undeclared_encoder_delay_is_under_50_ms(tmp_path, suffix, codec):
    assert read_audio(encode_click(tmp_path / f"a.{suffix}", codec)).argmax() == pytest.approx(8000, abs=800)


def test_amr_file_is_read(tmp_path):
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 50)  # frames of 20 ms
    assert len(read_audio(tmp_path / "a.amr")) == 16000


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_audio_track_is_aligned_with_its_video(tmp_path, suffix):
    path = encode_click(tmp_path / f"a.{suffix}", "aac", delay_seconds=1, video_seconds=4)
    assert read_audio(path).argmax() == pytest.approx(24_000, abs=16)  # timestamps are in milliseconds


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32"])
def test_segment_of_an_unseekable_wav_is_read(tmp_path, subtype):
    samples = np.concatenate([np.zeros(8000), generate_sine_wave(440, 1, 8000)])
    soundfile.write(tmp_path / "a.wav", samples, 8000, subtype)
    segment = read_audio(tmp_path / "a.wav", 1.25, 1.75)
    assert np.corrcoef(segment, generate_sine_wave(440, 0.5))[0, 1] > 0.95


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff"])
def test_concatenated_files_of_different_formats_are_read_in_full(tmp_path, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in ("first", "second", "joined")]
    soundfile.write(paths[0], generate_white_noise(1), 16000)
    soundfile.write(paths[1], np.stack([generate_sine_wave(440, 0.5, 44100)] * 2, axis=1), 44100)
    paths[2].write_bytes(paths[0].read_bytes() + paths[1].read_bytes())
    expected = np.concatenate([read_audio(paths[0]), read_audio(paths[1])])
    assert len(expected) == 24_000
    np.testing.assert_allclose(read_audio(paths[2]), expected, atol=1e-6)
    np.testing.assert_allclose(read_audio(paths[2], 0.5, 1.25), expected[8000:20_000], atol=1e-6)


@pytest.mark.parametrize(("suffix", "codec"), [("m4a", "aac"), ("webm", "libopus"), ("mp3", "libmp3lame")])
def test_concatenated_containers_are_read_in_full(tmp_path, suffix, codec):
    path = encode_click(tmp_path / f"a.{suffix}", codec)
    expected = np.tile(read_audio(path), 2)
    path.write_bytes(2 * path.read_bytes())
    np.testing.assert_allclose(read_audio(path), expected, atol=0.01)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(
    data_size=st.sampled_from([0, 2**31 - 1, 2**32 - 1]) | st.integers(1, 15_000).map(lambda count: 2 * count),
    is_silent_at_first=st.booleans(),
)
def test_wav_with_an_understated_or_placeholder_size_is_read_in_full(tmp_path, data_size, is_silent_at_first):
    waveform = generate_white_noise(1)
    waveform[: 8000 * is_silent_at_first] = 0
    expected = write_pcm_wav(tmp_path / "a.wav", waveform, data_size)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav"), expected)


@pytest.mark.parametrize(
    "suffix", [b"LIST\x88\x13\0\0" + bytes(5000), b"ID3\3\0\0\0\0\x27\x08" + bytes(5000), b"TAG" + bytes(125)], ids=len
)
def test_metadata_after_the_samples_of_a_wav_is_not_audio(tmp_path, suffix):
    expected = write_pcm_wav(tmp_path / "a.wav", generate_white_noise(1), suffix=suffix)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav"), expected)


def test_wav_with_metadata_and_no_samples_is_rejected(tmp_path):
    write_pcm_wav(tmp_path / "a.wav", np.zeros(0), suffix=b"LIST\x88\x13\0\0" + bytes(5000))
    with pytest.raises(UserError, match="contains no samples"):
        read_audio(tmp_path / "a.wav")


def test_wav_may_overstate_its_length_by_a_tenth_of_a_second(tmp_path):
    expected = write_pcm_wav(tmp_path / "a.wav", generate_white_noise(1), data_size=2 * 17_500)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav"), expected)
    write_pcm_wav(tmp_path / "a.wav", generate_white_noise(1), data_size=2 * 17_700)
    with pytest.raises(UserError, match=r"truncated: it contains 1\.00 of the 1\.11 s"):
        read_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("order", [1, -1])  # the first frame's bitrate gives too short, or too long, an estimate
@pytest.mark.parametrize("bitrate_mode", ["CONSTANT", "VARIABLE"])
def test_mp3_with_a_large_tag_and_no_declared_length_is_read_in_full(tmp_path, bitrate_mode, order):
    path = tmp_path / "a.mp3"
    waveform = np.concatenate([3 * generate_white_noise(0.5), generate_sine_wave(440, 1.5) / 30][::order])
    soundfile.write(path, waveform, 16000, bitrate_mode=bitrate_mode, compression_level=0.3)
    content = path.read_bytes()
    tag = b"ID3\3\0\0\0\1\0\0" + np.random.default_rng(0).bytes(2**14)
    path.write_bytes(tag + content[content.index(content[:2], 150) :])  # without the Xing frame
    assert 32_000 <= len(read_audio(path)) < 34_500  # with the encoder's delay and padding


def test_flac_without_a_declared_length_is_read_in_full(tmp_path):
    path = tmp_path / "a.flac"
    write_audio(path, generate_white_noise(1))
    expected = read_audio(path)
    content = path.read_bytes()
    path.write_bytes(content[:22] + bytes(4) + content[26:])  # the sample count in STREAMINFO
    np.testing.assert_array_equal(read_audio(path), expected)


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        ("m4a", "aac", {}),
        ("m4a", "aac", {"movflags": "faststart"}),
        ("webm", "libopus", {}),
        ("aac", "aac", {}),
        ("wma", "wmav2", {}),
        ("avi", "libmp3lame", {}),
        ("oga", "flac", {}),
    ],
)
def test_truncated_container_is_rejected(tmp_path, suffix, codec, options):
    path = encode_click(tmp_path / f"a.{suffix}", codec, options=options)
    assert len(read_audio(path)) > 15_000
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(UserError, match=rf"a\.{suffix} is (damaged|truncated)"):
        read_audio(path)


@pytest.mark.parametrize(
    "content",
    ["ffconcat version 1.0\nfile a.aac\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.aac\n#EXT-X-ENDLIST\n"],
    ids=["concat", "hls"],
)
def test_playlist_is_not_followed(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    encode_click(tmp_path / "a.aac", "aac")
    (tmp_path / "list.m3u8").write_text(content)
    with pytest.raises(UserError, match="is not audio"):
        read_audio(tmp_path / "list.m3u8")


def test_decoding_stops_at_the_duration_limit(tmp_path):
    path = encode_click(tmp_path / "a.aac", "aac")
    path.write_bytes(600 * path.read_bytes())
    tracemalloc.start()
    with pytest.raises(UserError, match=r"lasts at least 3\d\.\d s, and the limit is 30 s"):
        read_audio(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**24  # all of its samples would take 115 MB


@pytest.fixture(name="decoded_paths")
def record_decoded_paths(monkeypatch):
    paths = []
    write_samples = audio.write_decoded_samples
    monkeypatch.setattr(
        audio, "write_decoded_samples", lambda path, *arguments: paths.append(path) or write_samples(path, *arguments)
    )
    return paths


def test_file_is_decoded_once_by_concurrent_readers_until_it_changes(tmp_path, cache_directory, decoded_paths):
    path = encode_click(tmp_path / "a.m4a", "aac")
    with ThreadPoolExecutor(4) as pool:
        segments = list(pool.map(lambda index: read_audio(path, index / 4, (index + 1) / 4, use_cache=True), range(4)))
    assert np.concatenate(segments).argmax() == 8000
    assert decoded_paths == [path]
    assert (cache_directory / "decoded").stat().st_mode & 0o777 == 0o700
    write_audio(tmp_path / "b.ogg", generate_white_noise(0.5))
    (tmp_path / "b.ogg").replace(path)
    assert len(read_audio(path, use_cache=True)) == 8000


def test_no_copy_is_stored_by_default(tmp_path, cache_directory):
    read_audio(encode_click(tmp_path / "a.m4a", "aac"))
    assert not cache_directory.exists()


def test_file_is_decoded_once_if_the_cache_is_unwritable(tmp_path, cache_directory, decoded_paths):
    cache_directory.touch()
    path = encode_click(tmp_path / "a.m4a", "aac")
    assert [read_audio(path, start, 1, use_cache=True).argmax() for start in (0, 0.25)] == [8000, 4000]
    assert decoded_paths == [path]
