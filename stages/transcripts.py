"""Find a sentence of the grammar for each training recording that has no text."""

import json

from voxrepro.inference.grammar_transcription import transcribe_recordings
from voxrepro.nn.core.device import tune_process
from voxrepro.nn.fine_tuning import PretrainedCheckpoint
from voxrepro.tokenizer import load_tokenizer
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.resume_state import track_completion
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    tune_process()
    tokenizer = load_tokenizer(recipe.tokenizer_directory)
    assert isinstance(tokenizer, SentenceGrammarTokenizer)
    checkpoint = PretrainedCheckpoint(recipe.settings.frontend["model"], recipe.workspace.main_root)
    model = checkpoint.load_untuned_model(tokenizer.language).model
    utterances = [utterance for utterance in recipe.data.load_utterances("train") if not utterance.text]
    with track_completion(run.resume_directory) as directory:
        texts = transcribe_recordings(
            model, tokenizer, utterances, recipe.corpus.audio_directory, directory / "journal"
        )
    write_file_atomically(run.get_staged_path(recipe.transcripts_path), json.dumps(texts, indent=0) + "\n")


if __name__ == "__main__":
    run_stage(main)
