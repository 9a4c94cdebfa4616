"""NIST's transcript files, paired by segment: a TRN reference with a TRN hypothesis, or an STM with a CTM."""

import logging
import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from voxrepro.data.nist.glm import GLMRewriter
from voxrepro.data.nist.lattice import Lattice, annotate_parse_errors, parse_lattice
from voxrepro.data.nist.stm import HUB5_SUBSETS, iterate_content_lines, parse_stm, parse_times
from voxrepro.data.text_files import read_text
from voxrepro.scoring.sclite import align_lattices, cast_to_float32
from voxrepro.scoring.wer import compute_error_rates
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_IGNORED_SEGMENT = "IGNORE_TIME_SEGMENT_IN_SCORING"
TRN_LINE = re.compile(r"(.*)\(([^()]+)\)")
_CTM_CONFIDENCE = re.compile(r"NA|;;.*|[-+.\d][-+.\de]*", re.IGNORECASE)  # or a comment in its position
_CTM_FORMAT_HINT = "A CTM line is: file channel start duration word [confidence]"
_ALTERNATION_MARKERS = {"<ALT_BEGIN>": "{", "<ALT>": "/", "<ALT_END>": "}"}

_Rewriter = Callable[[str], str]


class PairedSegment(NamedTuple):
    """The reference and the hypothesis of one STM segment or TRN utterance."""

    recording: str  # for TRN, the utterance id
    reference: Lattice
    hypothesis: Lattice
    texts: tuple[str, str]  # of the two lattices


class Transcript(NamedTuple):
    """One line of a file of references or hypotheses."""

    id: str  # empty if the format has none
    text: str
    source_location: str


class _TimedText(NamedTuple):
    """An STM segment, or a CTM word or alternation."""

    start: float
    assignment_time: float  # a segment's end or a word's midpoint, which are compared to assign words to segments
    text: str
    source_location: str


_TextsByChannel = dict[str, list[_TimedText]]  # the key is "recording channel", in lowercase


def score_segments(segments: Sequence[PairedSegment], lenient: bool) -> dict[str, float]:
    """Return error rates in percent, and counts. If both Hub5 subsets are present, each also gets its own WER."""
    alignments = [align_lattices(segment.reference, segment.hypothesis, lenient) for segment in segments]
    metrics = compute_error_rates(alignments)
    if not metrics["words"]:
        raise UserError("The reference has no words to score, so WER is undefined. Pass a non-empty reference.")
    rates = {name: metrics.pop(name) for name in ("wer", "cer")}
    recordings = [segment.recording for segment in segments]
    subset_metrics = {
        subset: compute_error_rates(
            [alignment for name, alignment in zip(recordings, alignments, strict=True) if name.startswith(prefix)]
        )
        for subset, prefix in HUB5_SUBSETS.items()
    }
    if all(values["words"] for values in subset_metrics.values()):
        rates |= {f"wer_{subset}": values["wer"] for subset, values in subset_metrics.items()}
    return {"utterances": len(segments), **rates, **metrics}


def read_segments(reference_path: Path, hypothesis_path: Path, glm_path: Path | None = None) -> list[PairedSegment]:
    """Return the segments, rewritten by the GLM if given. The reference's suffix or first line selects the format."""
    _, first_line = next(_read_lines(reference_path), ("", ""))
    if not first_line:
        raise UserError(f"{reference_path} contains no transcripts. Pass a TRN or STM file.")
    is_stm = ".stm" in map(str.lower, reference_path.suffixes) or not TRN_LINE.fullmatch(first_line)
    if not is_stm:
        pairs = join_by_id(read_trn(reference_path), read_trn(hypothesis_path), reference_path, hypothesis_path)
        return parse_segments(pairs, glm_path)
    segments = _read_stm(reference_path, GLMRewriter(glm_path, "stm", "ref") if glm_path else str)
    words = _read_ctm(hypothesis_path, cache(GLMRewriter(glm_path, "ctm", "hyp")) if glm_path else str)
    _validate_keys(segments, words, "file and channel", reference_path, hypothesis_path)
    return _assign_words_to_segments(segments, words)


