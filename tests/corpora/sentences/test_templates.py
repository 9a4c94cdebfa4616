"""HassIL's templates, against the library's own enumeration and recognition."""

import random
import re

import pytest
from hassil import Intents, recognize_all
from hassil.sample import sample_intents
from hypothesis import given, settings

from tests.utils.grammars import DOCUMENTS, HOME_GRAMMAR, build_document, build_graph
from voxrepro import UserError
from voxrepro.corpora import detect_format
from voxrepro.corpora.check import check_corpus
from voxrepro.corpora.sentence_sources import is_sentence_source, read_sentence_graph
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.data.sentence_sampling import sample_covering_sentences, sample_sentences


def create_semantics(intent, **slots):
    return Semantics(intent, tuple(Entity(*slot) for slot in slots.items()))


@settings(max_examples=30)
@given(DOCUMENTS)
def test_sentences_and_their_semantics_are_those_of_hassil(tmp_path_factory, document):
    graph = build_graph(tmp_path_factory.mktemp("grammar"), document)
    intents = Intents.from_dict(document)
    expected = {" ".join(text.split()) for _, text in sample_intents(intents)}
    samples = sample_covering_sentences(graph, 10, random.Random(0))
    assert set(samples) <= expected
    assert {word for text in samples for word in text.split()} >= {"go", "up"} & set(" ".join(expected).split())
    assert all(map(graph.parse_sentence, expected))
    for text in samples:
        results = recognize_all(text, intents)
        parses = [
            (result.intent.name, [(slot.name, slot.value) for slot in result.entities_list]) for result in results
        ]
        intent, entities = graph.parse_sentence(text)
        assert (intent, list(entities)) in parses
        for other_text in (f"{text} go", text.partition(" ")[2], text.replace(" ", "", 1)):
            assert bool(graph.parse_sentence(other_text)) == (other_text in expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Please switch on Mr Lamp.", create_semantics("TurnOn", name="lamp")),
        ("turn on the TV", None),
        ("lights on, please", create_semantics("TurnOn", domain="light", name="all")),
        ("heat in living-room to 0.5°", create_semantics("SetHeat", room="living_room", level="1")),
        ("heat to -1 in bedroom", create_semantics("SetHeat", level="-2", room="bedroom")),
        ("heat to 2", None),
        ("dim tv to twenty five", create_semantics("Dim", name="TV", level="25")),
        ("dim tv to 50%", create_semantics("Dim", name="TV", level="50")),
        ("dim tv to 30", None),
        ("dim Mr Lamp to 50", None),
        ("dim by 21", create_semantics("Dim", level="21")),
        ("please", None),
    ],
)
def test_home_assistant_grammar_gives_its_slots(tmp_path, text, expected):
    assert build_graph(tmp_path, HOME_GRAMMAR).parse_sentence(text) == expected


@pytest.mark.parametrize(
    ("old", "new", "line_number", "cause"),
    [
        ("[the] {name}", "[the {name}", 6, "lacks a closing ']'"),
        ("(turn|switch)", "(turn|switch]", 22, "has a ']' where ')' is expected"),
        ("(turn|switch)", "<turn> it", 22, "<turn> refers to itself"),
        ("<turn> on", "<trun> on", 6, "Did you mean 'turn'?"),
        ("in {room}", "in {area}", 12, "Home Assistant fills it"),
        ("light[s] on", "play {song}", 31, "is a wildcard"),
        ('["light[s] on"]', "[[the] light]", 8, "invalid YAML"),
        ('["light[s] on"]', "light on", 8, "is not a list"),
        ("light[s] on", "[?]", 8, "has no words"),
        ("slots: {level", "slot: {level", 19, "Did you mean 'slots'?"),
        ("        slots: {domain", "    slots: {domain", 9, "'slots' is unknown in 'TurnOn'"),
        ("  Dim:", "Dim:", 17, "'Dim' is outside 'intents'"),
        ("out: lamp", "output: lamp", 26, "'output' is unknown in 'values'"),
        ("to: 1,", "to: one,", 29, "Give a number"),
        ("to: 1,", "to: 1000000000,", 29, "has over 20,000 numbers"),
        ("from: -1", "from: 5", 29, "is empty"),
        ("  Dim:", "  TurnOn:", 16, "is repeated"),
        ("  Dim:", "  Dim: &dim\n    <<: [*dim]", 17, "refers to a mapping that contains it"),
        ("language: en", "language: ja", 1, "without spaces"),
        ("light[s] on", "(a;b;c;d;e;f;g;h;i;j;k)", 8, "over 10 parts"),
    ],
)
def test_mistake_is_named_with_its_line(tmp_path, old, new, line_number, cause):
    with pytest.raises(UserError, match=rf"sentences.yaml, line {line_number}: .*{re.escape(cause)}"):
        build_graph(tmp_path, HOME_GRAMMAR.replace(old, new))


