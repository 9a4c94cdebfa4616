"""Fine-tuning Whisper: sampled padding, targets, LoRA, hallucinations, and the export to transformers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from tests.utils import presets
from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.factories import build_recipe_model
from tests.utils.pretrained_recognizers import write_ctc_model
from voxrepro import UserError
from voxrepro.cli.export import run_export
from voxrepro.data.manifest import Utterance
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.fine_tuning import PretrainedCheckpoint, create_pretrained_tokenizer
from voxrepro.nn.model_io import save_model
from voxrepro.nn.pretrained_models import load_pretrained_model
from voxrepro.search.greedy_search import run_greedy_search
from voxrepro.search.loops import LoopScorer
from voxrepro.search.scorers import WeightedSumScorer
from voxrepro.training.lora import merge_adapters

WAVEFORMS = [generate_white_noise(0.5), generate_white_noise(1.3, 1)]
UTTERANCES = [Utterance("a", text="Hi, Ann."), Utterance("b", text="Dim the lamp.")]


@pytest.fixture(name="bundle")
def create_bundle(tmp_path, encoders):
    settings = presets.build_tiny_settings("asr_whisper", "full", encoders)
    settings["model"]["decoder"]["dropout"] = 0
    settings["frontend"]["padding"]["samples"] = 100
    return build_recipe_model(settings, tmp_path / "corpus", has_adapters=True)[0]


def compute_losses(bundle):
    targets = pad_sequences([torch.tensor(bundle.tokenizer.encode_target(utterance)) for utterance in UTTERANCES])
    return bundle.model(pad_waveforms(*WAVEFORMS), targets)


def compute_transformers_losses(directory):
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, language="en", task="transcribe")
    extractor = transformers.WhisperFeatureExtractor(chunk_length=4)
    losses = []
    for waveform, utterance in zip(WAVEFORMS, UTTERANCES, strict=True):
        prompt = tokenizer.convert_tokens_to_ids(
            ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        )
        text_tokens = tokenizer.encode(f" {utterance.text}", add_special_tokens=False)
        features = extractor(waveform, sampling_rate=16000, return_tensors="pt").input_features
        logits = model(features, decoder_input_ids=torch.tensor([prompt + text_tokens])).logits[0, len(prompt) - 1 :]
        labels = torch.tensor([*text_tokens, tokenizer.eos_token_id])
        losses.append(torch.nn.functional.cross_entropy(logits, labels, reduction="sum"))
    return torch.stack(losses)


def test_loss_on_sampled_padding_estimates_the_loss_in_transformers(bundle, encoders):
    expected = compute_transformers_losses(encoders / "whisper-recognizer")
    bundle.model.eval()
    torch.testing.assert_close(compute_losses(bundle), expected, atol=1e-3, rtol=0)
    bundle.model.train()
    assert bundle.model.encode_inputs(pad_waveforms(*WAVEFORMS)).lengths.tolist() == [135, 175]
    bundle.model.frontend.network._sample_count = 4000  # many for each position, so that the sampling error vanishes
    torch.testing.assert_close(compute_losses(bundle), expected, atol=0.01, rtol=0)


def test_a_third_of_the_targets_have_timestamps(bundle):
    tokenizer = bundle.tokenizer
    utterances = [replace(UTTERANCES[0], id=str(index), seconds=1.5) for index in range(90)]
    targets = list(map(tokenizer.encode_target, utterances))
    timestamped = [target for target in targets if tokenizer.get_control_token("notimestamps") not in target]
    assert 20 < len(timestamped) < 40
    expected = tuple(map(tokenizer.get_control_token, ["0.00", "1.50"]))
    assert {(target[2], target[-2]) for target in timestamped} == {expected}


def test_export_of_merged_adapters_has_the_tuned_losses_and_overwrites_nothing(bundle, tmp_path):
    bundle.model.train()
    parameters = {name: parameter for name, parameter in bundle.model.named_parameters() if parameter.requires_grad}
    assert all("lora_" in name for name in parameters)
    compute_losses(bundle).sum().backward()
    bundle.model.eval()
    initial_losses = compute_losses(bundle)
    torch.optim.Adam(parameters.values(), lr=0.003).step()
    expected = compute_losses(bundle)
    assert (expected < initial_losses - 1).all()
    merge_adapters(bundle.model)
    save_model(tmp_path / "model", bundle)

    run_export(str(tmp_path / "model"), tmp_path / "export", "transformers")
    torch.testing.assert_close(compute_transformers_losses(tmp_path / "export"), expected, atol=1e-3, rtol=0)
    assert transformers.GenerationConfig.from_pretrained(tmp_path / "export").language == "en"
    assert transformers.AutoProcessor.from_pretrained(tmp_path / "export").feature_extractor.feature_size == 80
    (tmp_path / "export/tokenizer.json").write_text("edited")
    for directory in ("export", "model"):
        with pytest.raises(UserError, match="is not replaced"):
            run_export(str(tmp_path / "model"), tmp_path / directory, "transformers")
    assert (tmp_path / "export/tokenizer.json").read_text() == "edited"


def test_exported_ctc_model_has_the_original_transcripts(tmp_path):
    original_model, original_processor = write_ctc_model(tmp_path / "original")
    save_model(tmp_path / "model", load_pretrained_model(tmp_path / "original"))
    run_export(str(tmp_path / "model"), tmp_path / "export", "transformers")

    def transcribe_waveform(model, processor):
        logits = model(**processor(WAVEFORMS[1], sampling_rate=16000, return_tensors="pt")).logits
        return processor.decode(logits[0].argmax(dim=-1)).split()

    model = transformers.AutoModelForCTC.from_pretrained(tmp_path / "export")
    actual = transcribe_waveform(model, transformers.AutoProcessor.from_pretrained(tmp_path / "export"))
    assert len(actual) > 1
    assert actual == transcribe_waveform(original_model, original_processor)


def test_export_refuses_a_model_that_transformers_has_no_class_for(tmp_path, encoders):
    bundle, _ = build_recipe_model(presets.build_tiny_settings("slurp_nlu", "quick", encoders), tmp_path / "corpus")
    save_model(tmp_path / "model", bundle)
    with pytest.raises(UserError, match="asr_whisper"):
        run_export(str(tmp_path / "model"), tmp_path / "export", "transformers")
    assert not (tmp_path / "export").exists()


class _ScriptedScorer:
    def __init__(self, tokens):
        self._scores = torch.nn.functional.one_hot(torch.tensor(tokens), 300).float() - 1

    def init_state(self, encoded, beam_size):
        return 0

    def score_tokens(self, step, last_tokens):
        return self._scores[step][None, None], step + 1


@pytest.mark.parametrize(
    ("text", "expected_text", "expected_step_count"),
    [
        ("Well" + " no way" * 40, "Well no way", 3 + 5 + 60),
        ("Go" + " 0" * 12, "Go" + " 0" * 12, 3 + 3 + 24),
        (" ".join(["Please hold while we connect you."] * 4), "Please hold while we connect you.", 3 + 4 * 34),
    ],
    ids=["short period", "repeated digits", "long period"],
)
def test_loop_is_cut_off(bundle, text, expected_text, expected_step_count):
    target = bundle.tokenizer.encode_target(Utterance("a", text=text))
    scorer = WeightedSumScorer([(1, _ScriptedScorer(target)), (1, LoopScorer(300))])
    [tokens] = run_greedy_search(scorer, Padded(torch.zeros(1, 1, 1), torch.ones(1)), torch.tensor([400]))
    assert len(tokens) == expected_step_count
    assert bundle.tokenizer.decode_tokens(tokens) == expected_text


@pytest.mark.parametrize("model_kind", ["tuned Whisper", "untuned Whisper", "tuned CTC", "untuned CTC"])
def test_silence_and_steady_noise_have_no_words(request, tmp_path, encoders, model_kind):
    if model_kind == "tuned Whisper":
        bundle = request.getfixturevalue("bundle")
    elif model_kind == "untuned Whisper":
        bundle = PretrainedCheckpoint("whisper-recognizer", encoders).load_fallback_model("en")
    else:
        write_ctc_model(tmp_path)
        checkpoint = PretrainedCheckpoint(str(tmp_path), tmp_path)
        bundle = checkpoint.load_fallback_model(None)
        if model_kind == "tuned CTC":
            bundle = bundle._replace(tokenizer=create_pretrained_tokenizer(checkpoint, None, ["a b"], [], False))
    recognizer = Recognizer(bundle, DecodeConfig(beam=1, tokens_a_frame=0, precision="fp32"), "cpu")
    bursts = WAVEFORMS[1] * np.sin(np.arange(len(WAVEFORMS[1]), dtype=np.float32) / 2000) ** 4
    results = recognizer.recognize_waveforms([np.zeros(16000, np.float32), WAVEFORMS[1], bursts])
    assert [bool(result.output) for [result] in results] == [False, False, True]
