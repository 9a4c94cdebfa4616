"""A commit runs on the labels and recordings that it pins."""

import os
import shutil

import pytest
from dvc.repo import Repo

from tests.utils.corpus_fixtures import write_beep_table, write_timit_fixture
from tests.utils.project import Project, parse_stage_names
from tests.workspace.helpers import add_to_project, load_recipe, write_file
from voxrepro import UserError
from voxrepro.workspace import directory_links
from voxrepro.workspace.corpus_commands import locate_corpus, pin_corpora
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.pin_file import format_pin, read_pin
from voxrepro.workspace.pinning import copy_tables, require_pinned_source, select_labels

PIPELINE = "pipelines/corpora/orders_text/dvc.yaml"
ROWS = [f"a coffee for guest {index},order,{split}" for index, split in enumerate(["train"] * 4 + ["valid", "test"])]
ORIGINAL_TABLE = "\n".join(["text,intent,split", *ROWS, "never mind,cancel,train", ""])
FIXED_TABLE = ORIGINAL_TABLE.replace("guest 1,order", "guest 1,cancel").replace(
    "guest 0,order,train", "guest 0,order,test"
)


@pytest.fixture(name="table")
def add_text_recipe(tmp_path, project):
    table = write_file(tmp_path / "labels/orders.csv", ORIGINAL_TABLE)
    add_to_project(project, "coffee", like="slurp_nlu", corpus="../labels/orders.csv", preset="quick")
    return table


def count_cancellations(project):
    return [utterance.intent for utterance in load_recipe(project, "coffee").corpus.read_split("train")].count("cancel")


def is_up_to_date(project, pipeline=PIPELINE):
    with Repo(str(project.root)) as repository:
        return not repository.status([str(project.root / pipeline)], with_deps=True)


def fetch_labels(project):
    """Choose and write the pin as the fetch stage does, and return its count of cancellations."""
    recipe = load_recipe(project, "coffee")
    pin = select_labels(recipe.workspace, recipe.corpus).pin
    recipe.corpus.pin_path.write_bytes(format_pin(pin))
    return pin.counts["intents"]["cancel"]


def test_label_fix_reaches_dvc_and_neither_an_earlier_commit_nor_a_clone_runs_on_other_labels(tmp_path, project, table):
    project.run_dvc("remote", "add", "--default", "shared", tmp_path / "remote")
    project.run_dvc("repro", PIPELINE)
    project.commit_files()
    assert is_up_to_date(project)

    table.write_text(FIXED_TABLE)
    assert not is_up_to_date(project)
    assert "changed splits: 1 from train to test" in project.run_dvc("repro", PIPELINE)
    assert count_cancellations(project) == 2
    review = project.run_command("git", "diff", "--unified=0", "--", ":!*.lock")
    assert "-    cancel: 1\n-    order: 6\n+    cancel: 2\n+    order: 5\n" in review
    assert len(review.splitlines()) < 30
    project.commit_files()

    project.run_command("git", "checkout", "HEAD~1")
    assert "The pinned labels are used" in project.run_dvc("repro", PIPELINE)
    assert count_cancellations(project) == 1
    assert project.run_command("git", "status", "--porcelain") == ""
    project.run_command("git", "checkout", "-")

    project.run_dvc("push")
    project.run_command("git", "clone", ".", tmp_path / "teammate/project")
    clone = Project(tmp_path / "teammate/project")
    clone.environment = project.environment
    clone.run_dvc("pull", "--with-deps", f"{PIPELINE}:manifest")
    assert parse_stage_names(clone.run_dvc("repro", PIPELINE)) == ["orders_text:fetch"]
    assert count_cancellations(clone) == 2
    assert is_up_to_date(clone)
    copy_path = shutil.copy(clone.root / "data/corpora/orders_text/labels/0.csv", tmp_path / "my copy.csv")
    add_to_project(clone, "coffee", corpus=str(copy_path))
    assert load_recipe(clone, "coffee").corpus.source_path == copy_path
    assert clone.run_command("git", "status", "--porcelain") == ""
    assert not is_up_to_date(clone)  # so that the fetch stage links the copy


