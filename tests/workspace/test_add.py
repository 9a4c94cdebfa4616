"""`voxrepro add` and `voxrepro remove`."""

import os

import pytest
import yaml

from tests.utils.corpus_fixtures import (
    read_table_splits,
    write_beep_table,
    write_fsc_fixture,
    write_slurp_fixture,
    write_timit_fixture,
)
from tests.workspace.helpers import add_to_project, load_recipe, read_files, write_file
from voxrepro import UserError
from voxrepro.data.manifest import read_manifest
from voxrepro.workspace.corpus_source import read_source
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_guard import list_outputs
from voxrepro.workspace.recipe_registry import remove_recipe


@pytest.fixture(autouse=True)
def simulate_gpu(tmp_path, monkeypatch):
    """Put a stand-in for nvidia-smi on the PATH, which lists one GPU."""
    script = write_file(tmp_path / "bin/nvidia-smi", "#!/bin/sh\necho 'GPU 0: Test'\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def add_and_summarize(project, name, **options):
    """Return the recipe's preset, the name of its corpus and the source of its noise."""
    recipe = add_to_project(project, name, **options)
    noise = recipe.corpora.get("noise")
    return recipe.entry.preset, recipe.corpus.name, noise.entry.source if noise else "none"


def write_sentence_table(path, intent, training_count, text_column="text"):
    splits = ["train"] * training_count + ["valid", "test"]
    rows = "".join(f"{intent} item {index},{intent},{split}\n" for index, split in enumerate(splits))
    return write_file(path, f"{text_column},intent,split\n{rows}")


def read_yaml_files(project):
    return {path: yaml.safe_load(path.read_text()) for path in project.root.rglob("*.yaml")}


def test_language_is_stored_as_a_code_and_is_only_for_whisper(project):
    recipe = add_to_project(project, "calls", like="asr_whisper", language="Norwegian")
    assert recipe.settings.tokenizer["language"] == "no"
    assert add_to_project(project, "calls", language="none").settings.tokenizer["language"] is None
    with pytest.raises(UserError, match="no language 'klingon'"):
        add_to_project(project, "calls", language="klingon")
    with pytest.raises(UserError, match="no language setting"):
        add_to_project(project, "slurp_direct", language="fr")


def test_preset_and_noise_follow_the_corpus(project):
    expected_files = read_yaml_files(project)
    assert add_and_summarize(project, "slurp_direct", corpus="download") == ("full", "slurp", "download")
    assert add_and_summarize(project, "slurp_direct") == ("full", "slurp", "download")
    assert add_and_summarize(project, "slurp_direct", preset="quick") == ("quick", "slurp", "sample")
    assert add_and_summarize(project, "slurp_direct", corpus="sample") == ("quick", "slurp-sample", "sample")
    assert read_yaml_files(project) == expected_files
    assert "# These three replace" in (project.root / "params.yaml").read_text()


@pytest.mark.parametrize(
    ("visible_devices", "row_count", "expected", "reason"),
    [("", 50, "quick", "no GPU"), ("0", 40, "quick", "40 training utterances"), ("0", 50, "full", "a GPU")],
)
def test_preset_is_chosen_by_the_machine_and_the_corpus_and_then_kept(
    tmp_path, project, monkeypatch, visible_devices, row_count, expected, reason
):
    messages = []
    monkeypatch.setattr("voxrepro.workspace.add.log.info", messages.append)
    monkeypatch.setattr("voxrepro.workspace.preset_selection._MIN_FULL_UTTERANCE_COUNT", 50)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    table = str(write_sentence_table(tmp_path / "orders.csv", "order", row_count))
    assert add_to_project(project, "coffee", like="slurp_nlu", corpus=table).entry.preset == expected
    assert reason in messages[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "" if visible_devices else "0")
    assert add_to_project(project, "coffee", like="slurp_nlu", corpus=table).entry.preset == expected


def test_corpora_columns_and_test_sets_stay_and_pass_to_a_recipe_that_starts_from_this_one(tmp_path, project):
    order, cancel, field = (
        str(write_sentence_table(tmp_path / f"{intent}.csv", intent, 4, "heard"))
        for intent in ("order", "cancel", "pay")
    )
    options = {"more_corpora": (cancel,), "columns": {"text": "heard"}, "test_sets": {"field": field}}
    add_to_project(project, "coffee", like="slurp_nlu", corpus=order, preset="full", **options)
    write_file(tmp_path / "model/model.safetensors")
    for recipe in (add_to_project(project, "coffee"), add_to_project(project, "tea", like="coffee", start="../model")):
        splits = read_source(recipe.corpus.entry, recipe.corpus.source_paths)
        assert sorted(utterance.intent for utterance in splits["train"]) == ["cancel"] * 4 + ["order"] * 4
        assert recipe.entry.preset == "full"
        assert recipe.test_corpora["field"].entry.source == field
    assert add_to_project(project, "tea", test_sets={"field": "none"}).test_sets == {}


def test_changing_one_recipe_keeps_other_recipes_and_edited_presets(tmp_path, project):
    for name in ("one", "two"):
        write_beep_table(tmp_path / name)
    add_to_project(
        project, "first", like="slurp_direct", corpus="../one/beeps.csv", preset="full", noise="../one/clips"
    )
    add_to_project(project, "second", like="first", corpus="../one/beeps.csv")
    project.replace_text("params/full/first.yaml", "epochs: 20", "epochs: 7")
    summary = add_and_summarize(project, "first", like="slurp_direct", corpus="../two/beeps.csv")
    assert summary == ("full", "beeps_2", "../one/clips")
    assert load_recipe(project, "first").settings.train["epochs"] == 7
    assert load_recipe(project, "second").corpus.entry.source == "../one/beeps.csv"
    assert load_recipe(project, "slurp_direct").corpus.name == "slurp-sample"
    assert list(yaml.safe_load((project.root / "dvc.yaml").read_text())["stages"]) == [
        "slurp_direct",
        "first",
        "second",
    ]


def test_override_left_in_params_does_not_apply_to_a_recipe_added_later(project):
    project.replace_text("params.yaml", "lr: null", "lr: 0.123")
    assert add_to_project(project, "timit_ctc").settings.train["lr"] != 0.123
    assert load_recipe(project, "slurp_direct").settings.train["lr"] == 0.123


def test_moved_corpus_keeps_its_name_and_its_noise(tmp_path, project):
    add_to_project(project, "slurp_direct", corpus=str(write_beep_table(tmp_path / "old")), noise="sample")
    summary = add_and_summarize(project, "slurp_direct", corpus=str(write_beep_table(tmp_path / "new")))
    assert summary == ("quick", "beeps", "sample")


@pytest.mark.parametrize(("write_fixture", "expected"), [(write_slurp_fixture, "slurp"), (write_fsc_fixture, "fsc")])
def test_format_of_a_directory_is_detected(tmp_path, project, write_fixture, expected):
    corpus = write_fixture(tmp_path / "my-sample")
    assert add_and_summarize(project, "slurp_direct", corpus=str(corpus)) == ("full", expected, "download")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("coffee", {}, "add --like with one of: asr_wav2vec2, asr_whisper, fsc_direct"),
        ("coffee", {"like": "slurp"}, "no recipe 'slurp'"),
        ("a b; rm", {"like": "slurp_direct"}, "cannot name a recipe"),
        ("SLURP_direct", {"like": "slurp_direct"}, "only in letter case"),
        ("coffee", {"like": "slurp_direct", "corpus": "nowhere.csv"}, "nowhere.csv does not exist"),
        ("coffee", {"like": "slurp_direct", "corpus": "params"}, "copy of SLURP"),
        ("coffee", {"like": "slurp_direct", "corpus": ".gitignore"}, "not a table"),
        ("timit_ctc", {"corpus": "download"}, "licensed .LDC93S1."),
        ("timit_ctc", {"corpus": "params"}, "TRAIN and TEST"),
        ("timit_ctc", {"corpus": "../beeps.csv"}, r"phones.*beeps\.csv"),
        ("slurp_nlu", {"corpus": "../beeps.csv"}, "row 2: the column 'text' is empty"),
        ("slurp_cascade", {"corpus": "../beeps.csv"}, r"text.*beeps\.csv"),
        ("slurp_cascade", {"then": "slurp_direct"}, "does not go from text to semantics"),
        ("slurp_cascade", {"test_noise": "nowhere.wav"}, "nowhere.wav does not exist"),
        ("slurp_direct", {"then": "slurp_nlu"}, "is not a cascade"),
        ("slurp_nlu", {"test_noise": "sample"}, "cannot be tested in noise"),
        ("slurp_direct", {"test_noise": "sample"}, "disjoint noise set"),
        ("none", {"like": "slurp_nlu"}, "cannot name a recipe"),
        ("fsc_direct", {"corpus": "download"}, "No official link"),
        ("timit_ctc", {"noise": "download"}, "does not augment with noise"),
        ("slurp_direct", {"corpus": "sample", "more_corpora": ("../beeps.csv",)}, "no second --corpus"),
        ("slurp_direct", {"corpus": "../beeps.csv", "more_corpora": ("../clips/../beeps.csv",)}, "one corpus twice"),
        ("slurp_direct", {"test_sets": {"valid": "../beeps.csv"}}, "already end in _valid"),
        ("slurp_direct", {"test_sets": {"a/b": "../beeps.csv"}}, "cannot label a test set"),
        ("slurp_direct", {"test_sets": {"field": "nowhere.csv"}}, "nowhere.csv does not exist"),
        ("coffee", {"like": "fsc_direct", "start": "models/fsc_direct"}, "no corpus for coffee to keep"),
        ("slurp_direct", {"noise": "none"}, "augments with noise"),
        ("slurp_direct", {"noise": "params"}, "with audio files"),
    ],
)
def test_refused_addition_writes_nothing(project, name, options, message):
    write_beep_table(project.root.parent)
    expected_files = read_files(project.root)
    with pytest.raises(UserError, match=message):
        add_to_project(project, name, **options)
    assert read_files(project.root) == expected_files


