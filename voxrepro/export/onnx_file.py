"""The content of an exported file: a recognizer's graph, with its metadata."""

import base64
import os
import tempfile
from pathlib import Path

import onnx_ir as ir
import safetensors.numpy

from voxrepro.export.labels import add_label_output
from voxrepro.export.quantization import LayerSelector, quantize_model
from voxrepro.export.search_graph import trace_recognizer
from voxrepro.inference.cascade import CascadeRecognizer
from voxrepro.inference.recognizer import Recognizer
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.onnx_metadata import (
    DOMAIN_MODEL_KEY,
    METADATA_KEY,
    TEXT_MODEL_KEY,
    ExportMetadata,
)
from voxrepro.tokenizer import StoredTokenizer
from voxrepro.utils.errors import UserError
from voxrepro.version import __version__

_PRODUCER_FIELD = b"\x12\x08voxrepro"  # producer_name, as Protocol Buffers encodes it
_HEADER_SIZE = 16  # bytes; only ir_version precedes that field
_MAX_FILE_BYTES = 2**31 - 2**24  # the limit of Protocol Buffers, less room for the nodes


class FileTooLargeError(UserError):
    """The weights do not fit in one ONNX file."""


class TracedModel:
    """A recognizer's graph in fp32, from which a file of any precision is built without tracing it again."""

    def __init__(self, recognizer: Recognizer, calibration: Calibration) -> None:
        self.recognizer = recognizer
        self._model = trace_recognizer(recognizer)
        add_label_output(self._model.graph, recognizer.tokenizer)
        self._model.producer_name = "voxrepro"
        self._model.producer_version = __version__
        self._properties = _build_properties(recognizer, calibration)
        self.text_model: TracedModel | None = None
        if isinstance(recognizer, CascadeRecognizer):
            self.text_model = TracedModel(recognizer.text_recognizer, Calibration())

    def serialize_file(self, select_layer: LayerSelector | None) -> bytes:
        """Return the file in which the selected layers are int8. With None, all of it is fp32."""
        model = quantize_model(self._model, select_layer) if select_layer else self._model
        properties = dict(self._properties)
        if self.text_model:
            properties[TEXT_MODEL_KEY] = base64.b64encode(self.text_model.serialize_file(select_layer)).decode()
        byte_count = sum(
            value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value is not None
        )
        byte_count += sum(map(len, properties.values()))
        if byte_count > _MAX_FILE_BYTES:
            remedy = "Use a smaller model" if select_layer else "Omit --fp32"
            raise FileTooLargeError(f"The file would have {byte_count / 1e9:.1f} GB, and ONNX allows 2.1 GB. {remedy}.")
        model.metadata_props.update(properties)
        return bytes(ir.to_proto(model).SerializeToString())


def validate_output_path(path: Path) -> None:
    """Raise UserError if `path` cannot be written, or exists and is not an exported file, which alone is replaced."""
    existing_parent = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    try:
        tempfile.TemporaryFile(dir=existing_parent).close()
    except OSError as error:
        raise UserError(f"{path} cannot be written in {existing_parent}: {error.strerror}. Use another path.") from None
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_file():
        with path.open("rb") as file:
            if _PRODUCER_FIELD in file.read(_HEADER_SIZE):
                return
    raise UserError(f"{path} was not written by voxrepro export, so it is not replaced. Move it, or use another name.")


def _build_properties(recognizer: Recognizer, calibration: Calibration) -> dict[str, str]:
    metadata = ExportMetadata(
        tokenizer=StoredTokenizer.model_validate(recognizer.tokenizer),
        input_tokenizer=recognizer.input_tokenizer,
        conditioner=recognizer.conditioner,
        calibration=calibration,
        search=recognizer.config.model_dump(mode="json", exclude={"batch_seconds", "precision", "test_snr_db"}),
        max_training_seconds=recognizer.max_training_seconds,
        is_off_the_shelf=recognizer.is_off_the_shelf,
    )
    properties = {METADATA_KEY: metadata.serialize_json()}
    if recognizer.domain_model:
        content = safetensors.numpy.save(recognizer.domain_model._asdict())
        properties[DOMAIN_MODEL_KEY] = base64.b64encode(content).decode()
    return properties
