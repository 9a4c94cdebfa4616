"""SpeechBrain's modules, as reference implementations. Import SpeechBrain only through this module."""

import sys

import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.inference.SLU import EndToEndSLU
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.CRDNN import CRDNN
from speechbrain.nnet import RNN
from speechbrain.processing.features import InputNormalization
from speechbrain.utils.importutils import LazyModule

from tests.utils.audio import generate_sine_wave, generate_white_noise

__all__ = ["RNN", "WAVEFORM", "EndToEndSLU", "Fbank", "InputNormalization", "Pretrained", "build_speechbrain_crdnn"]

# SpeechBrain's lazy modules for its optional dependencies raise an error when Hypothesis inspects sys.modules.
for name in [name for name, module in sys.modules.items() if issubclass(type(module), LazyModule)]:
    del sys.modules[name]

WAVEFORM = generate_sine_wave(440, 1.037) + 0.3 * generate_white_noise(1.037)
WAVEFORM[5000:8000] = 0  # so that the filterbank's dynamic range limit takes effect


@torch.no_grad()
def build_speechbrain_crdnn(rnn_class, time_pool):
    """Return a CRDNN whose normalization weights and statistics differ from their initial values."""
    torch.manual_seed(0)
    crdnn = CRDNN(
        input_shape=[None, None, 40],
        cnn_channels=[4, 6],
        time_pooling=True,
        time_pooling_size=time_pool,
        rnn_class=rnn_class,
        rnn_layers=2,
        rnn_neurons=12,
        rnn_re_init=True,
        dnn_neurons=10,
    )
    for name, parameter in crdnn.named_parameters():
        if "norm" in name:
            parameter += 0.1 * torch.randn_like(parameter)
    for _ in range(20):
        crdnn(torch.randn(2, 24, 40))
    return crdnn.eval()
