"""The ONNX Runtime backend. The graph of an exported file has the features, the network and the whole search."""

import base64
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from voxrepro.data.audio import Waveform
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.cascade import BaseCascade
from voxrepro.runtime.domain import DomainModel
from voxrepro.runtime.onnx_metadata import DOMAIN_MODEL_KEY, TEXT_MODEL_KEY, ExportMetadata
from voxrepro.runtime.recognizer import BaseRecognizer, BatchFunction, build_nbest_list
from voxrepro.runtime.results import Hypothesis
from voxrepro.utils.errors import UserError, get_first_line
from voxrepro.utils.packages import report_missing_package

log = logging.getLogger(__name__)

WAVEFORM_INPUT = "waveform"
TEXT_INPUT = "text_ids"
NBEST_INPUT = "nbest"
OUTPUT_NAMES = ("tokens", "log_scores", "is_capped", "embedding")
_FATAL_LOG_SEVERITY = 4  # an error is raised too, and so need not be logged

type _Batch = Sequence[np.ndarray]


class OnnxRecognizer(BaseRecognizer[_Batch]):
    """A session of an exported graph. It runs one input at a time, so no result depends on another input."""

    device = "cpu"

    def __init__(self, session: Any, metadata: ExportMetadata) -> None:
        super().__init__(
            metadata.tokenizer.root,
            metadata.input_tokenizer,
            metadata.conditioner,
            metadata.search["beam"],
            metadata.max_training_seconds,
        )
        self.is_off_the_shelf = metadata.is_off_the_shelf
        self._session = session

    def find_hypotheses(self, inputs: _Batch, nbest: int) -> list[tuple[list[Hypothesis], np.ndarray]]:
        searches = []
        for values in inputs:
            feed = {TEXT_INPUT if self.takes_text else WAVEFORM_INPUT: values, NBEST_INPUT: np.array(nbest, np.int64)}
            tokens, log_scores, is_capped, embedding = self._session.run(OUTPUT_NAMES, feed)
            searches.append((build_nbest_list(tokens.tolist(), log_scores.tolist(), bool(is_capped)), embedding))
        return searches

    def _map_batches[Output](
        self, process_batch: BatchFunction[_Batch, Output], inputs: Sequence[np.ndarray], texts: Sequence[str]
    ) -> list[Output]:
        return list(process_batch(inputs, texts)) if inputs else []

    def _list_waveforms(self, inputs: _Batch) -> Sequence[Waveform]:
        return inputs


class _OnnxCascade(BaseCascade[_Batch], OnnxRecognizer):
    """The sessions of a speech model and of a text model."""


def load_exported_file(
    path: Path, device: str | None = None, language: str | None = None
) -> tuple[OnnxRecognizer, Calibration]:
    if not path.is_file():
        raise UserError(f"{path} is missing. Check the path, or write it with: voxrepro export MODEL {path}")
    if device and str(device) != OnnxRecognizer.device:
        raise UserError(f"device='{device}', but {path} runs on the CPU. Omit device, or load the model's directory.")
    if language:
        log.warning("language=%s is ignored, since the language of %s was set by voxrepro export.", language, path)
    return create_recognizer(path, path)


def create_recognizer(source: Path | bytes, path: Path) -> tuple[OnnxRecognizer, Calibration]:
    """Return the recognizer of `source`, an exported file or its content. An error names `path`."""
    session = _create_session(source, path)
    properties = session.get_modelmeta().custom_metadata_map
    metadata = ExportMetadata.parse_properties(properties, path)
    if TEXT_MODEL_KEY in properties:
        cascade = _OnnxCascade(session, metadata)
        cascade.text_recognizer, _ = create_recognizer(base64.b64decode(properties[TEXT_MODEL_KEY]), path)
        cascade.is_transcriber = False
        recognizer: OnnxRecognizer = cascade
    else:
        recognizer = OnnxRecognizer(session, metadata)
    if DOMAIN_MODEL_KEY in properties:
        recognizer.domain_model = DomainModel(**safetensors.numpy.load(base64.b64decode(properties[DOMAIN_MODEL_KEY])))
    return recognizer, metadata.calibration


def _create_session(source: Path | bytes, path: Path) -> Any:
    with report_missing_package():
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_LOG_SEVERITY
    options.enable_mem_pattern = False  # it keeps an allocation plan for each input length, without a limit
    if (thread_count := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # as torch and NumPy do
        options.intra_op_num_threads = int(thread_count)
    try:
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # the errors of onnxruntime have no common type
        raise UserError(
            f"{path} is damaged, is not an ONNX model, or is too new for onnxruntime {onnxruntime.__version__}. Copy "
            f"or export it again, or upgrade onnxruntime. The cause: {get_first_line(error)}"
        ) from None
