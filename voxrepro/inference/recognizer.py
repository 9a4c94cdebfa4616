"""A trained model with its beam search. Evaluation, the CLI and the Python interface all use it, and so agree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from voxrepro.config.model_files import LANGUAGE_MODEL_DIRECTORY
from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.datasets.bucketing import build_length_buckets
from voxrepro.datasets.utterances import estimate_text_duration
from voxrepro.inference.beam_search import BeamSearch
from voxrepro.inference.config import DecodeConfig
from voxrepro.nn.core.device import (
    disable_tf32,
    enable_autocast,
    get_batch_scale,
    report_out_of_memory,
    resolve_dtype,
    select_device,
)
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.frontends.huggingface import HuggingFaceSpec
from voxrepro.nn.frontends.network import TextFrontendNetwork
from voxrepro.nn.language_model import LanguageModel
from voxrepro.nn.language_model_io import load_language_model
from voxrepro.nn.model_io import ModelBundle, load_model
from voxrepro.runtime.recognizer import BaseRecognizer, BatchFunction
from voxrepro.runtime.results import Hypothesis
from voxrepro.utils.errors import UserError


class Recognizer(BaseRecognizer[Padded]):
    """The torch backend: it encodes a batch and runs the beam search.

    A batch is computed in fp32, since 16-bit rounding would make an utterance's result depend on the rest of its batch.
    """

    def __init__(
        self,
        bundle: ModelBundle,
        config: DecodeConfig,
        device: torch.device | str | None = None,
        language_model: LanguageModel | None = None,
    ) -> None:
        self.config = config
        self.device = torch.device(device or select_device())
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise UserError(f"device='{self.device}', but CUDA is not available. Omit device, or set it to 'cpu'.")
        self.model = bundle.model.to(self.device).eval()
        frontend = self.model.frontend
        super().__init__(
            bundle.tokenizer,
            frontend.network.tokenizer if isinstance(frontend.network, TextFrontendNetwork) else None,
            frontend.spec.conditioner,
            config.beam,
            self.model.length_stats.seconds,
        )
        self.scorer = config.build_search_scorer(bundle, language_model.to(self.device) if language_model else None)
        self._search = BeamSearch(self.scorer, config, self.device)
        self.batch_seconds = config.batch_seconds * get_batch_scale(self.device)
        # One clip saturates a CPU in a transformer frontend. That can therefore run unbatched, and so in bf16.
        is_transformer = isinstance(self.model.frontend.spec.network, HuggingFaceSpec)
        has_cpu_bf16 = self.device.type == "cpu" and resolve_dtype(self.device, config.precision) == torch.bfloat16
        self._is_frontend_unbatched = is_transformer and has_cpu_bf16 and not self.takes_text
        if self._is_frontend_unbatched:
            for module in self.model.frontend.modules():
                if type(module) in (nn.Linear, nn.Conv1d):
                    module.bfloat16()

    @classmethod
    def load_directory(cls, directory: Path, config: DecodeConfig, device: torch.device | str | None = None) -> Self:
        bundle = load_model(directory)
        if not config.lm_weight:
            return cls(bundle, config, device)
        return cls(bundle, config, device, load_language_model(directory / LANGUAGE_MODEL_DIRECTORY, bundle.tokenizer))

    @torch.inference_mode()
    @disable_tf32()
    def encode_inputs(self, inputs: Padded) -> Padded:
        """Return the encoder's output, of shape (batch, frames, features)."""
        if not self._is_frontend_unbatched:
            return self.model.encode_inputs(inputs.to(self.device))
        with enable_autocast(self.device, torch.bfloat16):
            features = [
                self.model.frontend(pad_sequences([waveform])).unpad_sequences()[0]
                for waveform in inputs.unpad_sequences()
            ]
        return self.model.encode_features(pad_sequences(features))

    def compute_embeddings(self, inputs: Padded, texts: Sequence[str] = ()) -> np.ndarray:
        """Return the embeddings (batch, dimensions) that `search_batch` would, without a search."""
        return pool_frames(self.encode_inputs(inputs)).numpy(force=True)

    def _map_batches[Output](
        self, process_batch: BatchFunction[Padded, Output], inputs: Sequence[np.ndarray], texts: Sequence[str]
    ) -> list[Output]:
        tensors = list(map(torch.from_numpy, inputs))
        durations = [
            estimate_text_duration(tensor) if self.takes_text else len(tensor) / SAMPLE_RATE for tensor in tensors
        ]
        outputs: dict[int, Output] = {}
        for indices in build_length_buckets(durations, self.batch_seconds):
            batch_inputs = pad_sequences([tensors[index] for index in indices])
            outputs.update(zip(indices, process_batch(batch_inputs, [texts[index] for index in indices]), strict=True))
        return [outputs[index] for index in range(len(inputs))]

    def _list_waveforms(self, inputs: Padded) -> list[Waveform]:
        return [waveform.numpy() for waveform in Padded(inputs.data.cpu(), inputs.lengths).unpad_sequences()]

    @torch.inference_mode()
    @disable_tf32()
    @report_out_of_memory("Reduce beam, in the recipe's decode section or in the model's decode.json")
    def find_hypotheses(self, inputs: Padded, nbest: int) -> list[tuple[list[Hypothesis], np.ndarray]]:
        return self._search_in_parts(inputs, nbest)

    def _search_in_parts(self, inputs: Padded, nbest: int) -> list[tuple[list[Hypothesis], np.ndarray]]:
        """Return each n-best list and embedding. A batch that exceeds the GPU's memory is split, with equal results."""
        max_batch_size = self.model.frontend.network.max_batch_size
        if not max_batch_size or len(inputs.data) <= max_batch_size * get_batch_scale(self.device):
            try:
                return self._encode_and_search(inputs, nbest)
            except torch.OutOfMemoryError:
                if len(inputs.data) == 1:
                    raise
        sequences = inputs.unpad_sequences()
        middle = len(sequences) // 2
        return [
            *self._search_in_parts(pad_sequences(sequences[:middle]), nbest),
            *self._search_in_parts(pad_sequences(sequences[middle:]), nbest),
        ]

    def _encode_and_search(self, inputs: Padded, nbest: int) -> list[tuple[list[Hypothesis], np.ndarray]]:
        encoded = self.encode_inputs(inputs)
        max_lengths = self.model.compute_max_lengths(encoded, self.config.tokens_a_frame)
        nbest_lists = self._search.find_hypotheses(encoded, max_lengths, nbest)
        return list(zip(nbest_lists, pool_frames(encoded).numpy(force=True), strict=True))


def pool_frames(encoded: Padded) -> Tensor:
    """Return each utterance's embedding (batch, 2 * features): the mean and the maximum of its frames."""
    is_padding = ~encoded.compute_mask()[..., None]
    frames = encoded.data.float()
    means = frames.masked_fill(is_padding, 0).sum(dim=1) / encoded.lengths[:, None]
    return torch.cat([means, frames.masked_fill(is_padding, -torch.inf).amax(dim=1)], dim=1)
