"""What `evaluate` runs: the code of the manifest, decode, score and report stages, without a workspace."""

import json
import logging
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxrepro.config.recipe import DataConfig, TargetType
from voxrepro.corpora import detect_format
from voxrepro.corpora.base import ColumnOverrides, CorpusFormat
from voxrepro.corpora.evaluation_set import prepare_evaluation_splits
from voxrepro.corpora.manifest_writer import store_manifests
from voxrepro.corpora.naming import create_corpus_name
from voxrepro.corpora.reading import select_format
from voxrepro.data.manifest import Splits
from voxrepro.data.prepared_corpus import PreparedCorpus, RecipeData
from voxrepro.data.provenance import check_test_set_leakage
from voxrepro.evaluation.report import ReportContext, render_report
from voxrepro.evaluation.report.recordings import Recordings
from voxrepro.evaluation.run_results import RunResults
from voxrepro.loading import load_named_model
from voxrepro.runtime.onnx_recognizer import OnnxRecognizer
from voxrepro.runtime.prediction_files import (
    DecodedSplit,
    decode_utterances,
    write_decoded_split,
    write_pretrained_predictions,
)
from voxrepro.runtime.predictor import MAX_TRANSCRIBED_SECONDS
from voxrepro.runtime.recognizer import BaseRecognizer
from voxrepro.scoring.factory import get_off_the_shelf_facts
from voxrepro.tokenizer.phones import PhoneTokenizer
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError
from voxrepro.utils.hub import is_exported_file
from voxrepro.utils.output_directory import publish_outputs, validate_output_directory
from voxrepro.utils.terminal import open_progress_bar

log = logging.getLogger(__name__)

REPORT_FILE = "report.html"
_METRICS_FILE = "metrics.json"
_ALIGNMENTS_DIRECTORY = "alignments"
_PREDICTIONS_FILES = {"test": "predictions.jsonl", "valid": "more_predictions/valid.jsonl"}


