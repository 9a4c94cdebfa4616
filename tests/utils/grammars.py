"""Grammars for tests: one as Home Assistant's users write them, and random ones."""

import json

from hypothesis import strategies as st

from voxrepro.corpora.sentences import build_sentence_graph

HOME_GRAMMAR = """\
language: en
skip_words: [please]
intents:
  TurnOn:
    data:
      - sentences: ["<turn> on [the] {name}"]
        requires_context: {domain: light}
      - sentences: ["light[s] on"]
        slots: {domain: light, name: all}
  SetHeat:
    data:
      - sentences: ["heat (to {degrees:level}[°];[in {room}])"]
        lists:
          room:
            values: [{in: "(lounge|living room)", out: living_room}, "bed[room]"]
  Dim:
    data:
      - sentences: ["dim {name} to {0..50,25:level}[%]", "dim by twenty one"]
        slots: {level: 21}
        excludes_context: {domain: [light]}
expansion_rules:
  turn: "(turn|switch)"
lists:
  name:
    values:
      - {in: Mr. Lamp, out: lamp, context: {domain: light}}
      - {in: TV, context: {domain: media_player}}
  degrees:
    range: {from: -1, to: 1, fractions: halves, multiplier: 2}
  song:
    wildcard: true
"""
_LISTS = {
    "color": {"values": ["red", "dark blue", {"in": "(lime|green)", "out": "green"}]},
    "size": {"values": ["big", "bigger"]},
}
_TEMPLATES = st.recursive(
    st.sampled_from(["go", "up", "lamp[s]", "re(set|do)", "{color}", "{size:amount}", "<rule>"]),
    lambda templates: st.one_of(
        st.builds("{} {}".format, templates, templates),
        st.builds("({}|{})".format, templates, templates),
        st.builds("({};{})".format, templates, templates),
        st.builds("{} [{}]".format, templates, templates),
    ),
    max_leaves=4,
)


def build_document(*templates, **sections):
    """Return a HassIL document with an intent for each template."""
    intents = {f"Intent{index}": {"data": [{"sentences": [template]}]} for index, template in enumerate(templates)}
    return {"language": "en", "intents": intents, "lists": _LISTS, "expansion_rules": {"rule": "[a] fan"}} | sections


def build_graph(directory, document):
    """Return the graph of `document`, which is YAML or its values."""
    path = directory / "sentences.yaml"
    path.write_text(document if isinstance(document, str) else json.dumps(document, indent=1), encoding="utf-8")
    return build_sentence_graph([path])


DOCUMENTS = st.lists(_TEMPLATES, min_size=1, max_size=2).map(lambda templates: build_document(*templates))