def test_billion_sentences_have_a_small_graph_and_a_sample_of_the_requested_size(tmp_path):
    lists = {f"slot{index}": {"values": [f"{letter}{index}" for letter in "abcdefghij"]} for index in range(9)}
    graph = build_graph(tmp_path, build_document(" ".join(f"{{{name}}}" for name in lists), lists=lists))
    assert sum(map(len, graph.nodes)) < 300
    samples = sample_covering_sentences(graph, 15, random.Random(0))
    assert len(samples) == 15
    assert len({entity for text in samples for entity in graph.parse_sentence(text).entities}) == 90


def test_sample_grows_to_cover_every_value_but_not_every_number(tmp_path):
    names = [f"name{index}" for index in range(40)]
    graph = build_graph(
        tmp_path, build_document("call {name}", "dial {0..999:number}", lists={"name": {"values": names}})
    )
    samples = sample_covering_sentences(graph, 10, random.Random(0))
    assert {f"call {name}" for name in names} < set(samples)
    assert len(samples) <= 42


def test_selected_sentences_have_exactly_the_semantics(tmp_path):
    graph = build_graph(tmp_path, HOME_GRAMMAR)
    selected = graph.select_sentences(create_semantics("Dim", level="21"))
    assert {text.replace("please", "").strip() for text in sample_sentences(selected, 9, random.Random(0))} == {
        "dim by twenty one"
    }
    for text in sample_sentences(graph, 30, random.Random(0)):
        selected = graph.select_sentences(semantics := graph.parse_sentence(text))
        assert selected.parse_sentence(text) == semantics
        for other_text in sample_sentences(selected, 5, random.Random(0)):
            assert sorted(graph.parse_sentence(other_text).entities) == sorted(semantics.entities)
    assert graph.select_sentences(create_semantics("Dim", name="TV")) is None


def test_files_of_a_directory_share_their_lists_and_rules(tmp_path):
    head, separator, tail = HOME_GRAMMAR.partition("expansion_rules:")
    (tmp_path / "intents.yaml").write_text(head, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "_common.yaml").write_text(separator + tail)
    assert detect_format(tmp_path) == "hassil"
    assert check_corpus(tmp_path)["intents"].keys() == {"TurnOn", "SetHeat", "Dim"}


def test_check_accepts_fillers_that_are_not_in_their_sentences(tmp_path):
    (path := tmp_path / "sentences.yaml").write_text(HOME_GRAMMAR)
    report = check_corpus(path)
    assert (report["usable"], report["problems"]) == (True, [])


def test_slot_of_a_table_takes_every_filler_of_its_type(tmp_path):
    (path := tmp_path / "sentences.csv").write_text(
        "text,intent,slot.room,slot.mode\nLight the [room : den]!,light,,\nheat the living room,heat,living room,eco\n"
    )
    assert is_sentence_source("table", path, {})
    graph = read_sentence_graph([("table", path)], {}, None)
    assert graph.parse_sentence("light the living room") == create_semantics("light", room="living room")
    assert graph.parse_sentence("heat the den") == create_semantics("heat", room="den", mode="eco")
    assert graph.parse_sentence("heat den") is None


def test_table_with_an_unrecognized_column_of_recordings_is_not_spoken(tmp_path):
    (path := tmp_path / "sentences.csv").write_text("take,text,intent\n1.wav,stop,stop\n")
    assert not is_sentence_source("table", path, {})
