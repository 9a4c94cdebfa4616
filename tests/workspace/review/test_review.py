"""`voxrepro review`, on a shallow clone with no data. DVC writes the lock files, for placeholders of the outputs."""

import json
import shutil
from contextlib import chdir

import pytest
from dvc.repo import Repo

from tests.utils.project import Project
from tests.workspace.helpers import add_to_project, write_file
from voxrepro import UserError
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_records import compute_md5
from voxrepro.workspace.pipeline_files import read_lock_entry
from voxrepro.workspace.review import build_review

TABLE = "text,intent\n" + "".join(f"say number {index},{'go' if index % 2 else 'stop'}\n" for index in range(40))
METRICS = "metrics/tea.json"

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:dvc")


@pytest.fixture(name="origin", scope="module")
def commit_run(tmp_path_factory, template_directory):
    """Return a workspace in which `tea` has run, and `slurp_direct` has not."""
    project = Project(shutil.copytree(template_directory, tmp_path_factory.mktemp("review") / "origin"))
    write_file(project.root / "orders.csv", TABLE)
    add_to_project(project, "tea", like="slurp_nlu", corpus="orders.csv", preset="quick")
    write_file(project.root / METRICS, '{"exact_match": 50.0}')
    with chdir(project.root), Repo() as repository:
        files = [file for stage in repository.index.stages for file in [*stage.deps, *stage.outs]]
        for path in sorted({project.root / file.fs_path for file in files}, reverse=True):  # a directory's files first
            if not path.exists() and not path.match("metrics/*"):
                write_file(path, "{}")
        repository.commit("pipelines/tea/dvc.yaml:score", with_deps=True, force=True)
    project.commit_files()
    return project


@pytest.fixture(name="clone")
def create_shallow_clone(origin, tmp_path, monkeypatch):
    origin.run_command("git", "clone", "--depth=1", origin.root.as_uri(), tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    return Project(tmp_path / "clone")


def run_review():
    return build_review(Workspace(), "HEAD")


def test_each_change_is_named(clone):
    manifests = read_lock_entry(Workspace(), "manifest", "orders_text")["outs"]
    manifest_hash = next(output["md5"] for output in manifests if output["path"].endswith("manifests"))
    clone.replace_text("pipelines/corpora/orders_text/dvc.lock", manifest_hash, "a" * 32 + ".dir")  # by another recipe
    clone.replace_text("params.yaml", "lr: null", "lr: 0.1")
    clone.replace_text("requirements.txt", "torch==", "torch==1")
    clone.replace_text("orders.csv", "1,go", "1,stop")
    clone.replace_text(METRICS, "50.0", "99.0")
    review = run_review()
    assert review.is_stale
    for row in (
        "| `data/corpora/orders_text/manifests` | has changed | `pipelines/tea/dvc.yaml:score` |",
        "| `params.yaml: lr` | has changed | `pipelines/tea/dvc.yaml:settings` |",
        "| `requirements.txt` | has changed |",
        "| `orders.csv` | differs from the pinned labels |",
        "| `metrics/tea.json` | is not what the stage wrote |",
    ):
        assert row in review.markdown


def test_recorded_metrics_are_not_stale_and_are_in_the_table_as_text(clone):
    clone.replace_text("params/quick/tea.yaml", "\ntrain:", "\n# a comment\ntrain:")
    clone.replace_text("params.yaml", "noise: noise-sample", "noise: none")  # of the recipe that has never run
    old_md5 = compute_md5(clone.root / METRICS)
    write_file(clone.root / METRICS, json.dumps({"exact_match": 62.5, "@team|<b>\n#1": "[a](b)"}))
    clone.replace_text("pipelines/tea/dvc.lock", old_md5, compute_md5(clone.root / METRICS))
    review = run_review()
    assert not review.is_stale
    assert "cannot read" not in review.markdown
    assert review.markdown.splitlines()[-2:] == [
        r"| `metrics/tea.json` | `@team\|<b> #1` |  | `[a](b)` |  |",
        "| `metrics/tea.json` | `exact_match` | 50.0 | 62.5 | 12.5 |",
    ]


def test_metrics_without_a_lock_file_are_stale_only_if_they_changed(clone):
    (clone.root / "pipelines/tea/dvc.lock").unlink()
    review = run_review()
    assert not review.is_stale
    assert "`metrics/tea.json` is not checked" in review.markdown
    clone.replace_text(METRICS, "50.0", "not JSON")
    review = run_review()
    assert review.is_stale
    assert "DVC cannot read `metrics/tea.json` in the head" in review.markdown


def test_unknown_base_is_refused(origin):
    with pytest.raises(UserError, match="'--all' is not a commit"):
        build_review(Workspace(origin.root), "--all")
