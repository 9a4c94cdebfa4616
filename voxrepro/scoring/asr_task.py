"""Speech recognition on the benchmark corpora, with word errors counted as sclite counts them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar

from voxrepro.data.manifest import Utterance
from voxrepro.data.nist.glm import GLMRewriter
from voxrepro.data.nist.lattice import build_linear_lattice, parse_lattice
from voxrepro.data.nist.stm import HUB5_SUBSETS
from voxrepro.scoring.hub5 import filter_scored_words, remove_noise_tags
from voxrepro.scoring.sclite import EditOperation, align_lattices
from voxrepro.scoring.task import AlignedPair, ScoringPair, compute_token_accuracy
from voxrepro.scoring.wer import compute_error_fractions, compute_error_rates


class ASRTask:
    """WER and CER of plain transcripts. Every word is literal: NIST's notation is not interpreted."""

    headline_metrics: ClassVar[tuple[str, ...]] = ("wer", "cer")
    count_metrics: ClassVar[tuple[str, ...]] = ("words", "substitutions", "deletions", "insertions")

    def __init__(self) -> None:
        self._cached_align_words = cache(self._align_words)  # an utterance is scored again in each of its subsets

    def compute_metrics(self, pairs: Sequence[ScoringPair]) -> dict[str, float]:
        return compute_error_rates(list(map(self._get_alignment, pairs)))

    def compute_metric_fractions(self, pair: ScoringPair) -> dict[str, tuple[float, float]]:
        return compute_error_fractions(self._get_alignment(pair))

    def compute_accuracy(self, pair: ScoringPair) -> float:
        return compute_token_accuracy(*self.compute_metric_fractions(pair)["wer"])

    def get_error_rate(self, metric_name: str, value: float) -> float:
        return value

    def select_metric(self, metric_name: str) -> str:
        return metric_name

    def get_reference(self, utterance: Utterance) -> str:
        return utterance.text

    def align_tokens(self, pair: ScoringPair) -> list[AlignedPair]:
        aligned_pairs: list[AlignedPair] = []
        for edit_type, reference, hypothesis in self._get_alignment(pair):
            if edit_type == "correct":  # the words may differ in case, and an optional word may be unpaired
                word = reference or hypothesis
                aligned_pairs.append((word, word))
            else:
                aligned_pairs.append((reference, hypothesis))
        return aligned_pairs

    def _get_alignment(self, pair: ScoringPair) -> list[EditOperation]:
        utterance, prediction = pair
        return self._cached_align_words(utterance, str(prediction or ""))

    def _align_words(self, utterance: Utterance, hypothesis: str) -> list[EditOperation]:
        return align_lattices(build_linear_lattice(utterance.text), build_linear_lattice(hypothesis), lenient=False)


class SwitchboardTask(ASRTask):
    """WER and CER of Switchboard's training transcripts, whose noise tags are trained on but not scored."""

    def _align_words(self, utterance: Utterance, hypothesis: str) -> list[EditOperation]:
        reference_lattice = build_linear_lattice(remove_noise_tags(utterance.text))
        hypothesis_lattice = build_linear_lattice(remove_noise_tags(hypothesis))
        return align_lattices(reference_lattice, hypothesis_lattice, lenient=False)


class Hub5Task(SwitchboardTask):
    """A SwitchboardTask that scores the utterances of eval2000 as NIST's hubscr.pl does."""

    def __init__(self, glm_path: Path) -> None:
        super().__init__()
        self._reference_rewriter = GLMRewriter(glm_path, "stm", "ref")
        self._hypothesis_rewriter = cache(GLMRewriter(glm_path, "ctm", "hyp"))

    def _align_words(self, utterance: Utterance, hypothesis: str) -> list[EditOperation]:
        if not HUB5_SUBSETS.keys() & utterance.subsets:
            return super()._align_words(utterance, hypothesis)
        hypothesis = " ".join(map(self._hypothesis_rewriter, filter_scored_words(hypothesis)))
        reference = self._reference_rewriter(utterance.text)
        return align_lattices(parse_lattice(reference), parse_lattice(hypothesis), lenient=True)
