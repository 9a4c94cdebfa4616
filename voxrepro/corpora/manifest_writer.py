"""Writing a corpus's manifests, and the files beside them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import NO_OVERRIDES, ColumnOverrides, CorpusFormat
from voxrepro.corpora.issues import RowLocator
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.corpora.reading import locate_utterances, read_corpus, select_format
from voxrepro.data.manifest import FORMAT_VERSION, Splits, write_manifest
from voxrepro.data.prepared_corpus import FACTS_FILE, LM_TEXT_FILE, PreparedCorpus
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.progress import ProgressCallback, ignore_progress


def write_manifests(
    corpus: PreparedCorpus,
    format_name: str,
    input_type: InputType,
    output_directory: Path,
    split_as_speech: bool = False,
    progress: ProgressCallback = ignore_progress,
    *,
    source_paths: Sequence[Path] = (),
    columns: ColumnOverrides = NO_OVERRIDES,
    is_test_set: bool = False,
) -> Splits:
    """Validate every utterance, write the manifests, and return their utterances.

    With `split_as_speech`, each text is in the split of its recording, as the two models of a cascade require. With
    `is_test_set`, only the test split is written, and a corpus without one is all test data.
    """
    paths = source_paths or [corpus.source_path]
    corpus_format = select_format(paths, format_name)
    listed_input_type = "audio" if split_as_speech else input_type
    if is_test_set:
        splits = read_corpus(paths, listed_input_type, columns, format_name, default_split="test")
        splits = {"test": splits.get("test") or [utterance for split in splits.values() for utterance in split]}
    else:
        splits = read_corpus(paths, listed_input_type, columns, format_name)
    splits = prepare_splits(
        splits,
        corpus.audio_directory,
        corpus_format.max_seconds,
        input_type,
        progress,
        is_benchmark=corpus_format.facts.is_benchmark,
        locate_row=create_row_locator(paths, listed_input_type, columns, format_name),
    )
    store_manifests(corpus, splits, corpus_format, input_type, output_directory)
    return splits


def store_manifests(
    corpus: PreparedCorpus, splits: Splits, corpus_format: CorpusFormat, input_type: InputType, output_directory: Path
) -> None:
    """Write the manifests of prepared `splits`, and the files beside them."""
    for split, utterances in splits.items():
        manifest_path = output_directory / corpus.get_manifest_path(split).name
        write_manifest(manifest_path, utterances, corpus_format.has_variable_paths)
    facts = corpus_format.facts.model_copy(update={"id_key": "file"} if input_type == "audio" else {})
    write_versioned_json(output_directory / FACTS_FILE, facts)
    extra_files = corpus_format.read_extra_files(corpus.source_path)
    header = f"# Sentences without recordings, format {FORMAT_VERSION}\n"
    lm_text = header + extra_files.get(LM_TEXT_FILE, "")
    for name, text in (extra_files | {LM_TEXT_FILE: lm_text}).items():
        write_file_atomically(output_directory / name, text)


def create_row_locator(
    paths: Sequence[Path], input_type: InputType, columns: ColumnOverrides, format_name: str | None
) -> RowLocator:
    """Return a locator that parses the corpus again at its first call, so that a valid corpus is parsed only once."""
    load_locations = cache(lambda: locate_utterances(paths, input_type, columns, format_name))
    return lambda utterance_id: load_locations().get(utterance_id, utterance_id)
