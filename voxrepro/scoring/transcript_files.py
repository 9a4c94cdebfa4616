"""The word error rate of a pair of transcript files, in any of the formats of `voxrepro score wer`."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from voxrepro.data.text_files import read_json_lines, read_text
from voxrepro.data.text_normalization import clean_text
from voxrepro.scoring import nist_files
from voxrepro.scoring.nist_files import Transcript
from voxrepro.scoring.transcript_formats import (
    TextFormat,
    TranscriptFormat,
    detect_structured_format,
    detect_text_format,
    get_id_stem,
    read_first_words,
)
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)


class _Reference(BaseModel):
    text: str | None = None


class _Record(BaseModel):
    """A line of voxrepro's predictions, or of a NeMo manifest."""

    id: str | int | None = Field(None, validation_alias=AliasChoices("id", "file", "slurp_id", "audio_filepath"))
    offset: float | None = None
    text: str | None = None
    pred_text: str | None = None
    transcript: str | None = None
    reference: _Reference | str | None = None
    error: str | None = None  # of `voxrepro predict`, on an unreadable recording


class TranscriptFile(NamedTuple):
    """A file of references or of hypotheses, and its format if the user states it."""

    path: Path
    format: TextFormat | None = None


def score_transcript_files(
    reference: TranscriptFile, hypothesis: TranscriptFile | None, normalize: bool, glm_path: Path | None, lenient: bool
) -> dict[str, float]:
    """Return error rates in percent, and counts.

    sclite's rules apply to a TRN or STM reference, and with `glm_path` or `lenient`. Other text is scored as written.
    """
    lenient = lenient or bool(glm_path)
    if normalize and lenient:
        raise UserError("--normalize replaces NIST's rules, so it cannot be used with --glm or --lenient. Omit one.")
    if not read_text(reference.path).strip():
        raise UserError(f"{reference.path} contains no transcripts. Pass the file of references.")
    if not hypothesis and detect_structured_format(reference.path) != "jsonl":
        raise UserError(f"{reference.path} has only one side. Pass the references, and then the hypotheses.")
    hypothesis = hypothesis or reference
    reference_format, hypothesis_format = (
        file.format or detect_structured_format(file.path) for file in (reference, hypothesis)
    )
    has_nist_reference = reference_format in ("trn", "stm")
    if reference_format == "ctm":
        raise UserError(f"{reference.path} is a CTM file, which holds hypotheses. Pass the reference first.")
    if {reference_format, hypothesis_format} & {"stm", "ctm"}:
        if not has_nist_reference or hypothesis_format in ("stm", "jsonl"):
            raise UserError(
                f"{reference.path} and {hypothesis.path} cannot be paired: STM is a format of references, whose "
                "hypotheses are a CTM file. Pass the STM first and the CTM second."
            )
        segments = nist_files.read_segments(reference.path, hypothesis.path, glm_path)
        if not normalize:
            return nist_files.score_segments(segments, lenient)
        text_pairs = [segment.texts for segment in segments]
    else:
        pairs = _join_transcripts(reference.path, hypothesis.path, reference_format, hypothesis_format)
        if (has_nist_reference or lenient) and not normalize:
            return nist_files.score_segments(nist_files.parse_segments(pairs, glm_path), lenient)
        text_pairs = [(first.text, second.text) for first, second in pairs]
    if has_nist_reference and any("{" in text for texts in text_pairs for text in texts):
        raise UserError(f"{reference.path} or {hypothesis.path} has NIST's {{ a / b }} alternations. Omit --normalize.")

    from voxrepro.scoring.transcript_task import score_transcripts  # slow to import

    metrics = score_transcripts(text_pairs, normalize)
    if not metrics["words"]:
        raise UserError(f"{reference.path} has no words to score, so WER is undefined. Pass a non-empty reference.")
    return {"utterances": len(text_pairs), **metrics}


