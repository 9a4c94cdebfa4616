"""A recipe's audit for the command line: checked against the present labels, and with each row's location."""

import json
import logging
from collections.abc import Mapping

from voxrepro.corpora.labels import describe_label_issues, summarize_labels
from voxrepro.corpora.reading import locate_utterances
from voxrepro.data.manifest import SPLITS
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.evaluation.audit.findings import Audit, Finding, compute_labels_digest, load_audited_splits
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.pinning import has_pinned_labels
from voxrepro.workspace.pipeline_files import locate_stage

log = logging.getLogger(__name__)


def load_findings(recipe: Recipe) -> list[Finding]:
    """Return the findings, most suspect first. Raise UserError if there are none for the corpus as it is now."""
    corpus = recipe.corpus
    remedy = f"Run: dvc repro {recipe.name}"
    if recipe.data.config.input == "text":
        pipeline_path, key = locate_stage(recipe.workspace, "audit", recipe.name)
        remedy += f"\nTo audit without training: dvc repro {pipeline_path}:{key}"
    if not all(path.is_file() for path in [recipe.audit_path, *map(corpus.get_manifest_path, SPLITS)]):
        raise UserError(f"{recipe.name} has no audit yet. {remedy}")
    audit = read_versioned_json(recipe.audit_path, Audit)
    is_edited = corpus.entry.is_local and _has_source(recipe) and not has_pinned_labels(recipe.workspace, corpus)
    if is_edited or audit.labels_digest != compute_labels_digest(recipe.data):
        raise UserError(f"The labels of {corpus.name} have changed since {recipe.name} was audited. {remedy}")
    if audit.uses_final_model:
        pipeline_path, key = locate_stage(recipe.workspace, "train", recipe.name)
        log.warning(
            f"The model of {recipe.name} is from an older voxrepro, so the audit used its final weights, which miss "
            f"the training labels that they memorized. To train again: dvc repro -sf {pipeline_path}:{key} && "
            f"dvc repro {recipe.name}"
        )
    return audit.findings


def locate_rows(recipe: Recipe) -> dict[str, str]:
    """Return the file and row of each utterance by id, if this machine has the user's corpus."""
    entry = recipe.corpus.entry
    if not (entry.is_local and entry.recording_source_count and _has_source(recipe)):
        return {}
    input_type = "audio" if entry.split_as_speech else entry.input
    paths = recipe.corpus.source_paths[: entry.recording_source_count]
    return locate_utterances(paths, input_type, entry.columns, entry.format)


def serialize_finding(finding: Finding, locations: Mapping[str, str]) -> dict[str, object]:
    return finding.model_dump(exclude={"alignment"}) | {"location": locations.get(finding.id)}


def format_audit(recipe: Recipe, findings: list[Finding], locations: Mapping[str, str], max_count: int) -> str:
    """Return the first `max_count` suspects, then the suspect label names and the sentences with several intents."""

    def locate_row(utterance_id: str) -> str:
        return locations.get(utterance_id, utterance_id)

    suspects = [finding for finding in findings if finding.is_suspect]
    blocks = [f"Of {len(findings):,} labels, a model disputes {'these the most' if suspects else 'none'}."]
    for finding in suspects[:max_count]:
        fields = {"text": finding.text} if finding.text and finding.kind != "transcript" else {}
        fields |= {"label": finding.label, "proposed": finding.proposed}
        title = f"{finding.score:5.1f}  {locate_row(finding.id)} ({finding.split}, {finding.kind})"
        lines = [f"{name:8}  {json.dumps(value, ensure_ascii=False)}" for name, value in fields.items()]
        blocks.append("\n       ".join([title, *lines, *finding.notes]))
    if recipe.data.config.target == "semantics":
        blocks += map(str, describe_label_issues(summarize_labels(load_audited_splits(recipe.data)), locate_row))
    return "\n\n".join(blocks)


def _has_source(recipe: Recipe) -> bool:
    return all(path.exists() for path in recipe.corpus.source_paths)
