"""The download catalog, and corpus fingerprints."""

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import prepare_corpus, write_slurp_fixture
from voxrepro.corpora.fetch import list_downloads
from voxrepro.corpora.fingerprint import compute_fingerprint
from voxrepro.data.audio import write_audio


def test_text_input_downloads_only_the_listings():
    names = [remote_file.name for remote_file in list_downloads("slurp", "text")]
    assert names == ["train.jsonl", "train_synthetic.jsonl", "devel.jsonl", "test.jsonl"]


def test_replacement_of_equal_duration_changes_fingerprint_and_manifest(tmp_path):
    write_slurp_fixture(tmp_path)
    fingerprint = compute_fingerprint("slurp", tmp_path)
    training_utterances = prepare_corpus("slurp", tmp_path)["train"]
    assert compute_fingerprint("slurp", tmp_path) == fingerprint
    write_audio(tmp_path / "slurp_real" / "audio-0.flac", generate_white_noise(0.5, seed=9))
    assert compute_fingerprint("slurp", tmp_path) != fingerprint
    assert prepare_corpus("slurp", tmp_path)["train"] != training_utterances


def test_table_fingerprint_covers_the_table_and_only_its_current_recordings(tmp_path):
    table_path = tmp_path / "table.csv"
    edits = [("table.csv", "audio,intent\na,x"), ("a", "1"), ("table.csv", "audio,intent\nbb,x"), ("bb", "1")]
    fingerprints = []
    for name, content in edits:
        (tmp_path / name).write_text(content)
        fingerprints.append(compute_fingerprint("table", table_path))
    assert len(set(fingerprints)) == len(edits)
    (tmp_path / "a").write_text("22")
    assert compute_fingerprint("table", table_path) == fingerprints[-1]
