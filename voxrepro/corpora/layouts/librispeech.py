"""LibriSpeech: SPLIT/SPEAKER/CHAPTER/, with the recordings of a chapter and one file of their transcripts."""

from collections.abc import Iterator
from pathlib import Path

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.layouts.discovery import is_audio_path, sample_recordings, walk_visible_files
from voxrepro.corpora.layouts.factory import create_layout
from voxrepro.corpora.table_reader import TableRow
from voxrepro.data.text_files import read_text

_SUFFIX = ".trans.txt"


def matches_format(corpus_path: Path) -> bool:
    if not corpus_path.is_dir():
        return corpus_path.name.endswith(_SUFFIX)
    directories = {path.parent for path in sample_recordings(corpus_path)}
    return any(any(directory.glob(f"[!.]*{_SUFFIX}")) for directory in directories)


def find_listings(corpus_path: Path) -> list[Path]:
    if corpus_path.is_file():
        return [corpus_path]
    return [corpus_path / path for path in sorted(walk_visible_files(corpus_path)) if path.endswith(_SUFFIX)]


def read_listing(listing_path: Path, columns: ColumnOverrides) -> Iterator[TableRow]:
    speaker = listing_path.name.removesuffix(_SUFFIX).rsplit("-", maxsplit=1)[0]
    # Copies are often converted to WAV. A FLAC file is preferred, as it sorts before the usual conversions.
    paths = sorted(listing_path.parent.iterdir(), reverse=True)
    audio_names = {path.stem: path.name for path in paths if is_audio_path(path.name)}
    for line_number, line in enumerate(read_text(listing_path).split("\n"), start=1):
        if fields := line.split():
            audio_name = audio_names.get(fields[0], f"{fields[0]}.flac")
            cells = {"id": fields[0], "audio": audio_name, "speaker": speaker, "text": " ".join(fields[1:])}
            yield TableRow(listing_path, line_number, cells)


FORMAT = create_layout("LibriSpeech", find_listings, read_listing, matches_format=matches_format, uses_file_names=False)
