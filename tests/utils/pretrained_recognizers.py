"""Very small, random Whisper and CTC recognizers in the format of transformers."""

import json

import tokenizers
import torch
import transformers

_CONTROL_NAMES = ["startoftranscript", "en", "fr", "de", "translate", "transcribe", "notimestamps"]
_LAYER_SIZES = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}


def write_whisper(directory, is_multilingual=True, is_tunable=False):
    """Write a model whose window is 4 s, and return it with its tokenizer. One to tune has all bytes and timestamps."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())[: None if is_tunable else 60]
    tokenizer = transformers.WhisperTokenizer(
        vocab={piece: token for token, piece in enumerate(dict.fromkeys([*letters, "Ġ", "<|endoftext|>"]))}, merges=[]
    )
    tokenizer.add_tokens([f"<|{name}|>" for name in _CONTROL_NAMES], special_tokens=True)
    tokenizer.add_tokens([f"<|{index / 50:.2f}|>" for index in range(201 if is_tunable else 0)])
    max_length = 48 if is_tunable else 16
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in ["endoftext", *_CONTROL_NAMES]}
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], ids["endoftext"])
    tokens["decoder_start_token_id"] = ids["startoftranscript"]
    sizes = {f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in _LAYER_SIZES.items()}
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        d_model=32,
        max_source_positions=200,
        max_target_positions=max_length,
        **sizes,
        **tokens,
    )
    config.init_std = 0.1 if is_tunable else 0.5
    model = transformers.WhisperForConditionalGeneration(config).eval()
    prompt_settings = {
        "lang_to_id": {f"<|{code}|>": ids[code] for code in ("en", "fr", "de")},
        "task_to_id": {task: ids[task] for task in ("translate", "transcribe")},
    }
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=is_multilingual,
        no_timestamps_token_id=ids["notimestamps"],
        suppress_tokens=[*range(1, 60, 3), *(ids[name] for name in _CONTROL_NAMES)],
        begin_suppress_tokens=[*range(2, 60, 3), ids["endoftext"]],
        max_length=max_length,
        **(prompt_settings if is_multilingual else {}),
        **tokens,
    )
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return model, tokenizer


def write_ctc_model(directory, model_type="wav2vec2"):
    """Write a model whose blank is not token 0, and return it with its processor."""
    directory.mkdir(exist_ok=True)
    symbols = ["A", "B", "C", "|", "<pad>", "D"]
    (directory / "vocab.json").write_text(json.dumps({symbol: token for token, symbol in enumerate(symbols)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(directory / "vocab.json")
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, conv_dim=[8] * 7, vocab_size=6, pad_token_id=4, **sizes)
    model = transformers.AutoModelForCTC.from_config(config).eval()
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor
