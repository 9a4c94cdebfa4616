"""A sample in the layout of Switchboard, eval2000 and Fisher: two-channel mu-law calls, and text with markup."""

import io
import re
from collections.abc import Mapping
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr

from voxrepro.config.base import read_yaml
from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.data.signal_processing import add_noise
from voxrepro.synthetic.espeak import Synthesizer, Voice, list_voices
from voxrepro.synthetic.noise import generate_noise
from voxrepro.synthetic.sentences import sample_sentence
from voxrepro.utils.atomic import write_file_atomically

_TELEPHONE_SAMPLE_RATE = 8000
_PADDING_SAMPLES = SAMPLE_RATE // 10  # of silence at each end of a segment
_TRAINING_CALL_COUNT = 20
_SEGMENTS_PER_TRAINING_CALL = 28
_SEGMENTS_PER_HELD_OUT_CALL = 50
_FISHER_LINE_COUNT = 2000
_NOISE_TAG_TEXTS = {"[noise]": "shh", "[laughter]": "ha ha"}  # what is synthesized for each tag

# Rewrite rules from the transcripts' markup to Fisher's text, the synthesizer's input, and eval2000's reference.
_SPOKEN_WORD_RULE = (r"\[laughter-(\w+)\]|\[(\w+)/\w+\]|{(\w+)}", r"\1\2\3")
_FISHER_RULES = [_SPOKEN_WORD_RULE, (r"<\w+>|_1", "")]
_SYNTHESIS_RULES = [*_FISHER_RULES, (r"th\[ey\]-", "thuh")]
_REFERENCE_RULES = [
    _SPOKEN_WORD_RULE,
    (r"_1|\[(noise|laughter)\]", ""),
    (r"th\[ey\]-", "(th-)"),
    (r"\bu[hm]\b(?!-)", "(%hesitation)"),
]


class _Segment(NamedTuple):
    channel_name: str
    start: float
    end: float
    text: str  # with markup


class _CallGenerator:
    def __init__(self, templates: Mapping[str, Any], rng: np.random.Generator) -> None:
        self._templates = templates
        self._rng = rng
        self._synthesizer = Synthesizer()

    def write_call(self, path: Path, voices: list[Voice], segment_count: int) -> list[_Segment]:
        """Write a SPHERE file in which two voices alternate, each on its own channel, and return its segments."""
        segments = []
        stereo_blocks = []
        sample_count = 0
        for index in range(segment_count):
            channel = index % 2
            text = sample_sentence(self._templates, self._rng)
            waveform = self._synthesize_segment(text, voices[channel])
            stereo_blocks.append(np.outer(waveform, np.eye(2, dtype=np.float32)[channel]))
            start = sample_count / SAMPLE_RATE
            sample_count += len(waveform)
            segments.append(_Segment("AB"[channel], start, sample_count / SAMPLE_RATE, text))
        noisy_channels = [
            add_noise(waveform, generate_noise(sample_count, self._rng), self._rng.uniform(25, 40))
            for waveform in np.concatenate(stereo_blocks).T
        ]
        samples = soxr.resample(np.stack(noisy_channels, axis=1), SAMPLE_RATE, _TELEPHONE_SAMPLE_RATE).clip(-1, 1)
        buffer = io.BytesIO()
        soundfile.write(buffer, samples, _TELEPHONE_SAMPLE_RATE, "ULAW", format="NIST")
        write_file_atomically(path, buffer.getvalue())
        return segments

    def _synthesize_segment(self, text: str, voice: Voice) -> Waveform:
        words = [_NOISE_TAG_TEXTS.get(word, word) for word in _apply_rules(text, _SYNTHESIS_RULES).split()]
        words_per_minute = int(self._rng.integers(160, 200))
        pitch = int(self._rng.integers(30, 70))
        speech = self._synthesizer.synthesize_speech(" ".join(words), voice, words_per_minute, pitch)
        return np.pad(0.5 * speech.waveform, _PADDING_SAMPLES)


