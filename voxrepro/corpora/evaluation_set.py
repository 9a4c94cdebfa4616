"""Preparing the splits of a corpus that `voxrepro evaluate` scores, without opening the recordings of the others."""

from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import ColumnOverrides, CorpusFormat
from voxrepro.corpora.manifest_writer import create_row_locator
from voxrepro.corpora.overlap import add_sentence_subsets
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.manifest import SPLITS, Splits
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.utils.errors import UserError
from voxrepro.utils.progress import ProgressCallback


def prepare_evaluation_splits(
    path: Path,
    corpus_format: CorpusFormat,
    input_type: InputType,
    columns: ColumnOverrides,
    split: str | None,
    includes_valid: bool,
    progress: ProgressCallback,
) -> Splits:
    """Return `split` under the key test, and with `includes_valid` any valid split beside a test split.

    By default that is the test split, or every row of a corpus without one. A named split is the pipeline's, which
    divides a corpus that lacks it.
    """
    if split and split not in SPLITS:
        raise UserError(f"--split {split} is not a split. Use one of: {', '.join(SPLITS)}")
    listed_splits = read_corpus([path], input_type, columns, default_split=None if split else "test")
    if split and not listed_splits.get(split):
        raise UserError(f"{path} has no {split} utterances. Choose another --split, or omit it.")
    is_test_split = split in (None, "test") and bool(listed_splits.get("test"))
    names = [split] if split else ["test"] if is_test_split else list(listed_splits)
    splits = {"test": [utterance for name in names for utterance in listed_splits[name]]}
    if includes_valid and is_test_split and listed_splits.get("valid"):
        splits = {"valid": listed_splits["valid"]} | splits
    splits = prepare_splits(
        splits,
        get_audio_directory(path),
        corpus_format.max_seconds,
        input_type,
        progress,
        is_benchmark=corpus_format.facts.is_benchmark,
        locate_row=create_row_locator([path], input_type, columns, None),
    )
    if not is_test_split:
        return splits
    with_subsets = add_sentence_subsets(splits | {"train": listed_splits.get("train", [])})
    return {name: with_subsets[name] for name in splits}
