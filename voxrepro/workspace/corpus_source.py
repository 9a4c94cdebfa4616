"""Reading a corpus in the way that its entry in params.yaml describes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from voxrepro.corpora import get_format
from voxrepro.corpora.manifest_writer import store_manifests, write_manifests
from voxrepro.corpora.overlap import add_sentence_subsets
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.generated_speech import GENERATED_PREFIX
from voxrepro.data.manifest import SPLITS, Splits, Utterance, read_manifest, write_manifest
from voxrepro.utils.terminal import open_progress_bar
from voxrepro.workspace.dvc_cache import DVCCache
from voxrepro.workspace.layout import Corpus, Workspace
from voxrepro.workspace.params import CorpusEntry
from voxrepro.workspace.pipeline_files import read_lock_entry


def read_source(entry: CorpusEntry, paths: Sequence[Path]) -> Splits:
    """Return the utterances as the corpus lists them, without opening any recording, and without sentences."""
    input_type = "audio" if entry.split_as_speech else entry.input
    if entry.is_test_set:
        return read_corpus(paths, input_type, entry.columns, entry.format, default_split="test")
    if not entry.recording_source_count:
        return {}
    return read_corpus(paths[: entry.recording_source_count], input_type, entry.columns, entry.format)


def write_corpus_manifests(corpus: Corpus, output_directory: Path) -> Splits:
    """Validate the corpus as it is now, write its manifests, and return their utterances.

    Beside recordings, synthesized speech is only trained on, so that no score mixes the two.
    """
    entry = corpus.entry
    if not entry.recording_source_count:
        splits = add_sentence_subsets({split: _read_generated_split(corpus, split) for split in SPLITS})
        store_manifests(corpus, splits, get_format(entry.format), entry.input, output_directory)
        return splits
    splits = _write_recording_manifests(corpus, output_directory)
    if entry.synthesis:
        splits["train"] = splits["train"] + _read_generated_split(corpus, "train")
        write_manifest(output_directory / corpus.get_manifest_path("train").name, splits["train"])
    return splits


def _write_recording_manifests(corpus: Corpus, output_directory: Path) -> Splits:
    entry = corpus.entry
    with open_progress_bar() as progress:
        return write_manifests(
            corpus,
            entry.format,
            entry.input,
            output_directory,
            entry.split_as_speech,
            progress,
            source_paths=corpus.source_paths[: entry.recording_source_count],
            columns=entry.columns,
            is_test_set=entry.is_test_set,
        )


def _read_generated_split(corpus: Corpus, split: str) -> list[Utterance]:
    utterances = read_manifest(corpus.speech_directory / f"{split}.parquet")
    return [replace(utterance, audio=GENERATED_PREFIX + utterance.audio) for utterance in utterances]


def read_previous_manifests(workspace: Workspace, corpus: Corpus) -> Splits:
    """Return the manifests of the last run of the corpus's manifest stage, as far as DVC's cache has them."""
    outputs = read_lock_entry(workspace, "manifest", corpus.name).get("outs", [])
    directory_hashes = [
        output["md5"] for output in outputs if workspace.root / output["path"] == corpus.manifest_directory
    ]
    cache = DVCCache(workspace.root)
    file_hashes = cache.list_directory(directory_hashes[0]) if directory_hashes else {}
    paths = {name: cache.find_file(md5) for name, md5 in file_hashes.items() if name.endswith(".parquet")}
    return {Path(name).stem: read_manifest(path) for name, path in paths.items() if path}
