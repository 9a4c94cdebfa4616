"""Saving and loading a language model."""

import os

import pytest
import torch

from voxrepro import UserError
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.language_model import LanguageModel, LanguageModelConfig
from voxrepro.nn.language_model_io import load_language_model, save_language_model
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.phones import PhoneTokenizer

TOKENIZER = PhoneTokenizer(symbols=["a", "b"])


def save_random_language_model(directory):
    language_model = LanguageModel(LanguageModelConfig(layers=2, hidden=5, embedding=3), len(TOKENIZER)).eval()
    save_language_model(directory, language_model, TOKENIZER)
    return language_model


@torch.no_grad()
def test_loaded_language_model_has_same_loss(tmp_path):
    language_model = save_random_language_model(tmp_path)
    targets = pad_sequences([torch.tensor([1, 2, END])])
    assert load_language_model(tmp_path, TOKENIZER)(None, targets) == language_model(None, targets)


def test_different_tokenizer_of_same_size_is_rejected(tmp_path):
    save_random_language_model(tmp_path)
    with pytest.raises(UserError, match="another tokenizer"):
        load_language_model(tmp_path, PhoneTokenizer(symbols=["b", "a"]))


@pytest.mark.parametrize("file_name", ["config.json", "model.safetensors"])
def test_error_names_truncated_file(tmp_path, file_name):
    save_random_language_model(tmp_path)
    os.truncate(tmp_path / file_name, 50)
    with pytest.raises(UserError, match=file_name):
        load_language_model(tmp_path, TOKENIZER)
