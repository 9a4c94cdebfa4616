"""Transcripts for the recordings that have only an intent and slots, which a grammar recipe needs to train on them."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from voxrepro.data.manifest import Utterance
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.model import SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer
from voxrepro.utils.journal import resume_jobs
from voxrepro.utils.terminal import open_progress_bar

log = logging.getLogger(__name__)

_SEARCH_CONFIG = DecodeConfig(beam=2, length_normalize=False, precision="fp32")


def transcribe_recordings(
    model: SpeechModel,
    tokenizer: SentenceGrammarTokenizer,
    utterances: Sequence[Utterance],
    audio_directory: Path,
    journal_path: Path,
) -> dict[str, str]:
    """Return by id the sentence that `model` hears, among those of the grammar with the utterance's semantics."""

    def transcribe_utterances(remaining_utterances: Sequence[Utterance]) -> Iterator[bytes]:
        for utterance in remaining_utterances:
            if not (graph := tokenizer.graph.select_sentences(utterance.semantics)):
                yield b""
                continue
            recognizer = Recognizer(ModelBundle(model, tokenizer.model_copy(update={"graph": graph})), _SEARCH_CONFIG)
            [[result]] = recognizer.recognize_waveforms([utterance.read_waveform(audio_directory)])
            yield (result.transcript or "").encode()

    transcripts = {}
    with open_progress_bar() as report_progress:
        for utterance, record in zip(
            utterances, resume_jobs(journal_path, utterances, transcribe_utterances), strict=True
        ):
            transcripts[utterance.id] = record.decode()
            report_progress("Transcribing", len(transcripts), len(utterances))
    if skipped_ids := [utterance_id for utterance_id, text in transcripts.items() if not text]:
        log.warning(
            f"{len(skipped_ids)} training recording(s), such as {skipped_ids[0]}, are skipped: they have no text, and "
            "no sentence of the grammar has their intent and slots. Correct the labels or the grammar, or add the text."
        )
    return transcripts
