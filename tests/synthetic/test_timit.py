"""The generated TIMIT sample."""

import pytest
import soundfile

from tests.utils.corpus_fixtures import prepare_corpus
from voxrepro.data.timit_phones import fold_phones
from voxrepro.synthetic import generate_sample


@pytest.fixture(name="sample_directory", scope="module")
def generate_timit_sample(tmp_path_factory):
    directory = tmp_path_factory.mktemp("timit")
    generate_sample("timit", directory)
    return directory


@pytest.fixture(name="splits", scope="module")
def prepare_timit_sample(sample_directory):
    return prepare_corpus("timit", sample_directory)


def test_every_speaker_has_two_sa_sentences(sample_directory, splits):
    speakers = {utterance.speaker for utterances in splits.values() for utterance in utterances}
    assert len(list(sample_directory.rglob("SA?.WAV"))) == 2 * len(speakers)


def test_recordings_are_sphere_files_with_complete_alignments(sample_directory, splits):
    for utterance in splits["test"]:
        audio_path = sample_directory / utterance.audio
        assert soundfile.info(audio_path).format == "NIST"
        assert list(utterance.phone_ends) == sorted(utterance.phone_ends)
        assert utterance.phone_ends[-1] == utterance.seconds
        _, _, sentence = audio_path.with_suffix(".TXT").read_text().split(" ", 2)
        assert utterance.text == sentence.strip(".\n").lower()


def test_phones_match_the_pronunciation_of_a_word(splits):
    assert any("sh iy l ax" in utterance.phones for utterance in splits["train"] if "sheila" in utterance.text)


def test_training_split_covers_all_39_phones(splits):
    assert len({phone for utterance in splits["train"] for phone in fold_phones(utterance.phones, 39).split()}) == 39
