import pytest

from tests.corpora.layouts.writers import generate_samples, write_samples, write_text
from voxrepro.corpora import get_format
from voxrepro.utils.errors import UserError


def read_cells(directory, files, columns=None):
    for name, text in files.items():
        write_text(directory / name, text)
    return [row.cells for row in get_format("kaldi").read_rows(directory, columns or {})]


def get_spans(rows):
    return [(float(row["start"] or 0), float(row["end"] or "inf"), row["channel"]) for row in rows]


def test_segments_are_relative_to_a_trimmed_recording(tmp_path):
    files = {"wav.scp": "r sox a.wav -t wav - trim 10 5 |", "segments": "u r 1 2\nv r 3 -1 1", "text": "v b\nu a"}
    rows = read_cells(tmp_path, files)
    assert get_spans(rows) == [(11, 12, ""), (13, 15, "1")]
    assert [row["text"] for row in rows] == ["a", "b"]


def test_sides_select_channels_only_in_stereo_files(tmp_path):
    write_samples(tmp_path / "call.wav", generate_samples(0, (4000, 2)))
    write_samples(tmp_path / "side.wav", generate_samples(1))
    files = {"wav.scp": "a call.wav\nb call.wav\nc side.wav", "text": "a x\nb y\nc z"}
    rows = read_cells(tmp_path, files | {"reco2file_and_channel": "a call A\nb call B\nc other B"})
    assert [row["channel"] for row in rows] == ["0", "1", ""]


def test_a_small_overshoot_is_truncated(tmp_path):
    write_samples(tmp_path / "a.wav", generate_samples(0, 16_000))
    files = {"wav.scp": "r a.wav", "segments": "u r 0.5 1.3\nv r 0.5 2\nw r 0 1", "text": "u a\nv b\nw c"}
    assert get_spans(read_cells(tmp_path, files)) == [(0.5, 1, ""), (0.5, 2, ""), (0, float("inf"), "")]


def test_the_recipe_directory_takes_precedence(tmp_path):
    for directory in (tmp_path, tmp_path / "data/train"):
        write_samples(directory / "a.wav", generate_samples(0))
    assert read_cells(tmp_path / "data/train", {"wav.scp": "u a.wav", "text": "u x"})[0]["audio"] == "../../a.wav"


def test_derived_directories_are_skipped(tmp_path):
    names = ("train", "train_nodev", "train_dev", "train_nodev_sp_hires", "eval2000")
    files = {f"data/{name}/{file}": f"{name} {name}.wav" for name in names for file in ("wav.scp", "text")}
    splits = {row["id"]: row["split"] for row in read_cells(tmp_path, files)}
    assert splits == {"train_nodev": "train", "train_dev": "valid", "eval2000": "test"}


def test_columns_name_files_and_placeholder_speakers_are_dropped(tmp_path):
    files = {"wav.scp": "u a.wav", "text": "u lights on", "utt2intent": "u on", "utt2spk": "u u"}
    [row] = read_cells(tmp_path, files, {"intent": "utt2intent"})
    assert (row["text"], row["intent"], row.get("speaker")) == ("lights on", "on", None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": "u a.wav\nu b.wav"}, r"wav.scp, line 2: the id 'u' is also on line 1\. Remove"),
        ({"wav.scp": "u a.wav\nv b.wav"}, r"wav.scp, line 2: the utterance 'v' is not in text\. Add"),
        ({"text": "u x\n\nv y"}, r"text, line 3: the utterance 'v' is not in wav.scp\. Add"),
        ({"wav.scp": "u"}, r"wav.scp, line 1: the id has no path"),
        ({"wav.scp": "u flac -cds a.flac"}, r"wav.scp, line 1: the command does not end in '\|'\. Add"),
        ({"wav.scp": "u audio.ark:17"}, r"wav.scp, line 1: .* Kaldi archive\. Extract"),
        ({"wav.scp": "u sox a.wav -t wav - speed 1.1 |"}, r"wav.scp, line 1: .*'speed 1.1'.* Save its output"),
        ({"segments": "u u 0,5 1"}, r"segments, line 1: 'u 0,5 1' is not a segment\. Write"),
        ({"segments": "u r 0 1"}, r"segments, line 1: the recording 'r' is not in wav.scp\. Add"),
        ({"reco2file_and_channel": "u a left"}, r"reco2file_and_channel, line 1: .* A or B"),
    ],
)
def test_malformed_file_is_named_with_its_line(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read_cells(tmp_path, {"wav.scp": "u a.wav", "text": "u x"} | files)


def test_a_command_is_never_run(tmp_path):
    with pytest.raises(UserError, match="never run"):
        read_cells(tmp_path, {"wav.scp": f"u touch {tmp_path}/marker |", "text": "u x"})
    assert not (tmp_path / "marker").exists()