def read_trn(path: Path) -> list[Transcript]:
    transcripts = []
    for source_location, line in _read_lines(path):
        match = TRN_LINE.fullmatch(line)
        if not match:
            raise UserError(
                f"{source_location} does not end in an utterance id. A TRN line is: words (id). "
                "A CTM hypothesis requires an STM reference."
            )
        transcripts.append(Transcript(match[2].strip().lower(), match[1], source_location))
    return transcripts


def join_by_id(
    references: Sequence[Transcript], hypotheses: Sequence[Transcript], reference_path: Path, hypothesis_path: Path
) -> list[tuple[Transcript, Transcript]]:
    """Return each reference with its hypothesis, which is empty if it is missing."""
    references_by_id = _group_by_id(references)
    hypotheses_by_id = _group_by_id(hypotheses)
    _validate_keys(references_by_id, hypotheses_by_id, "utterance", reference_path, hypothesis_path)
    return [(reference, hypotheses_by_id.get(reference.id, reference._replace(text=""))) for reference in references]


def parse_segments(pairs: Sequence[tuple[Transcript, Transcript]], glm_path: Path | None) -> list[PairedSegment]:
    """Return the lattices of (reference, hypothesis) pairs, whose texts are in the notation of a TRN file."""
    reference_rewriter = GLMRewriter(glm_path, "trn", "ref") if glm_path else str
    hypothesis_rewriter = GLMRewriter(glm_path, "trn", "hyp") if glm_path else str
    return [
        PairedSegment(
            reference.id,
            _parse_transcript(reference, reference_rewriter),
            _parse_transcript(hypothesis, hypothesis_rewriter),
            (reference.text, hypothesis.text),
        )
        for reference, hypothesis in pairs
    ]


def _group_by_id(transcripts: Sequence[Transcript]) -> dict[str, Transcript]:
    transcripts_by_id: dict[str, Transcript] = {}
    for transcript in transcripts:
        if transcripts_by_id.setdefault(transcript.id, transcript) is not transcript:
            raise UserError(
                f"{transcript.source_location}: duplicate utterance id {transcript.id!r}. Keep one line for it."
            )
    return transcripts_by_id


def _parse_transcript(transcript: Transcript, rewriter: _Rewriter) -> Lattice:
    with annotate_parse_errors(transcript.source_location):
        return parse_lattice(rewriter(transcript.text))


def _read_lines(path: Path) -> Iterator[tuple[str, str]]:
    return iterate_content_lines(read_text(path), path)


def _read_stm(path: Path, rewriter: _Rewriter) -> _TextsByChannel:
    segments = defaultdict(list)
    for line in parse_stm(read_text(path), path):
        with annotate_parse_errors(line.source_location):
            text = _IGNORED_SEGMENT if line.is_ignored else rewriter(line.text)
        # sclite stores the end as a float32, which decides the segment of a word whose midpoint is on the boundary.
        segment = _TimedText(line.start, cast_to_float32(line.end), text, line.source_location)
        segments[f"{line.recording} {line.channel}".lower()].append(segment)
    return segments


def _read_ctm(path: Path, rewriter: _Rewriter) -> _TextsByChannel:
    words: _TextsByChannel = defaultdict(list)
    open_alternation: list[_TimedText] = []
    for source_location, line in _read_lines(path):
        fields = line.split()
        if len(fields) < 5:
            raise UserError(f"{source_location} has {len(fields)} fields, expected at least 5. {_CTM_FORMAT_HINT}")
        channel = " ".join(fields[:2]).lower()
        if marker := _ALTERNATION_MARKERS.get(fields[4].upper()):
            # A marker has no times. These values do not affect the min and max in _merge_alternation.
            open_alternation.append(_TimedText(math.inf, -math.inf, marker, source_location))
            if marker == "}":
                words[channel].append(_merge_alternation(open_alternation))
                open_alternation = []
        elif open_alternation:
            open_alternation += _parse_ctm_word(fields, rewriter, source_location)
        else:
            words[channel] += _parse_ctm_word(fields, rewriter, source_location)
    if open_alternation:
        raise UserError(f"{open_alternation[0].source_location}: this alternation has no <ALT_END>. Add one.")
    return words


