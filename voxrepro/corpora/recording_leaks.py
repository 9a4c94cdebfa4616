"""Recordings that are in more than one split: as equal samples, as overlapping segments, or in another encoding."""

import math
import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxrepro.data.fingerprint import compute_spectra, find_candidates, match_spectra, select_loud_frames
from voxrepro.data.manifest import SPLITS, Splits, Utterance

_MAX_OVERLAP_SECONDS = 0.1  # the rounded times of adjacent segments may overlap

_UtterancePairs = Iterator[tuple[Utterance, Utterance]]


class RecordingLeak(NamedTuple):
    """A training or validation utterance whose audio is also in a later split, which keeps it."""

    split: str
    utterance_id: str
    relation: str
    held_out_id: str


def find_recording_leaks(
    splits: Splits, fingerprints: Mapping[str, bytes], audio_directory: Path, is_benchmark: bool
) -> list[RecordingLeak]:
    """Return a leak for each utterance to drop. `fingerprints` is by utterance id.

    With `is_benchmark`, only training utterances with equal samples are found, so that standard splits stay comparable.
    """
    recordings = {
        split: [utterance for utterance in splits.get(split, ()) if utterance.seconds and not utterance.problem]
        for split in SPLITS
    }
    comparisons = {"train": recordings["test"] + recordings["valid"]}
    if not is_benchmark:
        comparisons["valid"] = recordings["test"]
    leaks = []
    for split, held_out in comparisons.items():
        remaining = {utterance.id: utterance for utterance in recordings[split]}
        # Each search starts when it is iterated, and so sees only the utterances that the earlier ones did not match.
        searches = {"is the same as": _match_samples(remaining, held_out, fingerprints, audio_directory)}
        if not is_benchmark:
            searches["overlaps"] = _match_segments(remaining, held_out, audio_directory)
            searches["is a copy of"] = _match_fingerprints(remaining, held_out, fingerprints, audio_directory)
        for relation, pairs in searches.items():
            for utterance, held_out_utterance in list(pairs):
                if remaining.pop(utterance.id, None):
                    leaks.append(RecordingLeak(split, utterance.id, relation, held_out_utterance.id))
    return leaks


def _match_samples(
    utterances: Mapping[str, Utterance],
    held_out: Sequence[Utterance],
    fingerprints: Mapping[str, bytes],
    audio_directory: Path,
) -> _UtterancePairs:
    groups = defaultdict(list)
    for utterance in held_out:
        if fingerprints[utterance.id]:  # all digital silence has equal samples, and is no leak
            groups[fingerprints[utterance.id], utterance.seconds].append(utterance)

    def get_checksum(utterance: Utterance) -> int:
        return utterance.checksum or utterance.measure_recording(audio_directory, math.inf)[0].checksum

    @cache
    def map_checksums(key: tuple[bytes, float]) -> dict[int, Utterance]:
        return {get_checksum(utterance): utterance for utterance in reversed(groups[key])}

    for utterance in utterances.values():
        key = (fingerprints[utterance.id], utterance.seconds)
        if key in groups and (match := map_checksums(key).get(get_checksum(utterance))):
            yield utterance, match


def _match_segments(
    utterances: Mapping[str, Utterance], held_out: Sequence[Utterance], audio_directory: Path
) -> _UtterancePairs:
    if not any(
        utterance.start or utterance.end or utterance.channel for utterance in (*utterances.values(), *held_out)
    ):
        return
    resolve_path = cache(lambda audio: os.path.realpath(audio_directory / audio))
    segments: dict[str, dict[int | None, list[Utterance]]] = defaultdict(dict)  # by file and channel, in time order
    for utterance in sorted(held_out, key=lambda utterance: utterance.start):
        segments[resolve_path(utterance.audio)].setdefault(utterance.channel, []).append(utterance)

    @cache
    def list_latest_segments(path: str, channel: int | None) -> list[Utterance]:
        """Return, for each segment, the one that ends last among it and those before it."""
        return list(accumulate(segments[path][channel], lambda *pair: max(pair, key=_get_end)))

    for utterance in utterances.values():
        path = resolve_path(utterance.audio)
        for channel, channel_segments in segments.get(path, {}).items():
            if channel == utterance.channel or None in (channel, utterance.channel):
                latest_start = _get_end(utterance) - _MAX_OVERLAP_SECONDS
                count = bisect_left(channel_segments, latest_start, key=lambda segment: segment.start)
                match = list_latest_segments(path, channel)[count - 1]
                if count and _get_end(match) - _MAX_OVERLAP_SECONDS > utterance.start:
                    yield utterance, match


def _get_end(utterance: Utterance) -> float:
    return utterance.start + utterance.seconds


def _match_fingerprints(
    utterances: Mapping[str, Utterance],
    held_out: Sequence[Utterance],
    fingerprints: Mapping[str, bytes],
    audio_directory: Path,
) -> _UtterancePairs:
    queries = list(utterances.values())
    references = [fingerprints[utterance.id] for utterance in held_out]

    @lru_cache(4096)
    def load_spectra(index: int) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
        frames = select_loud_frames(references[index])
        return frames, compute_spectra(held_out[index].read_waveform(audio_directory, math.inf), frames)

    for query_index, candidates in find_candidates([fingerprints[query.id] for query in queries], references):
        waveform = queries[query_index].read_waveform(audio_directory, math.inf)
        for _, reference_index, offset in candidates:
            if match_spectra(waveform, offset, *load_spectra(reference_index)):
                yield queries[query_index], held_out[reference_index]
                break
