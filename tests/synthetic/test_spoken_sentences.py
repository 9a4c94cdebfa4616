"""Speech for a grammar. A one-node network stands in for a Piper voice."""

import json

import numpy as np
import onnx
import pytest

from tests.utils.grammars import HOME_GRAMMAR, build_graph
from voxrepro import UserError
from voxrepro.config.synthesis import SynthesisConfig
from voxrepro.data.manifest import SPLITS, read_manifest
from voxrepro.synthetic.espeak import SynthesizedSpeech, Synthesizer
from voxrepro.synthetic.piper import PiperSynthesizer, fetch_voice
from voxrepro.synthetic.spoken_sentences import generate_spoken_sentences

pytest.importorskip("piper_tts")

_CONFIG = SynthesisConfig(sentences=["sentences.yaml"], utterances=20, piper_voices=["voice.onnx"], seed=0)
_NETWORK = """<ir_version: 9, opset_import: ["" : 18]>
voice (int64[1, N] input, int64[1] input_lengths, float[3] scales) => (float[1, M] output) {
    repeats = Constant <value = int64[2] {1, 200}> ()
    tiled = Tile (input, repeats)
    phases = Cast <to = 1> (tiled)
    output = Sin (phases)
}"""


def write_voice(directory, language):
    onnx.save(onnx.parser.parse_model(_NETWORK), directory / "voice.onnx")
    phonemes = "_^$ .abdefhijklmnoprstuvwz"
    config = {"num_symbols": len(phonemes), "num_speakers": 1, "audio": {"sample_rate": 22050}}
    config |= {"espeak": {"voice": language}, "phoneme_id_map": {name: [index] for index, name in enumerate(phonemes)}}
    (directory / "voice.onnx.json").write_text(json.dumps(config))
    (directory / "MODEL_CARD").write_text("## Dataset\n\n* License: CC BY 4.0\n")
    return fetch_voice("voice.onnx", directory)


def test_interrupted_synthesis_resumes_with_the_same_audio(tmp_path, monkeypatch):
    # eSpeak's output depends on its earlier calls in the process, and a stage has a process of its own.
    speech = SynthesizedSpeech(np.sin(np.arange(8000, dtype=np.float32)), [], [])
    monkeypatch.setattr(Synthesizer, "synthesize_speech", lambda *call: speech)
    arguments = build_graph(tmp_path, HOME_GRAMMAR), _CONFIG, [write_voice(tmp_path, "en-us")]
    (tmp_path / "state").mkdir()
    generate_spoken_sentences(*arguments, tmp_path / "expected", tmp_path / "state")

    def raise_interrupt(label, count, total_count):
        if count == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate_spoken_sentences(*arguments, tmp_path / "partial", tmp_path, raise_interrupt)
    calls = []
    synthesize_speech = PiperSynthesizer.synthesize_speech
    monkeypatch.setattr(
        PiperSynthesizer, "synthesize_speech", lambda *call: calls.append(call) or synthesize_speech(*call)
    )
    generate_spoken_sentences(*arguments, tmp_path / "actual", tmp_path)

    expected, actual = (
        [read_manifest(tmp_path / name / f"{split}.parquet") for split in SPLITS] for name in ("expected", "actual")
    )
    assert actual == expected
    assert len(calls) == len(actual[0]) // 2 - 4
    speakers = [{utterance.speaker for utterance in split} for split in actual]
    assert "voice" in speakers[0]
    assert len(set.union(*speakers)) == sum(map(len, speakers))
    assert json.loads((tmp_path / "actual/voices.json").read_text())["licenses"] == {"voice": "CC BY 4.0"}


def test_voice_of_another_language_is_refused(tmp_path):
    graph = build_graph(tmp_path, HOME_GRAMMAR.replace("language: en", "language: fr"))
    with pytest.raises(UserError, match="speaks de, and the sentences are in fr"):
        generate_spoken_sentences(graph, _CONFIG, [write_voice(tmp_path, "de")], tmp_path / "speech", tmp_path)