class CorpusEvaluation:
    """A loaded model and the corpus to score it on. The arguments are those of `voxrepro evaluate`."""

    def __init__(
        self,
        model: str,
        corpus_path: Path,
        columns: ColumnOverrides,
        split: str | None,
        language: str | None,
        is_exact: bool,
    ) -> None:
        self._model_name = model
        self._corpus_path = corpus_path
        self._columns = columns
        self._split = split
        self._settings = {"model": model, "split": split, "language": language, "exact": is_exact}
        self._format = select_format([corpus_path])
        if not is_exported_file(model):
            from voxrepro.nn.core.device import tune_process  # an exported file needs no torch

            tune_process()
        self._recognizer, self._calibration, self._model_path = load_named_model(model, None, language, is_exact)
        self._is_pretrained = self._recognizer.is_off_the_shelf
        self._data_config = get_data_config(self._recognizer)
        format_name = detect_format(corpus_path) or ""
        self._corpus_name = create_corpus_name(format_name, corpus_path.resolve(), self._data_config.input)

    @property
    def default_output_directory(self) -> Path:
        model_name = re.sub(r"[^\w.@-]+", "_", self._model_name.removeprefix("hf://")).strip("._") or "model"
        suffix = f"_{self._split}" if self._split in ("train", "valid") else ""
        return Path("evaluations", model_name, self._corpus_name + suffix)

    def write_results(self, output_directory: Path) -> tuple[dict[str, Any], Sequence[str]]:
        """Return the metrics, and the names of the headline ones. A failure leaves `output_directory` unchanged."""
        with tempfile.TemporaryDirectory(prefix="voxrepro-") as name:
            work_directory = Path(name)
            staging_directory = work_directory / "outputs"
            data, splits = self._prepare_corpus(work_directory)
            names = [_METRICS_FILE, REPORT_FILE, *(_PREDICTIONS_FILES[split] for split in splits)]
            names += [f"{_ALIGNMENTS_DIRECTORY}/{split}.txt" for split in splits]
            validate_output_directory(output_directory, names)

            paths = {split: staging_directory / _PREDICTIONS_FILES[split] for split in splits}
            if self._is_pretrained:
                write_pretrained_predictions(self._recognizer, data, "test", paths["test"])
            else:
                self._warn_of_leakage(data)
                for split, path in paths.items():
                    decoded_split = self._decode_split(data, split, work_directory)
                    write_decoded_split(path, decoded_split, self._calibration, data.config.target, data.corpus.facts)

            results = RunResults.load_predictions(data, data.config.target, paths)
            results.write_alignments(staging_directory / _ALIGNMENTS_DIRECTORY)
            metrics = results.compute_metrics()
            write_file_atomically(staging_directory / _METRICS_FILE, json.dumps(metrics, indent=2) + "\n")
            recordings = Recordings(data.corpus.audio_directory, output_directory.resolve())
            context = ReportContext(
                self._model_name, metrics, recordings=recordings, settings={"evaluate": self._settings}
            )
            write_file_atomically(staging_directory / REPORT_FILE, render_report(results, context))
            publish_outputs(staging_directory, output_directory)
            return metrics, results.task.headline_metrics

    def _decode_split(self, data: RecipeData, split: str, journal_directory: Path) -> DecodedSplit:
        if isinstance(self._recognizer, OnnxRecognizer):
            utterances = [utterance for utterance in data.load_utterances(split) if not utterance.problem]
            return decode_utterances(self._recognizer, utterances, data.corpus.audio_directory, f"Decoding {split}")
        from voxrepro.inference.recognizer import Recognizer
        from voxrepro.inference.split_decoding import decode_split

        assert isinstance(self._recognizer, Recognizer)
        return decode_split(self._recognizer, data, split, journal_directory)

    def _prepare_corpus(self, manifest_directory: Path) -> tuple[RecipeData, list[str]]:
        """Write the manifests, and return their data and their splits' names."""
        corpus = PreparedCorpus(self._corpus_name, self._corpus_path, manifest_directory)
        includes_valid = not self._is_pretrained  # a recipe's metrics have validation scores
        splits, corpus_format = prepare_scored_splits(
            self._recognizer, corpus.source_path, self._format, self._columns, self._split, includes_valid
        )
        store_manifests(corpus, splits, corpus_format, self._data_config.input, manifest_directory)
        return RecipeData(self._data_config, corpus), list(splits)

    def _warn_of_leakage(self, data: RecipeData) -> None:
        try:
            check_test_set_leakage(self._model_path, data)
        except UserError as error:
            log.warning("%s", error)


def get_data_config(recognizer: BaseRecognizer[Any]) -> DataConfig:
    """Return the input and the target of `recognizer`."""
    target: TargetType = "semantics"
    if recognizer.is_transcriber:
        target = "phones" if isinstance(recognizer.tokenizer, PhoneTokenizer) else "text"
    return DataConfig(input="text" if recognizer.takes_text else "audio", target=target)


def prepare_scored_splits(
    recognizer: BaseRecognizer[Any],
    path: Path,
    corpus_format: CorpusFormat,
    columns: ColumnOverrides,
    split: str | None,
    includes_valid: bool,
) -> tuple[Splits, CorpusFormat]:
    """Return the result of `prepare_evaluation_splits`, and the format whose facts score `recognizer` on it."""
    facts = corpus_format.facts
    if recognizer.is_off_the_shelf:
        corpus_format = replace(corpus_format, max_seconds=MAX_TRANSCRIBED_SECONDS)
        facts = get_off_the_shelf_facts(facts)
    input_type = get_data_config(recognizer).input
    with open_progress_bar() as progress:
        splits = prepare_evaluation_splits(path, corpus_format, input_type, columns, split, includes_valid, progress)
    return splits, replace(corpus_format, facts=facts)
