"""Results built from pairs, with no workspace."""

from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.evaluation.report import ReportContext, render_report
from voxrepro.evaluation.run_results import RunResults, SplitResults


def build_split(pairs, confidences=None):
    predictions = {utterance.id: prediction for utterance, prediction in pairs if prediction is not None}
    return SplitResults([utterance for utterance, _ in pairs], predictions, confidences or {})


def build_results(pairs, target="semantics", confidences=None, **fields):
    return RunResults("orders", target, CorpusFacts(), build_split(pairs, confidences), **fields)


def render_results(results, **context_fields):
    return render_report(results, ReportContext("coffee", results.compute_metrics(), **context_fields))
