"""The signals that training records for the audit, and the evidence that follows from them."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.training.toy_training import CPU_CONTEXT, SimulatedKill, create_kill_callbacks, has_equal_weights
from voxrepro.data.audit_evidence import TrainingLosses
from voxrepro.data.manifest import Utterance
from voxrepro.inference.label_evidence import compute_acoustic_evidence, select_suspects
from voxrepro.nn.model_io import save_model
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.training.audit_signals import AuditSignals
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.trainer import Trainer, TrainerCallbacks
from voxrepro.training.validation import RecognitionValidator


def record_signals(setup, directory, callbacks=None, **overrides):
    bundle, data, config = setup.build_components(**overrides)
    validator = RecognitionValidator(bundle, setup.valid_dataset, SLUTask())
    signals = AuditSignals()
    trainer = Trainer(bundle.model, data, validator, config, CheckpointStore(directory), CPU_CONTEXT, signals)
    trainer.train_model(callbacks or TrainerCallbacks())
    return bundle, signals


def test_weights_are_replaced_only_after_a_large_improvement():
    signals = AuditSignals()
    kept_epochs = []
    for epoch, loss in enumerate([2.0, 1.0, 0.95, 0.85, 0.8, 1.5], start=1):
        signals.record_epoch(SimpleNamespace(copy_trainable_state=lambda epoch=epoch: {"epoch": epoch}), loss)
        kept_epochs.append(signals.early_weights["epoch"])
    assert kept_epochs == [1, 2, 2, 4, 4, 4]


def test_resumed_run_records_the_same_signals(tmp_path, toy_setup):
    _, expected = record_signals(toy_setup, tmp_path / "uninterrupted", epochs=2)
    with pytest.raises(SimulatedKill):
        record_signals(toy_setup, tmp_path / "killed", create_kill_callbacks(9), epochs=2, checkpoint_seconds=0)
    _, actual = record_signals(toy_setup, tmp_path / "killed", epochs=2)
    assert [count for _, count in actual.loss_totals.values()] == [2] * len(toy_setup.train_dataset.utterances)
    assert (actual.loss_totals, actual.early_valid_loss) == (expected.loss_totals, expected.early_valid_loss)
    assert has_equal_weights(actual.early_weights, expected.early_weights)


def test_wrong_labels_of_recordings_have_the_strongest_evidence(tmp_path, toy_setup):
    train, valid = list(toy_setup.train_dataset.utterances), list(toy_setup.valid_dataset.utterances)
    expected = {utterance.id: utterance.semantics for utterance in (train[0], valid[0])}
    other = next(utterance for utterance in train if utterance.intent not in (train[0].intent, valid[0].intent))
    train[0] = replace(train[0], intent=other.intent, entities=other.entities)
    valid[0] = replace(valid[0], intent="unseen")
    setup = replace(toy_setup, train_dataset=replace(toy_setup.train_dataset, utterances=train))
    bundle, signals = record_signals(setup, tmp_path / "checkpoints", epochs=14, lr=0.02)
    save_model(tmp_path, bundle)
    signals.save_directory(tmp_path, pass_count=14)
    splits = {"train": train, "valid": valid, "test": []}
    evidence = compute_acoustic_evidence(tmp_path, tmp_path, splits, setup.train_dataset.audio_directory, tmp_path)
    top_ids = sorted(evidence, key=lambda utterance_id: -evidence[utterance_id].score)[:2]
    assert {utterance_id: evidence[utterance_id].proposal for utterance_id in top_ids} == expected

    (empty_directory := tmp_path / "kept model").mkdir()
    splits = {"train": train[:3], "valid": [], "test": []}
    audio_directory = setup.train_dataset.audio_directory
    assert len(compute_acoustic_evidence(tmp_path, empty_directory, splits, audio_directory, empty_directory)) == 3


@pytest.mark.parametrize(("pass_count", "expected"), [(3, "xe"), (12, "xed"), (40, "xedcba")])
def test_decoded_fraction_grows_with_the_passes_of_training(pass_count, expected):
    utterances = [Utterance(name, text=name * (100 if name == "a" else 1)) for name in "abcdex"]
    record = TrainingLosses(pass_count=pass_count, losses={"a": 50, "b": 2, "c": 3, "d": 4, "e": 5})
    tokenizer = SimpleNamespace(encode_target=lambda utterance: list(utterance.text))
    assert "".join(utterance.id for utterance in select_suspects(utterances, record, tokenizer)) == expected
