"""Predictions files, in JSON Lines. Predicted semantics are in the input format of SLURP's evaluation script."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from voxrepro.data.semantics import Entity, ModelOutput, Semantics, serialize_output
from voxrepro.scoring.slu import SemanticFrame
from voxrepro.utils.atomic import write_file_atomically


def write_predictions(
    path: Path,
    id_key: str,
    predictions: Iterable[tuple[str, ModelOutput, Mapping[str, object]]],
    references: Mapping[str, ModelOutput] | None = None,
) -> None:
    """Write a line for each (utterance id, output, extra fields), with the utterance id under `id_key`.

    `references`, by utterance id, are written under the key `reference`, which SLURP's script ignores.
    """
    lines = []
    for utterance_id, output, extra_fields in predictions:
        record = {id_key: utterance_id, **_get_slurp_fields(output), **serialize_output(output), **extra_fields}
        if references:
            record["reference"] = serialize_output(references[utterance_id])
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    write_file_atomically(path, "".join(lines))


def read_predictions(path: Path, id_key: str) -> dict[str, ModelOutput]:
    return {utterance_id: parse_output(record) for utterance_id, record in read_records(path, id_key).items()}


def read_records(path: Path, id_key: str) -> dict[str, dict[str, Any]]:
    """Return all fields of each line, by utterance id."""
    return {record[id_key]: record for record in map(json.loads, path.read_bytes().splitlines())}


def _get_slurp_fields(output: ModelOutput) -> dict[str, str]:
    if isinstance(output, str):
        return {}
    frame = SemanticFrame.convert_semantics(output)
    return {"scenario": frame.scenario, "action": frame.action}


def parse_output(record: dict[str, Any]) -> ModelOutput:
    if "text" in record:
        return str(record["text"])
    return Semantics(record["intent"], tuple(Entity(entity["type"], entity["filler"]) for entity in record["entities"]))
