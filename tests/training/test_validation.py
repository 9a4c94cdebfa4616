"""Validation after an epoch."""

from dataclasses import replace

from tests.training.toy_training import CPU_CONTEXT
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.training.validation import RecognitionValidator


def test_label_unseen_in_training_counts_as_an_error_and_has_no_loss(toy_setup):
    bundle, _, config = toy_setup.build_components()
    utterances = [replace(utterance, intent="new") for utterance in toy_setup.valid_dataset.utterances]
    dataset = replace(toy_setup.valid_dataset, utterances=utterances)
    scores = RecognitionValidator(bundle, dataset, SLUTask()).run_validation(config, CPU_CONTEXT)
    assert scores["loss"] == 0
    assert scores["intent_accuracy"] == 0
