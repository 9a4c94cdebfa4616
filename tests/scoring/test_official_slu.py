"""`voxrepro score slu` against counts derived from SLURP's definition of SLU-F1, without any external data.

Each case lists the distance of every matched pair of entities, and the number of unmatched entities. A matched pair
is one true positive, and its distance is added to the false positives and to the false negatives. An unmatched
entity is one false positive or one false negative.
"""

import json
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from voxrepro.cli.commands import app


class EntityCase(NamedTuple):
    reference: list[str]  # each is "type: filler"
    hypothesis: list[str]
    word_distances: list[float]  # word edits / reference words
    char_distances: list[float]  # character edits / characters of the longer filler
    unmatched_count: int
    exact_count: int  # pairs with equal type and filler, for span F1


ENTITY_CASES = {
    "one_word_differs": EntityCase(["time: six am"], ["time: six pm"], [1 / 2], [1 / 6], 0, 0),
    "hypothesis_is_shorter": EntityCase(["place: new york"], ["place: york"], [1 / 2], [4 / 8], 0, 0),
    "word_distance_exceeds_one": EntityCase(["time: six"], ["time: at six or so"], [3 / 1], [9 / 12], 0, 0),
    "disjoint_fillers_still_match": EntityCase(["time: six"], ["time: noon"], [1], [4 / 4], 0, 0),
    "empty_filler_still_matches": EntityCase(["time: six am"], ["time: "], [2 / 2], [6 / 6], 0, 0),
    "transposition_is_two_edits": EntityCase(["person: brian"], ["person: brain"], [1], [2 / 5], 0, 0),
    "distance_counts_code_points": EntityCase(["place: café"], ["place: cafe"], [1], [1 / 4], 0, 0),
    "only_the_reference_is_lowercased": EntityCase(
        ["person: Ann", "place: Rome"], ["person: ann", "place: Rome"], [0, 1], [0, 1 / 4], 0, 1
    ),
    "different_types_never_match": EntityCase(["time: six", "date: may"], ["date: may", "age: six"], [0], [0], 2, 1),
    "repeated_type_matches_the_nearest": EntityCase(["time: six", "time: ten"], ["time: ten"], [0], [0], 1, 1),
    "reference_entity_is_matched_once": EntityCase(["time: six"], ["time: six", "time: six"], [0], [0], 1, 1),
    "duplicates_on_both_sides": EntityCase(["time: six"] * 3, ["time: six"] * 2, [0, 0], [0, 0], 1, 2),
    # "six pm" comes first and takes the only reference entity, so the exact hypothesis is unmatched.
    "matching_is_greedy": EntityCase(["time: six am"], ["time: six pm", "time: six am"], [1 / 2], [1 / 6], 1, 1),
    # "cat" is equally far from both, and takes "bat". That leaves "hat" for the hypothesis "bat".
    "tie_takes_the_first_reference": EntityCase(
        ["item: bat", "item: hat"], ["item: cat", "item: bat"], [1, 1], [1 / 3, 1 / 3], 0, 1
    ),
    # By words, "red car" is nearest to "red bicycle". By characters, it is nearest to "bed cart".
    "words_and_characters_match_independently": EntityCase(
        ["item: bed cart", "item: red bicycle"], ["item: red car"], [1 / 2], [2 / 8], 1, 0
    ),
    "no_hypothesis_entities": EntityCase(["time: six", "date: may"], [], [], [], 2, 0),
    "no_reference_entities": EntityCase([], ["time: six"], [], [], 1, 0),
}


def build_reference(slurp_id, entities, scenario="alarm", action="set", recording_count=1):
    tokens = ["please"]
    spans = []
    for entity_type, filler in (entity.split(": ") for entity in entities):
        spans.append({"type": entity_type, "span": list(range(len(tokens), len(tokens) + len(filler.split())))})
        tokens += filler.split()
    return {
        "slurp_id": slurp_id,
        "sentence": " ".join(tokens),
        "scenario": scenario,
        "action": action,
        "tokens": [{"surface": token, "id": index} for index, token in enumerate(tokens)],
        "entities": spans,
        "recordings": [{"file": f"{slurp_id}-{index}.flac"} for index in range(recording_count)],
    }


