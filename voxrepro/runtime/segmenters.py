"""Grouping spans of speech into segments: a transcriber's utterances, or an SLU model's commands."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, pairwise

from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Waveform
from voxrepro.runtime.results import Prediction
from voxrepro.runtime.voice_activity import FRAME_LENGTH, ScoredAudio, Span

MARGIN = SAMPLE_RATE * 16 // 100  # the samples that are decoded on each side of a span, for its weak consonants
MAX_SEGMENT_SECONDS = MAX_SECONDS - 2 * MARGIN / SAMPLE_RATE
_BATCH_SIZE = 32
# A span is noise below the first confidence, or below the second if it has little clear speech.
_MIN_CONFIDENCE = 0.1
_MIN_UNCLEAR_CONFIDENCE = 0.5
_MIN_CLEAR_SPEECH_SECONDS = 0.5
_MAX_INCOMPLETE_CONFIDENCE = 0.2
_MAX_INCOMPLETE_SECONDS = 8.0  # of the union of two incomplete spans; it bounds the cost of unrelated speech

# The terms of a boundary's score, which is in log odds.
_UNION_WEIGHT = 0.6
_EXCESS_WEIGHT = 0.5  # for each slot or intent that the two sides have beyond the count of their union
_PAUSE_WEIGHT = 1.0  # for each second beyond `_MAX_HESITATION_SECONDS`
_BOUNDARY_OFFSET = -1.4
_MAX_HESITATION_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 4.0  # within a command
_MAX_LOG_ODDS = 6.0

# The search for a boundary without a pause.
_MAX_SEARCHED_SECONDS = 12.0  # a longer span is first cut, and its parts are merged again if they are one command
_MIN_COMMAND_SECONDS = 0.75
_MIN_CANDIDATE_DISTANCE_SECONDS = 0.3
_MAX_CANDIDATE_COUNT = 16
_MAX_SHORT_PAUSE_SCORE = 0.5  # the cut with the lowest speech score is a probe if it is below this
_PROBE_FRACTIONS = (0.5, 0.3, 0.7)  # of the span; the other candidates are decoded only if one of these is positive
_MIN_PROBE_SCORE = -1.0  # of the first probe, for the other two to be decoded
_MAX_PROBED_CONFIDENCE = 0.98  # of the span, likewise
_SPEECH_SCORE_WEIGHT = 3.0  # the preference for a cut where speech is less probable
_MIN_CUT_UNION_LOG_ODDS = 1.5  # a difficult sentence has parts that are more confident than it is
_MAX_UNVERIFIED_SCORE = 1.0
_VERIFICATION_OVERLAP = 32 * FRAME_LENGTH  # 0.5 s
_MAX_UNSEARCHED_SECONDS = 3.5  # of a span with at least the next confidence
_MIN_UNSEARCHED_CONFIDENCE = 0.9

_MIN_COMMAND_CONFIDENCE = 0.5  # the documented threshold for rejection
_MAX_AMBIGUOUS_CONFIDENCE = 0.4  # of a recording that may be one command or several

type PredictFunction = Callable[[Sequence[Waveform]], list[Prediction]]


class Segmenter:
    """A transcriber's segmenter, which joins consecutive spans up to `max_seconds`. A span is decoded only once."""

    def __init__(
        self, audio: ScoredAudio, predict_waveforms: PredictFunction, max_seconds: float = MAX_SEGMENT_SECONDS
    ) -> None:
        self.audio = audio
        self.max_seconds = min(max_seconds, MAX_SEGMENT_SECONDS)
        self.predictions: dict[Span, Prediction] = {}
        self._predict_waveforms = predict_waveforms
        self._cuts: set[int] = set()  # boundaries within speech. They have no margin, which would repeat a word

    def find_segments(self, speech_spans: Sequence[Span]) -> list[Span]:
        """Return segments that cover `speech_spans`, in order."""
        segments: list[Span] = []
        for span in self._limit_durations(speech_spans, self.max_seconds):
            if segments and segments[-1].join_span(span).seconds <= self.max_seconds:
                span = segments.pop().join_span(span)
            segments.append(span)
        return segments

    def is_incomplete(self, segment: Span) -> bool:
        """Return whether `segment` seems to be the start of a longer one."""
        return False

    def predict_segments(self, segments: Sequence[Span]) -> list[Prediction]:
        """Return the prediction, with `start` and `end` in seconds, of each segment that is not noise."""
        return [
            {"start": segment.start / SAMPLE_RATE, "end": segment.end / SAMPLE_RATE, **prediction}
            for segment, prediction in zip(segments, self._predict_spans(segments), strict=True)
            if not self._is_noise(segment)
        ]

    def discard_samples(self, end: int) -> None:
        """Release the memory that only spans that start before sample `end` need."""
        self.audio.discard_samples(end - MARGIN)
        self.predictions = {span: prediction for span, prediction in self.predictions.items() if span.start >= end}
        self._cuts = {cut for cut in self._cuts if cut >= end}

    def _get_samples(self, span: Span) -> Waveform:
        leading_margin, trailing_margin = (0 if sample in self._cuts else MARGIN for sample in span)
        return self.audio.get_samples(Span(span.start - leading_margin, span.end + trailing_margin))

    def _predict_spans(self, spans: Sequence[Span]) -> list[Prediction]:
        for batch in batched([span for span in dict.fromkeys(spans) if span not in self.predictions], _BATCH_SIZE):
            waveforms = list(map(self._get_samples, batch))
            self.predictions.update(zip(batch, self._predict_waveforms(waveforms), strict=True))
        return [self.predictions[span] for span in spans]

    def _get_confidence(self, span: Span) -> float:
        return float(self._predict_spans([span])[0]["confidence"])

    def _has_clear_speech(self, span: Span) -> bool:
        return self.audio.measure_clear_speech(span) >= _MIN_CLEAR_SPEECH_SECONDS

    def _is_noise(self, span: Span) -> bool:
        [prediction] = self._predict_spans([span])
        min_confidence = _MIN_CONFIDENCE if self._has_clear_speech(span) else _MIN_UNCLEAR_CONFIDENCE
        return bool(prediction["confidence"] < min_confidence or prediction.get("text") == "")

    def _limit_durations(self, spans: Sequence[Span], max_seconds: float) -> Iterator[Span]:
        """Yield `spans`, cut where speech is least probable into parts of at most `max_seconds`."""
        max_length = int(max_seconds * SAMPLE_RATE)
        for start, end in spans:
            while end - start > max_length:
                window = Span(start + max_length // 4, min(start + max_length, end - max_length // 4))
                cut = self.audio.find_score_minima(window, max_seconds)[0]
                self._cuts.add(cut)
                yield Span(start, cut)
                start = cut
            yield Span(start, end)


class CommandSegmenter(Segmenter):
    """An SLU model's segmenter, which finds the boundaries between commands from the model's own predictions.

    A pause does not decide: one command can have a hesitation, and two can have no pause. Neither does one confidence:
    a model can be confident of half a command, and of two that it merges. So the two sides of a boundary are decoded
    separately and together. Two commands are more confident than their union, and have more slots than it has. The
    parts of one command are less confident than the whole, and their slots add up to its own.
    """

    def find_segments(self, speech_spans: Sequence[Span]) -> list[Span]:
        spans = self._merge_spans(list(self._limit_durations(speech_spans, _MAX_SEARCHED_SECONDS)))
        return self._merge_spans([part for span in spans for part in self._split_span(span)])

    def is_incomplete(self, segment: Span) -> bool:
        return self._get_confidence(segment) < _MAX_INCOMPLETE_CONFIDENCE

    def _merge_spans(self, spans: list[Span]) -> list[Span]:
        """Remove the boundary with the lowest score, until all scores are positive."""
        scores = self._score_boundaries(list(pairwise(spans)))
        while scores and (min_score := min(scores)) <= 0:
            index = scores.index(min_score)
            spans[index : index + 2] = [spans[index].join_span(spans[index + 1])]
            first_index = max(index - 1, 0)
            scores[first_index : index + 2] = self._score_boundaries(list(pairwise(spans[first_index : index + 2])))
        return spans

    def _split_span(self, span: Span) -> list[Span]:
        """Split `span` recursively at the boundary with the highest score, if that is positive."""
        min_length = int(_MIN_COMMAND_SECONDS * SAMPLE_RATE)
        interior = Span(span.start + min_length, span.end - min_length)
        cuts = self.audio.find_score_minima(interior, _MIN_CANDIDATE_DISTANCE_SECONDS)[:_MAX_CANDIDATE_COUNT]
        self._cuts.update(cuts)
        if not cuts or self.is_incomplete(span) or not self._has_positive_probe(span, cuts):
            return [span]
        scores = self._score_boundaries([span.split_span(cut) for cut in cuts])
        _, cut = max(
            (score - _SPEECH_SCORE_WEIGHT * self.audio.get_score(cut), cut)
            for score, cut in zip(scores, cuts, strict=True)
            if score > 0
        )
        return [part for side in span.split_span(cut) for part in self._split_span(side)]

    def _has_positive_probe(self, span: Span, cuts: Sequence[int]) -> bool:
        """Return whether one of a few `cuts` has a positive score. In two commands, most cuts have one."""
        is_short_pause = self.audio.get_score(cuts[0]) < _MAX_SHORT_PAUSE_SCORE
        if is_short_pause and self._score_boundaries([span.split_span(cuts[0])])[0] > 0:
            return True
        confidence = self._get_confidence(span)
        if span.seconds < _MAX_UNSEARCHED_SECONDS and confidence >= _MIN_UNSEARCHED_CONFIDENCE:
            return False
        targets = [span.start + fraction * (span.end - span.start) for fraction in _PROBE_FRACTIONS]
        probes = [span.split_span(min(cuts, key=lambda cut: abs(cut - target))) for target in targets]
        [score] = self._score_boundaries(probes[:1])
        if score > 0 or score < _MIN_PROBE_SCORE or confidence > _MAX_PROBED_CONFIDENCE:
            return score > 0
        return max(self._score_boundaries(probes[1:])) > 0

    def _score_boundaries(self, pairs: Sequence[tuple[Span, Span]]) -> list[float]:
        """Return for each pair of adjacent spans a score that is positive if they are separate commands."""
        joinable_pairs = list(filter(self._is_joinable, pairs))
        self._predict_spans([span for pair in joinable_pairs for span in (*pair, Span.join_span(*pair))])  # in batches
        return [self._score_boundary(*pair) if self._is_joinable(pair) else math.inf for pair in pairs]

    def _is_joinable(self, pair: tuple[Span, Span]) -> bool:
        pause_seconds = Span(pair[0].end, pair[1].start).seconds
        union_seconds = Span.join_span(*pair).seconds
        if pause_seconds > _MAX_PAUSE_SECONDS or union_seconds > self.max_seconds:
            return False
        if union_seconds > _MAX_INCOMPLETE_SECONDS and all(map(self.is_incomplete, pair)):
            return False
        is_hesitation = pause_seconds <= _MAX_HESITATION_SECONDS
        return is_hesitation or all(self._has_clear_speech(span) or not self._is_noise(span) for span in pair)

    def _score_boundary(self, first: Span, second: Span) -> float:
        *sides, union = self._predict_spans([first, second, first.join_span(second)])
        score = _score_predictions(sides, union, Span(first.end, second.start).seconds)
        if first.end < second.start or not 0 < score <= _MAX_UNVERIFIED_SCORE:
            return score
        # A cut through a filler gives a slot on each side. So a low score needs an intent or a slot that the union
        # lacks, and that its side keeps when it extends past the cut.
        extended_sides = self._predict_spans(
            [
                Span(first.start, first.end + _VERIFICATION_OVERLAP),
                Span(second.start - _VERIFICATION_OVERLAP, second.end),
            ]
        )
        stable_items = [_list_items(side) & _list_items(each) for side, each in zip(sides, extended_sides, strict=True)]
        return score if set.union(*stable_items) - _list_items(union) else 0


def summarize_commands(segments: Sequence[Prediction], whole: Prediction | None) -> Prediction:
    """Return the fields of a recording of several `segments`. `whole` is decoded from all of it, if it fits.

    A `whole` that is more confident than some segment may be right: one command with a long hesitation, or with
    unrelated speech beside it. It is then kept, and is confident only if it equals the one probable segment.
    """
    if whole and whole["confidence"] > min(segment["confidence"] for segment in segments):
        commands = [segment for segment in segments if segment["confidence"] >= _MIN_COMMAND_CONFIDENCE]
        is_only_command = list(map(_list_items, commands)) == [_list_items(whole)]
        return whole if is_only_command else _limit_confidences(whole)
    # No single intent describes the recording. The keys are still those of the model's other predictions.
    fields: Prediction = {
        "intent": "",
        "entities": [],
        "transcript": " ".join(filter(None, (segment.get("transcript") for segment in segments))),
        "confidence": 0.0,
        "intent_confidence": 0.0,
        "alternatives": [],
    }
    return {key: value for key, value in fields.items() if key in segments[0]}


def _limit_confidences(fields: Prediction) -> Prediction:
    """Return a copy of `fields` in which no confidence exceeds `_MAX_AMBIGUOUS_CONFIDENCE`."""
    limited = {key: min(value, _MAX_AMBIGUOUS_CONFIDENCE) for key, value in fields.items() if "confidence" in key}
    nested = {key: list(map(_limit_confidences, fields[key])) for key in ("entities", "alternatives") if key in fields}
    return fields | limited | nested


def _list_items(prediction: Prediction) -> set[object]:
    return {prediction["intent"], *((entity["type"], entity["filler"]) for entity in prediction["entities"])}


def _score_predictions(sides: Sequence[Prediction], union: Prediction, pause_seconds: float) -> float:
    """Return a score that is positive if the two `sides` are separate commands. `union` is decoded from both."""
    side_log_odds = list(map(_compute_log_odds, sides))
    intent_count = len({side["intent"] for side in sides})
    excess_count = sum(len(side["entities"]) for side in sides) - len(union["entities"]) + intent_count - 1
    union_log_odds = max(_compute_log_odds(union), -math.inf if pause_seconds else _MIN_CUT_UNION_LOG_ODDS)
    score = sum(side_log_odds) / 2 - _UNION_WEIGHT * union_log_odds
    score += _EXCESS_WEIGHT * excess_count + _BOUNDARY_OFFSET
    if pause_seconds > _MAX_HESITATION_SECONDS:
        return score + _PAUSE_WEIGHT * (pause_seconds - _MAX_HESITATION_SECONDS)
    # A pause that may be a hesitation separates only two probable commands that say more than their union.
    return score if min(side_log_odds) > 0 and excess_count > 0 else min(score, 0)


def _compute_log_odds(prediction: Prediction) -> float:
    epsilon = math.exp(-_MAX_LOG_ODDS)
    return math.log((prediction["confidence"] + epsilon) / (1 - prediction["confidence"] + epsilon))
