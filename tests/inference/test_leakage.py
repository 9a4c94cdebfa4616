"""The checks for test data in a model's training data."""

import pytest

from voxrepro import UserError
from voxrepro.config.recipe import DataConfig
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import UNSEEN, Utterance, write_manifest
from voxrepro.data.prepared_corpus import FACTS_FILE, PreparedCorpus, RecipeData
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.inference.leakage import check_cascade_leakage, check_noise_leakage

SPEECH_CONFIG = DataConfig(input="audio", target="text")
TEXT_CONFIG = DataConfig(input="text", target="semantics")


def write_prepared_corpus(directory, split, utterances):
    corpus = PreparedCorpus(directory.name, directory, directory)
    write_manifest(corpus.get_manifest_path(split), utterances)
    write_versioned_json(directory / FACTS_FILE, CorpusFacts())
    return corpus


def run_cascade_check(directory, training_sentences):
    """Check against the test sentences "go 0" to "go 39". The speech model was trained on those from "go 20"."""
    test_utterances = [
        Utterance(str(index), text=f"go {index}", subsets=(UNSEEN,) if index < 20 else ()) for index in range(40)
    ]
    training_utterances = [Utterance(text, text=text, intent="go") for text in training_sentences]
    speech_data = RecipeData(SPEECH_CONFIG, write_prepared_corpus(directory / "speech", "test", test_utterances))
    text_data = RecipeData(TEXT_CONFIG, write_prepared_corpus(directory / "text", "train", training_utterances))
    check_cascade_leakage(speech_data, text_data, "coffee_text")


def run_noise_check(directory, **checksums_by_role):
    """Check a recipe whose `noise` and `test_noise` have a clip for each checksum, with ids such as noise-1."""
    corpora = {}
    for role, checksums in checksums_by_role.items():
        clips = [Utterance(f"{role}-{checksum}", checksum=checksum) for checksum in checksums]
        corpora[role] = write_prepared_corpus(directory / role, "train", clips)
    check_noise_leakage(RecipeData(SPEECH_CONFIG, PreparedCorpus("speech", directory, directory), **corpora), "coffee")


def test_sentences_in_speech_training_split_do_not_count_as_leaked(tmp_path, caplog):
    run_cascade_check(tmp_path, [f"go {index}" for index in range(20, 40)])
    assert not caplog.records


def test_leakage_of_five_percent_logs_warning_despite_case_and_punctuation(tmp_path, caplog):
    run_cascade_check(tmp_path, ["Go 1!", "go 2"])
    assert "coffee_text was trained on 2 of the 40 test sentences (data leakage), such as 'go 1'" in caplog.text


def test_leakage_above_five_percent_is_rejected(tmp_path):
    with pytest.raises(UserError, match="trained on 3 of the 40"):
        run_cascade_check(tmp_path, ["go 0", "go 1", "go 2"])


def test_test_noise_with_checksum_of_training_noise_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"'test_noise-2' has the same checksum.*voxrepro add coffee --test-noise"):
        run_noise_check(tmp_path, noise=[1, 2], test_noise=[3, 2])


@pytest.mark.parametrize("checksums", [{"noise": [1, 2], "test_noise": [3]}, {"noise": [1]}, {"test_noise": [1]}])
def test_disjoint_or_absent_noise_is_accepted(tmp_path, checksums):
    run_noise_check(tmp_path, **checksums)
