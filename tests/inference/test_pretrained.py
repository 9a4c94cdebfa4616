"""Off-the-shelf recognizers, held to the outputs of transformers."""

import json

import numpy as np
import pytest
import torch
import transformers

import voxrepro
from tests.utils.audio import generate_noise_burst, generate_sine_wave, pad_waveforms
from tests.utils.pretrained_recognizers import write_ctc_model, write_whisper
from voxrepro import UserError
from voxrepro.data.manifest import Utterance
from voxrepro.inference.loading import load_recognizer
from voxrepro.nn.model_io import load_model, save_model
from voxrepro.nn.pretrained_models import load_pretrained_model

WAVEFORMS = [
    np.float32(waveform)
    for waveform in (generate_noise_burst(0.31), generate_sine_wave(300, 1.2), 0.01 * generate_noise_burst(3.5, 1))
]


def extract_features(waveform):
    extractor = transformers.WhisperFeatureExtractor(chunk_length=4)
    return extractor(waveform, sampling_rate=16000, return_tensors="pt").input_features


@pytest.mark.parametrize(("is_multilingual", "language"), [(True, "French"), (True, None), (False, None)])
def test_whisper_equals_generate(tmp_path, is_multilingual, language):
    model, tokenizer = write_whisper(tmp_path, is_multilingual)
    recognizer, _ = load_recognizer(tmp_path, "cpu", language, is_exact=True)
    results = [best for [best] in recognizer.recognize_waveforms(WAVEFORMS)]
    options = {"language": language, "task": "transcribe"} if is_multilingual else {}
    for waveform, result in zip(WAVEFORMS, results, strict=True):
        [tokens] = model.generate(extract_features(waveform), return_dict_in_generate=True, **options).sequences
        assert result.output == " ".join(tokenizer.decode(tokens, skip_special_tokens=True).split())
        assert result.language == (tokenizer.decode(tokens[1])[2:-2] if is_multilingual else None)
    assert len({result.output for result in results}) > 1


@torch.no_grad()
def test_subsampled_padding_is_near_the_encoder_of_transformers(tmp_path):
    model, _ = write_whisper(tmp_path)
    expected = torch.cat([model.model.encoder(extract_features(waveform))[0] for waveform in WAVEFORMS])
    exact, subsampled = (load_pretrained_model(tmp_path, padding_stride=stride).model for stride in (1, 20))
    inputs = pad_waveforms(*WAVEFORMS)
    torch.testing.assert_close(exact.encode_inputs(inputs).data, expected, atol=5e-3, rtol=0)
    # The last utterance leaves no padding to subsample, and the reference input needs no approximation.
    torch.testing.assert_close(subsampled.encode_inputs(inputs).data[-1], expected[-1], atol=5e-3, rtol=0)
    tone = pad_waveforms(np.float32(0.1 * np.sin(0.1 * np.arange(8000))))
    torch.testing.assert_close(subsampled.encode_inputs(tone).data, exact.encode_inputs(tone).data, atol=5e-3, rtol=0)


@torch.no_grad()
def test_converted_whisper_is_saved_and_has_the_loss_of_transformers(tmp_path):
    model, tokenizer = write_whisper(tmp_path / "source")
    save_model(tmp_path / "copy", load_pretrained_model(tmp_path / "source", "fr"))
    bundle = load_model(tmp_path / "copy")
    target = bundle.tokenizer.encode_target(Utterance(id="a", text="AB! C"))
    labels = tokenizer.encode("<|fr|><|transcribe|><|notimestamps|> AB! C<|endoftext|>", add_special_tokens=False)
    expected = model(extract_features(WAVEFORMS[0]), labels=torch.tensor([labels])).loss * len(labels)
    inputs = pad_waveforms(WAVEFORMS[0])
    actual = bundle.model(inputs, type(inputs)(torch.tensor([target]), torch.tensor([len(target)])))
    assert actual.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("model_type", ["wav2vec2", "hubert", "wavlm"])
def test_ctc_model_equals_transformers(tmp_path, model_type):
    model, processor = write_ctc_model(tmp_path, model_type)
    predictions = voxrepro.load(tmp_path).predict_many(WAVEFORMS)
    for waveform, prediction in zip(WAVEFORMS, predictions, strict=True):
        [logits] = model(**processor(waveform, sampling_rate=16000, return_tensors="pt")).logits
        assert prediction["text"].split() == processor.decode(logits.argmax(dim=-1)).split() != []


def test_whisper_states_its_language_and_gives_alternatives(tmp_path):
    write_whisper(tmp_path)
    prediction = voxrepro.load(tmp_path, language="de").predict(WAVEFORMS[0], nbest=2)
    assert [result["language"] for result in (prediction, *prediction["alternatives"])] == ["de", "de"]
    with pytest.raises(UserError, match=r"no language 'it'\. Use one of: de, en, fr"):
        voxrepro.load(tmp_path, language="it")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architectures": ["Wav2Vec2ForPreTraining"]}, "no CTC head"),
        ({"adapter_attn_dim": 16}, "adapter_attn_dim=16"),
        ({"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}, "is a custom model"),
        ({"transformers_weights": "adapter_model.bin"}, "never loaded"),
        ({"vocab_size": 7}, "cannot be loaded"),
    ],
)
def test_unsupported_model_is_refused(tmp_path, settings, message):
    write_ctc_model(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    with pytest.raises(UserError, match=message):
        voxrepro.load(tmp_path)


def test_pickled_weights_are_refused(tmp_path):
    model, _ = write_ctc_model(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(UserError, match="never loaded"):
        voxrepro.load(tmp_path)
