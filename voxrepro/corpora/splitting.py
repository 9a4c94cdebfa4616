"""Assignment of utterances to the training, validation and test splits.

Utterances that must stay together form a group, and a hash assigns the groups 8:1:1, so that new rows move no old ones.
Groups are moved only if that leaves too little for training, a label out of training, or a split almost empty.
"""

import os
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from voxrepro.corpora.row_parser import ListedUtterance
from voxrepro.corpora.table_reader import normalize_cell
from voxrepro.data.manifest import SPLITS, Splits, Utterance
from voxrepro.data.text_normalization import normalize_sentence

_HASH_BUCKET_SPLITS = ("train",) * 8 + ("valid", "test")
_MIN_TRAINING_FRACTION = 0.6
_MIN_HELD_OUT_FRACTION = 0.02  # a smaller split is filled up to the following fraction
_FILLED_HELD_OUT_FRACTION = 0.08
_MAX_NAME_FRACTION = 0.1  # of the recordings; above it, a file name such as audio.wav is frequent
_MAX_INTENTS_PER_NAME = 1.25  # on average; below it, the file names that recordings share stand for their intents
# Directories that are named for the recordings in them, and so keep their name wherever a corpus is stored.
_AUDIO_DIRECTORY_NAMES = {"audio", "audios", "clips", "recordings", "segments", "sounds", "wav", "wavs", "flac", "mp3"}


_Label = tuple[str, str]  # "intent" or "slot", and its name


@dataclass(eq=False, slots=True)
class _Group:
    key_hash: int
    listings: list[ListedUtterance]
    split: str = "train"

    @property
    def labels(self) -> set[_Label]:
        return _collect_labels(self.listings)

    @property
    def order(self) -> tuple[int, int]:
        """A pseudo-random sort key. The directory distinguishes recordings with the same file name."""
        name = min("/".join(listing.recording_path.split("/")[-2:]) for listing in self.listings)
        return self.key_hash, _hash_text(name)


def assign_splits(listings: Sequence[ListedUtterance], complete_splits: Collection[str | None] = ()) -> None:
    """Set the split of each utterance that has none. If all have one, fill any empty split from the training split.

    A held-out split in `complete_splits` was given as a file of its own, and receives no other utterances.
    """
    candidates = [listing for listing in listings if not listing.split]
    held_out_splits = [split for split in SPLITS[1:] if split not in complete_splits]
    if not candidates:
        held_out_splits = sorted(set(held_out_splits) - {listing.split for listing in listings})
        candidates = [listing for listing in listings if listing.split == "train" and held_out_splits]
        for listing in candidates:
            listing.split = None
    elif len(candidates) < len(listings):  # a recording or a sentence that another table has placed stays there
        placed_splits = {_get_content_key(listing): listing.split for listing in listings if listing.split}
        for listing in candidates:
            listing.split = placed_splits.get(_get_content_key(listing))
        candidates = [listing for listing in candidates if not listing.split]
    if not candidates:
        return
    placed_listings = [listing for listing in listings if listing.split]
    groups = _group_listings(candidates, by_speaker=True)
    _assign_by_hash(groups, held_out_splits)
    for group in _GroupBalancer(groups, placed_listings).apply_constraints(held_out_splits):
        for listing in group.listings:
            listing.split = group.split


def count_moved_utterances(old_splits: Splits, new_splits: Splits) -> dict[tuple[str, str], int]:
    """Return the number of utterances that changed their split, by the old and the new split.

    Utterances are matched by their recording and segment or else their sentence, since ids and paths can be rewritten.
    """

    def get_key(utterance: Utterance, has_unique_names: bool) -> object:
        if not utterance.audio:
            return normalize_cell(utterance.text)
        path = unicodedata.normalize("NFC", os.path.normpath(utterance.audio))
        return path.rpartition("/")[2] if has_unique_names else path, utterance.start, utterance.end, utterance.channel

    def count_splits(splits: Splits, has_unique_names: bool) -> dict[object, Counter[str]]:
        counts: dict[object, Counter[str]] = defaultdict(Counter)
        for split, utterances in splits.items():
            for utterance in utterances:
                counts[get_key(utterance, has_unique_names)][split] += 1
        return counts

    all_paths = [
        {utterance.audio for part in splits.values() for utterance in part} for splits in (old_splits, new_splits)
    ]
    has_unique_names = all(len({path.rpartition("/")[2] for path in paths}) == len(paths) for paths in all_paths)
    old_counts = count_splits(old_splits, has_unique_names)
    moves: Counter[tuple[str, str]] = Counter()
    for key, counts in count_splits(new_splits, has_unique_names).items():
        if key in old_counts and counts.keys() != old_counts[key].keys():
            moves.update(
                zip((old_counts[key] - counts).elements(), (counts - old_counts[key]).elements(), strict=False)
            )
    return dict(moves)


