"""`voxrepro evaluate` without a workspace. tests/e2e holds it to a recipe's metrics file."""

import json
from pathlib import Path

import jiwer
import pytest

import voxrepro
from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import (
    write_beep_table,
    write_slurp_fixture,
    write_switchboard_fixture,
    write_timit_fixture,
)
from tests.utils.model_directories import write_untrained_model
from tests.utils.pretrained_recognizers import write_ctc_model
from voxrepro import UserError
from voxrepro.cli.evaluate import run_evaluate
from voxrepro.data.audio import write_audio

SPLITS = ["train", "train", "train", "valid", "test", "test"]


@pytest.fixture(name="evaluate_model")
def create_evaluator(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("voxrepro.nn.core.device.tune_process", lambda: None)  # its settings would outlast the test
    write_ctc_model(tmp_path / "ctc")
    for index in range(len(SPLITS)):
        write_audio(tmp_path / f"{index}.wav", generate_white_noise(0.5, index))
    rows = [f'{index}.wav,"A, b {index}.",{split}\n' for index, split in enumerate(SPLITS)]
    Path("clips.csv").write_text("".join(["audio,said,split\n", *rows]))

    def evaluate_model(model="ctc", corpus="clips.csv", column_options=("text=said",), **options):
        capsys.readouterr()
        run_evaluate(model, Path(corpus), column_options=column_options, as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return evaluate_model


def test_test_split_is_scored_on_normalized_text(evaluate_model):
    metrics = evaluate_model()
    hypotheses = [prediction["text"].lower() for prediction in voxrepro.load("ctc").predict_many(["4.wav", "5.wav"])]
    assert metrics["cer"] == pytest.approx(100 * jiwer.cer(["a b 4", "a b 5"], hypotheses), abs=1e-3)
    assert (metrics["corpus"], metrics["utterances"]) == ("clips", 2)
    directory = Path("evaluations/ctc/clips")
    assert json.loads((directory / "metrics.json").read_text()) == metrics
    assert "4.wav\nREF: a" in (directory / "alignments/test.txt").read_text()
    assert "../../../5.wav" in (directory / "report.html").read_text()


def test_split_is_chosen_and_a_table_without_splits_is_scored_whole(evaluate_model):
    assert evaluate_model(split="train")["utterances"] == 3
    with pytest.raises(UserError, match="--split all is not a split"):
        evaluate_model(split="all")
    Path("whole.csv").write_text("audio,said\n0.wav,a\n1.wav,b\n2.wav,c\n3.wav,d\n")
    assert evaluate_model(corpus="whole.csv")["utterances"] == 4


@pytest.mark.parametrize("write_corpus", [write_slurp_fixture, write_timit_fixture, write_switchboard_fixture])
def test_punctuation_is_no_error_on_a_benchmark(evaluate_model, write_corpus):
    """The two models differ only in that one writes a full stop after each of its letters."""
    write_corpus(Path("benchmark"))
    vocabulary_path = Path("ctc/vocab.json")
    vocabulary = json.loads(vocabulary_path.read_text())
    scores = []
    for suffix in (" ", ". "):
        symbols = {symbol + suffix * symbol.isalpha(): token for symbol, token in vocabulary.items()}
        vocabulary_path.write_text(json.dumps(symbols))
        metrics = evaluate_model(corpus="benchmark", column_options=(), output_directory=Path("out"))
        scores.append((metrics["wer"], metrics["cer"]))
    assert scores[0] == scores[1]


def test_recording_over_30_seconds_is_scored_in_segments(evaluate_model):
    write_audio(Path("4.wav"), generate_white_noise(31))
    assert evaluate_model(output_directory=Path("out"))["unusable_utterances"] == 0
    first, second = json.loads(Path("out/predictions.jsonl").read_text().splitlines()[0])["segments"]
    assert (first["start"], first["end"], second["end"]) == (0, second["start"], 31)


@pytest.mark.parametrize("name", ["metrics.json", "alignments/test.txt"])
def test_only_unedited_outputs_are_replaced(evaluate_model, name):
    directory = Path("out")
    directory.mkdir()
    (directory / "notes.txt").write_text("mine")
    evaluate_model(output_directory=directory)
    assert evaluate_model(output_directory=directory, split="train")["utterances"] == 3
    (directory / name).write_text("edited")
    contents = {path: path.read_bytes() for path in directory.rglob("*.*")}
    with pytest.raises(UserError, match=f"{name} was not written by this command"):
        evaluate_model(output_directory=directory)
    assert {path: path.read_bytes() for path in directory.rglob("*.*")} == contents
    assert (directory / "notes.txt").read_text() == "mine"


def test_outputs_of_another_model_are_removed(evaluate_model, encoders):
    write_beep_table(Path("recordings"))
    write_untrained_model(Path("slu"), encoders / "whisper")
    metrics = evaluate_model("slu", "recordings/beeps.csv", (), output_directory=Path("out"))
    assert {"exact_match", "exact_match_valid"} < metrics.keys()
    assert Path("out/alignments/valid.txt").exists()
    evaluate_model(output_directory=Path("out"))
    assert not Path("out/alignments/valid.txt").exists()
    with pytest.raises(UserError, match="clips has none"):
        evaluate_model("slu")
