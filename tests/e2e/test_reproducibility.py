"""Results do not depend on the workspace's path, on the worker count or on interruptions."""

import random
import shutil
from types import SimpleNamespace

import pytest

from tests.e2e import soak
from tests.utils.project import Project

RECIPE = "slurp_direct"


@pytest.fixture(name="reference", scope="module")
def run_reference(tmp_path_factory, encoders, fork_server):
    project = soak.prepare_project(tmp_path_factory.mktemp("reference") / "first", RECIPE, encoders, 0, fork_server)
    return SimpleNamespace(project=project, durations=soak.time_stages(project, RECIPE))


def test_path_worker_count_and_kills_change_no_byte(tmp_path, encoders, reference, fork_server):
    project = soak.prepare_project(tmp_path / "deeper/second", RECIPE, encoders, 2, fork_server)
    target_stages = [stage for stage in reference.durations if stage.endswith((":features", ":train", ":decode"))]
    assert soak.run_with_kills(project, RECIPE, reference.durations, target_stages, random.Random(0))
    soak.assert_same_results(reference.project, project)


def test_stored_files_contain_no_local_path(reference, encoders):
    project = reference.project
    files = soak.read_results(project) | {path: path.read_bytes() for path in project.root.rglob("dvc.lock")}
    assert [path for path, content in files.items() if bytes(project.root.parent) in content] == []
    assert [path.name for path, content in files.items() if bytes(encoders) in content] == ["dvc.lock"]  # a setting


def test_clone_pulls_the_model_and_predicts_without_the_corpus(tmp_path, reference, fork_server):
    project = reference.project
    project.run_dvc("remote", "add", "--default", "shared", tmp_path / "remote")
    project.run_command("git", "add", "--all", ":!recordings")
    project.run_command("git", "commit", "--message", "Share")
    project.run_dvc("push", RECIPE, "--with-deps")
    project.run_command("git", "clone", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone", fork_server)
    clone.run_dvc("pull", RECIPE, "--with-deps")
    arguments = "predict", f"models/{RECIPE}", shutil.copy(project.root / "recordings/clips/test 0.wav", tmp_path)
    assert clone.run_voxrepro(*arguments) == project.run_voxrepro(*arguments)