def generate_corpus(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    templates = read_yaml(Path(__file__).with_name("switchboard_talk.yaml"))
    generator = _CallGenerator(templates, rng)
    _write_switchboard(output_directory, generator, templates["dictionary"])
    _write_eval2000(output_directory, generator, templates["glm"])
    _write_fisher(output_directory, [sample_sentence(templates, rng) for _ in range(_FISHER_LINE_COUNT)])


def _write_switchboard(output_directory: Path, generator: _CallGenerator, dictionary: str) -> None:
    transcript_directory = output_directory / "swb_ms98_transcriptions"
    write_file_atomically(transcript_directory / "sw-ms98-dict.text", dictionary)
    training_voices = cycle(list_voices("train") + list_voices("more_train") + list_voices("train")[:1])
    calls = [(list_voices("valid"), _SEGMENTS_PER_HELD_OUT_CALL)]  # the loader uses the first call for validation
    calls += [(list(islice(training_voices, 2)), _SEGMENTS_PER_TRAINING_CALL) for _ in range(_TRAINING_CALL_COUNT)]
    for call_id, (voices, segment_count) in enumerate(calls, start=2001):
        audio_path = output_directory / f"LDC97S62/swb1_d{1 + call_id % 4}/data/sw0{call_id}.sph"
        segments = generator.write_call(audio_path, voices, segment_count)
        for channel_name in "AB":
            side_id = f"sw{call_id}{channel_name}-ms98-a"
            transcript_path = transcript_directory / f"{call_id // 100}/{call_id}/{side_id}-trans.text"
            write_file_atomically(transcript_path, _format_transcript(side_id, channel_name, segments))


def _write_eval2000(output_directory: Path, generator: _CallGenerator, glm: str) -> None:
    stm_lines = [';; LABEL "O" "Overall" "All the calls"\n']
    test_voices = list_voices("test")
    for call_id, voices in [("en_4156", test_voices[:2]), ("sw_4390", test_voices[2:])]:
        audio_path = output_directory / f"LDC2002S09/hub5e_00/english/{call_id}.sph"
        segments = generator.write_call(audio_path, voices, _SEGMENTS_PER_HELD_OUT_CALL)
        for channel_name, start, end, text in sorted(segments):
            reference = " ".join(_expand_acronyms(_apply_rules(text, _REFERENCE_RULES), "{} ").upper().split())
            speaker = f"{call_id}_{channel_name}"
            stm_lines.append(f"{call_id} {channel_name} {speaker} {start:.2f} {end:.2f} <O> {reference}\n")
    reference_directory = output_directory / "LDC2002T43/2000_hub5_eng_eval_tr/reference"
    write_file_atomically(reference_directory / "hub5e00.english.000405.stm", "".join(stm_lines))
    write_file_atomically(reference_directory / "en20000405_hub5.glm", glm)


def _write_fisher(output_directory: Path, sentences: list[str]) -> None:
    lines = ["# fe_03_00001.sph\n\n"]
    for index, sentence in enumerate(sentences):
        text = _expand_acronyms(_apply_rules(sentence, _FISHER_RULES), "{}._")
        text = text.replace("_ ", " ").rstrip("_").replace("[ey]", "").lower()
        lines.append(f"{index}.00 {index}.90 {'AB'[index % 2]}: {text}\n\n")
    write_file_atomically(output_directory / "LDC2004T19/fe_03_p1_tran/data/trans/000/fe_03_00001.txt", "".join(lines))


def _format_transcript(side_id: str, channel_name: str, segments: list[_Segment]) -> str:
    lines = []
    for line_number, segment in enumerate(segments, start=1):
        text = segment.text if segment.channel_name == channel_name else "[silence]"
        lines.append(f"{side_id}-{line_number:04d} {segment.start:.6f} {segment.end:.6f} {text}\n")
    return "".join(lines)


def _apply_rules(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _expand_acronyms(text: str, letter_format: str) -> str:
    return re.sub(r"\b[A-Z]{2,}\b", lambda match: "".join(map(letter_format.format, match[0])), text)
