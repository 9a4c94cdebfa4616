"""Speech synthesis with eSpeak NG. It is GPL software, loaded from its wheel at run time."""

import ctypes
from dataclasses import dataclass
from itertools import count, cycle
from typing import Any, NamedTuple

import espeakng_loader
import numpy as np

from voxrepro.data.audio import SAMPLE_RATE, Waveform, resample_waveform
from voxrepro.utils.errors import UserError

# From speak_lib.h.
_AUDIO_OUTPUT_SYNCHRONOUS = 2
_PARAMETER_RATE = 1
_PARAMETER_PITCH = 3
_POSITION_CHARACTER = 1
_CHARS_UTF8 = 1
_INITIALIZE_PHONEME_EVENTS = 1
_EVENT_LIST_TERMINATED = 0
_EVENT_WORD = 1
_EVENT_PHONEME = 7

ACCENTS = ("en-us", "en", "en-gb-x-rp", "en-us-nyc")
# The groups are disjoint, so that no voice is in two splits.
VARIANTS = {
    "train": "m1 m2 m4 m5 f1 f3 Andy Annie Denis Gene Lee Michael aunty belinda iven quincy",
    "more_train": "m6 f5 klatt klatt2",
    "valid": "m7 f4 michel linda",
    "test": "m3 f2 edward steph",
}


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("type", "message", "text_position", "length", "milliseconds", "sample")),
        ("user_data", ctypes.c_void_p),
        ("phoneme", ctypes.c_char * 8),
    )


_SynthCallback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event))


@dataclass(frozen=True)
class Voice:
    """An eSpeak voice: a language or an accent, and a variant that sets the speaker's characteristics."""

    accent: str
    variant: str

    def __str__(self) -> str:
        return f"{self.accent}+{self.variant}"


def list_voices(group: str, accents: tuple[str, ...] = ACCENTS) -> list[Voice]:
    """Return a voice for each variant in `VARIANTS[group]`, with `accents` assigned round-robin."""
    return [Voice(accent, variant) for accent, variant in zip(cycle(accents), VARIANTS[group].split())]


class SynthesizedSpeech(NamedTuple):
    """A waveform with its phoneme and word alignments."""

    waveform: Waveform
    phonemes: list[tuple[int, str]]  # the start sample, and eSpeak's name for the phoneme
    words: list[tuple[int, int]]  # the start sample, and the character offset in the text; short words may be merged


class Synthesizer:
    """A ctypes binding of eSpeak NG. The library's state is global, so a process uses one instance at a time."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(espeakng_loader.get_library_path())
        data_path = espeakng_loader.get_data_path().encode()
        self._sample_rate = self._library.espeak_Initialize(
            _AUDIO_OUTPUT_SYNCHRONOUS, 0, data_path, _INITIALIZE_PHONEME_EVENTS
        )
        self._chunks: list[bytes] = []
        self._phonemes: list[tuple[int, str]] = []
        self._words: list[tuple[int, int]] = []
        # This reference prevents garbage collection while the library has a pointer to the callback.
        self._callback = _SynthCallback(self._collect_output)
        self._library.espeak_SetSynthCallback(self._callback)
        self._library.espeak_ng_SetRandSeed(ctypes.c_long(1))

    def list_accents(self, language: str) -> tuple[str, ...]:
        """Return the accents for a code such as en, fr or pt-br."""
        if (base_language := language.partition("-")[0]) == "en":
            return ACCENTS
        for name in (language, {"no": "nb"}.get(base_language, base_language)):  # eSpeak's Norwegian is Bokmål
            if not self._library.espeak_SetVoiceByName(name.encode()):
                return (name,)
        raise UserError(f"eSpeak NG cannot speak the language '{language}'. Correct its code, or train on recordings.")

    def synthesize_speech(self, text: str, voice: Voice, words_per_minute: int, pitch: int) -> SynthesizedSpeech:
        """Return `text` spoken by `voice`, at 16 kHz. `pitch` is from 0 to 99."""
        if self._library.espeak_SetVoiceByName(str(voice).encode()):
            raise RuntimeError(f"eSpeak NG has no voice {voice}")
        self._library.espeak_SetParameter(_PARAMETER_RATE, words_per_minute, 0)
        self._library.espeak_SetParameter(_PARAMETER_PITCH, pitch, 0)
        self._chunks = []
        self._phonemes = []
        self._words = []
        encoded_text = text.encode()
        buffer_size = ctypes.c_size_t(len(encoded_text) + 1)
        if self._library.espeak_Synth(encoded_text, buffer_size, 0, _POSITION_CHARACTER, 0, _CHARS_UTF8, None, None):
            raise RuntimeError(f"eSpeak NG could not synthesize {text!r}")
        samples = np.frombuffer(b"".join(self._chunks), np.int16)
        waveform = resample_waveform((samples / 32768).astype(np.float32), self._sample_rate)
        return SynthesizedSpeech(waveform, self._phonemes, self._words)

    def _collect_output(self, samples: "ctypes._Pointer[ctypes.c_short]", sample_count: int, events: Any) -> int:
        if sample_count > 0:
            self._chunks.append(ctypes.string_at(samples, 2 * sample_count))
        for index in count():
            event = events[index]
            if event.type == _EVENT_LIST_TERMINATED:
                break
            start_sample = event.sample * SAMPLE_RATE // self._sample_rate
            if event.type == _EVENT_PHONEME:
                self._phonemes.append((start_sample, event.phoneme.decode()))
            elif event.type == _EVENT_WORD:
                self._words.append((start_sample, event.text_position - 1))
        return 0  # continue the synthesis
