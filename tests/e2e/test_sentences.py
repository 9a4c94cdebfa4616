"""A grammar recipe through its whole DAG, on synthesized speech and on recordings that have no text."""

import json

from tests.utils.corpus_fixtures import BEEP_SEMANTICS, write_beep_table
from tests.utils.project import create_project, list_slots
from voxrepro.data.manifest import read_manifest


def test_recipe_trains_on_sentences_and_recordings_and_is_scored_on_recordings(tmp_path, encoders, fork_server):
    project = create_project(tmp_path / "project", fork_server)
    project.run_voxrepro("remove", "slurp_direct")
    table_path = write_beep_table(tmp_path / "recordings", (("train", 3), ("valid", 3), ("test", 3)))
    sentences = dict(zip(["low", "high"], BEEP_SEMANTICS.values(), strict=False))  # the third label has no sentence
    intents = {semantics.intent: {"data": []} for semantics in sentences.values()}
    for text, (intent, entities) in sentences.items():
        intents[intent]["data"].append({"sentences": [text], "slots": {slot.type: slot.filler for slot in entities}})
    (project.root / "beeps.yaml").write_text(json.dumps({"language": "de", "intents": intents}))  # no Piper voice
    project.run_voxrepro("add", "beeps", "--like=slurp_whisper", "--corpus=beeps.yaml", f"--corpus={table_path}")
    project.replace_text("params.yaml", "utterances: 400", "utterances: 10")
    for old, new in {
        "openai/whisper-base@": f"{encoders}/whisper-recognizer #",
        "noise: {snr_db: [0, 20]}": "noise: null",
        "min_batches: 50": "min_batches: 1",
    }.items():
        project.replace_text("params/quick/beeps.yaml", old, new)
    project.run_voxrepro("add", "beeps")

    assert "1 training recording(s), such as clips/train 2.wav, are skipped" in project.run_dvc("repro", "beeps")
    transcripts = project.read_json("data/recipes/beeps/transcripts.json")
    assert list(map(str.lower, transcripts.values())) == ["low", "high", ""]
    assert len(read_manifest(project.root / "data/corpora/beeps/manifests/train.parquet")) == 13
    assert project.read_json("metrics/beeps.json")["utterances"] == 3
    assert "eSpeak NG" in (project.root / "models/beeps/README.md").read_text()
    expected = project.read_json("results/beeps/predictions.jsonl")[0]
    actual = json.loads(project.run_voxrepro("predict", "models/beeps", table_path.parent / expected["file"]))
    assert actual["transcript"] == expected["transcript"]
    intent, entities = sentences[actual["transcript"].lower()]
    assert (actual["intent"], list_slots(actual)) == (intent, list(entities))
