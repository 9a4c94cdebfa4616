"""A sample in TIMIT's layout: SPHERE files, the standard speaker names, and the synthesizer's phone alignments."""

from collections.abc import Iterator
from itertools import count, cycle, pairwise
from pathlib import Path

import numpy as np

from voxrepro.config.base import read_yaml
from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.data.signal_processing import add_noise
from voxrepro.data.timit_speakers import CORE_TEST_SPEAKERS, DEVELOPMENT_SPEAKERS
from voxrepro.synthetic.espeak import SynthesizedSpeech, Synthesizer, Voice, list_voices
from voxrepro.synthetic.noise import generate_noise
from voxrepro.synthetic.sentences import sample_sentence

_SA_SENTENCES = ("the quiet child drew a purple goose", "nobody should judge a thin book")  # every speaker reads them
_SENTENCE_TYPES = ("SI",) * 3 + ("SX",) * 5
_PADDING_SAMPLES = 1600  # of silence at each end
# TIMIT's phones for eSpeak's American phonemes, whose names are without stress marks.
_PHONEME_TO_PHONES = {
    **{name: name for name in "bdfgklmnprstvwz"},
    "h": "hh",
    "j": "y",
    "N": "ng",
    "S": "sh",
    "Z": "zh",
    "T": "th",
    "D": "dh",
    "tS": "ch",
    "dZ": "jh",
    "t#": "dx",
    "t2": "t",
    "?": "q",
    "n-": "en",
    "r-": "r",
    "@L": "el",
    "3": "axr",
    "3:": "er",
    "@": "ax",
    "@2": "ax",
    "@5": "ax",
    "@-": "ax",
    "a#": "ax",
    "V": "ah",
    "I": "ih",
    "I2": "ix",
    "I#": "ix",
    "i": "iy",
    "i:": "iy",
    "E": "eh",
    "a": "ae",
    "aa": "ae",
    "0": "aa",
    "A:": "aa",
    "U": "uh",
    "u:": "uw",
    "O": "ao",
    "O:": "ao",
    "O2": "ao",
    "eI": "ey",
    "aI": "ay",
    "OI": "oy",
    "aU": "aw",
    "oU": "ow",
    "A@": "aa r",
    "O@": "ao r",
    "o@": "ao r",
    "e@": "eh r",
    "i@3": "ih r",
    "U@": "uh r",
    "i@": "iy ax",
    "aI@": "ay ax",
    "aI3": "ay axr",
}

_Label = tuple[int, str]  # the start sample, and a phone or word


def generate_corpus(output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    synthesizer = Synthesizer()
    sentence_ids = count(3)
    templates = read_yaml(Path(__file__).with_name("timit_words.yaml"))
    for speaker_index, (part, speaker, voice) in enumerate(_iterate_speakers()):
        speaker_directory = output_directory / part / f"DR{1 + speaker_index % 8}" / speaker
        pitch = int(rng.integers(30, 70))
        words_per_minute = int(rng.integers(160, 200))
        sentences = [*_SA_SENTENCES, *(sample_sentence(templates, rng) for _ in _SENTENCE_TYPES)]
        names = ["SA1", "SA2", *(f"{sentence_type}{next(sentence_ids)}" for sentence_type in _SENTENCE_TYPES)]
        for name, sentence in zip(names, sentences, strict=True):
            speech = synthesizer.synthesize_speech(sentence, voice, words_per_minute, pitch)
            _write_utterance(speaker_directory / name, sentence, speech, rng)


def _iterate_speakers() -> Iterator[tuple[str, str, Voice]]:
    """Yield the part (TRAIN or TEST), the name and the voice of each speaker."""
    accents = ("en-us",)
    training_voices = list_voices("train", accents) + list_voices("more_train", accents)
    for index, voice in enumerate(3 * training_voices):
        yield "TRAIN", f"MGEN{index}", voice
    for group, speakers, speaker_count in [("valid", DEVELOPMENT_SPEAKERS, 8), ("test", CORE_TEST_SPEAKERS, 12)]:
        for speaker, voice in zip(sorted(speakers)[:speaker_count], cycle(list_voices(group, accents))):
            yield "TEST", speaker, voice


def _write_utterance(stem_path: Path, sentence: str, speech: SynthesizedSpeech, rng: np.random.Generator) -> None:
    waveform = np.pad(0.5 * speech.waveform, _PADDING_SAMPLES)
    waveform = add_noise(waveform, generate_noise(len(waveform), rng), rng.uniform(30, 45))

    word_starts, text_offsets = zip(*speech.words, strict=True)
    # The speech ends at the first pause after the start of the last word.
    speech_end = next(start for start, name in speech.phonemes if name.startswith("_") and start > word_starts[-1])
    phone_groups = [(start, _convert_phoneme(name)) for start, name in speech.phonemes if start < speech_end]
    phone_labels = _split_labels([(start, phones) for start, phones in phone_groups if phones], speech_end)
    phone_labels = [(-_PADDING_SAMPLES, "h#"), *phone_labels, (speech_end, "h#")]
    word_groups = [sentence[offset:next_offset] for offset, next_offset in pairwise([*text_offsets, len(sentence)])]
    word_labels = _split_labels(list(zip(word_starts, word_groups, strict=True)), speech_end)

    utterance_id = f"{stem_path.parent.name[1:]}_{stem_path.name}".lower()
    stem_path.parent.mkdir(parents=True, exist_ok=True)
    stem_path.with_suffix(".WAV").write_bytes(_encode_sphere(waveform, utterance_id))
    stem_path.with_suffix(".PHN").write_text(_format_labels(phone_labels, len(waveform) - _PADDING_SAMPLES))
    stem_path.with_suffix(".WRD").write_text(_format_labels(word_labels, speech_end))
    stem_path.with_suffix(".TXT").write_text(f"0 {len(waveform)} {sentence.capitalize()}.\n")


def _convert_phoneme(phoneme: str) -> str:
    """Return space-separated TIMIT phones: none for a pause, or for the glide that eSpeak puts between two vowels."""
    return "" if phoneme[0] in "_;" else _PHONEME_TO_PHONES[phoneme.lstrip("',")]


def _split_labels(labels: list[_Label], end_sample: int) -> list[_Label]:
    """Return a label for each space-separated token. The tokens of one label divide its duration evenly."""
    token_labels = []
    for (start, text), (end, _) in pairwise([*labels, (end_sample, "")]):
        tokens = text.split()
        token_labels += [(start + (end - start) * index // len(tokens), token) for index, token in enumerate(tokens)]
    return token_labels


def _format_labels(labels: list[_Label], end_sample: int) -> str:
    """Return the text of a .PHN or .WRD file, with times offset by the padding."""
    return "".join(
        f"{start + _PADDING_SAMPLES} {end + _PADDING_SAMPLES} {name}\n"
        for (start, name), (end, _) in pairwise([*labels, (end_sample, "")])
    )


def _encode_sphere(waveform: Waveform, utterance_id: str) -> bytes:
    """Return a SPHERE file with TIMIT's header, which predates the field sample_coding that libsndfile would write."""
    samples = (np.clip(waveform, -1, 1) * 32767).astype("<i2")
    header = (
        f"NIST_1A\n   1024\ndatabase_id -s9 generated\nutterance_id -s{len(utterance_id)} {utterance_id}\n"
        f"channel_count -i 1\nsample_count -i {len(samples)}\nsample_rate -i {SAMPLE_RATE}\n"
        f"sample_min -i {samples.min()}\nsample_max -i {samples.max()}\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\nsample_sig_bits -i 16\nend_head\n"
    )
    return header.encode().ljust(1024) + samples.tobytes()