def test_text_recipe_reads_its_corpus_as_text_and_speech_recipes_keep_theirs(project):
    add_to_project(project, "slurp_direct", corpus="download")
    assert add_and_summarize(project, "slurp_nlu", corpus="download") == ("full", "slurp_text", "none")
    assert add_and_summarize(project, "slurp_nlu", corpus="sample") == ("quick", "slurp_text-sample", "none")
    assert load_recipe(project, "slurp_direct").corpus.entry.input == "audio"


def test_noise_is_downloaded_only_for_a_recipe_that_uses_it(tmp_path, project):
    corpus = str(write_timit_fixture(tmp_path / "timit"))
    assert add_and_summarize(project, "timit_crdnn", corpus=corpus) == ("full", "timit", "none")
    project.replace_text("params/full/timit_crdnn.yaml", "noise: null", "noise: {snr_db: [0, 9]}")
    assert add_and_summarize(project, "timit_crdnn") == ("full", "timit", "download")


def test_cascade_has_a_text_recipe_on_its_corpus_unless_it_is_given_another(project):
    def list_entries():
        entries = Workspace(project.root).params.recipes
        del entries["slurp_direct"]
        return {name: (entry.preset, entry.corpus, entry.text_recipe) for name, entry in entries.items()}

    add_to_project(project, "slurp_cascade")
    add_to_project(project, "slurp_cascade", corpus="download")
    assert list_entries() == {
        "slurp_cascade": ("full", "slurp", "slurp_cascade_text"),
        "slurp_cascade_text": ("full", "slurp_text", "none"),
    }
    assert not load_recipe(project, "slurp_cascade_text").settings.data.drop_held_out_sentences
    with pytest.raises(UserError, match="is the text recipe of slurp_cascade"):
        remove_recipe(Workspace(project.root), "slurp_cascade_text")
    remove_recipe(Workspace(project.root), "slurp_cascade")
    assert list_entries() == {}
    add_to_project(project, "slurp_nlu")
    add_to_project(project, "slurp_cascade")
    add_to_project(project, "slurp_cascade", then="slurp_nlu")
    add_to_project(project, "slurp_cascade", corpus="download")
    assert list_entries() == {
        "slurp_cascade": ("full", "slurp", "slurp_nlu"),
        "slurp_nlu": ("quick", "slurp_text-sample", "none"),
    }