def test_queued_experiment_never_takes_labels_that_were_edited_while_it_waited(project, table, monkeypatch):
    copy_directory = project.root / ".dvc/tmp/exps/standalone/copy"
    fetch_labels(project)
    shutil.copytree(project.root, copy_directory, ignore=shutil.ignore_patterns(".dvc", ".git"))
    monkeypatch.setenv("DVC_ROOT", str(project.root))
    table.write_text(FIXED_TABLE)
    experiment = Project(copy_directory)
    assert fetch_labels(experiment) == 1
    with pytest.raises(UserError, match=r"labels of .*orders\.csv differ from those"):
        require_pinned_source(Workspace(copy_directory), load_recipe(experiment, "coffee").corpus)


def test_edit_is_pinned_only_on_top_of_the_pinned_labels(project, table):
    assert fetch_labels(project) == 1
    project.commit_files()
    table.write_text(FIXED_TABLE)
    assert fetch_labels(project) == 2
    project.run_command("git", "checkout", ".")
    assert fetch_labels(project) == 1
    table.write_text(FIXED_TABLE.replace("guest 2,order", "guest 2,cancel"))
    with pytest.raises(UserError, match="voxrepro pin orders_text"):
        fetch_labels(project)
    pin_corpora(Workspace(project.root), "coffee")
    assert fetch_labels(project) == 3


def test_earlier_commit_with_the_same_pin_ignores_an_edit_that_has_not_run(project, table):
    fetch_labels(project)
    project.commit_files()
    project.commit_files()
    table.write_text(FIXED_TABLE)
    project.run_command("git", "checkout", "HEAD~1")
    assert fetch_labels(project) == 1
    project.run_command("git", "checkout", "-")
    assert fetch_labels(project) == 2


def test_moved_table_is_reported_and_located_without_changing_a_tracked_file(tmp_path, project, table):
    fetch_labels(project)
    project.commit_files()
    table.rename(tmp_path / "elsewhere.csv")
    with pytest.raises(UserError, match=r"orders\.csv does not exist.*voxrepro locate"):
        fetch_labels(project)
    with pytest.raises(UserError, match=r"nowhere\.csv does not exist"):
        locate_corpus(Workspace(project.root), "coffee", ["nowhere.csv"])
    locate_corpus(Workspace(project.root), "coffee", ["../elsewhere.csv"])
    assert fetch_labels(project) == 1
    (tmp_path / "recordings only").mkdir()
    corpus = locate_corpus(Workspace(project.root), "coffee", [str(tmp_path / "recordings only")])
    assert corpus.audio_directory == tmp_path / "recordings only"
    assert fetch_labels(project) == 1
    assert project.run_command("git", "status", "--porcelain") == ""


def test_manifests_are_not_made_from_a_replaced_recording_until_it_is_pinned(tmp_path, project):
    add_to_project(project, "beeps", like="slurp_direct", corpus=str(write_beep_table(tmp_path)), preset="quick")
    [corpus] = pin_corpora(Workspace(project.root), "beeps")
    require_pinned_source(Workspace(project.root), corpus)
    shutil.copy(tmp_path / "clips/test 1.wav", tmp_path / "clips/test 0.wav")
    with pytest.raises(UserError, match=r"files of .*beeps\.csv differ.*voxrepro pin beeps"):
        require_pinned_source(Workspace(project.root), corpus)
    assert pin_corpora(Workspace(project.root), "beeps") == [corpus]
    require_pinned_source(Workspace(project.root), corpus)
    assert pin_corpora(Workspace(project.root), "beeps") == []


def test_dvc_notices_a_replaced_recording_and_no_file_outside_the_corpus(tmp_path, project):
    table = write_beep_table(tmp_path / "corpus")
    clips = table.with_name("clips")
    notes = write_file(clips / "notes [1] #!.txt")
    (clips / "broken").symlink_to("nowhere")
    corpus = add_to_project(project, "beeps", like="slurp_direct", corpus=str(table), preset="quick").corpus
    stage = "pipelines/corpora/beeps/dvc.yaml:fetch"
    project.run_dvc("repro", stage)
    notes.write_text("edited")
    write_file(clips / ".DS_Store")
    assert is_up_to_date(project, stage)
    shutil.copy(clips / "test 1.wav", clips / "test 0.wav")
    assert not is_up_to_date(project, stage)
    assert select_labels(workspace := Workspace(project.root), corpus).pin != read_pin(workspace, corpus)


