"""`voxrepro audit`."""

from dataclasses import replace

import pytest

from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import SPLITS, Utterance, write_manifest
from voxrepro.data.prepared_corpus import FACTS_FILE
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.evaluation.audit.findings import Audit, Finding, compute_labels_digest
from voxrepro.utils.errors import UserError
from voxrepro.workspace.audit_listing import format_audit, load_findings
from voxrepro.workspace.layout import Workspace


def test_audit_is_listed_only_for_the_manifests_that_it_ranked(project):
    recipe = Workspace(project.root).get_recipe("slurp_direct")
    with pytest.raises(UserError, match=r"no audit yet\. Run: dvc repro slurp_direct"):
        load_findings(recipe)

    write_versioned_json(recipe.corpus.manifest_directory / FACTS_FILE, CorpusFacts())
    for split, intent in zip(SPLITS, ["order", "order", "Order"], strict=True):
        utterance = Utterance(split, text=f"{split} tea", intent=intent)
        write_manifest(recipe.corpus.get_manifest_path(split), [utterance])
    fields = {"kind": "intent", "label": "Order", "proposed": "order", "alignment": [("Order", "order")]}
    findings = [Finding(id="test", split="test", score=4.6, text="tea\x1b", **fields)]
    write_versioned_json(recipe.audit_path, Audit(labels_digest=compute_labels_digest(recipe.data), findings=findings))
    lines = format_audit(recipe, load_findings(recipe), {"test": "a.csv, row 4"}, max_count=5).splitlines()
    assert [" ".join(line.split()) for line in lines[2:6]] == [
        "4.6 a.csv, row 4 (test, intent)",
        'text "tea\\u001b"',
        'label "Order"',
        'proposed "order"',
    ]
    assert "'Order' resembles 'order'" in lines[-1]

    write_manifest(recipe.corpus.get_manifest_path("test"), [replace(utterance, intent="order")])
    with pytest.raises(UserError, match="have changed since"):
        load_findings(recipe)
