"""`voxrepro compare`, on runs whose files are committed to git."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace

import pytest
import yaml

from tests.utils.released_files import extract_archive
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance, read_manifest, write_manifest
from voxrepro.data.semantics import Semantics
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.evaluation.run_results import RunResults, SplitResults
from voxrepro.scoring.predictions import read_predictions, write_predictions
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.workspace.comparison import compare_runs
from voxrepro.workspace.git import describe_commit
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_records import compute_md5

UTTERANCES = [Utterance(f"row {index}", text=f"say {index}", intent="go") for index in range(20)]
MANIFESTS = "data/corpora/orders/manifests"
LOCK = "pipelines/tea/dvc.lock"


def run_git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def commit_files(root, *tags):
    for arguments in (["init"], ["add", "--all"], ["commit", "--message", "run"], *(["tag", tag] for tag in tags)):
        run_git(root, *arguments)


def write_run(
    root, wrong_indices, seed=0, lr=None, utterances=UTTERANCES, train_count=5, recipe="tea", corpus="orders"
):
    """Write a run that predicts `go` except at `wrong_indices` of test. Its one validation error is the first."""
    entry = {"format": "table", "input": "text", "source": "orders.csv"}
    params = {"lr": lr, "epochs": None, "beam": None, "seed": seed}
    params |= {"recipes": {recipe: {"preset": "quick", "corpus": corpus}}}
    params |= {"corpora": {"generated": {}, "external": {corpus: entry}}}
    write_file_atomically(root / "params.yaml", yaml.safe_dump(params))
    write_file_atomically(root / f"params/quick/{recipe}.yaml", "data: {input: text, target: semantics}\n")
    for stage in ("tokenizer", "features", "train", "decode"):
        settings = {"seed": seed, "train": {"lr": lr or 0.003, "epochs": 4}}
        write_file_atomically(root / f"data/recipes/{recipe}/settings/{stage}.json", json.dumps(settings))
    manifests = f"data/corpora/{corpus}/manifests"
    write_manifest(root / manifests / "train.parquet", UTTERANCES[:train_count])
    splits = []
    for split, name, indices in (("test", "predictions", wrong_indices), ("valid", "more_predictions/valid", [0])):
        outputs = {item.id: Semantics("stop" if index in indices else "go") for index, item in enumerate(utterances)}
        write_manifest(root / manifests / f"{split}.parquet", utterances)
        write_predictions(root / f"results/{recipe}/{name}.jsonl", "id", [(*item, {}) for item in outputs.items()])
        splits.append(SplitResults(utterances, outputs))
    stats_path = f"results/{recipe}/tallies.json"
    write_versioned_json(root / stats_path, RunResults(corpus, "semantics", CorpusFacts(), *splits).collect_stats())
    write_file_atomically(root / "code.py", "")

    def hash_files(*paths):
        return [{"path": path, "md5": compute_md5(root / path)} for path in paths]

    settings_files = hash_files(f"data/recipes/{recipe}/settings/train.json")
    predictions = hash_files(f"results/{recipe}/predictions.jsonl")
    stages = {
        "settings": {"params": {"params.yaml": {"lr": lr, "seed": seed}}, "outs": settings_files},
        "decode": {"deps": settings_files + hash_files("code.py", f"{manifests}/test.parquet"), "outs": predictions},
        "score": {"deps": predictions, "outs": hash_files(stats_path)},
    }
    write_file_atomically(root / f"pipelines/{recipe}/dvc.lock", yaml.safe_dump({"stages": stages}))
    write_file_atomically(root / f"pipelines/corpora/{corpus}/dvc.lock", f"md5: '{predictions[0]['md5']}'\n")


@pytest.fixture(name="baseline")
def commit_baseline(tmp_path):
    write_run(tmp_path, range(10))
    commit_files(tmp_path)
    return tmp_path


@pytest.fixture(name="sweep", scope="module")
def commit_sweep(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    for name, error_count, seed, lr in [("a0", 15, 0, None), ("a1", 16, 1, None), ("b0", 0, 0, 0.1), ("b1", 1, 1, 0.1)]:
        write_run(root, range(error_count), seed, lr)
        commit_files(root, name)
    return Workspace(root)


def test_seeds_are_grouped_with_only_the_differing_setting_at_its_effective_value(sweep):
    first, second = csv.DictReader(compare_runs(sweep, ["a0", "b0", "a1", "tea"], output_format="csv").splitlines())
    assert list(first)[:5] == ["group", "runs", "seeds", "train.lr", "intent_accuracy"]
    assert list(first.values())[:7] == ["A", "a0 a1", "2", "0.003", "22.5", "3.536", ""]
    assert list(second.values())[:7] == ["B", "b0 tea", "2", "0.1", "97.5", "3.536", "75.0"]
    assert 0 < float(second["intent_accuracy_low"]) < 75 < float(second["intent_accuracy_high"])


def test_validation_split_is_scored_and_a_repeated_seed_is_not_averaged(sweep):
    lines = compare_runs(sweep, ["b0", "tea", "workspace"], split="valid", output_format="latex").splitlines()
    assert lines[4].startswith(r"A: b0, tea & 2 & 95.00 $\pm$ 0.00 &  & ")
    assert lines[5].startswith("B: workspace & 1 & 95.00 & +0.00 (+0.00 to +0.00) & ")


def test_two_seeds_get_their_difference_and_their_mean(sweep):
    output = compare_runs(sweep, ["b0", "tea"])
    assert "| `exact_match` | 100.00 | 95.00 | -5.00 |" in output
    assert "differ only in seed. Mean ± standard deviation: `intent_accuracy` 97.50 ± 3.54" in output


@pytest.mark.parametrize("is_reversed", [False, True])
def test_runs_are_scored_on_the_newer_labels_of_shared_utterances_whatever_their_ids(baseline, is_reversed):
    """Sentence 0 is relabeled as both runs predict it, 19 is replaced, and every row number shifts."""
    utterances = [Utterance("", text="new", intent="go"), replace(UTTERANCES[0], intent="stop"), *UTTERANCES[1:19]]
    utterances = [replace(utterance, id=f"row {index}") for index, utterance in enumerate(utterances)]
    write_run(baseline, [1, 19], utterances=utterances, train_count=7)
    output = compare_runs(Workspace(baseline), ["tea", "HEAD"] if is_reversed else ["HEAD", "tea"])
    assert f"| `exact_match` | {'94.74 | 52.63' if is_reversed else '52.63 | 94.74'} |" in output  # 10 and 18 of 19
    assert f"labels of {'A' if is_reversed else 'B'}, which are the newer ones, over the 19 of its 20" in output
    assert "Relabeled among those: 1." in output
    assert f"training data differ between A and B: 2 {'removed' if is_reversed else 'added'}." in output
    assert ("1 fixed, 9 broken" if is_reversed else "9 fixed, 1 broken") in output
    assert f"| {'fixed' if is_reversed else 'broken'} | `row 19` | `say 18` | `go → stop` |" in output


def test_released_run_is_paired_with_one_that_has_other_ids(tmp_path):
    extract_archive("workspace.tar.xz", tmp_path)
    (tmp_path / "dvc.yaml").unlink()  # so that DVC reads the outputs from git, since there is no cache
    commit_files(tmp_path)
    utterances = read_manifest(tmp_path / "data/corpora/commands_text/manifests/test.parquet")
    predictions = read_predictions(tmp_path / "results/commands/predictions.jsonl", "id")
    expected = 100 * sum(predictions[item.id].intent == item.intent for item in utterances) / len(utterances)
    edit_setting(tmp_path)
    with pytest.raises(UserError, match=r"stale: lr in params\.yaml"):
        compare_runs(Workspace(tmp_path), ["commands"])
    shutil.rmtree(tmp_path / "pipelines")
    utterances = [replace(utterance, id=utterance.text) for utterance in reversed(utterances)]
    write_run(tmp_path, [], utterances=utterances, recipe="commands", corpus="commands_text")
    output = compare_runs(Workspace(tmp_path), ["HEAD", "commands"])
    assert f"| `intent_accuracy` | {expected:.2f} | 0.00 |" in output
    assert "test sets differ" not in output


def test_tallies_suffice_for_runs_on_the_same_labels(baseline):
    write_run(baseline, [])
    shutil.rmtree(baseline / MANIFESTS)
    output = compare_runs(Workspace(baseline), ["HEAD", "tea"])
    assert "| `exact_match` | 50.00 | 100.00 | +50.00 |" in output
    assert "**B is better**" in output
    assert "| 95.00 | 95.00 |" in compare_runs(Workspace(baseline), ["HEAD", "tea"], split="valid")
    write_run(baseline, [], utterances=UTTERANCES[1:])
    shutil.rmtree(baseline / MANIFESTS)
    with pytest.raises(UserError, match="cannot be paired"):
        compare_runs(Workspace(baseline), ["HEAD", "tea"])


def edit_setting(root):
    (root / "params.yaml").write_text((root / "params.yaml").read_text().replace("lr: null", "lr: 9"))


def run_only_settings_stage(root):
    lock = yaml.safe_load((root / LOCK).read_text())
    lock["stages"]["settings"]["outs"] = [lock["stages"]["settings"]["outs"][0] | {"md5": "other"}]
    (root / LOCK).write_text(yaml.safe_dump(lock))


@pytest.mark.parametrize(
    ("edit_workspace", "cause"),
    [
        (edit_setting, "lr in params.yaml has changed"),
        (run_only_settings_stage, "its stages ran on different versions of data/recipes/tea/settings/train.json"),
        (lambda root: (root / "code.py").write_text("raise"), "code.py has changed"),
        (lambda root: write_manifest(root / MANIFESTS / "test.parquet", UTTERANCES[1:]), ".*test.parquet is not the"),
    ],
)
def test_unfinished_experiment_does_not_get_its_baselines_scores(baseline, edit_workspace, cause):
    edit_workspace(baseline)
    experiment = run_git(baseline, "stash", "create").strip()  # DVC stores a queued or failed experiment in a stash
    for name in ("tea", experiment):
        with pytest.raises(UserError, match=f"{name} is stale: {cause}"):
            compare_runs(Workspace(baseline), [name])


def test_commit_description_ignores_the_results_of_a_run(baseline):
    commit = run_git(baseline, "rev-parse", "HEAD")[:12]
    run_only_settings_stage(baseline)
    assert describe_commit(baseline) == commit
    edit_setting(baseline)
    assert describe_commit(baseline) == f"{commit}, with uncommitted changes"


@pytest.mark.parametrize(
    ("speaker_count", "sentence_count", "grouping", "expected"),
    [
        (6, 6, None, ", drawn as 6 speakers."),
        (5, 6, None, ", drawn as 6 sentences."),
        (5, 5, None, "25 test utterances of `orders`."),
        (5, 6, "speaker", ", drawn as 5 speakers."),
    ],
)
def test_grouping_has_enough_clusters_or_a_warning(tmp_path, caplog, speaker_count, sentence_count, grouping, expected):
    utterances = [
        Utterance(f"{speaker}-{sentence}", speaker=f"speaker{speaker}", text=f"say {sentence}", intent="go")
        for speaker in range(speaker_count)
        for sentence in range(sentence_count)
    ]
    write_run(tmp_path, [], utterances=utterances)
    assert expected in compare_runs(Workspace(tmp_path), ["tea", "tea"], grouping)
    assert ("No difference can be significant" in caplog.text) == bool(grouping)
