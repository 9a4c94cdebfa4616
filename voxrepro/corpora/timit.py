"""TIMIT in its common variants: either letter case, any parent directories, and SPHERE or RIFF audio."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import CorpusFormat
from voxrepro.corpora.file_discovery import get_depth_key, walk_files
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.text_files import read_text
from voxrepro.data.timit_phones import ALL_PHONES
from voxrepro.data.timit_speakers import CORE_TEST_SPEAKERS, DEVELOPMENT_SPEAKERS
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_LABEL_SAMPLE_RATE = 16_000  # label times are sample indices of the release, even in a resampled copy
_STANDARD_SPLIT_SIZES = {"train": 3696, "valid": 400, "test": 192}
# SA1 and SA2 are excluded, since every speaker reads them. A .WAV.WAV file is a RIFF copy of the SPHERE file.
_FILE_PATTERN = re.compile(r"(?:.*/)?(?P<stem>(?:TRAIN|TEST)/DR\d/\w+/S[IX]\d+)\.(?P<suffix>WAV|WAV\.WAV|PHN|WRD)")
_SAMPLE_RANGE = re.compile(r"\d{1,15} \d{1,15}")


def matches_format(corpus_path: Path) -> bool:
    return any(_match_files(walk_files(corpus_path)))


def read_splits(corpus_path: Path, input_type: InputType = "audio") -> Splits:
    """Return the standard splits: TRAIN, the 50-speaker development set, and the core test set."""
    splits: Splits = {split: [] for split in _STANDARD_SPLIT_SIZES}
    for stem, paths_by_suffix in _find_utterance_files(corpus_path).items():
        if split := _get_split(stem):
            splits[split].append(_read_utterance(corpus_path, stem, paths_by_suffix))
    split_sizes = {split: len(utterances) for split, utterances in splits.items()}
    if split_sizes != _STANDARD_SPLIT_SIZES:
        log.warning(
            "%s has %s training, development and core test utterances, where TIMIT has %s. Scores on it cannot be "
            "compared with published ones.",
            corpus_path,
            _format_split_sizes(split_sizes),
            _format_split_sizes(_STANDARD_SPLIT_SIZES),
        )
    return splits


def list_files(corpus_path: Path) -> list[Path]:
    return [corpus_path / path for paths in _find_utterance_files(corpus_path).values() for path in paths.values()]


def _format_split_sizes(split_sizes: dict[str, int]) -> str:
    return "{train:,}, {valid:,} and {test:,}".format(**split_sizes)


def _get_split(stem: str) -> str | None:
    part, _, speaker, _ = stem.split("/")
    if part == "TRAIN":
        return "train"
    if speaker in DEVELOPMENT_SPEAKERS:
        return "valid"
    return "test" if speaker in CORE_TEST_SPEAKERS else None


def _find_utterance_files(corpus_path: Path) -> dict[str, dict[str, str]]:
    """Return relative paths by stem, in sorted order, and by suffix. Of several copies, the shallowest is used."""
    paths_by_stem: dict[str, dict[str, str]] = defaultdict(dict)
    for stem, suffix, path in _match_files(sorted(walk_files(corpus_path), key=get_depth_key)):
        paths_by_stem[stem].setdefault(suffix, path)
    if not paths_by_stem:
        raise UserError(
            f"{corpus_path} contains no TRAIN and TEST directories with TIMIT's files. TIMIT is licensed (LDC93S1) and "
            "cannot be downloaded for you. Pass the parent of TRAIN and TEST, or a table of your own recordings."
        )
    return dict(sorted(paths_by_stem.items()))


def _match_files(paths: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the stem (such as TRAIN/DR1/FCJF0/SI648), the upper-case suffix and the path of each of TIMIT's files."""
    for path in paths:
        if match := _FILE_PATTERN.fullmatch(path.upper()):
            yield match["stem"], match["suffix"], path


def _read_utterance(corpus_path: Path, stem: str, paths_by_suffix: dict[str, str]) -> Utterance:
    audio_path = paths_by_suffix.get("WAV") or paths_by_suffix.get("WAV.WAV")
    if not audio_path:  # preparation reports this path as missing
        audio_path = Path(min(paths_by_suffix.values())).with_suffix(".WAV").as_posix()
    phone_path = paths_by_suffix.get("PHN")
    word_path = paths_by_suffix.get("WRD")
    utterance = Utterance(id=f"{stem}.WAV", audio=audio_path, speaker=stem.split("/")[2])
    try:
        if not phone_path:
            raise UserError(f"{audio_path} has no .PHN file beside it. Copy it again.")
        phone_end_samples, phones = _read_labels(corpus_path, phone_path)
        if unknown_phones := sorted(set(phones) - ALL_PHONES):
            raise UserError(f"{phone_path} contains '{unknown_phones[0]}', which is not a TIMIT phone. Copy it again.")
        word_end_samples, words = _read_labels(corpus_path, word_path) if word_path else ([], [])
        if not phone_end_samples or phone_end_samples[-1] < max(word_end_samples, default=0):
            raise UserError(f"{phone_path} ends before the words do. Copy it again.")
    except UserError as error:
        return replace(utterance, problem=str(error))
    phone_ends = tuple(end_sample / _LABEL_SAMPLE_RATE for end_sample in phone_end_samples)
    return replace(utterance, text=" ".join(words), phones=" ".join(phones), phone_ends=phone_ends)


def _read_labels(corpus_path: Path, relative_path: str) -> tuple[list[int], list[str]]:
    """Return the end sample and the label of each line of a .PHN or .WRD file."""
    records = [line.split() for line in read_text(corpus_path / relative_path).lower().splitlines() if line.strip()]
    if any(len(fields) != 3 or not _SAMPLE_RANGE.fullmatch(f"{fields[0]} {fields[1]}") for fields in records):
        raise UserError(f"{relative_path} has a line that is not a start, an end and a label. Copy it again.")
    return [int(end) for _, end, _ in records], [label for _, _, label in records]


FORMAT = CorpusFormat(
    facts=CorpusFacts(
        title="TIMIT",
        scoring="timit",
        download_restriction="TIMIT is licensed (LDC93S1)",
        is_benchmark=True,
        is_licensed=True,
    ),
    matches_format=matches_format,
    read_splits=read_splits,
    list_files=list_files,
    has_variable_paths=True,
)
