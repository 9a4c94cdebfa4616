"""Rank the labels of every split by the evidence that they are wrong."""

import logging

from voxrepro.data.audit_evidence import Evidence, has_audit_signals
from voxrepro.data.manifest import Splits
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.evaluation.audit.findings import Audit, compute_labels_digest, load_audited_splits
from voxrepro.evaluation.audit.ranking import rank_labels
from voxrepro.scoring.factory import create_task
from voxrepro.utils.resume_state import track_completion
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage

log = logging.getLogger("stages.audit")


def main(recipe: Recipe, run: StageRun) -> None:
    config = recipe.data.config
    splits = load_audited_splits(recipe.data)
    acoustic_evidence = _score_recordings(recipe, run, splits) if config.input == "audio" else {}
    task = create_task(config.target, recipe.corpus.facts, references=splits["train"])
    findings = rank_labels(splits, config.target, task, acoustic_evidence)
    uses_final_model = config.input == "audio" and not has_audit_signals(recipe.audit_signals_directory)
    audit = Audit(
        labels_digest=compute_labels_digest(recipe.data), uses_final_model=uses_final_model, findings=findings
    )
    write_versioned_json(run.get_staged_path(recipe.audit_path), audit, indent=None)
    log.info("Ranked %d labels. To list the most suspect: voxrepro audit %s", len(findings), recipe.name)


def _score_recordings(recipe: Recipe, run: StageRun, splits: Splits) -> dict[str, Evidence]:
    # Imported here, since the audit of a text recipe needs no torch.
    from voxrepro.inference.label_evidence import compute_acoustic_evidence
    from voxrepro.nn.core.device import tune_process

    if recipe.settings.uses_grammar:  # its model scores transcripts
        splits = {split: [utterance for utterance in splits[split] if utterance.text] for split in splits}
    if not any(splits.values()):
        return {}
    tune_process()
    with track_completion(run.resume_directory):
        return compute_acoustic_evidence(
            recipe.model_directory,
            recipe.audit_signals_directory,
            splits,
            recipe.corpus.audio_directory,
            run.resume_directory,
        )


if __name__ == "__main__":
    run_stage(main)
