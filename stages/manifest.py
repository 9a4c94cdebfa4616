"""Read a corpus as it is pinned, validate every recording, and write a manifest for each split."""

import logging

from voxrepro.corpora.overlap import find_sentence_overlaps
from voxrepro.corpora.splitting import count_moved_utterances
from voxrepro.data.manifest import Splits
from voxrepro.utils.resume_state import discard_completed_directories
from voxrepro.workspace.corpus_source import read_previous_manifests, write_corpus_manifests
from voxrepro.workspace.layout import Corpus
from voxrepro.workspace.pinning import copy_tables, require_pinned_source
from voxrepro.workspace.stage_runner import StageRun, run_stage

log = logging.getLogger("stages.manifest")


def main(corpus: Corpus, run: StageRun) -> None:
    require_pinned_source(run.workspace, corpus)
    if corpus.entry.synthesis:
        discard_completed_directories(run.resume_directory.parent)  # DVC has recorded the speech
    splits = write_corpus_manifests(corpus, run.get_staged_path(corpus.manifest_directory))
    if corpus.label_copy_directory in run.stage.outputs:
        copy_tables(corpus, run.get_staged_path(corpus.label_copy_directory))
    require_pinned_source(run.workspace, corpus)  # again, for an edit during this stage
    _log_splits(splits)
    if moved_counts := count_moved_utterances(read_previous_manifests(run.workspace, corpus), splits):
        moves = ", ".join(f"{count} from {old} to {new}" for (old, new), count in moved_counts.items())
        log.warning(
            f"Utterances of {corpus.name} changed splits: {moves}. So scores are not comparable with earlier ones. "
            "voxrepro diff lists them, and a 'split' column fixes each row's split."
        )


def _log_splits(splits: Splits) -> None:
    for split, utterances in splits.items():
        minutes = sum(utterance.seconds for utterance in utterances) / 60
        log.info(f"{split}: {len(utterances)} " + (f"recordings, {minutes:.1f} minutes" if minutes else "sentences"))
    for first_split, second_split, sentences, sentence_count in find_sentence_overlaps(splits):
        if first_split == "train":
            log.info(f"{len(sentences)} of the {sentence_count} distinct {second_split} sentences occur in training.")


if __name__ == "__main__":
    run_stage(main)
