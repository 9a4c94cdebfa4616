"""The model card, as huggingface_hub and a Markdown parser read it."""

from dataclasses import replace

import pytest
from huggingface_hub import ModelCard, constants
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from voxrepro.data.generated_speech import VoiceLicenses
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.evaluation.model_card import CardContent, render_card
from voxrepro.evaluation.model_card.sources import (
    Source,
    apply_stated_licenses,
    combine_licenses,
    describe_corpus,
    describe_model,
    describe_voices,
)
from voxrepro.utils.atomic import write_file_atomically

UTTERANCE = Utterance(
    "secret-1",
    "secret.wav",
    speaker="secret",
    text="secret",
    intent="order",
    entities=(Entity("drink", "secret"),),
    seconds=1800,
)
CONTENT = CardContent(
    name="no",  # false in YAML 1.1
    input_type="audio",
    target="semantics",
    splits={"train": [UTTERANCE] * 3, "valid": [UTTERANCE], "test": [UTTERANCE]},
    metrics={"corpus": "secret", "exact_match": 80.0, "exact_match_valid": 75.5, "exact_match_kitchen": 60.0},
    headline_metrics=["exact_match"],
    sources=[
        describe_corpus("corpus", "slurp", "/secret/slurp", "audio"),
        Source("base_model", "openai/whisper-base", "apache-2.0", "openai/whisper-base"),
    ],
    test_labels=["kitchen"],
    commit="1a2b3c",
)


def list_tokens(markdown):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    return [child for token in tokens for child in [token, *(token.children or [])]]


def test_card_has_the_hubs_metadata_and_no_private_text():
    card = ModelCard(render_card(CONTENT))
    assert (card.data.pipeline_tag, card.data.license) == ("audio-classification", "cc-by-nc-4.0")
    assert (card.data.model_name, card.data.base_model) == ("no", ["openai/whisper-base"])
    results = [(item.dataset_name, item.dataset_split, item.metric_value) for item in card.data.eval_results]
    assert results == [("SLURP", "validation", 75.5), ("SLURP", "test", 80.0)]
    for text in ("| train | 3 | 1 | 1.50 |", "| `kitchen` | 60.00 |", "| `drink` | 3 |", "commit 1a2b3c"):
        assert text in card.text
    assert "secret" not in card.content
    assert "generated speech" not in card.text
    assert "generated speech" in render_card(replace(CONTENT, is_generated=True))


@settings(max_examples=15, derandomize=True, deadline=None)
@example("x\n---\nlicense: mit\n# <img src=x> `[a](b)` | *c*")
@given(st.text("a`|<>[]()*\\\n\u2028\"':#-", min_size=1).filter(str.strip))
def test_labels_and_licenses_stay_text(text):
    def render_text(value):
        splits = {"train": [replace(UTTERANCE, intent=value)]}
        sources = [Source("corpus", "data", value)]
        return ModelCard(render_card(replace(CONTENT, splits=splits, sources=sources, license=value)))

    card = render_text(text)
    assert card.data.license == "other"
    assert card.data["voxrepro_sources"] == [{"role": "corpus", "name": "data", "license": text}]
    expected_types = [token.type for token in list_tokens(render_text("plain").text)]
    assert [token.type for token in list_tokens(card.text)] == expected_types
    code_spans = [token.content.split() for token in list_tokens(card.text) if token.type == "code_inline"]
    assert code_spans.count(text.split()) >= 3  # the intent, and the two licenses


@pytest.mark.parametrize(
    ("format_name", "origin", "input_type", "expected"),
    [
        ("slurp", "download", "text", "cc-by-4.0"),
        ("timit", "/data/TIMIT", "audio", "other"),
        ("timit", "sample", "audio", "apache-2.0"),
        ("noise", "download", "audio", "apache-2.0"),
        ("noise", "/data/kitchen", "audio", None),
        ("table", "orders.csv", "audio", None),
    ],
)
def test_most_restrictive_license_is_the_cards_unless_one_is_unknown(format_name, origin, input_type, expected):
    corpus = describe_corpus("corpus", format_name, origin, input_type)
    assert combine_licenses([corpus, Source("base_model", "model", "mit")]) == expected


def test_stated_license_does_not_replace_a_published_one():
    sources = [describe_corpus("corpus", name, "path", "audio") for name in ("table", "kaldi", "slurp")]
    stated = apply_stated_licenses(sources, {"corpus": "CC BY 4.0"})
    assert [source.license for source in stated] == ["CC BY 4.0", "cc-by-nc-4.0"]
    assert combine_licenses(stated[:1]) == "cc-by-4.0"


def test_base_models_license_is_read_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    commit = "a" * 40
    write_file_atomically(tmp_path / f"models--lab--net/snapshots/{commit}/README.md", "---\nlicense: gpl-3.0\n---\n")
    assert describe_model("base", f"lab/net@{commit}", tmp_path) == [Source("base", "lab/net", "gpl-3.0", "lab/net")]
    assert describe_model("base", "moved/secret", tmp_path) == [Source("base", "a local model", "not stated")]


def test_fine_tuned_model_inherits_its_parents_sources(tmp_path):
    write_file_atomically(tmp_path / "secret/MODEL_CARD.md", render_card(CONTENT))
    assert describe_model("start", "secret", tmp_path) == [
        Source("start", "a local model", "cc-by-nc-4.0"),
        Source("start: corpus", "SLURP", "cc-by-nc-4.0"),
        Source("start: base_model", "openai/whisper-base", "apache-2.0"),
    ]


def test_card_of_a_model_from_sentences_has_its_voices_and_labels_its_scores():
    voices = describe_voices(VoiceLicenses(licenses={"ann": "public domain", "bob": "CC BY 4.0"}))
    card = ModelCard(render_card(replace(CONTENT, sources=voices, is_generated=True, is_from_sentences=True)))
    assert "tested on generated speech" in card.text
    assert {"role": "voice", "name": "ann", "license": "public domain"} in card.data.voxrepro_sources
    assert card.data.license == "cc-by-4.0"  # neither that of the synthesizers nor "other"
