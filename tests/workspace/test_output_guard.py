"""No stage's output may contain an input, or a file that no stage wrote."""

import os
import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import write_beep_table
from tests.workspace.helpers import add_to_project, read_files, write_file
from voxrepro import UserError
from voxrepro.data.audio import write_audio
from voxrepro.utils.resume_state import discard_completed_directories
from voxrepro.workspace.init import create_workspace
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_guard import check_outputs, list_outputs
from voxrepro.workspace.output_records import RECORD_DIRECTORY, record_outputs
from voxrepro.workspace.recipe_registry import remove_recipe

ROOMS_STAGE = "pipelines/corpora/rooms-sample/dvc.yaml:sample"
ROOMS_DIRECTORY = "data/corpora/rooms-sample/source"


def assert_add_is_refused(project, message, name="coffee", **options):
    files = read_files(project.root)
    with pytest.raises(UserError, match=message):
        add_to_project(project, name, **{"like": "slurp_direct", "preset": "quick"} | options)
    assert read_files(project.root) == files


def test_outputs_equal_those_of_dvc_and_all_follow_the_check(project):
    add_to_project(project, "slurp_cascade", corpus="download")
    with Repo(str(project.root)) as repository:
        graph = repository.index.graph
    [check_stage] = [stage for stage in graph if stage.name == "check"]
    other_stages = set(graph) - {check_stage}
    expected = {(out.def_path, out.use_cache) for stage in other_stages for out in stage.outs}
    assert {(output.path, output.is_cached) for output in list_outputs(Workspace(project.root))} == expected
    assert [stage for stage in other_stages if not graph.out_degree(stage)] == []  # the check is the only root


@pytest.mark.parametrize(
    "corpus",
    [
        "data/corpora/beeps/manifests/beeps.csv",
        "../project/data/corpora/beeps/manifests/beeps.csv",
        "../link/beeps.csv",
    ],
)
def test_add_refuses_a_corpus_in_an_output(tmp_path, project, corpus):
    (tmp_path / "link").symlink_to(write_beep_table(project.root / "data/corpora/beeps/manifests").parent)
    assert_add_is_refused(project, r"beeps\.csv overlaps data/corpora/beeps/manifests, an output", corpus=corpus)


@pytest.mark.parametrize("role", ["noise", "rooms", "test_noise"])
def test_add_refuses_noise_in_the_output_of_another_recipe(project, role):
    write_audio(project.root / "data/recipes/slurp_direct/features/hiss.wav", generate_white_noise(0.1))
    assert_add_is_refused(project, "overlaps data/recipes/slurp_direct", **{role: "data/recipes/slurp_direct/features"})


def test_add_refuses_recordings_in_an_output_that_a_table_elsewhere_lists(tmp_path, project):
    table = write_beep_table(project.root / "data/corpora/beeps/manifests").rename(tmp_path / "beeps.csv")
    table.write_text(table.read_text().replace("clips/", "project/data/corpora/beeps/manifests/clips/"))
    assert_add_is_refused(project, r"manifests/clips/test 0\.wav \(and \d+ more\)", corpus=str(table))


@pytest.mark.parametrize(
    "path",
    [
        "models/coffee/model.safetensors",
        "models/coffee/text_model/config.json",
        "models/coffee_text/config.json",
        "results/coffee/report.html",
        "results/coffee/curves/plots/loss.png",
        "metrics/coffee.json",
        "data/recipes/coffee/features/train.npy",
        "data/corpora/slurp_text-sample/source/train.jsonl",
    ],
)
def test_add_refuses_a_recipe_whose_outputs_exist(project, path):
    write_file(project.root / path)
    assert_add_is_refused(project, f"{path} is in an output of .* Move it elsewhere", like="slurp_cascade")


def test_add_refuses_an_output_that_is_a_symlink_to_a_directory(tmp_path, project):
    (project.root / "data/recipes/coffee").mkdir(parents=True)
    (project.root / "data/recipes/coffee/features").symlink_to(write_file(tmp_path / "disk/train.npy").parent)
    assert_add_is_refused(project, "data/recipes/coffee/features is in an output")


def test_add_accepts_files_next_to_the_outputs(project):
    write_file(project.root / "results/coffee/notes.md")
    table = write_beep_table(project.root / "data/corpora/beeps")
    add_to_project(project, "coffee", like="slurp_direct", corpus=str(table), preset="quick")
    check_outputs(Workspace(project.root))


def test_start_model_may_be_the_output_of_another_recipe_only(project):
    add_to_project(project, "slurp_cascade")
    weights_path = project.root / "models/slurp_cascade/text_model/model.safetensors"
    with record_outputs(project.root, [weights_path]):
        write_file(weights_path)
    options = {"like": None, "start": "models/slurp_cascade/text_model"}
    assert_add_is_refused(project, "start.model .* overlaps .* --from COPY", "slurp_cascade_text", **options)
    assert add_to_project(project, "slurp_nlu", **options).settings.start.model == options["start"]
    check_outputs(Workspace(project.root))


