"""Loading the tiny pretrained models of the `encoders` fixture as frontends."""

from functools import cache

import pytest

from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend

WAV2VEC2_FAMILIES = ["wav2vec2", "wav2vec2-layer-norm", "hubert", "wavlm", "unispeech", "unispeech-sat"]
SPEECH_FAMILIES = ["whisper", *WAV2VEC2_FAMILIES]
# transformers' WavLMAttention converts any attention mask to bool, and passes it to torch with a float position bias.
ignore_wavlm_mask_warning = pytest.mark.filterwarnings("ignore:Support for mismatched key_padding_mask and attn_mask")


def load_frontend(model_directory, **settings):
    return load_pretrained_frontend(PretrainedConfig(model=str(model_directory), **settings))


load_shared_frontend = cache(load_frontend)  # for tests that do not modify it
