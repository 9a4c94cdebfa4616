"""A corpus of speech for a user's grammar, from the synthesizers and the simulated recordings of the samples."""

import logging
import random
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

from voxrepro.config.synthesis import SynthesisConfig
from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Waveform, write_audio
from voxrepro.data.generated_speech import GENERATED_PREFIX, VOICES_FILE, VoiceLicenses
from voxrepro.data.manifest import Utterance, write_manifest
from voxrepro.data.sentence_graph import GRAPH_FILE, SentenceGraph
from voxrepro.data.sentence_sampling import sample_covering_sentences, sample_sentences
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.synthetic.espeak import Synthesizer, list_voices
from voxrepro.synthetic.microphone import simulate_recording, synthesize_recording
from voxrepro.synthetic.piper import PiperSynthesizer, PiperVoiceFiles
from voxrepro.utils.errors import UserError
from voxrepro.utils.journal import resume_jobs
from voxrepro.utils.progress import ProgressCallback, ignore_progress

log = logging.getLogger(__name__)

_HELD_OUT_FRACTION = 0.1  # of `utterances`, for each of validation and test
_VOICE_GROUPS = {"train": ("train", "more_train"), "valid": ("valid",), "test": ("test",)}


def generate_spoken_sentences(
    graph: SentenceGraph,
    config: SynthesisConfig,
    piper_voices: Sequence[PiperVoiceFiles],
    output_directory: Path,
    resume_directory: Path,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write the audio, a manifest for each split, the graph and the voices' licenses.

    Piper speaks every second training sentence, and eSpeak the others. No voice is in two splits.
    """
    rng = random.Random(config.seed)
    held_out_count = max(round(_HELD_OUT_FRACTION * config.utterances), 1)
    sentences = {"train": sample_covering_sentences(graph, config.utterances, rng)}
    sentences |= {split: sample_sentences(graph, held_out_count, rng) for split in ("valid", "test")}
    if (count := len(sentences["train"])) > config.utterances:
        log.info(f"Covering every value takes {count} training utterances, in place of {config.utterances}.")
    espeak = Synthesizer()
    accents = espeak.list_accents(graph.language or graph.base_language)
    piper_speech = _synthesize_with_piper(
        sentences["train"][1::2], piper_voices, graph.base_language, config, resume_directory
    )
    audio_rng = np.random.default_rng(config.seed)
    for split, texts in sentences.items():
        voices = [voice for group in _VOICE_GROUPS[split] for voice in list_voices(group, accents)]
        utterances = []
        for index, text in enumerate(texts):
            if piper_voices and split == "train" and index % 2:
                speaker, waveform = next(piper_speech)
                waveform = simulate_recording(waveform, audio_rng.random() < 0.5, audio_rng)
            else:  # it has global state, and is fast, so a resumed run repeats all of its calls
                waveform, voice, _ = synthesize_recording(f"{text}.", voices, espeak, audio_rng)
                speaker = str(voice)
            utterances.append(
                _write_utterance(f"{split}/{index:05d}", text, speaker, waveform, graph, output_directory)
            )
            progress(f"Synthesizing {split}", index + 1, len(texts))
        write_manifest(output_directory / f"{split}.parquet", utterances)
    write_versioned_json(output_directory / GRAPH_FILE, graph, indent=None)
    licenses = VoiceLicenses(licenses={voice.name: voice.license for voice in piper_voices})
    write_versioned_json(output_directory / VOICES_FILE, licenses)


def _synthesize_with_piper(
    texts: Sequence[str],
    voices: Sequence[PiperVoiceFiles],
    language: str,
    config: SynthesisConfig,
    resume_directory: Path,
) -> Iterator[tuple[str, Waveform]]:
    """Yield the voice's name and the waveform of each text. The voices take turns, and a journal keeps their output."""
    synthesizers = list(map(PiperSynthesizer, voices))
    for voice, synthesizer in zip(voices, synthesizers, strict=True):
        if synthesizer.language != language:
            raise UserError(
                f"The voice {voice.name} speaks {synthesizer.language}, and the sentences are in {language}. Replace "
                "it under piper_voices in params.yaml."
            )

    def synthesize_texts(indices: Sequence[int]) -> Iterator[bytes]:
        for index in indices:
            rng = np.random.default_rng([config.seed, index])
            yield synthesizers[index % len(voices)].synthesize_speech(f"{texts[index]}.", rng).tobytes()

    records = resume_jobs(resume_directory / "piper", range(len(texts)), synthesize_texts)
    for voice, record in zip(cycle(voices), records):
        yield voice.name, np.frombuffer(record, np.float32)


def _write_utterance(
    name: str, text: str, speaker: str, waveform: Waveform, graph: SentenceGraph, output_directory: Path
) -> Utterance:
    if len(waveform) > MAX_SECONDS * SAMPLE_RATE:
        raise UserError(f"It takes over {MAX_SECONDS:g} s to say {text!r}. Shorten its template.")
    write_audio(output_directory / f"{name}.flac", waveform)
    semantics = graph.parse_sentence(text)  # of an ambiguous sentence, those that the model will give
    assert semantics
    utterance = Utterance(
        GENERATED_PREFIX + name,
        f"{name}.flac",
        speaker=speaker,
        text=text,
        intent=semantics.intent,
        entities=semantics.entities,
    )
    return utterance.measure_recording(output_directory)[0]
