"""The content of the HTML report."""

import base64
import io
import math
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from stages.report import locate_recordings
from tests.evaluation.helpers import build_results, build_split, render_results
from tests.utils.audio import generate_sine_wave
from voxrepro.data.audio import write_audio
from voxrepro.data.corpus_facts import CorpusFacts
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.evaluation.audit.findings import Finding
from voxrepro.evaluation.report.recordings import Recordings
from voxrepro.workspace.params import CorpusEntry


class ParsedPage(HTMLParser):
    """The tags, URLs and whitespace-normalized text of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.urls = []
        self.words = []
        self.feed(html)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href") and value[0] != "#"]

    def handle_data(self, data):
        self.words += data.split()


def render_page(results, **context_fields):
    return ParsedPage(render_results(results, **context_fields))


def build_semantics(intent, *fillers):
    return Semantics(intent, tuple(Entity("size", filler) for filler in fillers))


def test_report_has_scores_breakdowns_and_errors_by_confidence():
    reference = build_semantics("order", "small")
    pairs = [
        (Utterance(utterance_id, speaker=speaker, **reference._asdict()), prediction)
        for utterance_id, speaker, prediction in [
            ("correct.wav", "first", reference),
            ("unreadable.wav", "second", None),
            ("unsure.wav", "second", build_semantics("pay", "big", "x")),
            ("confident.wav", "first", build_semantics("order")),
        ]
    ]
    confidences = {"correct.wav": 1.0, "confident.wav": 0.9, "unsure.wav": 0.2}
    epoch = {"lr": 1e-3, "train/loss": 2.0, "valid/loss": math.nan, "valid/exact_match": 0.0}
    page = render_page(
        build_results(pairs, confidences=confidences, valid=build_split(pairs[:1])),
        commit="1a2b3c4d5e6f",
        history={"hardware": "CPU", "software": "torch 2", "best_epoch": 1, "kept_epochs": [1], "epochs": [epoch]},
        train_utterances=[Utterance("t", seconds=30, **reference._asdict())] * 2 + [Utterance("u", intent="cancel")],
    )
    assert "commit 1a2b3c4d5e6f" in page.text
    assert "exact_match 25.00 0.0 to 100.0 100.00" in page.text
    assert (
        "train test precision recall f1 exact_match order 2 4 100.00 50.00 66.67 25.00 pay 0 0 0.00 0.00 cancel 1"
        in page.text
    )
    assert "size 2 4 33.33 25.00 28.57" in page.text  # 1 true positive, 3 false negatives, 2 false positives
    assert "*** order pay order 1 2 1" in page.text  # the matrix
    assert page.text.index("second 2") < page.text.index("first 2 66.67 100.00 50.00")
    assert "train 3 1.0" in page.text
    assert page.tags.count("polyline") == 4
    assert page.text.index("confident.wav") < page.text.index("unsure.wav") < page.text.index("unreadable.wav")
    assert "correct.wav" not in page.text
    assert "generated" not in page.text


def test_confusions_are_sorted_by_frequency():
    page = render_page(build_results([(Utterance("a", phones="p a m a m a s"), "b a n a n a")], "phones"))
    assert "Reference Prediction Count m n 2 p b 1 s *** 1" in page.text


def test_corpus_without_slots_has_no_slot_scores():
    page = render_page(build_results([(Utterance("a", intent="order"), Semantics("order"))]), is_generated=True)
    assert "intent_accuracy 100.00" in page.text
    assert "_f1" not in page.text
    assert "generated sample" in page.text


def test_recordings_are_linked_unless_embedding_is_enabled(tmp_path):
    write_audio(tmp_path / "a #1.wav", np.concatenate([generate_sine_wave(300, 1), generate_sine_wave(1000, 1)]))
    utterances = [
        Utterance("a", "a #1.wav", start=1, end=2, intent="order"),
        Utterance("b", "javascript:missing.wav", intent="order"),
        Utterance("c", "words.parquet#column=audio&row=3", intent="order"),
    ]
    results = build_results([(utterance, Semantics("pay")) for utterance in utterances])
    links = render_page(results, recordings=Recordings(tmp_path, tmp_path / "results/coffee")).urls
    assert links == ["../../a%20%231.wav#t=1.000,2.000", "../../javascript%3Amissing.wav"]

    url, link = render_page(results, recordings=Recordings(tmp_path, tmp_path, embeds_audio=True)).urls
    waveform, sample_rate = soundfile.read(io.BytesIO(base64.b64decode(url.removeprefix("data:audio/mpeg;base64,"))))
    assert round(len(waveform) / sample_rate) == 1
    assert np.abs(np.fft.rfft(waveform, sample_rate)).argmax() == 1000
    assert link == "javascript%3Amissing.wav"


@pytest.mark.parametrize(
    ("source", "is_licensed", "embed_audio", "expected"),
    [
        ("orders.csv", False, False, False),
        ("orders.csv", False, True, True),
        ("/corpora/timit", True, True, False),
        ("download", False, False, True),
        ("sample", True, False, True),
    ],
)
def test_users_recordings_are_embedded_only_on_request(source, is_licensed, embed_audio, expected):
    facts = CorpusFacts(may_embed_audio=True, is_licensed=is_licensed)
    recipe = SimpleNamespace(
        corpus=SimpleNamespace(entry=CorpusEntry(format="table", source=source), facts=facts, audio_directory=Path()),
        settings=SimpleNamespace(report=SimpleNamespace(embed_audio=embed_audio)),
        workspace=SimpleNamespace(root=Path(), main_root=Path()),
        report_path=Path("results/coffee/report.html"),
    )
    assert locate_recordings(recipe).embeds_audio == expected


def test_suspect_labels_are_listed_with_their_notes_and_recordings(tmp_path):
    fields = {"split": "train", "kind": "intent", "label": "pay", "text": ""}
    findings = [
        Finding(id="a", proposed="order", score=7.5, notes=["<b>odd</b>"], alignment=[("pay", "order")], **fields),
        Finding(id="b", proposed="pay", score=0.1, **fields),
    ]
    page = render_page(
        build_results([(Utterance("c", intent="pay"), Semantics("pay"))]),
        findings=findings,
        train_utterances=[Utterance(name, f"{name}.wav", intent="pay") for name in "ab"],
        recordings=Recordings(tmp_path, tmp_path),
    )
    assert "score 7.50 · a · train · <b>odd</b> recording pay order" in page.text
    assert page.urls == ["a.wav"]
