"""Checking an exported file against its torch model, and selecting the layers that can be int8."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import ModelOutput
from voxrepro.export.onnx_file import FileTooLargeError, TracedModel
from voxrepro.export.quantization import LayerSelector, LinearLayer
from voxrepro.export.search_graph import generate_input
from voxrepro.export.tracing import create_trace_error
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.runtime.onnx_recognizer import create_recognizer
from voxrepro.runtime.prediction_files import decode_utterances
from voxrepro.runtime.recognizer import BaseRecognizer
from voxrepro.scoring.task import Task
from voxrepro.utils.errors import UserError, get_first_line

log = logging.getLogger(__name__)

_MAX_UTTERANCE_COUNT = 200
_MAX_TOTAL_SECONDS = 900
# By how much a file's error rate may exceed the model's. One more error is always allowed, as it can be a near tie.
_MAX_EXACT_MATCH_LOSS = 0.01
_MAX_TOKEN_ERROR_INCREASE = 0.005
_PROBE_SIZES = (1, 11)  # of generated inputs, on either side of the sizes that were traced
_PROBE_TOLERANCE = 0.01


def _has_narrow_input(layer: LinearLayer) -> bool:
    """The output layer of a Transformer's feed-forward block has a wide input, whose outliers int8 harms most."""
    return layer.input_size <= 2 * layer.output_size


FP32 = "fp32"
# From the fastest to the most exact
PRECISIONS: dict[str, LayerSelector | None] = {
    "int8": lambda layer: True,
    "int8, with the feed-forward outputs in float": _has_narrow_input,
    "int8 in the decoder, with the encoder in float": lambda layer: layer.is_in_loop,
    "int8 in the encoder, with the decoder in float": lambda layer: not layer.is_in_loop and _has_narrow_input(layer),
    "float, with 16-bit weights": lambda layer: False,
    FP32: None,
}


class Comparison(NamedTuple):
    """The results of a file and of its model on a validation set."""

    utterance_count: int
    changed_count: int
    metric_name: str
    file_numerator: float
    model_numerator: float
    denominator: float

    @property
    def is_acceptable(self) -> bool:
        increase = self.file_numerator - self.model_numerator
        if self.metric_name == "exact_match":
            return -increase <= max(_MAX_EXACT_MATCH_LOSS * self.denominator, 1)
        return increase <= max(_MAX_TOKEN_ERROR_INCREASE * self.denominator, 1)

    def format_summary(self) -> str:
        return (
            f"{self.changed_count} of {self.utterance_count} answers changed, and {self.metric_name} is "
            f"{100 * self.file_numerator / self.denominator:.2f} against the model's "
            f"{100 * self.model_numerator / self.denominator:.2f}"
        )


class ValidationSet(NamedTuple):
    """Labeled utterances, and the task that scores them."""

    utterances: Sequence[Utterance]
    audio_directory: Path
    task: Task

    @property
    def metric_name(self) -> str:
        return "exact_match" if "exact_match" in self.task.headline_metrics else self.task.headline_metrics[0]

    def limit_size(self) -> "ValidationSet":
        """Return evenly spaced utterances, few enough to decode several times."""
        total_seconds = sum(utterance.seconds for utterance in self.utterances)
        stride = math.ceil(max(len(self.utterances) / _MAX_UTTERANCE_COUNT, total_seconds / _MAX_TOTAL_SECONDS))
        return self._replace(utterances=self.utterances[::stride])

    def decode_outputs(self, recognizer: BaseRecognizer[Any], label: str) -> list[ModelOutput]:
        results = decode_utterances(recognizer, self.utterances, self.audio_directory, label)
        return [result.output for _, result in results]

    def compare_outputs(self, outputs: Sequence[ModelOutput], expected_outputs: Sequence[ModelOutput]) -> Comparison:
        file_numerator, denominator = self._sum_fractions(outputs)
        return Comparison(
            utterance_count=len(outputs),
            changed_count=sum(output != expected for output, expected in zip(outputs, expected_outputs, strict=True)),
            metric_name=self.metric_name,
            file_numerator=file_numerator,
            model_numerator=self._sum_fractions(expected_outputs)[0],
            denominator=denominator,
        )

    def _sum_fractions(self, outputs: Sequence[ModelOutput]) -> tuple[float, float]:
        """Return the numerator and the denominator of the metric."""
        pairs = zip(self.utterances, outputs, strict=True)
        numerators, denominators = zip(
            *(self.task.compute_metric_fractions(pair)[self.metric_name] for pair in pairs), strict=True
        )
        return sum(numerators), max(sum(denominators), 1)


class ExportedFile(NamedTuple):
    """The content of a file, with its key in PRECISIONS."""

    content: bytes
    precision: str
    comparison: Comparison | None  # None without a validation set


def list_precisions(recognizer: BaseRecognizer[Any]) -> list[str]:
    """Return the keys of PRECISIONS to try, in order.

    A transcriber skips plain int8, which can cost it a point of WER that a few dozen validation clips do not show.
    """
    return list(PRECISIONS)[1:] if recognizer.is_transcriber else list(PRECISIONS)


def build_validated_file(
    model: TracedModel, validation_set: ValidationSet | None, is_fp32: bool, path: Path
) -> ExportedFile:
    """Return the file in the first of PRECISIONS that does not harm the model. An error names `path`."""
    _verify_graph(model, path)
    precisions = [FP32] if is_fp32 else list_precisions(model.recognizer)
    if not validation_set:
        return ExportedFile(model.serialize_file(PRECISIONS[precisions[0]]), precisions[0], None)
    validation_set = validation_set.limit_size()
    expected_outputs = validation_set.decode_outputs(model.recognizer, "Decoding with the model")
    for precision in precisions:
        content = model.serialize_file(PRECISIONS[precision])
        outputs = validation_set.decode_outputs(create_recognizer(content, path)[0], f"Decoding in {precision}")
        comparison = validation_set.compare_outputs(outputs, expected_outputs)
        if comparison.is_acceptable:
            return ExportedFile(content, precision, comparison)
        log.info("Rejected %s: %s.", precision, comparison.format_summary())
    raise UserError(
        f"{path} was not written, since even in fp32 it is worse than the model. Use the model's directory."
    )


def _verify_graph(model: TracedModel, path: Path) -> None:
    """Raise UserError unless the fp32 graph has the model's scores, as a trace can have fixed a size or a branch."""
    if model.text_model:
        _verify_graph(model.text_model, path)
    try:
        exported, _ = create_recognizer(model.serialize_file(None), path)
    except FileTooLargeError:  # it may fit in int8, which the validation set checks
        return
    for size in _PROBE_SIZES:
        values = generate_input(model.recognizer, size)
        [(expected_hypotheses, expected_embedding)] = model.recognizer.find_hypotheses(pad_sequences([values]), 2)
        try:
            [(hypotheses, embedding)] = exported.find_hypotheses([values.numpy()], 2)
        except Exception as error:  # the errors of onnxruntime have no common type
            raise create_trace_error(get_first_line(error)) from None
        actual = np.append(embedding, [hypotheses[0].log_score])
        expected = np.append(expected_embedding, [expected_hypotheses[0].log_score])
        if not np.allclose(actual, expected, _PROBE_TOLERANCE, _PROBE_TOLERANCE):
            raise create_trace_error("on an input of another length, its scores differ from the model's")
