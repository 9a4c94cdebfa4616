"""What the torch and ONNX backends share: all steps from an input to its results, but the network and the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from voxrepro.data.audio import Waveform
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.input_tokenizers import InputTokenizer
from voxrepro.data.semantics import ModelOutput, Semantics
from voxrepro.data.slot_spans import locate_slots
from voxrepro.runtime.domain import DomainModel
from voxrepro.runtime.posteriors import add_margins
from voxrepro.runtime.results import Hypothesis, RecognitionResult
from voxrepro.tokenizer.base import END, Tokenizer

_MAX_RIVAL_COUNT = 4  # the hypotheses from which the margins of intents and slots are computed
_MAX_FAINT_POWER = 1e-3  # -30 dBFS
SILENCE_HYPOTHESIS = Hypothesis([], -100.0, capped=False)  # a transcript without words, at the lowest confidence

type SearchOutput = tuple[list[RecognitionResult], np.ndarray]  # an input's n-best list and its embedding
type BatchFunction[Batch, Output] = Callable[[Batch, Sequence[str]], Iterable[Output]]


class BaseRecognizer[Batch](ABC):
    """A model with its search. A backend defines its `Batch` of inputs, and finds the hypotheses for one."""

    device: Any
    is_off_the_shelf = False

    def __init__(
        self,
        tokenizer: Tokenizer,
        input_tokenizer: InputTokenizer | None,
        conditioner: WaveformConditioner | None,
        beam_size: int,
        max_training_seconds: float,
    ) -> None:
        self.tokenizer = tokenizer
        self.input_tokenizer = input_tokenizer
        self.conditioner = conditioner
        self.beam_size = beam_size
        self.max_training_seconds = max_training_seconds
        self.takes_text = input_tokenizer is not None
        self.is_transcriber = tokenizer.is_transcriber
        self.domain_model: DomainModel | None = None  # an SLU model's; it gives results domain scores and margins

    def recognize_waveforms(self, waveforms: Sequence[Waveform], nbest: int = 1) -> list[list[RecognitionResult]]:
        if self.conditioner:
            waveforms = list(map(self.conditioner.transform_waveform, waveforms))
        return self._map_batches(partial(self.recognize_batch, nbest=nbest), waveforms, [""] * len(waveforms))

    def recognize_texts(self, texts: Sequence[str], nbest: int = 1) -> list[list[RecognitionResult]]:
        return self.map_text_batches(partial(self.recognize_batch, nbest=nbest), texts)

    def map_text_batches[Output](
        self, process_batch: BatchFunction[Batch, Output], texts: Sequence[str]
    ) -> list[Output]:
        assert self.input_tokenizer
        return self._map_batches(process_batch, list(map(self.input_tokenizer.tokenize_text, texts)), texts)

    def recognize_batch(
        self, inputs: Batch, texts: Sequence[str] = (), nbest: int = 1
    ) -> list[list[RecognitionResult]]:
        """Return 1 to `nbest` results with distinct outputs for each input, best first.

        `inputs` holds conditioned waveforms, or for a text model the tokenization of `texts`.
        """
        needs_margins = self.domain_model is not None or self.tokenizer.needs_margins
        nbest_lists, embeddings = zip(*self.search_batch(inputs, texts, nbest, needs_margins), strict=True)
        if not self.domain_model:
            return list(nbest_lists)
        return [
            [result._replace(domain=scores) for result in results]
            for results, scores in zip(
                nbest_lists, self.domain_model.score_embeddings(np.stack(embeddings)), strict=True
            )
        ]

    def search_batch(self, inputs: Batch, texts: Sequence[str], nbest: int, needs_margins: bool) -> list[SearchOutput]:
        """Return each input's results, without domain scores, and its embedding."""
        rival_count = min(self.beam_size, _MAX_RIVAL_COUNT) if needs_margins else 0
        # Different token sequences can decode to the same output, so the search returns more than `nbest`.
        searches = self.find_hypotheses(inputs, max(2 * nbest - 1, rival_count))
        waveforms = self._list_waveforms(inputs) if self.tokenizer.is_transcriber else []
        outputs = []
        for index, (hypotheses, embedding) in enumerate(searches):
            if waveforms and self._is_silent(waveforms[index]):
                hypotheses = [SILENCE_HYPOTHESIS]
            results = [self._decode_hypothesis(hypothesis, texts[index] if texts else "") for hypothesis in hypotheses]
            results = add_margins(results, rival_count) if needs_margins else results
            outputs.append((deduplicate_results(results)[:nbest], embedding))
        return outputs

    @abstractmethod
    def find_hypotheses(self, inputs: Batch, nbest: int) -> list[tuple[list[Hypothesis], np.ndarray]]:
        """Return for each input 1 to `nbest` hypotheses, best first, and its embedding."""

    @abstractmethod
    def _map_batches[Output](
        self, process_batch: BatchFunction[Batch, Output], inputs: Sequence[np.ndarray], texts: Sequence[str]
    ) -> list[Output]:
        """Group `inputs` into batches, and return the outputs of `process_batch` in the order of `inputs`."""

    @abstractmethod
    def _list_waveforms(self, inputs: Batch) -> Sequence[Waveform]: ...

    def _is_silent(self, waveform: Waveform) -> bool:
        """Return whether an input is silence or steady noise. An off-the-shelf model decodes loud noise."""
        conditioner = self.conditioner
        if not conditioner:
            rejects_loud_noise = getattr(self.tokenizer, "suppresses_hallucinations", False)
            if not rejects_loud_noise and len(waveform) and waveform.var() > _MAX_FAINT_POWER:
                return False
            conditioner = WaveformConditioner()
            waveform = conditioner.transform_waveform(waveform)
        return conditioner.is_silent(float(np.square(waveform).mean()))

    def _decode_hypothesis(self, hypothesis: Hypothesis, text: str) -> RecognitionResult:
        output = self.tokenizer.decode_tokens(hypothesis.tokens, text)
        if self.takes_text and isinstance(output, Semantics) and any(slot.start is None for slot in output.entities):
            output = output._replace(entities=locate_slots(text, output.entities))
        transcript = self.tokenizer.decode_transcript(hypothesis.tokens)
        return RecognitionResult(
            output, hypothesis, transcript, language=self.tokenizer.decode_language(hypothesis.tokens)
        )


def build_nbest_list(sequences: list[list[int]], total_scores: list[float], is_capped: bool) -> list[Hypothesis]:
    """Return the first hypothesis of a search, and the others whose score is finite. END is padding in `sequences`."""
    best, *alternatives = (
        Hypothesis.create_from_total([token for token in sequence if token != END], total_score, is_capped)
        for sequence, total_score in zip(sequences, total_scores, strict=True)
    )
    return [best, *(hypothesis for hypothesis in alternatives if hypothesis.log_score > -np.inf)]


def deduplicate_results(results: list[RecognitionResult]) -> list[RecognitionResult]:
    """Return the first result for each distinct output, in the order of `results`."""
    results_by_output: dict[ModelOutput, RecognitionResult] = {}
    for result in results:
        results_by_output.setdefault(result.output, result)
    return list(results_by_output.values())
