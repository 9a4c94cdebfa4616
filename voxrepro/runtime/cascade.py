"""Cascaded spoken language understanding: speech recognition, and then a text model on the transcripts."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from voxrepro.data.text_normalization import MAX_WORDS, locate_words
from voxrepro.runtime.recognizer import BaseRecognizer, SearchOutput, deduplicate_results
from voxrepro.runtime.results import Hypothesis, RecognitionResult

_EMPTY_TRANSCRIPT = "."  # a text model needs at least one word


class BaseCascade[Batch](BaseRecognizer[Batch]):
    """A speech recognizer whose n-best transcripts are each decoded by a text model, with the same beam size.

    The results keep the order of the transcripts.
    """

    text_recognizer: BaseRecognizer[Batch]

    def search_batch(self, inputs: Batch, texts: Sequence[str], nbest: int, needs_margins: bool) -> list[SearchOutput]:
        speech_outputs = super().search_batch(inputs, texts, nbest, needs_margins=False)
        transcripts = [truncate_transcript(str(result.output)) for results, _ in speech_outputs for result in results]
        search_texts = partial(self.text_recognizer.search_batch, nbest=1, needs_margins=needs_margins)
        text_outputs = iter(self.text_recognizer.map_text_batches(search_texts, transcripts))
        outputs = []
        for speech_results, speech_embedding in speech_outputs:
            text_nbest_lists, text_embeddings = zip(*islice(text_outputs, len(speech_results)), strict=True)
            results = list(map(_combine_results, speech_results, (best for [best] in text_nbest_lists)))
            outputs.append((deduplicate_results(results), np.hstack([speech_embedding, text_embeddings[0]])))
        return outputs


def truncate_transcript(transcript: str) -> str:
    """Return the first MAX_WORDS words. Only a hypothesis that reached the search's maximum length has more."""
    words = locate_words(transcript)[:MAX_WORDS]
    return transcript[: words[-1].end] if words else _EMPTY_TRANSCRIPT


def _combine_results(speech_result: RecognitionResult, text_result: RecognitionResult) -> RecognitionResult:
    """Return the text model's output, with the mean log score over the steps of both searches."""
    speech_hypothesis = speech_result.hypothesis
    text_hypothesis = text_result.hypothesis
    tokens = speech_hypothesis.tokens + text_hypothesis.tokens
    total_score = speech_hypothesis.total_score + text_hypothesis.total_score
    combined = Hypothesis.create_from_total(tokens, total_score, speech_hypothesis.capped)
    return text_result._replace(hypothesis=combined, transcript=str(speech_result.output))
