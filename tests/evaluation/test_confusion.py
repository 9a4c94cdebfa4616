"""The confusion matrix and its DVC plot."""

import json

from tests.evaluation.helpers import build_results
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.evaluation.confusion import build_confusion_matrix, format_confusion_plot, list_label_pairs


def test_plot_has_each_utterances_intents_and_cannot_end_a_script_element():
    pairs = [
        (Utterance("a", intent="go", entities=(Entity("place", "home"),)), Semantics("</script>")),
        (Utterance("b", intent="x<3"), None),
    ]
    assert json.loads(format_confusion_plot(list_label_pairs(build_results(pairs)))) == [
        {"reference": "go", "prediction": "\N{FULLWIDTH LESS-THAN SIGN}/script>"},
        {"reference": "x<3", "prediction": "***"},
    ]


def test_matrix_of_many_labels_keeps_those_with_errors():
    matrix = build_confusion_matrix([*((f"a{index}", f"a{index}") for index in range(100)), ("y", "z")])
    assert matrix.labels[-2:] == ["y", "z"]
    assert (len(matrix.labels), matrix.omitted_label_count) == (64, 38)
