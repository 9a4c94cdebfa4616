"""The recognizer of an off-the-shelf Whisper or CTC model. By default it decodes greedily, as transformers does."""

from pathlib import Path
from typing import Self

import numpy as np
import torch

from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.device import select_device
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.pretrained_models import load_pretrained_model, select_padding_stride
from voxrepro.runtime.results import Hypothesis
from voxrepro.search.ctc import find_best_paths

GREEDY_CONFIG = DecodeConfig(beam=1, tokens_a_frame=0, batch_seconds=60, precision="fp32")


class PretrainedRecognizer(Recognizer):
    """A recognizer with the weights, the vocabulary and the preprocessing of a transformers model."""

    is_off_the_shelf = True

    @classmethod
    def load_pretrained(
        cls,
        directory: Path,
        device: torch.device | str | None = None,
        language: str | None = None,
        is_exact: bool = False,
    ) -> Self:
        """On a CPU, Whisper's padding is subsampled unless `is_exact`."""
        device = torch.device(device or select_device())
        padding_stride = 1 if is_exact else select_padding_stride(device)
        return cls(load_pretrained_model(directory, language, padding_stride), GREEDY_CONFIG, device)

    def _encode_and_search(self, inputs: Padded, nbest: int) -> list[tuple[list[Hypothesis], np.ndarray]]:
        if self.model.ctc and nbest == 1:
            frames, lengths = self.encode_inputs(inputs)
            paths = find_best_paths(Padded(self.model.ctc(frames), lengths))
            return [([Hypothesis.create_from_total(*path, is_capped=False)], np.empty(0)) for path in paths]
        return super()._encode_and_search(inputs, nbest)
