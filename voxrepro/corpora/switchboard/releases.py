"""Lookup of the files of each LDC release, by case-insensitive name at any depth."""

import re
from pathlib import Path
from typing import Self

from voxrepro.corpora.file_discovery import get_depth_key, walk_files
from voxrepro.utils.cache import get_cache_directory
from voxrepro.utils.errors import UserError

# By file type. The group in each pattern is the file's key: the part that distinguishes files of that type.
_NAME_PATTERNS = {
    "call": r"sw0?(\d{4})\.sph",
    "transcript": r"sw(\d{4}[ab])-ms98-a-trans\.text",
    "dictionary": r"(sw-ms98-dict)\.text",
    "test_call": r"((?:sw|en)_\d{4})\.sph",
    "stm": r"(hub5e00\.english\.000405)\.stm",
    "glm": r"(en20000405_hub5)\.glm",
    "fisher": r"trans/\d+/(fe_03_\d+)\.txt",
}
_FILE_PATTERN = re.compile(rf"(?:^|/)(?:{'|'.join(_NAME_PATTERNS.values())})$")
_LICENSED_RELEASES = {
    "call": "Switchboard's audio (LDC97S62), with files such as sw02001.sph",
    "test_call": "eval2000's audio (LDC2002S09), with files such as en_4156.sph",
    "stm": "eval2000's transcripts (LDC2002T43), with hub5e00.english.000405.stm",
    "glm": "eval2000's rules (LDC2002T43), with en20000405_hub5.glm",
}


class ReleaseFiles:
    """The files under `corpus_path`, by type and key. If it has no transcripts, the cached download is used."""

    def __init__(self, corpus_path: Path) -> None:
        self.corpus_path = corpus_path
        self._paths = _find_release_files(corpus_path)
        self.has_local_transcripts = bool(self._paths["transcript"])
        if not self.has_local_transcripts:
            downloaded_paths = _find_release_files(get_cache_directory() / "switchboard")
            self._paths |= {file_type: downloaded_paths[file_type] for file_type in ("transcript", "dictionary")}

    def has_any_release(self) -> bool:
        return self.has_local_transcripts or any(self._paths[file_type] for file_type in _LICENSED_RELEASES)

    def require_all_releases(self) -> Self:
        """Return `self`, or raise a `UserError` that names every missing licensed release."""
        missing_releases = [release for file_type, release in _LICENSED_RELEASES.items() if not self._paths[file_type]]
        if missing_releases:
            raise UserError(
                f"{self.corpus_path} lacks {'; and '.join(missing_releases)}. The LDC licenses these, so they cannot "
                "be downloaded for you. Put the releases, or links to them, in that directory."
            )
        return self

    def get_files(self, file_type: str) -> dict[str, Path]:
        """Return the files of a type by their lower-case keys, in sorted order."""
        return dict(sorted(self._paths[file_type].items()))

    def get_single_file(self, file_type: str) -> Path:
        return next(iter(self._paths[file_type].values()))

    def get_recording_path(self, file_type: str, key: str, default_name: str) -> str:
        """Return the relative path for a manifest, or `default_name`, which preparation then reports as missing."""
        path = self._paths[file_type].get(key)
        return path.relative_to(self.corpus_path).as_posix() if path else default_name

    def list_all_files(self) -> list[Path]:
        return [path for paths in self._paths.values() for path in paths.values()]


def _find_release_files(directory: Path) -> dict[str, dict[str, Path]]:
    """Return the paths by file type and key. Of several files with one key, the shallowest is used."""
    file_types = list(_NAME_PATTERNS)
    paths: dict[str, dict[str, Path]] = {file_type: {} for file_type in file_types}
    for relative_path in sorted(walk_files(directory), key=get_depth_key):
        match = _FILE_PATTERN.search(relative_path.lower())
        if match and match.lastindex:
            file_type = file_types[match.lastindex - 1]
            paths[file_type].setdefault(match[match.lastindex], directory / relative_path)
    return paths
