"""The result types of recognition, and the interface between a predictor and its recognizer."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

from voxrepro.data.audio import Waveform
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.semantics import ModelOutput, serialize_output
from voxrepro.runtime.calibration import Calibration, Evidence, LogisticModel
from voxrepro.runtime.domain import DomainScores

Prediction = dict[str, Any]


class Hypothesis(NamedTuple):
    """A token sequence from the beam search, with its score."""

    tokens: list[int]  # without the end token
    log_score: float  # the mean over its steps
    capped: bool  # no prefix had ended at the maximum length

    @classmethod
    def create_from_total(cls, tokens: list[int], total_score: float, is_capped: bool) -> Self:
        """Return the hypothesis whose log scores sum to `total_score`."""
        step_count = cls(tokens, 0, is_capped).step_count
        return cls(tokens, total_score / max(step_count, 1), is_capped)

    @property
    def step_count(self) -> int:
        """The number of search steps, including that of the end token, which a capped hypothesis lacks."""
        return len(self.tokens) if self.capped else len(self.tokens) + 1

    @property
    def total_score(self) -> float:
        return self.log_score * self.step_count


class RecognitionResult(NamedTuple):
    """A hypothesis, and the semantics or text that it decodes to."""

    output: ModelOutput
    hypothesis: Hypothesis
    transcript: str | None = None  # of a model that predicts one before the semantics
    domain: DomainScores | None = None  # None if the model has no domain statistics
    margins: tuple[float, ...] = ()  # the log odds of the intent and of each slot, if the model has them
    language: str | None = None  # of a multilingual Whisper, as given or detected

    def get_evidence(self, margin: float = 0.0) -> Evidence:
        return Evidence(self.hypothesis.log_score, self.hypothesis.step_count, self.domain, margin)

    def serialize_fields(self, calibration: Calibration) -> dict[str, Any]:
        """Return the fields of a prediction: the output with its confidences."""
        fields: dict[str, Any] = serialize_output(self.output)
        confidence = calibration.compute_confidence(self.get_evidence())

        def compute_part_confidence(model: LogisticModel | None, margin: float) -> float:
            """A part is correct whenever the whole is, so it never has a lower confidence."""
            return round(max(model.compute_confidence(self.get_evidence(margin)) if model else 0, confidence), 4)

        if self.transcript is not None:
            fields["transcript"] = self.transcript
        if self.language:
            fields["language"] = self.language
        fields["confidence"] = round(confidence, 4)
        if self.margins:
            fields["intent_confidence"] = compute_part_confidence(calibration.intent, self.margins[0])
            for entity, margin in zip(fields["entities"], self.margins[1:], strict=True):
                entity["confidence"] = compute_part_confidence(calibration.slot, margin)
        return fields | ({"capped": True} if self.hypothesis.capped else {})


class RecognizerBackend(Protocol):
    """The recognizer behind a predictor. Its methods return 1 to `nbest` results for each input, best first."""

    takes_text: bool
    is_transcriber: bool  # its output is a transcript, and not semantics
    device: Any
    conditioner: WaveformConditioner | None  # which `recognize_waveforms` applies
    max_training_seconds: float  # the 99th percentile of the durations that it was trained on

    def recognize_waveforms(self, waveforms: Sequence[Waveform], nbest: int = 1) -> list[list[RecognitionResult]]: ...

    def recognize_texts(self, texts: Sequence[str], nbest: int = 1) -> list[list[RecognitionResult]]: ...