def _collect_labels(listings: Sequence[ListedUtterance]) -> set[_Label]:
    intents = {("intent", listing.utterance.intent) for listing in listings if listing.utterance.intent}
    return intents | {("slot", entity.type) for listing in listings for entity in listing.utterance.entities}


def _hash_text(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _get_content_key(listing: ListedUtterance) -> str:
    return listing.recording_path or normalize_sentence(listing.utterance.text)


def _compute_recording_keys(listings: Sequence[ListedUtterance]) -> dict[str, str]:
    """Return the part of each recording's path that is the same from every table and on every machine.

    The key of a shared file name also has the directory's name if the name is frequent, or if the shared names stand
    for intents, as in ann/stop.wav and bob/stop.wav: their hash would hold out whole intents.
    """
    intents = {listing.recording_path: listing.utterance.intent for listing in listings if listing.recording_path}
    paths_by_key = defaultdict(list)
    for path in intents:
        *_, directory_name, name = path.split("/")
        paths_by_key[f"{directory_name}/{name}" if directory_name.lower() in _AUDIO_DIRECTORY_NAMES else name].append(
            path
        )
    shared = {key: paths for key, paths in paths_by_key.items() if len(paths) > 1}
    intent_count = sum(len({intents[path] for path in paths}) for paths in shared.values())
    has_intent_names = any(intents.values()) and intent_count < _MAX_INTENTS_PER_NAME * len(shared)
    qualified_keys = {
        key for key, paths in shared.items() if has_intent_names or len(paths) > _MAX_NAME_FRACTION * len(intents)
    }
    return {
        path: "/".join(path.split("/")[-2 - key.count("/") :]) if key in qualified_keys else key
        for key, paths in paths_by_key.items()
        for path in paths
    }


def _group_listings(listings: Sequence[ListedUtterance], by_speaker: bool) -> list[_Group]:
    """Group by recording or sentence. With `by_speaker`, group by speaker, and join speakers who share a recording."""
    parents: dict[str, str] = {}

    def find_root(speaker: str) -> str:
        while (parent := parents.get(speaker, speaker)) != speaker:
            parents[speaker] = parents.get(parent, parent)
            speaker = parents[speaker]
        return speaker

    speakers = [(listing.utterance.speaker or "") if by_speaker else "" for listing in listings]
    recording_speakers: dict[str, str] = {}
    for listing, speaker in zip(listings, speakers, strict=True):
        if speaker and listing.recording_path:
            first_speaker = recording_speakers.setdefault(listing.recording_path, speaker)
            if first_speaker != speaker:
                root, child = sorted(map(find_root, (first_speaker, speaker)))
                parents[child] = root
    recording_keys = {} if all(speakers) else _compute_recording_keys(listings)
    groups: dict[tuple[bool, str], _Group] = {}
    for listing, own_speaker in zip(listings, speakers, strict=True):
        speaker = own_speaker or recording_speakers.get(listing.recording_path, "")
        name = find_root(speaker) if speaker else _get_content_key(listing)
        if (group := groups.get((bool(speaker), name))) is None:
            key = name if speaker else recording_keys.get(name, name)
            group = groups[bool(speaker), name] = _Group(_hash_text(key), [])
        group.listings.append(listing)
    return list(groups.values())


def _assign_by_hash(groups: Sequence[_Group], held_out_splits: Sequence[str]) -> None:
    bucket_splits = [split if split in held_out_splits else "train" for split in _HASH_BUCKET_SPLITS]
    hashes = sorted({group.key_hash for group in groups})
    split_by_hash = {key_hash: bucket_splits[key_hash % len(bucket_splits)] for key_hash in hashes}
    if len(hashes) > len(held_out_splits):
        # With few groups a split can be empty. It receives one group from the split that has the most.
        for empty_split in sorted(set(bucket_splits) - set(split_by_hash.values())):
            largest_split = Counter(split_by_hash.values()).most_common(1)[0][0]
            split_by_hash[next(key_hash for key_hash in hashes if split_by_hash[key_hash] == largest_split)] = (
                empty_split
            )
    for group in groups:
        group.split = split_by_hash[group.key_hash]


class _GroupBalancer:
    """The moves of groups between splits that make an assignment usable. `placed_listings` have a fixed split."""

    def __init__(self, groups: list[_Group], placed_listings: Sequence[ListedUtterance]) -> None:
        self._groups = groups
        self._has_intents = any(listing.utterance.intent for group in groups for listing in group.listings)
        self._placed_sizes = Counter(listing.split for listing in placed_listings)
        self._placed_labels = _collect_labels([listing for listing in placed_listings if listing.split == "train"])
        self._count_groups()
        self._total_size = self._sizes.total()

    def apply_constraints(self, held_out_splits: Sequence[str]) -> list[_Group]:
        """Return the groups with their final splits."""
        held_out_groups = [group for group in self._groups if group.split != "train"]
        if not self._has_enough_training(0):
            for group in sorted(held_out_groups, key=lambda group: (-len(group.listings), group.order)):
                if not self._has_enough_training(0):
                    self._move_group(group, "train")
        incomplete_groups = [group for group in held_out_groups if self._has_untrained_label(group)]
        for group in sorted(incomplete_groups, key=lambda group: (len(group.listings), group.order)):
            if self._has_untrained_label(group):
                self._move_group(group, "train")
        for split in sorted(held_out_splits):
            self._fill_split(split)
        # Too few speakers: the two held-out splits share theirs, or else the training speakers are divided.
        for source_splits in (held_out_splits, ["train"]):
            if empty_splits := [split for split in sorted(held_out_splits) if not self._get_size(split)]:
                self._split_speakers(source_splits)
                for split in empty_splits:
                    self._fill_split(split)
        for split in sorted(held_out_splits):  # three or four rows: an empty split is worse than a small training split
            if not self._get_size(split):
                self._fill_split(split, is_last_resort=True)
        return self._groups

    def _count_groups(self) -> None:
        self._sizes: Counter[str] = Counter()
        for group in self._groups:
            self._sizes[group.split] += len(group.listings)
        self._training_group_counts = Counter(self._placed_labels)  # by label
        self._training_group_counts.update(
            label for group in self._groups if self._has_intents and group.split == "train" for label in group.labels
        )

    def _get_size(self, split: str) -> int:
        return self._sizes[split] + self._placed_sizes[split]

    def _has_enough_training(self, removed_size: int) -> bool:
        return self._sizes["train"] - removed_size >= _MIN_TRAINING_FRACTION * self._total_size

    def _has_untrained_label(self, group: _Group) -> bool:
        return not all(self._training_group_counts[label] for label in group.labels)

    def _move_group(self, group: _Group, split: str) -> None:
        self._sizes[group.split] -= len(group.listings)
        self._sizes[split] += len(group.listings)
        for label in group.labels:
            self._training_group_counts[label] += (split == "train") - (group.split == "train")
        group.split = split

    def _fill_split(self, split: str, is_last_resort: bool = False) -> None:
        """If `split` is almost empty, move groups to it from training, or else from the other held-out split."""
        if self._get_size(split) >= _MIN_HELD_OUT_FRACTION * self._total_size:
            return
        for group in sorted(self._groups, key=lambda group: (group.split != "train", group.order)):
            if self._get_size(split) >= _FILLED_HELD_OUT_FRACTION * self._total_size:
                break
            if group.split != split and self._is_movable(group, split, is_last_resort):
                self._move_group(group, split)

    def _is_movable(self, group: _Group, split: str, is_last_resort: bool) -> bool:
        remaining_size = self._get_size(group.split) - len(group.listings)
        if group.split != "train":
            return remaining_size > self._get_size(split)
        has_enough_training = remaining_size > 0 if is_last_resort else self._has_enough_training(len(group.listings))
        labels = [label for label in group.labels if label[0] == "intent" or not is_last_resort]
        return has_enough_training and all(self._training_group_counts[label] > 1 for label in labels)

    def _split_speakers(self, splits: Sequence[str]) -> None:
        """Replace the groups of `splits` by one for each recording or sentence."""
        groups = [group for group in self._groups if group.split not in splits]
        for split in splits:
            listings = [listing for group in self._groups if group.split == split for listing in group.listings]
            for group in _group_listings(listings, by_speaker=False):
                group.split = split
                groups.append(group)
        self._groups = groups
        self._count_groups()
