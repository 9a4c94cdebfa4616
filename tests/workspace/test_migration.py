"""Workspaces, manifests and tallies that commit 5bc1a5a wrote still open, and give the results that they gave then.

A failure here means that users' files would break: add a migration, and leave the fixtures as they are.
tests/fixtures/released/generate.py wrote them.
"""

import dataclasses
import json
import re
import shutil
import zipfile

import pytest
import yaml
from dvc.repo import Repo

from tests.utils.presets import ROOT
from tests.utils.project import Project
from tests.utils.released_files import FIXTURE_DIRECTORY, assert_contains, extract_archive
from tests.workspace.helpers import add_to_project, read_files, write_file
from voxrepro import UserError
from voxrepro.data.manifest import read_manifest
from voxrepro.workspace.comparison import compare_runs
from voxrepro.workspace.init import update_workspace
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_guard import check_outputs

COMPARISONS = json.loads((FIXTURE_DIRECTORY / "comparisons.json").read_text())
USER_FILES = ("params.yaml", "params/*/commands.yaml", "params/quick/slurp_direct.yaml", "metrics/*.json")
OUTPUT_FILES = ("models/commands/*.*", "results/**/*.*")


@pytest.fixture(name="project")
def extract_released_workspace(tmp_path, fork_server):
    """It has the recipe `commands` added and run, the quick slurp_direct edited, and no DVC cache."""
    root = tmp_path / "workspace"
    with zipfile.ZipFile(FIXTURE_DIRECTORY / "starter.zip") as archive:
        archive.extractall(root)
    (root / ".voxrepro").mkdir()
    shutil.copy(FIXTURE_DIRECTORY / "starter.zip", root / ".voxrepro")
    project = Project(extract_archive("workspace.tar.xz", root), fork_server)
    project.run_command("git", "init")
    project.commit_files()
    return project


@pytest.mark.parametrize("corpus", ["speech", "timit"])
def test_released_manifest_gives_recorded_utterances(tmp_path, corpus):
    directory = extract_archive("data.tar.xz", tmp_path)
    path = f"data/corpora/{corpus}/manifests/test.parquet"
    actual = [dataclasses.asdict(utterance) for utterance in read_manifest(directory / path)]
    for utterance in actual:
        utterance["entities"] = [(entity.type, entity.filler) for entity in utterance["entities"]]  # without offsets
    assert_contains(json.loads(json.dumps(actual)), json.loads((directory / "utterances.json").read_text())[path])


@pytest.mark.parametrize("names", COMPARISONS)
def test_released_tallies_give_recorded_comparison(project, names):
    def extract_table(lines):
        """Return each metric's name, scores, difference and interval."""
        return [line.split("|")[1:6] for line in lines if line.startswith("| `")]

    update_workspace(project.root)
    for name in names.split():
        add_to_project(project, name)
    extract_archive("data.tar.xz", project.root)
    expected = extract_table(COMPARISONS[names])
    assert expected
    assert extract_table(compare_runs(Workspace(project.root), names.split(), "speaker").splitlines()) == expected


def test_update_makes_the_workspace_thin_and_keeps_settings_models_and_metrics(project):
    paths = [path for pattern in (*USER_FILES, *OUTPUT_FILES) for path in project.root.glob(pattern)]
    expected_contents = [path.read_bytes() for path in paths]
    with pytest.raises(UserError, match="init --update"):
        add_to_project(project, "timit_ctc")
    update_workspace(project.root)

    assert [path.read_bytes() for path in paths] == expected_contents
    assert not list(project.root.rglob("*.py"))
    assert list(yaml.safe_load((project.root / "dvc.yaml").read_text())["stages"]) == ["slurp_direct", "commands"]
    with Repo(str(project.root)) as repository:  # so that DVC still pushes and checks out the model
        assert "models/commands/model.safetensors" in [out.def_path for out in repository.index.outs if out.hash_info]
    check_outputs(Workspace(project.root))
    assert update_workspace(project.root) == []


@pytest.mark.parametrize(
    "path",
    ["voxrepro/nn/model.py", "stages/mine.py", "pipelines/recipes/dvc.yaml", ".checkpoints/commands/a/step-1.pt"],
)
def test_update_stops_at_edited_code_or_unfinished_training_and_names_it(project, path):
    write_file(project.root / path, "# an edit\n")
    expected_files = read_files(project.root)
    with pytest.raises(UserError, match=f"(?s)Nothing was changed.*{path.removesuffix('/step-1.pt')}"):
        update_workspace(project.root)
    assert read_files(project.root) == expected_files


def test_updated_workspace_runs_again_and_is_compared_with_the_released_run(project):
    utterance_count = project.read_json("metrics/commands.json")["utterances"]
    with Repo(str(project.root)) as repository:  # fills the cache, as the released run did
        for output in repository.index.outs:
            if output.hash_info and output.exists:
                output.commit(relink=False)
    update_workspace(project.root)
    assert "commands:train" in project.run_stages("repro", "commands")
    comparison = compare_runs(Workspace(project.root), ["HEAD", "commands"])
    assert f"over the {utterance_count} test utterances" in comparison
    assert "differ" not in comparison


def test_released_model_is_kept_by_the_tutorials_commands(project):
    weights_path = project.root / "models/commands/model.safetensors"
    expected_weights = weights_path.read_bytes()
    update_workspace(project.root)
    for command in re.findall(r"^ *dvc (.*NAME.*)$", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE):
        project.run_dvc(*command.replace("NAME", "commands").split())
    assert project.run_stages("repro", "commands") == []
    assert weights_path.read_bytes() == expected_weights
