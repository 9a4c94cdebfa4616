"""Starting from the vocabulary and the head of a pretrained recognizer."""

import pytest
import torch
import transformers

from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.pretrained_recognizers import write_ctc_model, write_whisper
from voxrepro.nn.fine_tuning import PretrainedCheckpoint, build_pretrained_model, create_pretrained_tokenizer
from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend
from voxrepro.nn.model import LengthStats, ModelConfig
from voxrepro.nn.model_io import load_model, save_model


@torch.no_grad()
def test_ctc_head_keeps_its_logits_and_gains_rows_for_new_characters(tmp_path):
    source, processor = write_ctc_model(tmp_path)  # its symbols are A B C | <pad> D
    checkpoint = PretrainedCheckpoint(str(tmp_path), tmp_path)
    tokenizer = create_pretrained_tokenizer(checkpoint, None, ["Abba, ça!"], [], is_verbatim=False)
    assert tokenizer.symbols == [" ", "a", "b", "c", "d", "ç"]
    config = ModelConfig(normalize=None, encoder=None, decoder=None, ctc_weight=1)
    frontend = load_pretrained_frontend(PretrainedConfig(model=str(tmp_path)))
    model = build_pretrained_model(checkpoint, config, frontend, tokenizer, LengthStats(target=9)).eval()

    waveform = generate_white_noise(0.5)
    expected = source(**processor(waveform, sampling_rate=16000, return_tensors="pt")).logits[0]
    actual = model.ctc(model.encode_inputs(pad_waveforms(waveform)).data)[0]
    torch.testing.assert_close(actual[:, :6], expected[:, [4, 3, 0, 1, 2, 5]], atol=1e-4, rtol=0)
    torch.testing.assert_close(actual[:, 6], expected[:, 2] - 3, atol=1e-4, rtol=0)


@torch.no_grad()
def test_detected_language_is_the_one_that_transformers_detects(tmp_path):
    source, whisper_tokenizer = write_whisper(tmp_path)
    waveform = generate_white_noise(3.9)
    features = transformers.WhisperFeatureExtractor(chunk_length=4)(waveform, sampling_rate=16000, return_tensors="pt")
    expected = whisper_tokenizer.convert_ids_to_tokens(int(source.detect_language(features.input_features)))
    checkpoint = PretrainedCheckpoint(str(tmp_path), tmp_path)
    tokenizer = create_pretrained_tokenizer(checkpoint, None, [], [torch.from_numpy(waveform)], is_verbatim=False)
    assert f"<|{tokenizer.language}|>" == expected


@pytest.mark.parametrize("write_model", [write_ctc_model, write_whisper])
@torch.no_grad()
def test_untuned_model_is_unchanged_by_saving(tmp_path, write_model):
    write_model(tmp_path / "source")
    bundle = PretrainedCheckpoint("source", tmp_path).load_untuned_model("fr")
    save_model(tmp_path / "saved", bundle)
    model, tokenizer = load_model(tmp_path / "saved")
    inputs, targets = pad_waveforms(generate_white_noise(0.5)), pad_waveforms(torch.tensor([1, 2, 0]).numpy())
    assert tokenizer.model_dump() == bundle.tokenizer.model_dump()
    torch.testing.assert_close(model(inputs, targets), bundle.model(inputs, targets))
