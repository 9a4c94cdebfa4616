"""A run's predictions paired with their references, and the metrics and files that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from voxrepro.config.recipe import TargetType
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import GLM_FILE, STM_FILE, RecipeData
from voxrepro.data.semantics import ModelOutput
from voxrepro.evaluation.alignments import format_alignments
from voxrepro.evaluation.metrics import (
    compute_noise_metrics,
    compute_subset_metrics,
    compute_suffixed_metrics,
    compute_test_metrics,
    compute_transcript_metrics,
)
from voxrepro.evaluation.utterance_stats import UtteranceStats
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.hub5 import format_ctm
from voxrepro.scoring.predictions import parse_output, read_records
from voxrepro.scoring.task import ScoringPair, Task
from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError


@dataclass(frozen=True)
class SplitResults:
    """Utterances, and what a model returned for them, by utterance id. A missing prediction is an error."""

    utterances: Sequence[Utterance]
    predictions: Mapping[str, ModelOutput]
    confidences: Mapping[str, float] = field(default_factory=dict)
    transcripts: Mapping[str, str] = field(default_factory=dict)  # of a model that predicts one before the semantics

    @classmethod
    def read_file(cls, path: Path, utterances: Sequence[Utterance], id_key: str) -> Self:
        records = read_records(path, id_key).items()
        return cls(
            utterances,
            {utterance_id: parse_output(record) for utterance_id, record in records},
            {utterance_id: record["confidence"] for utterance_id, record in records if "confidence" in record},
            {utterance_id: record["transcript"] for utterance_id, record in records if "transcript" in record},
        )

    @cached_property
    def pairs(self) -> list[ScoringPair]:
        return [(utterance, self.predictions.get(utterance.id)) for utterance in self.utterances]


@dataclass(frozen=True)
class RunResults:
    """The results of one model on one corpus. Only `test` is required."""

    corpus_name: str
    target: TargetType
    facts: CorpusFacts
    test: SplitResults
    valid: SplitResults | None = None
    noisy_tests: Mapping[int, SplitResults] = field(default_factory=dict)  # by signal-to-noise ratio in dB
    nist_directory: Path | None = None  # contains the STM and the GLM, with Hub5 scoring
    labeled_tests: Mapping[str, "RunResults"] = field(default_factory=dict)  # on other corpora, each by its own rules

    @classmethod
    def load_predictions(cls, data: RecipeData, target: TargetType, prediction_paths: Mapping[str, Path]) -> Self:
        """`prediction_paths` has the key test, and optionally valid and one such as 6db for each SNR."""
        corpus = data.corpus
        test_utterances = data.load_utterances("test")
        splits = {
            name: SplitResults.read_file(
                path, data.load_utterances(name) if name == "valid" else test_utterances, corpus.facts.id_key
            )
            for name, path in prediction_paths.items()
        }
        noisy = {int(name.removesuffix("db")): results for name, results in splits.items() if name.endswith("db")}
        return cls(
            corpus.name, target, corpus.facts, splits["test"], splits.get("valid"), noisy, corpus.manifest_directory
        )

    @property
    def splits(self) -> dict[str, SplitResults]:
        return {"test": self.test} | ({"valid": self.valid} if self.valid else {})

    @cached_property
    def task(self) -> Task:
        references = [utterance for results in self.splits.values() for utterance in results.utterances]
        glm_path = self.nist_directory / GLM_FILE if self.nist_directory else None
        return create_task(self.target, self.facts, glm_path, references)

    def compute_metrics(self) -> dict[str, object]:
        """Return the content of the metrics file: every test metric, then the headline metrics with their suffixes."""
        task = self.task
        metrics = {
            "corpus": self.corpus_name,
            **compute_test_metrics(task, self.test.pairs),
            **(compute_suffixed_metrics(task, self.valid.pairs, "valid") if self.valid else {}),
            **compute_subset_metrics(task, self.test.pairs),
            **compute_transcript_metrics(create_task("text", self.facts), self.test.utterances, self.test.transcripts),
            **compute_noise_metrics(task, {snr: results.pairs for snr, results in self.noisy_tests.items()}),
        }
        for label, results in self.labeled_tests.items():
            labeled_metrics = compute_suffixed_metrics(results.task, results.test.pairs, label)
            if duplicate_keys := sorted(labeled_metrics.keys() & metrics.keys()):
                raise UserError(f"The test set '{label}' would replace the metric {duplicate_keys[0]}. Relabel it.")
            metrics |= labeled_metrics
        return metrics

    def collect_stats(self) -> UtteranceStats:
        stats = {
            split: UtteranceStats.collect_pairs(self.corpus_name, self.task, results.pairs)
            for split, results in self.splits.items()
        }
        return stats["test"].model_copy(update={"valid": stats.get("valid")})

    def write_alignments(self, directory: Path) -> None:
        """Write a text file for each split. With Hub5 scoring, also write the CTM, STM and GLM for NIST's hubscr.pl."""
        for split, results in self.splits.items():
            write_file_atomically(directory / f"{split}.txt", format_alignments(self.task, results.pairs))
        if self.facts.scoring == "hub5" and self.nist_directory:
            transcripts = ((utterance, str(prediction or "")) for utterance, prediction in self.test.pairs)
            write_file_atomically(directory / "test.ctm", format_ctm(transcripts))
            for name in (STM_FILE, GLM_FILE):
                write_file_atomically(directory / name, (self.nist_directory / name).read_bytes())
