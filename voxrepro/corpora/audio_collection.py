"""The format of noises and of room impulse responses: one recording, a directory of them, or a copy of OpenSLR 28."""

from pathlib import Path, PurePosixPath

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import CorpusFormat
from voxrepro.corpora.file_discovery import find_paths
from voxrepro.data.audio import MAX_SECONDS, find_audio_files
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_SEARCH_DIRECTORIES = (".", "RIRS_NOISES")


def build_collection_format(
    title: str, listing_names: tuple[str, ...], max_seconds: float = MAX_SECONDS
) -> CorpusFormat:
    """Return the format of an unlabeled collection, which has only a training split.

    The directories of OpenSLR 28 mix noises and impulse responses, so in a copy of it only the recordings in the files
    `listing_names` are used.
    """

    def find_listings(corpus_path: Path) -> list[Path]:
        return [path for name in listing_names for path in find_paths(corpus_path, _SEARCH_DIRECTORIES, name)]

    def list_files(corpus_path: Path) -> list[Path]:
        if corpus_path.is_file():
            return [corpus_path]
        if listing_paths := find_listings(corpus_path):
            return sorted({path for listing_path in listing_paths for path in _read_listing(listing_path)})
        if audio_paths := find_audio_files(corpus_path):
            return audio_paths
        raise UserError(f"{corpus_path} is not a directory with audio files, such as .wav or .flac. Check the path.")

    def read_splits(corpus_path: Path, input_type: InputType) -> Splits:
        audio_directory = get_audio_directory(corpus_path)
        relative_paths = [path.relative_to(audio_directory).as_posix() for path in list_files(corpus_path)]
        # Only the first channel is read: averaging the channels of a microphone array would smear the direct path.
        return {"train": [Utterance(id=path, audio=path, channel=0) for path in relative_paths]}

    return CorpusFormat(
        facts=CorpusFacts(title=title),
        matches_format=lambda corpus_path: bool(find_listings(corpus_path)),
        read_splits=read_splits,
        list_files=list_files,
        max_seconds=max_seconds,
        is_speech=False,
    )


def _read_listing(listing_path: Path) -> list[Path]:
    """Return the recordings of an OpenSLR 28 listing, in which the last field of a line is a path."""
    records = map(str.split, read_text(listing_path).splitlines())
    return [listing_path.parent / PurePosixPath(fields[-1]).name for fields in records if fields]
