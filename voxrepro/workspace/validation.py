"""Refusing settings that are each valid but do not go together, or that would have no effect."""

from collections.abc import Iterator
from typing import get_args

import torch

from voxrepro.corpora import get_format
from voxrepro.datasets.augmentation import AugmentConfig
from voxrepro.datasets.feature_extraction import FeaturesConfig
from voxrepro.inference.config import DecodeConfig
from voxrepro.nn.decoders.transformer import TransformerConfig
from voxrepro.nn.fine_tuning import PretrainedCheckpoint
from voxrepro.nn.frontends.factory import FrontendConfig, PretrainedConfig
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.model import ModelConfig
from voxrepro.scoring.factory import create_task
from voxrepro.tokenizer import TokenizerConfig, validate_tokenizer_kind
from voxrepro.training.config import SelectionMetric, TrainConfig
from voxrepro.training.whisper_decoder import validate_whisper_sizes
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import Recipe


def validate_recipe(recipe: Recipe) -> None:
    """Raise UserError with every conflict. What depends on a pretrained model's weights is left to `features`."""
    finders = _find_corpus_errors, _find_frontend_errors, _find_training_errors, _find_decoding_errors
    if errors := [error for find_errors in finders for error in find_errors(recipe)]:
        raise UserError("\n".join(f"{recipe.path}: {error}" for error in errors))
    validate_tokenizer_kind(recipe.get_section("tokenizer", TokenizerConfig), recipe.settings.data)
    frontend = recipe.get_section("frontend", FrontendConfig).root
    model = recipe.get_section("model", ModelConfig)
    if isinstance(frontend, FbankConfig) and model.encoder:
        with torch.device("meta"):
            model.encoder.build_module(frontend.mels)
    if recipe.settings.starts_from_recognizer:
        if error := _find_recognizer_error(recipe):
            raise UserError(f"{recipe.path}: {error}")
    elif (
        isinstance(frontend, PretrainedConfig)
        and isinstance(model.decoder, TransformerConfig)
        and model.decoder.pretrained
    ):
        validate_whisper_sizes(model.decoder, frontend.model, recipe.workspace.main_root)


def _find_recognizer_error(recipe: Recipe) -> str | None:
    """Return the first conflict with `tokenizer.kind: pretrained`."""
    frontend = recipe.get_section("frontend", FrontendConfig).root
    model = recipe.get_section("model", ModelConfig)
    if not isinstance(frontend, PretrainedConfig) or frontend.layers or frontend.pool != 1:
        return "tokenizer.kind=pretrained needs frontend.kind: pretrained, with layers: null and pool: 1."
    if recipe.settings.then:
        return "tokenizer.kind=pretrained does not support `then`. Set it to null."
    is_whisper = PretrainedCheckpoint(frontend.model, recipe.workspace.main_root).is_whisper
    if recipe.settings.uses_grammar and not (is_whisper and recipe.corpus.entry.synthesis):
        return "tokenizer.kind=pretrained with data.target=semantics needs a Whisper, and sentences as its --corpus."
    if is_whisper:
        if model.ctc_weight or not getattr(model.decoder, "pretrained", False):
            return f"frontend.model '{frontend.model}' is a Whisper, which keeps its decoder. Use --like asr_whisper."
        if recipe.settings.language_model:
            return "language_model is not supported with Whisper's vocabulary. Set it to null."
    elif model.decoder:
        return f"frontend.model '{frontend.model}' is not a Whisper, and has no decoder. Use --like asr_wav2vec2."
    elif recipe.settings.tokenizer.get("language"):
        return "tokenizer.language has no effect on a CTC model. Remove it."
    return None


def _find_corpus_errors(recipe: Recipe) -> Iterator[str]:
    data = recipe.settings.data
    augment = recipe.get_section("augment", AugmentConfig)
    remedy = f"Run: voxrepro add {recipe.name}"
    if data.input != recipe.corpus.entry.input:
        yield f"data.input is {data.input}, but params.yaml reads its corpus as {recipe.corpus.entry.input}. {remedy}"
    for role, is_used in (("noise", augment.noise), ("rooms", augment.reverb)):
        if is_used and data.input == "audio" and role not in recipe.corpora:
            yield f"It augments with {role}, and the recipe has none. {remedy}"
    if data.timit_phones != 39 and get_format(recipe.corpus.entry.format).facts.scoring != "timit":
        yield f"data.timit_phones is for TIMIT, and has no effect on {recipe.corpus.name}. Set it to 39."
    if bool(recipe.settings.then) != bool(recipe.text_recipe):
        yield f"`then` and params.yaml differ on whether the recipe is a cascade. {remedy}"
    if text_recipe := recipe.text_recipe:
        text_drop_mode = text_recipe.settings.data.drop_held_out_sentences
        if data.drop_held_out_sentences and text_drop_mode not in (True, data.drop_held_out_sentences):
            yield f"It drops the held-out sentences, and {text_recipe.path} does not. Set it there too."
        if not text_recipe.settings.is_text_to_semantics:
            yield f"{text_recipe.name} does not go from text to semantics. {remedy} --then RECIPE"


