"""SpeechBrain's published SLU models, against SpeechBrain's own inference on small models with the same files."""

import json
import pickle
import shutil
import sys

import huggingface_hub
import pytest
import soundfile
import torch
from huggingface_hub.utils import filter_repo_objects

import voxrepro
from tests.inference.speechbrain_models import WAVEFORMS, write_fsc_model, write_slurp_model
from tests.nn.comparison import assert_tensors_close
from tests.utils.audio import generate_sine_wave, generate_white_noise, pad_waveforms
from tests.utils.corpus_fixtures import write_fsc_fixture, write_slurp_fixture
from tests.utils.graph_emulation import emulate_gpu
from voxrepro import UserError
from voxrepro.cli.evaluate import run_evaluate
from voxrepro.inference.speechbrain import load_speechbrain_recognizer
from voxrepro.tokenizer.speechbrain import MALFORMED_SEMANTICS

# Unlike the training data, so that the best hypotheses have similar scores.
UNSEEN_WAVEFORMS = [
    generate_sine_wave(hertz, 0.4) + generate_white_noise(0.4) / divisor
    for hertz, divisor in [(500, 64), (1000, 4), (2000, 1)]
]
HUB_NAMES = {
    "fsc": ("speechbrain/slu-direct-fluent-speech-commands-librispeech-asr", "speechbrain/asr-crdnn-rnnlm-librispeech"),
    "slurp": ("speechbrain/SLU-direct-SLURP-hubert-enc", "facebook/hubert-base-ls960"),
}
EXPECTED_OUTPUTS = {
    "fsc": [
        ("activate_lights_none", {"action": "activate", "object": "lights", "location": "none"}),
        ("change language_none_none", {"action": "change language", "object": "none", "location": "none"}),
        ("decrease_heat_kitchen", {"action": "decrease", "object": "heat", "location": "kitchen"}),
    ],
    "slurp": [
        ("iot_hue_lightdim", {"device_type": "ann's lamp"}),
        ("iot_hue_lightdim", {}),
        ("alarm_set", {"time": "six"}),
    ],
}


class FailsWhenUnpickled:
    def __reduce__(self):
        return pytest.fail, ("loading the checkpoint executed code",)


@pytest.fixture(name="models", scope="module")
def write_models(tmp_path_factory, encoders):
    root = tmp_path_factory.mktemp("speechbrain")
    with pytest.MonkeyPatch.context() as monkeypatch:
        # ruamel.yaml 0.19 reads this attribute, which the loader of HyperPyYAML 1.2.2 lacks.
        monkeypatch.setattr("ruamel.yaml.Loader.max_depth", 0, raising=False)
        return {"fsc": write_fsc_model(root), "slurp": write_slurp_model(root, encoders / "hubert")}


@pytest.fixture(autouse=True)
def use_offline_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))


def copy_to_hub_cache(directory, cache_directory, name, excluded_pattern=""):
    repository_directory = cache_directory / f"models--{name.replace('/', '--')}"
    (repository_directory / "refs").mkdir(parents=True)
    (repository_directory / "refs/main").write_text("a" * 40)
    snapshot_directory = repository_directory / "snapshots" / ("a" * 40)
    return shutil.copytree(directory, snapshot_directory, ignore=shutil.ignore_patterns(excluded_pattern))


def edit_hyperparameters(directory, old_text, new_text):
    path = directory / "hyperparams.yaml"
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text))


@pytest.mark.parametrize("corpus", HUB_NAMES)
@torch.inference_mode()
def test_encoder_outputs_and_decoder_logits_in_a_padded_batch_match_speechbrain(models, corpus):
    reference = models[corpus]
    recognizer = load_speechbrain_recognizer(reference.directory, "cpu")
    tokens = torch.arange(3 * 9).view(3, 9)
    encoded = recognizer.encode_inputs(pad_waveforms(*WAVEFORMS))
    logits = recognizer.model.decoder(encoded, tokens)
    for index, waveform in enumerate(WAVEFORMS):
        expected_frames = reference.encode_waveform(torch.from_numpy(waveform))
        assert_tensors_close(encoded.unpad_sequences()[index], expected_frames[0])
        embedded = reference.hparams.output_emb(tokens[index, None])
        hidden, _ = reference.hparams.dec(embedded, expected_frames, torch.ones(1))
        assert_tensors_close(logits[index], reference.hparams.seq_lin(hidden)[0])