def test_download_cache_in_an_output_is_refused(project, monkeypatch):
    monkeypatch.setenv("VOXREPRO_CACHE", str(project.root / ROOMS_DIRECTORY / "cache"))
    with pytest.raises(UserError, match=f"VOXREPRO_CACHE=.* overlaps {ROOMS_DIRECTORY}"):
        check_outputs(Workspace(project.root))


@pytest.mark.parametrize("path", ["models/slurp_direct/config.json", "data/corpora/slurp-sample/source/a.wav"])
def test_init_refuses_a_directory_with_files_in_the_first_outputs(tmp_path, path):
    write_file(tmp_path / path)
    with pytest.raises(UserError, match=f"{path} is in an output"):
        create_workspace(tmp_path)
    assert list(read_files(tmp_path)) == [tmp_path / path]


def test_metrics_may_be_replaced_only_if_git_has_them(project):
    metrics_path = write_file(project.root / "metrics/slurp_direct.json", '{"slu_f1": 90}')
    project.commit_files()
    remove_recipe(Workspace(project.root), "slurp_direct")
    add_to_project(project, "slurp_direct")
    check_outputs(Workspace(project.root))
    metrics_path.write_text("{}")
    with pytest.raises(UserError, match=r"metrics/slurp_direct\.json is in an output"):
        check_outputs(Workspace(project.root))


def test_files_of_a_failed_or_killed_stage_may_be_replaced(project):
    plots_directory = project.root / "results/slurp_direct/curves/plots"
    with record_outputs(project.root, [plots_directory]):
        write_file(plots_directory / "loss.tsv")
        check_outputs(Workspace(project.root))  # this is the state that a kill leaves
    with pytest.raises(KeyboardInterrupt), record_outputs(project.root, [plots_directory]):  # noqa: PT012
        write_file(plots_directory / "lr.tsv")
        raise KeyboardInterrupt
    check_outputs(Workspace(project.root))
    write_file(plots_directory / "notes.md")
    with pytest.raises(UserError, match=r"plots/notes\.md is in an output"):
        check_outputs(Workspace(project.root))


def test_dvc_keeps_a_corpus_in_an_output_after_a_manual_edit_of_params(tmp_path, project):
    table = str(write_beep_table(tmp_path / "elsewhere"))
    for name in ("coffee", "tea"):
        add_to_project(project, name, like="slurp_direct", corpus=table, preset="quick")
    corpus_directory = write_beep_table(project.root / "data/corpora/beeps/manifests").parent
    project.replace_text("params.yaml", table, str(corpus_directory / "beeps.csv"))
    files = read_files(corpus_directory)
    assert "overlaps data/corpora/beeps/manifests" in project.run_dvc("repro", "coffee", succeeds=False)
    assert read_files(corpus_directory) == files
    moved_directory = corpus_directory.rename(tmp_path / "moved")
    for name in ("coffee", "tea"):  # the remaining conflict does not block a correction
        add_to_project(project, name, corpus=str(moved_directory / "beeps.csv"), preset="quick")
    check_outputs(Workspace(project.root))


def test_dvc_keeps_a_file_added_to_an_output_and_replaces_those_that_it_restored(project):
    project.run_dvc("repro", ROOMS_STAGE)
    directory = project.root / ROOMS_DIRECTORY
    copy_path = Path(shutil.copy(next(directory.glob("*.*")), directory / "my copy.wav"))
    assert "my copy.wav is in an output" in project.run_dvc("repro", ROOMS_STAGE, succeeds=False)
    shutil.rmtree(project.root / RECORD_DIRECTORY)  # as in a clone, or a workspace of version 0.1.0
    with pytest.raises(UserError, match=r"my copy\.wav is in an output"):
        check_outputs(Workspace(project.root))
    copy_path.unlink()
    check_outputs(Workspace(project.root))

    (project.root / "pipelines/corpora/rooms-sample/dvc.lock").unlink()
    for path in directory.iterdir():
        os.utime(path, (0, 0))  # as after the checkout of a version that only DVC's cache has
    check_outputs(Workspace(project.root))
    shutil.copytree(directory, project.root / "data/recipes/coffee/features")
    assert_add_is_refused(project, "data/recipes/coffee/features/.* is in an output")


def test_checkpoint_cleanup_keeps_a_directory_that_another_program_marked(tmp_path):
    marker_path = write_file(tmp_path / "corpus/.done")
    discard_completed_directories(tmp_path)
    assert marker_path.exists()


def test_dvc_root_is_used_only_by_a_temporary_copy_of_that_project(tmp_path, project, monkeypatch):
    copy_directory = project.root / ".dvc/tmp/exps/standalone/copy"
    write_file(copy_directory / "params.yaml", (project.root / "params.yaml").read_text())
    monkeypatch.setenv("DVC_ROOT", str(project.root))
    assert Workspace(copy_directory).main_root == project.root
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    assert Workspace(project.root).main_root == project.root
