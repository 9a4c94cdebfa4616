"""Small random models in the Hugging Face format, in place of pretrained ones."""

import tokenizers
import torch
import transformers

from tests.utils.pretrained_recognizers import write_whisper


def write_encoders(root):
    """Write a directory with a very small, random model for each family."""
    torch.manual_seed(0)
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0)
    whisper = transformers.WhisperConfig(
        d_model=32, encoder_layers=2, decoder_layers=1, vocab_size=8, init_std=0.1, **heads, **tokens
    )
    transformers.WhisperForConditionalGeneration(whisper).save_pretrained(root / "whisper")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    layer_norm = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
    for name, family, options in [
        ("wav2vec2", "wav2vec2", {}),
        ("wav2vec2-layer-norm", "wav2vec2", layer_norm),
        ("hubert", "hubert", {}),
        ("wavlm", "wavlm", {}),
        ("unispeech", "unispeech", {}),
        ("unispeech-sat", "unispeech-sat", {}),
    ]:
        config = transformers.AutoConfig.for_model(family, conv_dim=[8] * 7, **sizes, **options)
        transformers.AutoModel.from_config(config).save_pretrained(root / name)
        transformers.Wav2Vec2FeatureExtractor(do_normalize=True).save_pretrained(root / name)
    whisper.update({"vocab_size": 260, "decoder_layers": 2, "decoder_start_token_id": 1})
    transformers.WhisperForConditionalGeneration(whisper).save_pretrained(root / "whisper-whole")
    for family in ("roberta", "bert"):
        config = transformers.AutoConfig.for_model(family, vocab_size=260, max_position_embeddings=514, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(root / family)
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    pieces = {piece: token_id for token_id, piece in enumerate(["<s>", "<pad>", "</s>", "<unk>", *letters])}
    for name in ("whisper-whole", "roberta"):
        transformers.RobertaTokenizer(vocab=pieces, merges=[]).save_pretrained(root / name)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "dim", "la", "##mp"]
    transformers.BertTokenizer(vocab={word: token_id for token_id, word in enumerate(words)}).save_pretrained(
        root / "bert"
    )
    write_whisper(root / "whisper-recognizer", is_tunable=True)
    return root
