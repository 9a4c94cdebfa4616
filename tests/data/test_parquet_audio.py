"""Recordings embedded in a Parquet file."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.utils.audio import generate_white_noise
from voxrepro import UserError
from voxrepro.data.audio import read_audio, write_audio
from voxrepro.data.audio_paths import format_parquet_audio_path, resolve_audio_file


@pytest.fixture(name="clip_paths")
def write_parquet_file(tmp_path):
    paths = [tmp_path / f"{index}.{suffix}" for index, suffix in enumerate(["wav", "flac", "mp3"])]
    for index, path in enumerate(paths):
        write_audio(path, generate_white_noise(0.5, seed=index))
    contents = [*(path.read_bytes() for path in paths), None]
    columns = {"audio": [{"bytes": content, "path": "x"} for content in contents], "raw/#": contents, "text": [*"abcd"]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=2)
    return paths


@pytest.mark.parametrize("column", ["audio", "raw/#"])
def test_rows_are_read_in_any_order_after_one_pass(tmp_path, monkeypatch, clip_paths, column):
    for index in (2, 0, 1):
        path = tmp_path / format_parquet_audio_path("a.parquet", column, index)
        assert read_audio(path, 0.1, 0.4).tobytes() == read_audio(clip_paths[index], 0.1, 0.4).tobytes()
        assert resolve_audio_file(path) == tmp_path / "a.parquet"
        monkeypatch.setattr(pq, "ParquetFile", None)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.parquet#column=audio&row=3", "is not audio"),
        ("a.parquet#column=audio&row=4", "has 4 rows"),
        ("a.parquet#column=text&row=0", "column of audio bytes"),
        ("a.parquet#column=sound&row=0", "column of audio bytes"),
        ("0.wav#column=audio&row=0", "column of audio bytes"),
    ],
)
def test_cell_without_audio_is_rejected(tmp_path, clip_paths, name, cause):
    with pytest.raises(UserError, match=f"{name} .*{cause}"):
        read_audio(tmp_path / name)
