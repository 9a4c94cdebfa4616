"""The TIMIT loader."""

import shutil

import pytest

from tests.utils.corpus_fixtures import prepare_corpus, write_timit_fixture
from voxrepro import UserError
from voxrepro.corpora import detect_format
from voxrepro.corpora.timit import FORMAT
from voxrepro.data.manifest import read_manifest, write_manifest
from voxrepro.data.timit_phones import fold_phones


def test_splits_have_the_standard_speakers_and_no_sa_sentences(tmp_path):
    splits = prepare_corpus("timit", write_timit_fixture(tmp_path))
    assert {split: [utterance.id for utterance in utterances] for split, utterances in splits.items()} == {
        "train": ["TRAIN/DR1/FCJF0/SI0.WAV", "TRAIN/DR1/FCJF0/SX0.WAV"],
        "valid": ["TEST/DR1/FAKS0/SI1.WAV", "TEST/DR1/FAKS0/SX1.WAV"],
        "test": ["TEST/DR1/MDAB0/SI2.WAV", "TEST/DR1/MDAB0/SX2.WAV"],
    }


def test_nonstandard_split_sizes_log_a_warning(tmp_path, caplog):
    prepare_corpus("timit", write_timit_fixture(tmp_path))
    assert "has 2, 2 and 2 training, development and core test utterances, where TIMIT has 3,696" in caplog.text


def test_all_layout_variants_give_identical_manifests(tmp_path):
    write_timit_fixture(tmp_path / "upper")
    write_timit_fixture(tmp_path / "lower", str.lower)
    write_timit_fixture(tmp_path / "nested/data/test/raw/TIMIT")
    write_timit_fixture(tmp_path / "training/train", has_riff_copies=True)
    write_timit_fixture(tmp_path / "two copies/data", has_riff_copies=True)
    write_timit_fixture(tmp_path / "two copies/data/lisa/timit", str.lower)
    for listing_name in ("train_data.csv", "test_data.csv"):
        (tmp_path / "two copies" / listing_name).write_text("index,test_or_train,filename\n")
    for sphere_path in write_timit_fixture(tmp_path / "only riff", has_riff_copies=True).rglob("*.WAV"):
        sphere_path.rename(sphere_path.with_name(f"._{sphere_path.name}"))

    distinct_manifests = set()
    for corpus_path in list(tmp_path.iterdir()):
        assert detect_format(corpus_path) == "timit"
        for split, utterances in prepare_corpus("timit", corpus_path).items():
            manifest_path = corpus_path / f"{split}.parquet"
            write_manifest(manifest_path, utterances, FORMAT.has_variable_paths)
            distinct_manifests.add((split, manifest_path.read_bytes()))
            sample_counts = [len(utterance.read_waveform(corpus_path)) for utterance in read_manifest(manifest_path)]
            assert sample_counts == [4800, 4800]
    assert len(distinct_manifests) == 3


def test_public_utterance_has_the_expected_words_phones_and_times(tmp_path, shared_data):
    speaker_directory = write_timit_fixture(tmp_path) / "TEST/DR1/MDAB0"
    for suffix in ("wav", "phn", "wrd"):
        shutil.copy(shared_data / f"timit-sample/LDC93S1.{suffix}", speaker_directory / f"SI1.{suffix.upper()}")
    utterance = prepare_corpus("timit", tmp_path)["test"][0]
    assert fold_phones(utterance.phones, 39) == (
        "sil sh ih hh eh sil jh ih sil d ah sil k s uw n sil g r ih s ih w aa sh sil w aa dx er aa l y ih er sil"
    )
    assert utterance.text == "she had your dark suit in greasy wash water all year"
    assert len(utterance.phone_ends) == 37
    assert utterance.phone_ends[0] == 3050 / 16000
    assert utterance.phone_ends[-1] == 46720 / 16000


def test_all_invalid_files_are_reported_together(tmp_path):
    write_timit_fixture(tmp_path)
    (tmp_path / "TRAIN/DR1/FCJF0/SI0.WAV").unlink()
    (tmp_path / "TRAIN/DR1/FCJF0/SX0.PHN").write_text("0 800 zz\n")
    (tmp_path / "TEST/DR1/FAKS0/SI1.PHN").unlink()
    (tmp_path / "TEST/DR1/FAKS0/SX1.PHN").write_text("0 h#\n")
    message = r"(?s)SI0\.WAV is not a file.*SX0\.PHN contains 'zz'.*SI1\.WAV has no \.PHN.*SX1\.PHN"
    with pytest.raises(UserError, match=message):
        prepare_corpus("timit", tmp_path)


@pytest.mark.parametrize("phone_labels", ["", "0 800 h#\n800 1600 dcl\n"])
def test_truncated_phone_labels_in_the_test_split_are_rejected(tmp_path, phone_labels):
    (write_timit_fixture(tmp_path) / "TEST/DR1/MDAB0/SI2.PHN").write_text(phone_labels)
    with pytest.raises(UserError, match="cannot be scored"):
        prepare_corpus("timit", tmp_path)


def test_truncated_sphere_file_is_reported(tmp_path):
    audio_path = write_timit_fixture(tmp_path) / "TEST/DR1/MDAB0/SI2.WAV"
    audio_path.write_bytes(audio_path.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"SI2\.WAV is truncated"):
        prepare_corpus("timit", tmp_path)
