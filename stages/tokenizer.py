"""Learn a recipe's output tokens from its training split."""

import logging
from collections.abc import Sequence

from voxrepro.data.manifest import Utterance
from voxrepro.data.sentence_graph import GRAPH_FILE, SentenceGraph
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.tokenizer import PretrainedTokenizerConfig, TokenizerConfig, save_tokenizer, train_tokenizer
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer
from voxrepro.tokenizer.whisper import WhisperTokenizer
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage

log = logging.getLogger("stages.tokenizer")

_WHISPER_LANGUAGES = {"nb": "no"}  # by HassIL's code, where the two differ
_LANGUAGE_CLIP_COUNT = 12  # the longest clips, from which Whisper detects the language


def main(recipe: Recipe, run: StageRun) -> None:
    utterances = recipe.data.load_utterances("train")
    config = recipe.get_section("tokenizer", TokenizerConfig)
    tokenizer: Tokenizer
    if isinstance(config.root, PretrainedTokenizerConfig) and recipe.settings.uses_grammar:
        graph = read_versioned_json(recipe.corpus.speech_directory / GRAPH_FILE, SentenceGraph)
        language = config.root.language or _WHISPER_LANGUAGES.get(graph.base_language, graph.base_language)
        whisper = _create_checkpoint_tokenizer(recipe, [], language)
        assert isinstance(whisper, WhisperTokenizer)
        tokenizer = SentenceGrammarTokenizer.create_from_whisper(whisper, graph)
    elif isinstance(config.root, PretrainedTokenizerConfig):
        tokenizer = _create_checkpoint_tokenizer(recipe, utterances, config.root.language)
    else:
        tokenizer = train_tokenizer(utterances, config, recipe.data.config, recipe.data.load_lm_texts())
    save_tokenizer(run.get_staged_path(recipe.tokenizer_directory), tokenizer)
    log.info("%d tokens, from %d utterances", len(tokenizer), len(utterances))


def _create_checkpoint_tokenizer(recipe: Recipe, utterances: Sequence[Utterance], language: str | None) -> Tokenizer:
    # Imported here, since the other tokenizers need no torch.
    import torch

    from voxrepro.nn.fine_tuning import PretrainedCheckpoint, create_pretrained_tokenizer

    checkpoint = PretrainedCheckpoint(recipe.settings.frontend["model"], recipe.workspace.main_root)
    clips = sorted(utterances, key=lambda utterance: utterance.seconds)[-_LANGUAGE_CLIP_COUNT:]
    waveforms = (torch.from_numpy(clip.read_waveform(recipe.corpus.audio_directory)) for clip in clips)
    texts = [utterance.text for utterance in utterances]
    return create_pretrained_tokenizer(checkpoint, language, texts, waveforms, recipe.corpus.facts.is_benchmark)


if __name__ == "__main__":
    run_stage(main)