@pytest.mark.parametrize(("corpus", "uses_gpu_path"), [("fsc", False), ("slurp", False), ("fsc", True)])
@torch.inference_mode()
def test_best_hypotheses_and_their_scores_match_speechbrain(monkeypatch, models, corpus, uses_gpu_path):
    if uses_gpu_path:
        emulate_gpu(monkeypatch)
    reference = models[corpus]
    waveforms = WAVEFORMS + UNSEEN_WAVEFORMS
    nbest_lists = load_speechbrain_recognizer(reference.directory, "cpu").recognize_waveforms(waveforms)
    for waveform, [result] in zip(waveforms, nbest_lists, strict=True):
        frames = reference.encode_waveform(torch.from_numpy(waveform))
        [expected_tokens], _, [expected_score], _ = reference.hparams.beam_searcher(frames, torch.ones(1))
        assert result.hypothesis.tokens == expected_tokens
        if result.output != MALFORMED_SEMANTICS:
            assert result.hypothesis.log_score == pytest.approx(float(expected_score), abs=1e-4)


@torch.inference_mode()
def test_search_stops_when_that_of_speechbrain_does(models):
    reference = models["slurp"]
    recognizer = load_speechbrain_recognizer(reference.directory, "cpu")
    steps = []
    expected_steps = []
    recognizer.model.decoder.output.register_forward_hook(lambda *_: steps.append(1))
    recognizer.recognize_waveforms(WAVEFORMS[:1])
    with reference.hparams.seq_lin.register_forward_hook(lambda *_: expected_steps.append(1)):
        reference.hparams.beam_searcher(reference.encode_waveform(torch.from_numpy(WAVEFORMS[0])), torch.ones(1))
    # Our last step only deactivates the beams, and ties among empty beams can move either search's end by a step.
    assert len(steps) - 1 == pytest.approx(len(expected_steps), abs=1)


@pytest.mark.parametrize("corpus", HUB_NAMES)
def test_model_predicts_by_its_hub_name_without_speechbrain_or_base_weights(tmp_path, monkeypatch, models, corpus):
    name, source_name = HUB_NAMES[corpus]
    snapshot_directory = copy_to_hub_cache(models[corpus].directory, tmp_path, name)
    copy_to_hub_cache(models[corpus].source_directory, tmp_path, source_name, excluded_pattern="*.safetensors")
    edit_hyperparameters(snapshot_directory, str(models[corpus].source_directory), source_name)
    edit_hyperparameters(snapshot_directory, "tokenizer: !new", "x: !apply:pytest.fail [!ref <x> * 2]\ntokenizer: !new")
    for module_name in list(sys.modules):
        if module_name.partition(".")[0] in ("speechbrain", "hyperpyyaml"):
            monkeypatch.setitem(sys.modules, module_name, None)
    outputs = [
        (prediction["intent"], {entity["type"]: entity["filler"] for entity in prediction["entities"]})
        for prediction in voxrepro.load(name, "cpu").predict_many(WAVEFORMS)
    ]
    assert outputs == EXPECTED_OUTPUTS[corpus]


def test_fsc_accuracy_counts_each_utterance_with_three_correct_slots(tmp_path, capsys, models):
    corpus_path = write_fsc_fixture(tmp_path / "fsc")
    for index in range(2):  # the second one is labeled decrease, heat, kitchen
        soundfile.write(corpus_path / f"wavs/speakers/s2/{index}.wav", WAVEFORMS[index], 16000, "FLOAT")
    run_evaluate(str(models["fsc"].directory), corpus_path, output_directory=tmp_path / "output", as_json=True)
    assert json.loads(capsys.readouterr().out)["intent_accuracy"] == 50


