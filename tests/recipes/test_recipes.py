"""Training, validation and inference of every built-in recipe, on a CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from tests.recipes.recipe_cases import for_each_preset, for_each_recipe, limit_encoder_depth
from tests.training.toy_training import (
    CPU,
    CPU_CONTEXT,
    SimulatedKill,
    create_kill_callbacks,
    has_equal_weights,
    run_step,
)
from tests.utils import presets
from tests.utils.audio import generate_white_noise
from tests.utils.factories import build_recipe_model
from voxrepro import UserError
from voxrepro.corpora import get_format
from voxrepro.datasets.augmentation import AugmentConfig, WaveformAugmenter
from voxrepro.datasets.utterances import AudioDataset, TextDataset
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.nn.frontends.huggingface import HuggingFaceSpec
from voxrepro.nn.model_io import load_model, save_model
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.predictor import Predictor
from voxrepro.scoring.factory import create_task
from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.config import TrainConfig
from voxrepro.training.data import TrainingData
from voxrepro.training.trainer import Trainer, TrainerCallbacks
from voxrepro.training.updater import ParameterUpdater
from voxrepro.training.validation import RecognitionValidator

LARGE_SIZES = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
# The architectures of the models that the full presets name.
PRETRAINED_ARCHITECTURES = {
    "openai/whisper-small": transformers.WhisperConfig(
        d_model=768, encoder_layers=12, encoder_attention_heads=12, encoder_ffn_dim=3072, decoder_layers=0
    ),
    "FacebookAI/roberta-large": transformers.RobertaConfig(**LARGE_SIZES),
    "facebook/hubert-base-ls960": transformers.HubertConfig(),
    "facebook/wav2vec2-large-lv60": transformers.Wav2Vec2Config(
        **LARGE_SIZES, feat_extract_norm="layer", do_stable_layer_norm=True, conv_bias=True
    ),
}
MILLIONS_OF_TRAINABLE_PARAMETERS = {
    "asr_wav2vec2": 311,
    "fsc_direct": 10,
    "slurp_cascade": 199,
    "slurp_direct": 10,
    "slurp_hubert": 98,
    "slurp_nlu": 3,
    "slurp_roberta": 302,
    "slurp_whisper": 199,
    "swbd_conformer": 42,
    "swbd_crdnn": 119,
    "timit_crdnn": 11,
    "timit_ctc": 10,
    "timit_transducer": 10,
    "timit_wav2vec2": 319,
}
METRICS_BY_TARGET = {"semantics": "intent_accuracy", "phones": "per", "text": "wer"}


def build_pretrained_frontend(settings, encoders):
    """Return the recipe's pretrained frontend at its real size, with random weights."""
    frontend_settings = settings["frontend"]
    architecture = PRETRAINED_ARCHITECTURES[frontend_settings["model"].partition("@")[0]]
    pieces = (encoders / "roberta/tokenizer.json").read_text() if settings["data"]["input"] == "text" else None
    network = HuggingFaceSpec(architecture=architecture.to_diff_dict(), normalize_waves=True, pieces=pieces)
    frozen_counts = {"all": 1 + architecture.num_hidden_layers, "none": 0, "convolutions": 1, "embeddings": 1}
    frozen_count = frozen_counts[frontend_settings["freeze"]]
    return Frontend(FrontendSpec(network=network, frozen_steps=frozen_count, pool=frontend_settings.get("pool", 1)))


def build_dataset(bundle, utterances, audio_directory, augmenter=None):
    frontend = bundle.model.frontend
    if frontend.takes_text:
        return TextDataset(utterances, frontend.tokenize_text)
    return AudioDataset(utterances, audio_directory, augmenter)


def build_validator(settings, bundle, dataset):
    task = create_task(settings["data"]["target"], get_format(settings["reference_corpus"]).facts)
    return RecognitionValidator(bundle, dataset, task)


@pytest.mark.parametrize("name", [name for name in presets.RECIPE_NAMES if name != "asr_whisper"])  # it has LoRA
def test_full_preset_has_the_expected_parameter_count(tmp_path, encoders, name):
    settings = presets.read_settings(name, "full")
    with torch.device("meta"):
        is_pretrained = settings["frontend"]["kind"] == "pretrained"
        frontend = build_pretrained_frontend(settings, encoders) if is_pretrained else None
        bundle, _ = build_recipe_model(settings, tmp_path, frontend)
    parameter_count = sum(parameter.numel() for parameter in bundle.model.parameters() if parameter.requires_grad)
    assert round(parameter_count / 1e6) == MILLIONS_OF_TRAINABLE_PARAMETERS[name]


@for_each_recipe
def test_full_preset_step_reduces_the_loss(tmp_path, encoders, name):
    settings = presets.read_settings(name, "full")
    if settings["frontend"]["kind"] == "pretrained":  # steps at the real size would take most of the suite's time
        settings = presets.build_tiny_settings(name, "full", encoders)
    bundle, utterances = build_recipe_model(limit_encoder_depth(settings, 1), tmp_path)
    augment_config = AugmentConfig(**settings["augment"] | {"noise": None, "reverb": False, "at_once": None})
    dataset = build_dataset(bundle, utterances[:2], tmp_path, WaveformAugmenter(augment_config, None, None))
    config = TrainConfig(**settings["train"] | {"min_batches": 1})
    data = TrainingData(dataset, bundle.tokenizer, config, 0, augment_config.keep_clean, CPU_CONTEXT)
    step = next(data.iterate_steps(0))

    updater = ParameterUpdater(bundle.model.eval(), config, CPU_CONTEXT)  # no dropout, so that the losses compare
    initial_loss = run_step(updater, step, [config.lr / 10, 1e-6])
    assert run_step(updater, step, [config.lr / 10, 1e-6]) < initial_loss
    bundle.model.train()
    assert run_step(updater, step, [config.lr, 1e-5]) is not None