def test_recording_moved_between_classes_is_pinned_but_not_by_a_clone_that_never_matched(tmp_path, project):
    write_beep_table(tmp_path)
    for index, path in enumerate(sorted(tmp_path.glob("clips/*"))):
        os.renames(path, tmp_path / "classes" / ["yes", "no"][index % 2] / path.name)
    recipe = add_to_project(project, "words", like="slurp_direct", corpus=str(tmp_path / "classes"), preset="quick")
    workspace, corpus = Workspace(project.root), recipe.corpus
    pin = read_pin(workspace, corpus)
    assert directory_links.find_watched_directories(workspace, corpus, pin) == [(tmp_path / "classes", [])]
    (tmp_path / "classes/yes/test 0.wav").rename(tmp_path / "classes/no/test 0.wav")
    assert select_labels(workspace, corpus).pin.counts["intents"] == {"no": 19, "yes": 17}
    locate_corpus(workspace, "words", [str(tmp_path / "classes")])
    assert select_labels(workspace, corpus).pin.counts["intents"] == {"no": 18, "yes": 18}


@pytest.mark.parametrize("cause", ["MAX_FILE_COUNT", "MAX_GIGABYTES", "symlink", "workspace"])
def test_directory_that_dvc_cannot_watch_is_listed(tmp_path, project, monkeypatch, cause):
    table = write_beep_table(tmp_path)
    recipe = add_to_project(project, "beeps", like="slurp_direct", corpus=str(table), preset="quick")
    assert directory_links.list_unwatched_sources(recipe.workspace, recipe.corpus) == []
    if cause.startswith("MAX"):
        monkeypatch.setattr(directory_links, cause, 0)
    else:
        (tmp_path / "clips/more").symlink_to(".")
        path = "clips/more/test 0.wav" if cause == "symlink" else shutil.copy(tmp_path / "clips/test 0.wav", tmp_path)
        table.write_text(table.read_text().replace("clips/test 0.wav", str(path)))
    assert directory_links.list_unwatched_sources(recipe.workspace, recipe.corpus) == [table]


def test_table_with_an_unused_column_is_not_copied_for_pushing(tmp_path, project, table):
    table.write_text(ORIGINAL_TABLE.replace("\n", ",jo@example.org\n").replace("jo@example.org", "email", 1))
    copy_tables(load_recipe(project, "coffee").corpus, tmp_path / "copies")
    assert [path.name for path in (tmp_path / "copies").iterdir()] == ["README.txt"]


def test_layout_that_is_given_as_one_file_watches_the_files_beside_it(tmp_path, project):
    names = [f"clip{index}" for index in range(30)]
    listing = write_file(tmp_path / "kaldi/wav.scp", "".join(f"{name} {name}.wav\n" for name in names))
    transcripts = write_file(tmp_path / "kaldi/text", "".join(f"{name} hello\n" for name in names))
    recipe = add_to_project(project, "calls", like="swbd_crdnn", corpus=str(listing), preset="quick")
    assert transcripts in select_labels(recipe.workspace, recipe.corpus).watched_paths


def test_pin_with_a_merge_conflict_is_written_again(project, table):
    corpus = load_recipe(project, "coffee").corpus
    corpus.pin_path.write_text("<<<<<<< ours\nlabel_files: []\n=======\n")
    with pytest.raises(UserError, match="merge conflict"):
        read_pin(Workspace(project.root), corpus)
    pin_corpora(Workspace(project.root), "coffee")
    assert fetch_labels(project) == 1


def test_licensed_text_and_features_are_not_pushed(tmp_path, project):
    add_to_project(project, "timit_ctc", corpus=str(write_timit_fixture(tmp_path / "timit")), preset="quick")
    with Repo(str(project.root)) as repository:
        withheld_paths = {output.def_path for output in repository.index.outs if not output.can_push}
        assert not [stage for stage in repository.index.stages if stage.always_changed or stage.is_callback]
    results = "predictions.jsonl more_predictions alignments/test.txt alignments/valid.txt report.html"
    expected_paths = {"data/corpora/timit/manifests", "data/recipes/timit_ctc/features"}
    assert expected_paths | {f"results/timit_ctc/{name}" for name in results.split()} <= withheld_paths
    assert [path for path in withheld_paths if path.startswith("models/")] == ["models/timit_ctc/fingerprints.parquet"]
    assert all("timit" in path for path in withheld_paths)