@pytest.mark.parametrize(
    ("max_decode_ratio", "intent_accuracy", "char_f1"), [(10, 100, 100 * 2 / (2 + 2 / 11 + 1)), (0.1, 0, 0)]
)
def test_slurp_scores_keep_fillers_and_count_truncated_output_as_wrong(
    tmp_path, capsys, models, max_decode_ratio, intent_accuracy, char_f1
):
    """The model finds `ann's lamp`, at a distance of 1/11 from the reference, in one of two recordings."""
    directory = shutil.copytree(models["slurp"].directory, tmp_path / "model")
    edit_hyperparameters(directory, "max_decode_ratio: 10.0", f"max_decode_ratio: {max_decode_ratio}")
    corpus_path = write_slurp_fixture(tmp_path / "slurp")
    for name, waveform in zip(["audio-3.flac", "audio-3-headset.flac"], WAVEFORMS[:2], strict=True):
        soundfile.write(corpus_path / "slurp_real" / name, waveform, 16000)
    run_evaluate(str(directory), corpus_path, output_directory=tmp_path / "output", as_json=True)
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["intent_accuracy"] == intent_accuracy
    assert metrics["char_f1"] == pytest.approx(char_f1, abs=0.01)
    for line in (tmp_path / "output/predictions.jsonl").read_text().splitlines():
        assert (json.loads(line)["confidence"] < 0.02) == (intent_accuracy == 0)


@pytest.mark.parametrize("corpus", HUB_NAMES)
def test_download_has_the_model_files_and_no_code(tmp_path, monkeypatch, models, corpus):
    file_names = [path.name for path in models[corpus].directory.iterdir()]
    downloaded_names = []

    def download_snapshot(_, revision, **patterns):
        listing = [*file_names, "custom_interface.py", "example_fsc.wav", "model.fp32.safetensors"]
        downloaded_names.extend(filter_repo_objects(listing, **patterns))
        return models[corpus].directory

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    voxrepro.load(HUB_NAMES[corpus][0], "cpu")
    assert downloaded_names == file_names


@pytest.mark.parametrize(
    ("corpus", "file_name", "content", "message"),
    [
        ("fsc", "model.ckpt", pickle.dumps(FailsWhenUnpickled(), protocol=2), "model.ckpt is damaged, or contains"),
        ("fsc", "model.ckpt", None, r"No such file.*model\.ckpt"),
        ("fsc", "tokenizer.ckpt", b"version 1", "tokenizer.ckpt is not a SentencePiece model"),
        ("fsc", "tokenizer.ckpt", None, "neither tokenizer.ckpt nor"),
        ("fsc", "hyperparams.yaml", None, "hyperparams.yaml cannot be read"),
        ("fsc", "hyperparams.yaml", b"a: [", "hyperparams.yaml cannot be read"),
        ("fsc", "hyperparams.yaml", b"n_mels: 40", "not that of a direct SLU model"),
        ("slurp", "hubert.ckpt", b"PK\x03\x04", "hubert.ckpt is damaged"),
    ],
    ids=range(8),
)
def test_invalid_file_is_named(tmp_path, models, corpus, file_name, content, message):
    directory = shutil.copytree(models[corpus].directory, tmp_path / "model")
    (directory / file_name).unlink()
    if content is not None:
        (directory / file_name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        voxrepro.load(directory)


@pytest.mark.parametrize(
    ("file_name", "edit_state"),
    [
        ("model.ckpt", lambda state: state | {"1.attn.conv_loc.weight": torch.zeros(1)}),
        ("model.ckpt", lambda state: dict(list(state.items())[:-1])),
        ("hubert.ckpt", lambda state: dict(list(state.items())[:-1])),
    ],
)
def test_unknown_or_missing_weight_is_rejected(tmp_path, models, file_name, edit_state):
    directory = shutil.copytree(models["slurp"].directory, tmp_path / "model")
    torch.save(edit_state(torch.load(directory / file_name)), directory / file_name)
    with pytest.raises(UserError, match=f"{file_name} does not match"):
        voxrepro.load(directory)


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("eos_index: 0", "eos_index: 2", "beam_searcher.eos_index' is '2'"),
        ("scaling: 1.0", "scaling: 2.0", "dec.scaling"),
        ("max_attn_shift: 30", "scorer: {weights: {coverage: 1.5}}", "scorer.weights.coverage"),
        ("asr_model_source: ", "asr_model_source: owner/uncached # ", "asr_model_source 'owner/uncached' cannot be"),
    ],
)
def test_unsupported_hyperparameter_is_named(tmp_path, models, old_text, new_text, message):
    directory = shutil.copytree(models["fsc"].directory, tmp_path / "model")
    edit_hyperparameters(directory, old_text, new_text)
    with pytest.raises(UserError, match=message):
        voxrepro.load(directory)