def _find_frontend_errors(recipe: Recipe) -> Iterator[str]:
    frontend = recipe.get_section("frontend", FrontendConfig).root
    features = recipe.get_section("features", FeaturesConfig)
    input_type = recipe.settings.data.input
    is_augmented = recipe.get_section("augment", AugmentConfig) != AugmentConfig()
    if input_type == "text" and (is_augmented or features.cache or getattr(frontend, "pool", 1) != 1):
        yield (
            "Augmentation, a cache and pooling are for audio. For text, write `augment: {}`, set features.cache to "
            "false, and leave out frontend.pool."
        )
    if frontend.kind == ("fbank" if input_type == "text" else "words"):
        yield f"frontend.kind is {frontend.kind}, which is not for data.input: {input_type}. Correct one."
    is_whole_whisper = recipe.settings.starts_from_recognizer and recipe.get_section("model", ModelConfig).decoder
    if getattr(frontend, "padding", None):
        if not is_whole_whisper:
            yield "frontend.padding is for a Whisper that keeps its vocabulary, as in asr_whisper. Set it to null."
        elif features.cache:
            yield "frontend.padding is sampled anew in each step, and cannot be cached. Set features.cache to false."
    elif is_whole_whisper and frontend.kind == "pretrained":
        yield "Whisper's decoder expects padded input. Set frontend.padding, as asr_whisper does."
    if getattr(frontend, "dropout", None) is not None and getattr(frontend, "freeze", None) == "all":
        yield "frontend.dropout has no effect, since the whole frontend is frozen. Set it to null."
    if features.cache and getattr(frontend, "freeze", None) == "none":
        yield "No part of the frontend is frozen. Set features.cache to false."
    if not features.cache and features != FeaturesConfig(condition=features.condition):
        yield "features.batch_seconds and features.precision have no effect without features.cache. Remove them."


def _find_training_errors(recipe: Recipe) -> Iterator[str]:
    frontend = recipe.get_section("frontend", FrontendConfig).root
    decoder = recipe.get_section("model", ModelConfig).decoder
    decoder_kind = decoder.kind if decoder else None
    train = recipe.get_section("train", TrainConfig)
    task = create_task(recipe.settings.data.target, get_format(recipe.corpus.entry.format).facts)
    metrics = [metric for metric in task.headline_metrics if metric in get_args(SelectionMetric)]
    if train.metric not in metrics:
        yield f"train.metric is {train.metric}. Use one of: {', '.join(metrics)}"
    if decoder_kind in (None, "transducer") and "label_smoothing" in train.model_fields_set and train.label_smoothing:
        yield "train.label_smoothing has no effect on CTC or a transducer. Remove it."
    if (recipe.settings.tokenizer.get("kind") == "tags") != (decoder_kind == "tagger"):
        yield "model.decoder.kind must be tagger if tokenizer.kind is tags, and only then."
    is_decoder_tuned = getattr(decoder, "pretrained", False)
    is_encoder_tuned = isinstance(frontend, PretrainedConfig) and frontend.freeze not in ("all", frontend.layers)
    if is_decoder_tuned and not isinstance(frontend, PretrainedConfig):
        yield "model.decoder.pretrained is for a Whisper frontend. Set it to false."
    elif is_decoder_tuned and recipe.settings.starts_from_recognizer:
        if train.frontend:
            yield "All weights are pretrained, and train.lr applies to them. Set train.frontend to null."
    elif train.lora:
        yield "train.lora is for a Whisper that keeps its vocabulary, as in asr_whisper. Set it to null."
    elif (is_encoder_tuned or is_decoder_tuned) and not train.frontend:
        yield "Pretrained weights are tuned. Give train.frontend a small lr and a schedule."
    elif train.frontend and not (is_encoder_tuned or is_decoder_tuned or frontend.kind == "words"):
        yield "train.frontend has no effect, since the whole frontend is frozen. Set it to null."


def _find_decoding_errors(recipe: Recipe) -> Iterator[str]:
    model = recipe.get_section("model", ModelConfig)
    decode = recipe.get_section("decode", DecodeConfig)
    yield from decode.find_model_conflicts(model)
    if decode.lm_weight and not recipe.settings.language_model:
        yield "decode.lm_weight needs a language model. Fill in language_model, or set it to 0."
    if decode.lm_weight_candidates and not recipe.settings.language_model:
        yield "decode.lm_weight_candidates needs a language model. Fill in language_model, or set it to []."
    if decode.lm_weight_candidates and decode.lm_weight:
        yield "decode.lm_weight_candidates replaces decode.lm_weight. Remove one of them."
    if "test_snr_db" in decode.model_fields_set and not recipe.data.test_noise:
        yield f"decode.test_snr_db has no effect without test noise. Run: voxrepro add {recipe.name} --test-noise PATH"
