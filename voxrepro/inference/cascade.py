"""The torch backend of a cascade."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from voxrepro.config.model_files import TEXT_MODEL_DIRECTORY
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import Padded
from voxrepro.runtime.cascade import BaseCascade, truncate_transcript

_TEXT_BATCH_SECONDS = 500


class CascadeRecognizer(BaseCascade[Padded], Recognizer):
    """A speech model and a text model, loaded from their directories."""

    text_recognizer: Recognizer

    @classmethod
    def load_directory(
        cls,
        directory: Path,
        config: DecodeConfig,
        device: torch.device | str | None = None,
        text_model_directory: Path | None = None,
    ) -> Self:
        cascade = super().load_directory(directory, config, device)
        text_model_directory = text_model_directory or directory / TEXT_MODEL_DIRECTORY
        text_config = DecodeConfig(beam=config.beam, batch_seconds=_TEXT_BATCH_SECONDS)
        cascade.text_recognizer = Recognizer.load_directory(text_model_directory, text_config, device)
        cascade.is_transcriber = False
        return cascade

    def compute_embeddings(self, inputs: Padded, texts: Sequence[str] = ()) -> np.ndarray:
        """Return the embeddings of the speech, each joined with that of its reference transcript in `texts`."""
        text_recognizer = self.text_recognizer
        text_embeddings = text_recognizer.map_text_batches(
            text_recognizer.compute_embeddings, list(map(truncate_transcript, texts))
        )
        return np.hstack([super().compute_embeddings(inputs), np.stack(text_embeddings)])