@for_each_recipe
def test_resumed_run_has_the_weights_of_an_uninterrupted_run(tmp_path, encoders, name):
    settings = presets.build_tiny_settings(name, "quick", encoders)
    config = TrainConfig(**settings["train"] | {"epochs": 2, "min_batches": 1, "checkpoint_seconds": 0})

    def train_model(run_name, callbacks):
        """Return the weights of the last epoch, since the best epoch may be the first."""
        bundle, utterances = build_recipe_model(settings, tmp_path / "corpus")
        dataset = build_dataset(bundle, utterances, tmp_path / "corpus")
        data = TrainingData(dataset, bundle.tokenizer, config, 0, False, CPU_CONTEXT)
        validator = build_validator(settings, bundle, dataset)
        checkpoints = CheckpointStore(tmp_path / run_name)
        Trainer(bundle.model, data, validator, config, checkpoints, CPU_CONTEXT).train_model(callbacks)
        return checkpoints.load_latest_checkpoint()["model"]

    with pytest.raises(SimulatedKill):
        train_model("killed", create_kill_callbacks(2))
    actual = train_model("killed", TrainerCallbacks())
    expected = train_model("uninterrupted", TrainerCallbacks())
    assert has_equal_weights(actual, expected)


@for_each_recipe
def test_validation_label_unseen_in_training_counts_as_an_error(tmp_path, encoders, name):
    settings = presets.build_tiny_settings(name, "quick", encoders)
    bundle, utterances = build_recipe_model(settings, tmp_path)
    unseen_labels = {"intent": "new", "phones": "zh"}
    if not bundle.model.frontend.takes_text:
        unseen_labels["text"] = "ζ"
    dataset = build_dataset(bundle, [replace(utterance, **unseen_labels) for utterance in utterances], tmp_path)
    validator = build_validator(settings, bundle, dataset)
    scores = validator.run_validation(TrainConfig(**settings["train"]), CPU_CONTEXT)
    assert np.isfinite(scores["loss"])
    metric = METRICS_BY_TARGET[settings["data"]["target"]]
    assert validator.get_error_rate(metric, scores[metric]) >= 100


@for_each_recipe
@for_each_preset
def test_results_are_independent_of_batching_and_of_saving_the_model(tmp_path, encoders, name, preset):
    settings = presets.build_tiny_settings(name, preset, encoders)
    bundle, _ = build_recipe_model(settings, tmp_path)
    save_model(tmp_path, bundle)
    config = DecodeConfig(**settings["decode"] | {"lm_weight": 0})
    recognizer = Recognizer(bundle, config, CPU)
    if recognizer.takes_text:
        texts = ["lamp", "?", "dim Ann's lamp", "dim the lamp now " * 10]
        inputs = [bundle.model.frontend.tokenize_text(text) for text in texts]
    else:
        waveforms = [generate_white_noise(seconds) for seconds in (0, 0.012, 0.05, 0.217)]
        waveforms.append(5 * generate_white_noise(2.17, 1))
        texts = [""] * len(waveforms)
        inputs = list(map(torch.from_numpy, waveforms))

    batch_encodings = recognizer.encode_inputs(pad_sequences(inputs)).unpad_sequences()
    for actual_encoding, sequence in zip(batch_encodings, inputs, strict=True):
        [expected_encoding] = recognizer.encode_inputs(pad_sequences([sequence])).unpad_sequences()
        torch.testing.assert_close(actual_encoding, expected_encoding, atol=1e-4, rtol=0)

    batch_results = Recognizer(load_model(tmp_path), config, CPU).recognize_batch(pad_sequences(inputs), texts)
    for index in range(len(inputs) - 1):  # the last input is the longest, so it has no padding
        [actual] = batch_results[index]
        [[expected]] = recognizer.recognize_batch(pad_sequences([inputs[index]]), [texts[index]])
        assert actual.output == expected.output
        assert actual.hypothesis.log_score == pytest.approx(expected.hypothesis.log_score, abs=1e-3)


def test_text_model_predicts_for_each_text_and_rejects_audio(tmp_path, encoders):
    bundle, _ = build_recipe_model(presets.build_tiny_settings("slurp_nlu", "quick", encoders), tmp_path)
    predictor = Predictor(Recognizer(bundle, DecodeConfig(), CPU), Calibration())
    first, empty, too_long, last = predictor.predict_texts(["dim it", " ", "dim " * 501, "Ann's lamp"])
    assert first == predictor.predict("dim it")
    assert [last] == predictor.predict_texts("Ann's lamp")
    assert empty["error"] == "The text is empty. Give a sentence."
    assert "limit of 500 words" in too_long["error"]
    with pytest.raises(UserError, match="takes text"):
        predictor.predict(generate_white_noise(1))
