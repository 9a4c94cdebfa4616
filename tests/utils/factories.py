"""Small models and labeled utterances."""

import torch

from tests.utils.corpus_fixtures import BEEP_SEMANTICS, CORPUS_WRITERS
from voxrepro.config.recipe import DataConfig
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.manifest import Utterance
from voxrepro.inference.beam_search import BeamSearch
from voxrepro.nn.fine_tuning import PretrainedCheckpoint, build_pretrained_model, create_pretrained_tokenizer
from voxrepro.nn.frontends.factory import FrontendConfig, PretrainedConfig, create_frontend, load_pretrained_frontend
from voxrepro.nn.model import LengthStats, ModelConfig, SpeechModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.tokenizer import TokenizerConfig, train_tokenizer
from voxrepro.tokenizer.ctc_vocabulary import CTCVocabularyTokenizer
from voxrepro.tokenizer.intent_slot import IntentSlotTokenizer
from voxrepro.tokenizer.sentence_pieces import SentencePieceConfig
from voxrepro.training.lora import LoRAConfig, add_adapters

TINY_MODEL = {
    "normalize": "corpus",
    "encoder": {
        "kind": "bilstm",
        "layers": 2,
        "hidden": 16,
        "output": 24,
        "shortcut": True,
        "frame_dropout": 0.1,
        "dropout": 0.1,
    },
    "decoder": {
        "kind": "gru",
        "layers": 2,
        "hidden": 32,
        "attention": {"kind": "key_value", "size": 16, "heads": 2, "cosine_scale": 10},
        "embedding": 8,
        "dropout": 0.1,
    },
}


def create_labeled_utterance(semantics, text=""):
    return Utterance(text or str(semantics), text=text, intent=semantics.intent, entities=semantics.entities)


def build_untrained_model(encoder_directory, model=TINY_MODEL, freeze="all"):
    tokenizer = IntentSlotTokenizer.train_vocabulary(
        list(map(create_labeled_utterance, BEEP_SEMANTICS.values())), SentencePieceConfig(kind="bpe")
    )
    frontend = load_pretrained_frontend(PretrainedConfig(model=str(encoder_directory), pool=3, freeze=freeze))
    torch.manual_seed(0)
    return ModelBundle(
        SpeechModel(ModelConfig(**model), frontend, len(tokenizer), LengthStats(target=6)).eval(), tokenizer
    )


def run_beam_search(scorer, encoded, max_lengths, config, nbest=1):
    return BeamSearch(scorer, config, encoded.data.device).find_hypotheses(encoded, max_lengths, nbest)


def build_recipe_model(settings, corpus_directory, frontend=None, has_adapters=False):
    """Write the recipe's reference corpus at toy size. Return an untrained model, and the training utterances.

    With `has_adapters`, the model has the recipe's LoRA adapters, if any, and so cannot be saved.
    """
    data = DataConfig(**settings["data"])
    CORPUS_WRITERS[settings["reference_corpus"]](corpus_directory)
    splits = read_corpus([corpus_directory], data.input, format_name=settings["reference_corpus"])
    utterances = prepare_splits(splits, corpus_directory, 30, data.input)["train"]
    torch.manual_seed(0)
    texts = [utterance.text for utterance in utterances]
    config, length_stats = ModelConfig(**settings["model"]), LengthStats(target=6)
    if settings["tokenizer"]["kind"] != "pretrained":
        tokenizer = train_tokenizer(utterances, TokenizerConfig(settings["tokenizer"]), data)
    elif frontend:  # of the real size, without a checkpoint
        tokenizer = CTCVocabularyTokenizer.train_vocabulary(texts, [], is_verbatim=True)
    else:
        checkpoint = PretrainedCheckpoint(settings["frontend"]["model"], corpus_directory)
        tokenizer = create_pretrained_tokenizer(checkpoint, "en", texts, [], is_verbatim=True)
        frontend = create_frontend(FrontendConfig(settings["frontend"]), corpus_directory, texts)
        model = build_pretrained_model(checkpoint, config, frontend, tokenizer, length_stats)
        if has_adapters and (lora_settings := settings["train"].get("lora")):
            add_adapters(model, LoRAConfig(**lora_settings))
        return ModelBundle(model, tokenizer), utterances
    frontend = frontend or create_frontend(FrontendConfig(settings["frontend"]), corpus_directory, texts)
    model = SpeechModel(config, frontend, len(tokenizer), length_stats)
    return ModelBundle(model, tokenizer), utterances
