"""Measure the peak memory of beam search: python -m benchmarks.memory

It decodes ten clips of 10 s at beam 80, with the full-size Switchboard model and its language model.
"""

import resource
import time
from pathlib import Path

import torch

from voxrepro.config.base import read_yaml
from voxrepro.data.audio import SAMPLE_RATE
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.device import tune_process
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.decoders.attention_rnn import AttentionRNNDecoder
from voxrepro.nn.frontends.factory import FrontendConfig, create_frontend
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.phones import PhoneTokenizer

_TARGET_LENGTH = 35  # tokens in 10 s of speech
_BYTE_TOKEN_COUNT = 256  # SentencePiece's byte fallback, which is in addition to tokenizer.size


def main() -> None:
    tune_process()
    settings = read_yaml(Path(__file__).parents[1] / "params/full/swbd_crdnn.yaml")
    tokenizer = PhoneTokenizer(symbols=list(map(str, range(settings["tokenizer"]["size"] + _BYTE_TOKEN_COUNT))))
    frontend = create_frontend(FrontendConfig(settings["frontend"]), Path(), [])
    model = SpeechModel(ModelConfig(**settings["model"]), frontend, len(tokenizer), LengthStats(target=_TARGET_LENGTH))
    language_model = LanguageModel(LanguageModelConfig(**settings["language_model"]["network"]), len(tokenizer)).eval()
    assert isinstance(model.decoder, AttentionRNNDecoder)
    model.decoder.output.bias.data[END] = -1e4  # so that no hypothesis ends before _TARGET_LENGTH
    decode_config = DecodeConfig(**settings["decode"] | {"beam": 80, "tokens_a_frame": 0})

    start_time = time.perf_counter()
    recognizer = Recognizer(ModelBundle(model, tokenizer), decode_config, "cpu", language_model)
    recognizer.recognize_batch(pad_sequences(list(torch.randn(10, 10 * SAMPLE_RATE))))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{peak_gb:.2f} GB at the peak, {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    main()
