import pytest
import torch
import transformers

from voxrepro import UserError
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.decoders.transformer import TransformerConfig
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.phones import PhoneTokenizer
from voxrepro.training.whisper_decoder import init_from_whisper

WHISPER_SIZES = {"layers": 2, "hidden": 32, "heads": 2, "feed_forward": 32}


@torch.no_grad()
def test_initialized_decoder_matches_whisper_logits(encoders):
    model_directory = encoders / "whisper-whole"
    tokenizer = PhoneTokenizer(symbols=["a", "b"])
    decoder = TransformerConfig(kind="transformer", **WHISPER_SIZES).build_module(32, len(tokenizer)).eval()
    init_from_whisper(decoder, tokenizer, model_directory.name, encoders)

    whisper = transformers.WhisperModel.from_pretrained(model_directory).decoder
    token_ids = transformers.AutoTokenizer.from_pretrained(model_directory).get_vocab()
    embeddings = whisper.embed_tokens.weight
    a_embedding, b_embedding = ((embeddings[token_ids["Ġ"]] + embeddings[token_ids[letter]]) / 2 for letter in "ab")
    frames = torch.randn(1, 9, 32)
    inputs = torch.stack([embeddings[whisper.config.decoder_start_token_id], b_embedding, a_embedding])[None]
    output = whisper(inputs_embeds=inputs, position_ids=torch.tensor([[0, 4, 5]]), encoder_hidden_states=frames)
    output_weight = torch.stack([embeddings[whisper.config.eos_token_id], a_embedding, b_embedding])
    actual = decoder(pad_sequences([*frames]), torch.tensor([[END, 2, 1]]))
    torch.testing.assert_close(actual, output.last_hidden_state @ output_weight.T)


@pytest.mark.parametrize(
    ("family", "overrides", "message"),
    [
        ("whisper-whole", {"heads": 4}, "Set hidden: 32, heads: 2, feed_forward: 32, and up to 2 layers"),
        ("whisper-whole", {"layers": 3}, "up to 2 layers"),
        ("hubert", {}, "is for a Whisper frontend"),
    ],
)
def test_decoder_that_does_not_match_the_pretrained_model_is_rejected(encoders, family, overrides, message):
    decoder = TransformerConfig(kind="transformer", **WHISPER_SIZES | overrides).build_module(32, 2)
    with pytest.raises(UserError, match=message):
        init_from_whisper(decoder, PhoneTokenizer(symbols=["a"]), family, encoders)