def _join_transcripts(
    reference_path: Path,
    hypothesis_path: Path,
    reference_format: TranscriptFormat | None,
    hypothesis_format: TranscriptFormat | None,
) -> list[tuple[Transcript, Transcript]]:
    """Pair the transcripts by id if both files have ids, and otherwise by line."""
    is_same_file = reference_format == hypothesis_format == "jsonl" and reference_path.samefile(hypothesis_path)
    hypotheses = _read_transcripts(hypothesis_path, hypothesis_format, False, is_same_file) if hypothesis_format else []
    if not reference_format:
        first_words = [] if hypothesis_format else read_first_words(hypothesis_path)
        reference_format = detect_text_format(reference_path, _list_ids(hypotheses), first_words, "--ref-format")
    references = _read_transcripts(reference_path, reference_format, True, is_same_file)
    if not hypothesis_format:
        hypothesis_format = detect_text_format(hypothesis_path, _list_ids(references), [], "--hyp-format")
        hypotheses = _read_transcripts(hypothesis_path, hypothesis_format, False, is_same_file)
    if is_same_file or not all(transcript.id for transcript in references + hypotheses):
        return _join_by_line(references, hypotheses, reference_path, hypothesis_path)
    if not set(_list_ids(hypotheses)) <= set(_list_ids(references)):
        references, hypotheses = _reduce_ids_to_stems(references, hypotheses)
    return nist_files.join_by_id(references, hypotheses, reference_path, hypothesis_path)


def _read_transcripts(
    path: Path, file_format: TranscriptFormat, is_reference: bool, has_both_sides: bool
) -> list[Transcript]:
    if file_format == "trn":
        return nist_files.read_trn(path)
    if file_format == "jsonl":
        return list(_read_records(path, is_reference, has_both_sides))
    lines = clean_text(read_text(path)).removesuffix("\n").split("\n")
    transcripts = [Transcript("", line, f"{path}, line {number}") for number, line in enumerate(lines, start=1)]
    if file_format == "plain":
        return transcripts
    return [
        Transcript(words[0], " ".join(words[1:]), source_location)
        for _, line, source_location in transcripts
        if (words := line.split())
    ]


def _read_records(path: Path, is_reference: bool, has_both_sides: bool) -> Iterator[Transcript]:
    """Yield one field of each line: the first of the side's fields that any line has."""
    records = list(read_json_lines(path, _Record))
    fields = ("reference", "text") if is_reference else ("pred_text", "text", "transcript")
    used_fields = {name for _, record in records for name, value in record if value is not None}
    if has_both_sides and not used_fields & {"reference", "pred_text"}:
        raise UserError(f"{path} has no 'reference' or 'pred_text' beside its 'text'. Pass the two files to compare.")
    field = next((name for name in fields if name in used_fields), "text")
    for line_number, record in records:
        value = getattr(record, field)
        text = value.text if isinstance(value, _Reference) else value
        if text is None and (is_reference or not record.error):
            raise UserError(f"{path}, line {line_number} has no transcript under {field!r}. Give every line one.")
        utterance_id = "" if record.id is None else str(record.id) + (f"#t={record.offset}" if record.offset else "")
        yield Transcript(clean_text(utterance_id), text or "", f"{path}, line {line_number}")


def _list_ids(transcripts: Sequence[Transcript]) -> list[str]:
    return [transcript.id for transcript in transcripts if transcript.id]


def _reduce_ids_to_stems(*sides: list[Transcript]) -> list[list[Transcript]]:
    """Replace the ids by their stems, unless that makes two ids of one file equal."""
    if any(len({get_id_stem(item.id) for item in side}) < len(set(_list_ids(side))) for side in sides):
        return list(sides)
    return [[item._replace(id=get_id_stem(item.id)) for item in side] for side in sides]


def _join_by_line(
    references: list[Transcript], hypotheses: list[Transcript], reference_path: Path, hypothesis_path: Path
) -> list[tuple[Transcript, Transcript]]:
    """A blank line is an empty transcript, except for surplus ones at the end of a file."""
    surplus = references[len(hypotheses) :] + hypotheses[len(references) :]
    if any(transcript.id or transcript.text.strip() for transcript in surplus):
        raise UserError(
            f"{reference_path} has {len(references)} transcripts and {hypothesis_path} has {len(hypotheses)}, and "
            "without ids in both they are paired by line. Write a blank line for an empty transcript, or add ids."
        )
    if bool(_list_ids(references)) != bool(_list_ids(hypotheses)):
        log.warning("Only one of %s and %s has ids, so they are paired by line.", reference_path, hypothesis_path)
    return list(zip(references, hypotheses, strict=False))
