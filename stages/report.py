"""Write a recipe's HTML report and model card, delete its finished runs' checkpoints, and print its main scores."""

import hashlib
import json
import logging
from dataclasses import replace

from voxrepro.config.model_files import CARD_FILE, README_FILE, WEIGHTS_FILE
from voxrepro.data.generated_speech import VOICES_FILE, VoiceLicenses
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.evaluation.audit.findings import Audit
from voxrepro.evaluation.model_card import CardContent, render_card
from voxrepro.evaluation.model_card.sources import (
    Source,
    apply_stated_licenses,
    describe_corpus,
    describe_model,
    describe_voices,
)
from voxrepro.evaluation.report import ReportContext, render_report
from voxrepro.evaluation.report.recordings import Recordings
from voxrepro.evaluation.run_results import RunResults, SplitResults
from voxrepro.evaluation.summary import format_summary
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.generated_text import is_replaceable
from voxrepro.utils.resume_state import discard_completed_directories, discard_directories
from voxrepro.workspace.git import describe_commit
from voxrepro.workspace.layout import Recipe
from voxrepro.workspace.params import DOWNLOAD, SAMPLE
from voxrepro.workspace.stage_runner import StageRun, run_stage

log = logging.getLogger("stages.report")


def main(recipe: Recipe, run: StageRun) -> None:
    results = RunResults.load_predictions(recipe.data, recipe.settings.scored_target, {"test": recipe.predictions_path})
    results = replace(results, valid=SplitResults(recipe.data.load_utterances("valid"), {}))  # scored in the metrics
    metrics = json.loads(recipe.metrics_path.read_bytes())
    history = json.loads(recipe.history_path.read_bytes())
    settings_paths = [path for path in run.stage.inputs if path.parent == recipe.settings_directory]
    settings = {
        key: value
        for path in settings_paths
        for key, value in json.loads(path.read_bytes()).items()
        if value is not None
    }
    context = ReportContext(
        name=recipe.name,
        metrics=metrics,
        commit=describe_commit(recipe.workspace.root),
        recordings=locate_recordings(recipe),
        train_utterances=recipe.data.load_utterances("train"),
        findings=read_versioned_json(recipe.audit_path, Audit).findings,
        history=history,
        settings=settings,
        is_generated=recipe.corpus.entry.is_generated,
        is_from_sentences=bool(recipe.corpus.entry.synthesis),
    )
    write_file_atomically(run.get_staged_path(recipe.report_path), render_report(results, context))
    write_card(recipe, run, results, context)

    # Not in the train stage: until DVC has recorded the model, the checkpoints are its only safe copy.
    run_names = [history["run"]]
    if recipe.settings.language_model:
        run_names.append(json.loads(recipe.language_history_path.read_bytes())["run"])
    discard_directories(run.resume_directory.with_name(name) for name in run_names)
    discard_completed_directories(run.resume_directory.parent)
    _log_summary(recipe, format_summary(metrics, results.task.headline_metrics, list(recipe.test_sets)))


def locate_recordings(recipe: Recipe) -> Recordings:
    """Return the recordings, which are embedded unasked only if voxrepro itself generated or downloaded them."""
    corpus = recipe.corpus
    if corpus.entry.is_generated:
        return Recordings(corpus.audio_directory, recipe.report_path.parent, embeds_audio=True)
    is_public = corpus.entry.source == DOWNLOAD and corpus.facts.may_embed_audio
    embeds_audio = (is_public or recipe.settings.report.embed_audio) and not corpus.facts.is_licensed
    # The report of a --temp or --queue run is read in the user's own workspace.
    report_directory = recipe.workspace.main_root / recipe.report_path.parent.relative_to(recipe.workspace.root)
    return Recordings(corpus.audio_directory, report_directory, embeds_audio)


def write_card(recipe: Recipe, run: StageRun, results: RunResults, context: ReportContext) -> None:
    """Write the model card, and copy it to the model's README.md unless that is the user's."""
    with (recipe.model_directory / WEIGHTS_FILE).open("rb") as file:
        weights_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    content = CardContent(
        name=recipe.name,
        input_type=recipe.settings.data.input,
        target=recipe.settings.scored_target,
        splits={"train": context.train_utterances or []}
        | {name: results.splits[name].utterances for name in ("valid", "test")},
        metrics=context.metrics,
        headline_metrics=results.task.headline_metrics,
        sources=list_sources(recipe),
        test_labels=list(recipe.test_sets),
        is_generated=context.is_generated,
        is_from_sentences=context.is_from_sentences,
        license=recipe.settings.report.licenses.get("model"),
        commit=context.commit,
        weights_sha256=weights_sha256,
    )
    card = render_card(content)
    write_file_atomically(run.get_staged_path(recipe.model_directory / CARD_FILE), card)
    if is_replaceable(readme_path := recipe.model_directory / README_FILE):
        write_file_atomically(readme_path, card)
    else:
        log.info(f"{readme_path} is yours, and was kept. The current model card is {CARD_FILE}, beside it.")


def list_sources(recipe: Recipe) -> list[Source]:
    """Return what the model was trained from, with the licenses that `report.licenses` states."""
    root = recipe.workspace.main_root
    sources = []
    for role, corpus in recipe.corpora.items():
        if role != "test_noise":
            entry = corpus.entry
            for format_name, _ in corpus.list_sources():
                sources.append(describe_corpus(role, format_name, entry.source, entry.input))
    if recipe.corpus.entry.synthesis:
        sources += describe_voices(read_versioned_json(recipe.corpus.speech_directory / VOICES_FILE, VoiceLicenses))
    if base_model := recipe.settings.frontend.get("model"):
        sources += describe_model("base_model", base_model, root)
    if start := recipe.settings.start:
        sources += describe_model("start", start.model, root)
    if text_recipe := recipe.text_recipe:
        sources += [source._replace(role=f"text_model: {source.role}") for source in list_sources(text_recipe)]
    return apply_stated_licenses(sources, recipe.settings.report.licenses)


def _log_summary(recipe: Recipe, score_table: str) -> None:
    facts = recipe.corpus.facts
    log.info(f"\n{recipe.name} on {recipe.corpus.name}\n{score_table}")
    log.info(f"report: {recipe.report_path}\nmodel:  {recipe.model_directory}")
    if recipe.corpus.entry.source == SAMPLE:
        source = f"/path/to/{recipe.corpus.entry.format}" if facts.download_restriction else "download"
        medium = "speech" if recipe.data.config.input == "audio" else "text"
        log.info(
            f"This is generated {medium}: the scores show that the pipeline works, and are no corpus result.\n"
            f"To switch to real {facts.title}: voxrepro add {recipe.name} --corpus {source} && dvc repro {recipe.name}"
        )
    elif recipe.corpus.entry.is_generated:
        remedy = "Only the rows with a label of yours are on recordings."
        if not recipe.test_sets:
            remedy = f"To score recordings: voxrepro add {recipe.name} --test real=TABLE && dvc repro {recipe.name}"
        log.info(f"The valid and test scores are on generated speech, and do not predict those on people's.\n{remedy}")


if __name__ == "__main__":
    run_stage(main)
