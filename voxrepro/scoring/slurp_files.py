"""The gold and prediction files of SLURP's evaluation script."""

import logging
from pathlib import Path

from pydantic import BaseModel

from voxrepro.data.semantics import Entity
from voxrepro.data.slurp_records import SlurpRecord
from voxrepro.data.text_files import read_json_lines
from voxrepro.scoring.slu import FramePair, SemanticFrame
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)


class _Entity(BaseModel):
    type: str
    filler: str


class _Prediction(BaseModel):
    file: str | None = None
    slurp_id: int | str | None = None
    scenario: str
    action: str
    entities: list[_Entity]


def read_frame_pairs(gold_path: Path, predictions_path: Path, skip_missing: bool = False) -> list[FramePair]:
    """Join a SLURP release file with predictions, by recording (`file`) or by sentence (`slurp_id`).

    The first prediction determines the key. `skip_missing` omits the references that have no prediction.
    """
    id_key, predictions = _read_predictions(predictions_path)
    references: dict[str, SemanticFrame] = {}
    for line_number, record in read_json_lines(gold_path, SlurpRecord):
        ids = [recording.file for recording in record.recordings] if id_key == "file" else [str(record.slurp_id)]
        if id_key == "slurp_id" and record.slurp_id is None:
            raise UserError(f"{gold_path}, line {line_number} has no slurp_id, which {predictions_path} uses. Add it.")
        if duplicate_ids := [utterance_id for utterance_id in ids if utterance_id in references]:
            raise UserError(
                f"{gold_path}, line {line_number}: duplicate gold row for {id_key}={duplicate_ids[0]!r}. "
                "Keep one line for it."
            )
        references |= dict.fromkeys(ids, _build_frame(record.scenario, record.action, record.get_entities()))
    if not references.keys() & predictions.keys():
        raise UserError(
            f"No '{id_key}' value in {predictions_path} occurs in {gold_path}. Pass the gold file of the decoded split."
        )
    if missing_ids := references.keys() - predictions.keys():
        treatment = "are skipped" if skip_missing else "count as errors (--skip-missing skips them)"
        log.warning(f"{len(missing_ids)} of {len(references)} gold utterances have no prediction, and {treatment}.")
    if unknown_ids := predictions.keys() - references.keys():
        log.warning(f"{len(unknown_ids)} predictions have no gold utterance in {gold_path}, and are not scored.")
    return [
        (reference, predictions.get(utterance_id))
        for utterance_id, reference in references.items()
        if utterance_id in predictions or not skip_missing
    ]


def _read_predictions(path: Path) -> tuple[str, dict[str, SemanticFrame]]:
    """Return the key that identifies an utterance in this file, and the predictions by its value."""
    numbered_records = list(read_json_lines(path, _Prediction))
    if not numbered_records:
        raise UserError(f"{path} is empty. Pass a JSON Lines file with one prediction on each line.")
    _, first_record = numbered_records[0]
    id_key = "slurp_id" if first_record.file is None else "file"
    frames: dict[str, SemanticFrame] = {}
    for line_number, record in numbered_records:
        if getattr(record, id_key) is None:
            raise UserError(
                f"{path}, line {line_number}: the utterance id is missing. "
                "Every line needs a 'file', or every line a 'slurp_id'."
            )
        utterance_id = str(getattr(record, id_key))
        if utterance_id in frames:
            raise UserError(
                f"{path}, line {line_number}: duplicate prediction for {id_key}={utterance_id!r}. Keep one line for it."
            )
        entities = tuple(Entity(entity.type, entity.filler) for entity in record.entities)
        frames[utterance_id] = _build_frame(record.scenario, record.action, entities)
    return id_key, frames


def _build_frame(scenario: str, action: str, entities: tuple[Entity, ...]) -> SemanticFrame:
    return SemanticFrame(scenario, action, f"{scenario}_{action}", entities)