def build_prediction(entities, scenario="alarm", action="set", **identifier):
    entities = [dict(zip(("type", "filler"), entity.split(": "), strict=True)) for entity in entities]
    return identifier | {"scenario": scenario, "action": action, "entities": entities}


def run_scorer(directory, references, predictions, *options):
    paths = [directory / "gold.jsonl", directory / "predictions.jsonl"]
    for path, records in zip(paths, (references, predictions), strict=True):
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    arguments = ["score", "slu", "--json", *map(str, paths), *options]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def compute_f1(distances, unmatched_count):
    return 100 * 2 * len(distances) / (2 * len(distances) + 2 * sum(distances) + unmatched_count)


def compute_expected_scores(cases):
    word_distances = [distance for case in cases for distance in case.word_distances]
    char_distances = [distance for case in cases for distance in case.char_distances]
    unmatched_count = sum(case.unmatched_count for case in cases)
    entity_count = sum(len(case.reference) + len(case.hypothesis) for case in cases)
    return {
        "word_f1": compute_f1(word_distances, unmatched_count),
        "char_f1": compute_f1(char_distances, unmatched_count),
        "slu_f1": compute_f1(word_distances + char_distances, 2 * unmatched_count),
        "span_f1": 100 * 2 * sum(case.exact_count for case in cases) / entity_count,
    }


def assert_scores_close(actual, expected):
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("case", ENTITY_CASES.values(), ids=ENTITY_CASES)
def test_entity_scores_of_one_utterance(tmp_path, case):
    prediction = build_prediction(case.hypothesis, file="1-0.flac")
    scores = run_scorer(tmp_path, [build_reference(1, case.reference)], [prediction])
    assert_scores_close(scores, compute_expected_scores([case]))


def test_entity_scores_are_micro_averaged_over_utterances(tmp_path):
    cases = list(ENTITY_CASES.values())
    references = [build_reference(index, case.reference) for index, case in enumerate(cases)]
    predictions = [build_prediction(case.hypothesis, file=f"{index}-0.flac") for index, case in enumerate(cases)]
    assert_scores_close(run_scorer(tmp_path, references, predictions[::-1]), compute_expected_scores(cases))


def test_intent_is_correct_only_if_scenario_and_action_are(tmp_path):
    labels = [("alarm", "set"), ("alarm", "query"), ("alarm", "remove"), ("calendar", "set"), ("music", "play")]
    predictions = [
        build_prediction(["time: six"], *label, file=f"1-{index}.flac") for index, label in enumerate(labels)
    ]
    scores = run_scorer(tmp_path, [build_reference(1, ["time: six"], recording_count=5)], predictions)
    assert_scores_close(scores, {"scenario_accuracy": 60, "action_accuracy": 40, "intent_accuracy": 20, "slu_f1": 100})


@pytest.mark.parametrize(
    ("identifier", "options", "expected"),
    [
        # SLURP's script skips references that have no prediction.
        ({"file": "1-0.flac"}, ["--skip-missing"], {"utterances": 1, "intent_accuracy": 100, "slu_f1": 100}),
        ({"slurp_id": "1"}, ["--skip-missing"], {"utterances": 1, "intent_accuracy": 100, "slu_f1": 100}),
        # By default they are errors: 1 true positive, and 2 + 2 false negatives by recording or 2 by sentence.
        ({"file": "1-0.flac"}, [], {"utterances": 4, "intent_accuracy": 25, "slu_f1": 100 * 2 / (2 + 4)}),
        ({"slurp_id": "1"}, [], {"utterances": 2, "intent_accuracy": 50, "slu_f1": 100 * 2 / (2 + 2)}),
    ],
)
def test_missing_predictions_are_skipped_or_counted_as_errors(tmp_path, identifier, options, expected):
    references = [build_reference(1, ["time: six"], recording_count=3), build_reference(2, ["time: ten", "date: may"])]
    scores = run_scorer(tmp_path, references, [build_prediction(["time: six"], **identifier)], *options)
    assert_scores_close(scores, expected)


def test_prediction_without_a_reference_is_not_scored(tmp_path):
    predictions = [build_prediction(["time: six"], file="1-0.flac"), build_prediction(["date: may"], file="9-0.flac")]
    scores = run_scorer(tmp_path, [build_reference(1, ["time: six"])], predictions)
    assert_scores_close(scores, {"utterances": 1, "slu_f1": 100})
