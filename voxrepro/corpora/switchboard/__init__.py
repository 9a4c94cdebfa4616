"""Switchboard, with eval2000 as its test set and optionally Fisher's text: the LDC releases in one directory."""

import logging
from collections import defaultdict
from pathlib import Path

from voxrepro.config.recipe import InputType
from voxrepro.corpora.base import CorpusFormat
from voxrepro.corpora.switchboard.eval2000 import read_glm, read_repaired_stm, read_test_segments
from voxrepro.corpora.switchboard.fisher import read_fisher_sentences
from voxrepro.corpora.switchboard.releases import ReleaseFiles
from voxrepro.corpora.switchboard.transcripts import read_calls
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.prepared_corpus import GLM_FILE, LM_TEXT_FILE, STM_FILE

log = logging.getLogger(__name__)

_MAX_TRANSCRIPT_REPEATS = 300  # in the training split
_VALIDATION_CALL_STRIDE = 100
_EVAL2000_SEGMENT_COUNT = 4459


def matches_format(corpus_path: Path) -> bool:
    return ReleaseFiles(corpus_path).has_any_release()


def read_splits(corpus_path: Path, input_type: InputType = "audio") -> Splits:
    """Return the segments of eval2000 as the test split, and those of every hundredth call as the validation split."""
    releases = ReleaseFiles(corpus_path).require_all_releases()
    splits: Splits = {"train": [], "valid": [], "test": read_test_segments(releases)}
    for call_index, utterances in enumerate(read_calls(releases).values()):
        split = "valid" if call_index % _VALIDATION_CALL_STRIDE == 0 else "train"
        splits[split] += utterances
    splits["train"] = _limit_repeated_transcripts(splits["train"])
    if len(splits["test"]) != _EVAL2000_SEGMENT_COUNT:
        log.warning(
            f"{corpus_path} has {len(splits['test']):,} test segments, where eval2000 has {_EVAL2000_SEGMENT_COUNT:,}. "
            "Scores on it cannot be compared with published ones."
        )
    return splits


def list_files(corpus_path: Path) -> list[Path]:
    return ReleaseFiles(corpus_path).list_all_files()


def read_extra_files(corpus_path: Path) -> dict[str, str]:
    """Return Fisher's sentences, the repaired STM and the GLM, by their file names in the manifest directory."""
    releases = ReleaseFiles(corpus_path)
    return {
        LM_TEXT_FILE: read_fisher_sentences(releases.get_files("fisher").values()),
        STM_FILE: read_repaired_stm(releases),
        GLM_FILE: read_glm(releases),
    }


def _limit_repeated_transcripts(utterances: list[Utterance]) -> list[Utterance]:
    """Return `utterances` with at most `_MAX_TRANSCRIPT_REPEATS` of each transcript.

    They are subsampled at a uniform stride, or every `yeah` would come from the speakers of a few calls.
    """
    indices_by_text = defaultdict(list)
    for index, utterance in enumerate(utterances):
        indices_by_text[utterance.text].append(index)
    selected_indices: list[int] = []
    for indices in indices_by_text.values():
        selected_count = min(len(indices), _MAX_TRANSCRIPT_REPEATS)
        selected_indices += (indices[rank * len(indices) // selected_count] for rank in range(selected_count))
    return [utterances[index] for index in sorted(selected_indices)]


FORMAT = CorpusFormat(
    facts=CorpusFacts(
        title="Switchboard",
        scoring="hub5",
        download_restriction="Switchboard is licensed (LDC97S62, LDC2002S09, LDC2002T43)",
        is_benchmark=True,
        is_licensed=True,
    ),
    matches_format=matches_format,
    read_splits=read_splits,
    list_files=list_files,
    needs_download=lambda corpus_path: not ReleaseFiles(corpus_path).require_all_releases().has_local_transcripts,
    read_extra_files=read_extra_files,
)
