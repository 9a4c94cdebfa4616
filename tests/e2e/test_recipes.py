"""The built-in recipes at toy size, through their whole DAG."""

import json
import re

import pytest
import soundfile

import voxrepro
from tests.utils import presets
from tests.utils.audio import generate_noise_burst
from tests.utils.corpus_fixtures import CORPUS_WRITERS, write_timit_fixture
from tests.utils.pretrained_recognizers import write_ctc_model
from tests.utils.project import create_project
from voxrepro.corpora import get_format

METRIC_NAMES = {
    "slurp": {"slu_f1"},
    "fsc": {"exact_match"},
    "timit": {"per", "per_valid", "substitutions", "deletions_valid"},
    "switchboard": {"wer", "cer", "wer_swbd", "wer_callhome", "wer_valid"},
}
# These run in the other tests of this directory, or have the same stages as one that does. The golden tests run all.
COVERED_RECIPES = {
    "slurp_direct",
    "slurp_cascade",
    "slurp_hubert",
    "slurp_roberta",
    "swbd_conformer",
    "timit_ctc",
    "timit_wav2vec2",
}


@pytest.fixture(name="project")
def create_empty_project(tmp_path, fork_server):
    """Return a workspace with no recipe, since every DVC command parses the pipelines of all."""
    project = create_project(tmp_path / "project", fork_server)
    project.run_voxrepro("remove", "slurp_direct")
    return project


@pytest.mark.parametrize("name", sorted(set(presets.RECIPE_NAMES) - COVERED_RECIPES))
def test_dag_runs_and_the_model_gives_the_scored_predictions(project, encoders, name):
    settings = presets.build_tiny_settings(name, "quick", encoders)
    settings["train"] |= {"epochs": 2, "min_batches": 1}
    settings["data"]["drop_held_out_sentences"] = False  # the toy corpus has one sentence
    if name == "asr_wav2vec2":  # with a head, so that NIST's rules also score the untuned model
        write_ctc_model(project.root.parent / "ctc")
        settings["frontend"] |= {"model": "../ctc", "freeze": "convolutions"}
        settings["language_model"]["train"] |= {"epochs": 2, "min_batches": 1}
        settings["decode"]["lm_weight_candidates"] = [0.25, 0.5]
    project.write_preset(name, settings)
    corpus = project.root.parent / settings["reference_corpus"]
    if not corpus.exists():
        CORPUS_WRITERS[corpus.name](corpus)
    project.run_voxrepro("add", name, "--corpus", corpus, "--preset", "quick")
    project.run_dvc("repro", name)

    metrics = project.read_json(f"metrics/{name}.json")
    expected = project.read_json(f"results/{name}/predictions.jsonl")[0]
    assert ({"wer"} if name == "asr_whisper" else METRIC_NAMES[corpus.name]) <= metrics.keys()
    assert ("perplexity_valid" in metrics) == bool(settings["language_model"])
    assert ("wer_pretrained" in metrics) == name.startswith("asr_")
    assert (project.root / f"results/{name}/alignments/test.txt").read_text().count("REF:") == metrics["utterances"]
    if corpus.name == "switchboard":
        inputs = [project.root.parent / "segment.wav"]
        utterance = get_format("switchboard").read_splits(corpus, "audio")["test"][0]
        soundfile.write(inputs[0], utterance.read_waveform(corpus), 16000, "FLOAT")
        stm, ctm, glm = (f"results/{name}/alignments/test.{suffix}" for suffix in ("stm", "ctm", "glm"))
        scores = json.loads(project.run_voxrepro("score", "wer", stm, ctm, "--glm", glm, "--json"))
        assert scores.items() <= metrics.items()
    else:
        inputs = ["--text", "dim Ann's lamp"] if "slurp_id" in expected else list(corpus.rglob(expected["file"]))
    actual = json.loads(project.run_voxrepro("predict", f"models/{name}", *inputs))
    for key in ("text", "intent", "entities"):
        assert actual.get(key) == expected.get(key)
    if "slu_f1" in METRIC_NAMES[corpus.name] & metrics.keys():
        files = corpus / "test.jsonl", f"results/{name}/predictions.jsonl"
        assert json.loads(project.run_voxrepro("score", "slu", *files, "--json")).items() <= metrics.items()


def test_48_phones_are_trained_39_are_scored_and_another_copy_of_timit_retrains_nothing(tmp_path, encoders, project):
    settings = presets.build_tiny_settings("timit_ctc", "quick", encoders)
    settings["train"] |= {"epochs": 1, "min_batches": 1}
    settings["data"]["timit_phones"] = 48
    project.write_preset("timit_ctc", settings)
    for corpus in (write_timit_fixture(tmp_path / "upper"), write_timit_fixture(tmp_path / "lower", str.lower)):
        project.run_voxrepro("add", "timit_ctc", "--corpus", corpus, "--preset", "quick")
        stages = project.run_stages("repro", "timit_ctc")
    assert set(stages) == {"timit_ctc:settings", "timit:manifest", "timit_ctc:score", "timit_ctc"}
    assert project.read_json("models/timit_ctc/tokenizer.json")["symbols"] == ["ix", "sil", "vcl"]
    references = re.findall("REF:(.*)", (project.root / "results/timit_ctc/alignments/test.txt").read_text())
    assert references[0].replace("***", "").split() == ["sil", "ih", "sil"]


def test_pretrained_model_is_delivered_if_training_makes_it_worse(project, tmp_path):
    write_ctc_model(model_directory := tmp_path / "model")
    predictor = voxrepro.load(model_directory)
    rows = ["audio,split,text"]
    for index, split in enumerate(["train"] * 4 + ["valid"] * 2 + ["test"] * 2):
        path = tmp_path / f"{index}.wav"
        soundfile.write(path, generate_noise_burst(0.5, index), 16000)
        text = "Ça?" if split == "train" else predictor.predict(path)["text"] + (" dad" if split == "test" else "")
        rows.append(f"{path.name},{split},{text}")
    (table_path := tmp_path / "noises.csv").write_text("\n".join(rows), encoding="utf-8")
    settings = presets.read_settings("asr_wav2vec2", "quick")
    settings["frontend"] |= {"model": str(model_directory), "freeze": "convolutions"}
    settings["train"] |= {"epochs": 2, "min_batches": 2, "lr": 0.1}
    settings["language_model"]["train"] |= {"epochs": 1, "min_batches": 1}
    project.write_preset("noises", settings)
    project.run_voxrepro("add", "noises", "--corpus", table_path, "--preset", "quick")
    assert "did not improve on the pretrained model" in project.run_dvc("repro", "noises")

    metrics = project.read_json("metrics/noises.json")
    project.run_voxrepro("evaluate", model_directory, table_path, "--output-directory", "untuned")
    expected = project.read_json("untuned/metrics.json")
    assert metrics["wer"] == metrics["wer_pretrained"] == expected["wer"] > 0
    assert metrics["wer_valid"] == metrics["wer_pretrained_valid"] == 0
    assert voxrepro.load(project.root / "models/noises").predict(path)["text"] == predictor.predict(path)["text"]

    table_path.write_text("\n".join(rows) + " cab", encoding="utf-8")
    stages = project.run_stages("repro", "pipelines/noises/dvc.yaml:train", "pipelines/noises/dvc.yaml:pretrained_test")
    assert stages == ["noises:manifest", "noises:pretrained_test"]
