"""The recognizer's results for batches, and for degenerate audio."""

import numpy as np
import pytest
import torch

from tests.utils import presets
from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.factories import build_recipe_model, build_untrained_model
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import pad_sequences


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
@pytest.mark.parametrize(("seconds", "precision"), [(0, "auto"), (0.05, "fp32"), (1.234, "auto"), (1.234, "fp32")])
def test_hypothesis_is_unchanged_by_batching_with_much_longer_clip(encoders, family, seconds, precision):
    recognizer = Recognizer(build_untrained_model(encoders / family), DecodeConfig(precision=precision))
    waveform = generate_white_noise(seconds)
    [[unbatched]] = recognizer.recognize_batch(pad_waveforms(waveform))
    [[batched], _] = recognizer.recognize_batch(pad_waveforms(waveform, 3 * generate_white_noise(12.34, 1)))
    assert batched.hypothesis.tokens == unbatched.hypothesis.tokens
    assert batched.hypothesis.capped == unbatched.hypothesis.capped
    assert batched.hypothesis.log_score == pytest.approx(unbatched.hypothesis.log_score, rel=1e-4)


@pytest.mark.parametrize("recipe_name", [name for name in presets.RECIPE_NAMES if name not in presets.TEXT_RECIPES])
def test_silent_clipped_and_constant_audio_give_finite_gradients_and_scores(tmp_path, encoders, recipe_name):
    bundle, utterances = build_recipe_model(presets.build_tiny_settings(recipe_name, "quick", encoders), tmp_path)
    noise = generate_white_noise(1)
    inputs = pad_waveforms(np.zeros_like(noise), np.sign(noise), np.ones_like(noise))
    targets = pad_sequences([torch.tensor(bundle.tokenizer.encode_target(utterances[0]))] * 3)
    bundle.model.train()(inputs, targets).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in bundle.model.parameters() if parameter.requires_grad)
    nbest_lists = Recognizer(bundle, DecodeConfig()).recognize_batch(inputs)
    assert np.isfinite([result.hypothesis.log_score for [result] in nbest_lists]).all()
