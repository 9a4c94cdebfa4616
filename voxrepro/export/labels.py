"""The output `labels`: each token's meaning as JSON, so that a program in another language needs no tokenizer."""

import json
from typing import Any

import onnx_ir as ir
import tokenizers

from voxrepro.data.semantics import Semantics, serialize_output
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.tokenizer.whisper import WhisperTokenizer


def add_label_output(graph: ir.Graph, tokenizer: Tokenizer) -> None:
    """Add the labels of the tokens in the first output. That of the end token, which is also padding, is empty."""
    labels = [b"", *(json.dumps(label).encode() for label in _list_labels(tokenizer.base_tokenizer)[1:])]
    table = ir.val("label_table", const_value=ir.StringTensor(labels, shape=ir.Shape([len(labels)])))
    tokens = graph.outputs[0]
    output = ir.val("labels", ir.DataType.STRING, tokens.shape)
    graph.register_initializer(table)
    graph.append(ir.node("Gather", [table, tokens], outputs=[output]))
    graph.outputs.append(output)


def _list_labels(tokenizer: Tokenizer) -> list[Any]:
    keys: list[Any] = tokenizer.get_vocabulary()
    if isinstance(tokenizer, WhisperTokenizer):  # its keys have Whisper's ids
        backend = tokenizers.Tokenizer.from_str(tokenizer.pieces)
        return [keys[0], *(("bytes", backend.id_to_token(token) or "") for _, token in keys[1:])]
    return [("semantics", serialize_output(key)) if isinstance(key, Semantics) else key for key in keys]