def test_text_recipe_of_a_copied_cascade_has_its_settings_and_the_splits_of_the_speech(tmp_path, project):
    table = tmp_path / "a.csv"
    table.write_text("audio,intent,text\n" + "".join(f"{index}.wav,go,go {index}\n" for index in range(40)))
    add_to_project(project, "slurp_cascade")
    project.replace_text("params/quick/slurp_cascade_text.yaml", "intent_weight: ", "intent_weight: 7")
    add_to_project(project, "mine", like="slurp_cascade", corpus=str(table), preset="quick")
    recipe = add_to_project(project, "mine_text", preset="quick")
    assert recipe.settings.model["decoder"]["intent_weight"] > 7
    project.run_dvc("repro", f"pipelines/corpora/{recipe.corpus.name}/dvc.yaml")
    for split, utterances in read_table_splits(table).items():
        actual = [utterance.text for utterance in read_manifest(recipe.corpus.get_manifest_path(split))]
        assert actual == [utterance.text for utterance in utterances]


def test_removing_a_recipe_keeps_shared_corpora_and_adding_it_restores_it(project):
    expected_params = Workspace(project.root).params
    add_to_project(project, "fsc_direct")
    remove_recipe(Workspace(project.root), "slurp_direct")
    expected_corpora = {"fsc-sample", "noise-sample", "rooms-sample"}
    assert set(Workspace(project.root).params.corpora.generated) == expected_corpora
    assert {path.parent.name for path in project.root.glob("pipelines/**/*/dvc.yaml")} == {
        "fsc_direct",
        *expected_corpora,
    }
    assert list(yaml.safe_load((project.root / "dvc.yaml").read_text())["stages"]) == ["fsc_direct"]
    remove_recipe(Workspace(project.root), "fsc_direct")
    add_to_project(project, "slurp_direct")
    assert Workspace(project.root).params == expected_params


@pytest.mark.parametrize("path", ["dvc.yaml", "pipelines/dvc.yaml", "pipelines/export/dvc.yaml"])
def test_stage_or_pipeline_of_the_user_is_not_replaced(project, path):
    write_file(project.root / path, "stages:\n  export:\n    cmd: ./export.sh\n")
    expected_files = read_files(project.root)
    with pytest.raises(UserError, match=f"{path} .* of yours"):
        add_to_project(project, "export", like="slurp_nlu")
    assert read_files(project.root) == expected_files


def test_adding_test_noise_changes_no_output(project):
    expected_outputs = list_outputs(Workspace(project.root))
    add_to_project(project, "slurp_direct", test_noise="download")
    assert [output for output in list_outputs(Workspace(project.root)) if output.subject != "noise"] == expected_outputs
