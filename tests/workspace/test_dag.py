"""The declared stages, against what they import and against DVC's view of the generated files."""

import re

import grimp
import pytest

from tests.utils.presets import ROOT
from tests.workspace.helpers import add_to_project, write_file
from voxrepro.workspace.dag import declare_corpus_stages, declare_recipe_stages
from voxrepro.workspace.environment import COMMON_PACKAGES
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.pipeline_files import build_pipeline_files

UNTRACKED_MODULES = ("voxrepro.utils", "voxrepro.workspace")


@pytest.fixture(name="import_graph", scope="module")
def build_import_graph():
    """Return the import graph without the packages that affect no result."""
    graph = grimp.build_graph("voxrepro", "stages", cache_dir=None)
    for importer in graph.modules:
        for imported in graph.find_modules_directly_imported_by(importer):
            if imported.startswith(UNTRACKED_MODULES):
                graph.remove_import(importer=importer, imported=imported)
    return graph


def test_each_stage_depends_on_exactly_the_packages_that_it_imports(project, import_graph):
    write_file(project.root / "field.csv", "audio,text\na.wav,hello\n")
    write_file(project.root / "model/model.safetensors")
    recipe = add_to_project(project, "swbd_crdnn", start="model", test_sets={"field": "field.csv"})
    stages = [*declare_corpus_stages(recipe.workspace, recipe.corpus), *declare_recipe_stages(recipe)[1:]]
    assert len(stages) == 13
    # The tokenizer stage imports this only for tokenizer.kind=pretrained.
    import_graph.remove_import(importer="stages.tokenizer", imported="voxrepro.nn.fine_tuning")
    for stage in stages:
        modules = import_graph.find_upstream_modules(f"stages.{stage.name}")
        prefixes = [f"voxrepro.{name.replace('/', '.')}." for name in (*stage.packages, *stage.hashed_packages)]
        common_prefixes = [f"voxrepro.{name}." for name in COMMON_PACKAGES]
        undeclared = [module for module in modules if not f"{module}.".startswith((*prefixes, *common_prefixes))]
        unused = [prefix for prefix in prefixes if not any(f"{module}.".startswith(prefix) for module in modules)]
        assert (stage.name, undeclared, unused) == (stage.name, [], [])


def test_pipeline_files_of_this_repository_are_up_to_date():
    workspace = Workspace(ROOT)
    files = build_pipeline_files(workspace, list(map(workspace.get_recipe, workspace.params.recipes)))
    assert [path for path, content in files.items() if path.read_bytes() != content] == []


def test_dag_has_only_the_stages_that_the_recipe_needs(project):
    add_to_project(project, "slurp_nlu")
    names = set(re.findall(r'"([^"]+)"', project.run_dvc("dag", "slurp_nlu", "--dot")))
    assert {name.replace("dvc.yaml:", "").removeprefix("pipelines/") for name in names} == {
        "check",
        "corpora/slurp_text-sample/sample",
        "corpora/slurp_text-sample/manifest",
        *(
            f"slurp_nlu/{stage}"
            for stage in ("settings", "tokenizer", "features", "train", "fingerprints", "decode", "score", "audit")
        ),
        "slurp_nlu",
    }


def test_forced_dry_run_lists_the_commands_of_a_recipe_that_has_never_run(project):
    output = project.run_dvc("repro", "--dry", "--force", "slurp_direct")
    assert "> python -m voxrepro.stages.train slurp_direct" in output
    assert project.run_command("git", "status", "--porcelain") == ""
