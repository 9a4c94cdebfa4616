"""Download a corpus, or pin the user's copy of one and link its files, so that DVC notices an edit to them."""

from voxrepro.corpora.fetch import download_missing_files, install_downloads, list_downloads
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.progress import ProgressCallback
from voxrepro.utils.terminal import open_progress_bar
from voxrepro.workspace.directory_links import find_watched_directories, write_ignore_file
from voxrepro.workspace.dvc_cache import DVCCache
from voxrepro.workspace.layout import Corpus
from voxrepro.workspace.params import DOWNLOAD
from voxrepro.workspace.pin_file import format_pin
from voxrepro.workspace.pinning import select_labels
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(corpus: Corpus, run: StageRun) -> None:
    with open_progress_bar() as progress:
        if corpus.entry.source == DOWNLOAD:
            _download_corpus(corpus, run, progress)
            return
        for format_name, path in corpus.list_sources():
            if path.exists():
                download_missing_files(format_name, path, progress)
    pin, watched_paths = select_labels(run.workspace, corpus)
    write_file_atomically(run.get_staged_path(corpus.pin_path), format_pin(pin))
    cache = DVCCache(run.workspace.root)
    for index, md5 in enumerate(pin.label_files):
        if watched_paths:
            run.write_link(corpus.get_link_path(index), watched_paths[index])
        else:
            cache_path = cache.find_file(md5)
            content = cache_path.read_bytes() if cache_path else b"unavailable\n"
            write_file_atomically(run.get_staged_path(corpus.get_link_path(index)), content)
    directories = find_watched_directories(run.workspace, corpus, pin)
    write_ignore_file(corpus, directories)
    for link_path, directory in zip(corpus.directory_link_paths, directories, strict=True):
        if directory:
            run.write_link(link_path, directory.path)
        else:
            write_file_atomically(run.get_staged_path(link_path), "none\n")


def _download_corpus(corpus: Corpus, run: StageRun, progress: ProgressCallback) -> None:
    """Download the corpus, and link a list of its files' checksums that disappears if the download is deleted."""
    remote_files = list_downloads(corpus.entry.format, corpus.entry.input)
    install_downloads(remote_files, corpus.entry.format, progress)
    checksums_path = corpus.source_path / f".checksums-{corpus.entry.input}"
    checksums = "".join(f"{remote_file.name} {remote_file.checksum}\n" for remote_file in remote_files)
    if not checksums_path.exists() or checksums_path.read_text() != checksums:
        write_file_atomically(checksums_path, checksums)
    run.write_link(corpus.get_link_path(DOWNLOAD), checksums_path)


if __name__ == "__main__":
    run_stage(main)