def _parse_ctm_word(fields: list[str], rewriter: _Rewriter, source_location: str) -> list[_TimedText]:
    """Return the words that `rewriter` makes of a CTM line's word, with its duration divided evenly among them.

    An alternation stays one item, with the midpoint of the last word of its longest alternative.
    """
    if len(fields) > 5 and not _CTM_CONFIDENCE.fullmatch(fields[5]):
        raise UserError(f"{source_location} has more than one word: {fields[5]!r} is not a number. {_CTM_FORMAT_HINT}")
    start, duration = parse_times(source_location, fields[2:4], _CTM_FORMAT_HINT)
    with annotate_parse_errors(source_location):
        text = rewriter(fields[4])
    if "{" in text:
        max_word_count = max(len(alternative.split()) for alternative in re.sub("[{}]", " ", text).split("/"))
        return [_TimedText(start, start + duration * (1 - 0.5 / max(max_word_count, 1)), text, source_location)]
    words = text.split()
    return [
        _TimedText(start, start + duration * (index + 0.5) / len(words), word, source_location)
        for index, word in enumerate(words)
    ]


def _merge_alternation(items: list[_TimedText]) -> _TimedText:
    starts, midpoints, texts, source_locations = zip(*items, strict=True)
    return _TimedText(min(starts), max(midpoints), " ".join(texts), source_locations[0])


def _assign_words_to_segments(
    segments_by_channel: _TextsByChannel, words_by_channel: _TextsByChannel
) -> list[PairedSegment]:
    """Assign each word to the first segment that ends after its midpoint, or else to its channel's last segment."""
    pairs = []
    for channel, segments in segments_by_channel.items():
        recording, _ = channel.split()
        pending_words = deque(sorted(words_by_channel.get(channel, []), key=attrgetter("start")))
        for index, segment in enumerate(sorted(segments, key=attrgetter("start"))):
            is_last = index == len(segments) - 1
            words = []
            while pending_words and (is_last or pending_words[0].assignment_time < segment.assignment_time):
                words.append(pending_words.popleft())
            if segment.text == _IGNORED_SEGMENT:
                continue
            hypothesis_text = " ".join(word.text for word in words)
            with annotate_parse_errors(f"The segment from {words[0].source_location}" if words else ""):
                hypothesis = parse_lattice(hypothesis_text)
            with annotate_parse_errors(segment.source_location):
                reference = parse_lattice(segment.text)
            pairs.append(PairedSegment(recording, reference, hypothesis, (segment.text, hypothesis_text)))
    return pairs


def _validate_keys(
    reference_keys: Collection[str],
    hypothesis_keys: Collection[str],
    key_description: str,
    reference_path: Path,
    hypothesis_path: Path,
) -> None:
    """Raise UserError for a key that only the hypothesis has, and warn about keys that only the reference has."""
    if unknown_keys := set(hypothesis_keys) - set(reference_keys):
        raise UserError(
            f"{hypothesis_path} has the {key_description} '{min(unknown_keys)}', which is not in {reference_path}. "
            "Pass the reference of the decoded data."
        )
    if missing_keys := set(reference_keys) - set(hypothesis_keys):
        log.warning(
            f"{hypothesis_path} has no hypothesis for {len(missing_keys)} of the {len(reference_keys)} entries of "
            f"{reference_path}, such as the {key_description} '{min(missing_keys)}'. Their words count as deletions."
        )
