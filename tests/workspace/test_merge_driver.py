"""Merging two branches of a workspace."""

import yaml

from tests.workspace.helpers import add_to_project
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.recipe_registry import remove_recipe


def merge_branches(project, *edits, succeeds=True):
    base = project.run_command("git", "rev-parse", "HEAD").strip()
    for index, edit in enumerate(edits):
        project.run_command("git", "checkout", "-b", f"branch-{index}", base)
        edit()
        project.commit_files()
    project.run_command("git", "merge", "--no-edit", "branch-0", succeeds=succeeds)


def test_additions_and_a_removal_are_all_kept(project):
    def replace_first_recipe():
        add_to_project(project, "slurp_nlu")
        remove_recipe(Workspace(project.root), "slurp_direct")

    merge_branches(project, replace_first_recipe, lambda: add_to_project(project, "timit_ctc"))
    params = Workspace(project.root).params
    assert set(params.recipes) == {"slurp_nlu", "timit_ctc"}
    assert set(params.corpora.generated) == {"slurp_text-sample", "timit-sample"}
    stages = yaml.safe_load((project.root / "dvc.yaml").read_text())["stages"]
    assert {name: stage["outs"][:1] for name, stage in stages.items()} == {
        name: [f"results/{name}/report.html"] for name in params.recipes
    }
    assert "# These three replace" in (project.root / "params.yaml").read_text()


def test_edits_of_adjacent_keys_are_both_kept(project):
    merge_branches(
        project,
        lambda: project.replace_text("params.yaml", "lr: null", "lr: 3e-5"),
        lambda: project.replace_text("params.yaml", "epochs: null", "epochs: 3"),
    )
    assert Workspace(project.root).params.get_active_values() == {"lr": 3e-5, "epochs": 3}


def test_different_values_of_one_key_are_a_conflict(project):
    merge_branches(
        project,
        lambda: project.replace_text("params.yaml", "lr: null", "lr: 0.1"),
        lambda: project.replace_text("params.yaml", "lr: null", "lr: 0.2"),
        succeeds=False,
    )
    assert "lr: 0.2\n=======\nlr: 0.1\n" in (project.root / "params.yaml").read_text()
