"""SpeechBrain's, NeMo's and lhotse's manifests, and Hugging Face's Parquet files."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpora.layouts.writers import (
    build_cut,
    build_recording,
    build_supervision,
    encode_flac,
    generate_samples,
    write_csv,
    write_json_lines,
    write_samples,
    write_text,
)
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.semantics import Entity
from voxrepro.utils.errors import UserError


def read_utterances(path):
    return read_corpus([path], "audio", default_split="test")["test"]


def get_spans(path):
    return [(utterance.start, utterance.end, utterance.channel) for utterance in read_utterances(path)]


def test_speechbrain_counts_samples_at_the_rate_of_the_file(tmp_path):
    write_samples(tmp_path / "a.wav", generate_samples(0, (24_000, 2)), sample_rate=8000)
    # As in the recipe for VoxCeleb, `duration` is that of the file.
    lines = ["ID,duration,wav,start,stop,channel,wrd", "u,3,a.wav,4000,12000,B,x", "v,3,a.wav,16000,16000,A,y"]
    assert get_spans(write_text(tmp_path / "a.csv", "\n".join(lines))) == [(0.5, 1.5, 1), (2, None, 0)]
    record = {"wav": {"file": "{data_root}/a.wav", "start": 8000, "stop": 16000}, "wrd": "x", "phn": "eh k s"}
    [utterance] = read_utterances(write_text(tmp_path / "a.json", json.dumps({"u": record})))
    assert (utterance.id, utterance.start, utterance.end, utterance.phones) == ("u", 1, 2, "eh k s")


def test_speechbrain_reads_the_rate_of_compressed_sphere_and_never_guesses_one(tmp_path):
    header = "NIST_1A\nsample_rate -i 8000\nsample_count -i 80000\nsample_coding -s21 ulaw,embedded-shorten"
    write_text(tmp_path / "a.sph", header)
    write_text(tmp_path / "a.m4a", "unknown")
    assert get_spans(write_text(tmp_path / "a.csv", "ID,wav,start,stop,wrd\nu,a.sph,8000,16000,x")) == [(1, 2, None)]
    with pytest.raises(UserError, match=r"a.csv, row 2: .* sample rate"):
        get_spans(write_text(tmp_path / "a.csv", "ID,wav,start,stop,wrd\nu,a.m4a,8000,16000,x"))


def test_times_that_agree_with_the_duration_are_seconds(tmp_path):
    assert get_spans(write_text(tmp_path / "a.csv", "id,duration,wav,start,stop,wrd\nu,2,a.wav,1,3,x")) == [
        (1, 3, None)
    ]


@pytest.mark.parametrize(
    ("semantics", "intent", "entities"),
    [
        (
            "{'scenario': 'alarm'| 'action': 'set'| 'entities': [{'type': 'time'| 'filler': 'six'}| "
            "{'type': 'time'| 'filler': \"ten o'clock\"}| {'type': 'date'| 'filler': 'today'}]}",
            "alarm_set",
            [("time", "six"), ("time", "ten o'clock"), ("date", "today")],
        ),
        ("{'intent': 'SetTimer'| 'slots': {'hours': 0| 'minutes': 6}}", "SetTimer", [("hours", "0"), ("minutes", "6")]),
        (
            '{"action:" "activate"| "object": "lamp"| "location": "none"}',
            "activate_lamp_none",
            [("action", "activate"), ("location", "none"), ("object", "lamp")],
        ),
    ],
)
def test_speechbrain_semantics_become_an_intent_and_slots(tmp_path, semantics, intent, entities):
    record = {"ID": 0, "wav": "a.wav", "wav_opts": "", "semantics": semantics, "transcript": "six and ten o'clock"}
    [utterance] = read_utterances(write_csv(tmp_path / "a.csv", [record]))
    assert (utterance.text, utterance.intent) == ("six and ten o'clock", intent)
    assert list(utterance.entities) == [Entity(*entity) for entity in entities]


def test_nemo_offset_and_duration_delimit_a_segment(tmp_path):
    entries = [("a", {}), ("a", {"offset": 4}), ("b", {"offset": 2, "duration": 0})]
    records = [{"audio_filepath": f"{name}.wav", "duration": 1.5, "text": "x", **fields} for name, fields in entries]
    expected = [(0, 1.5, None), (4, 5.5, None), (2, None, None)]
    assert get_spans(write_json_lines(tmp_path / "a.json", records)) == expected


def test_lhotse_supervisions_are_relative_to_their_cut_and_read_once(tmp_path):
    recording = build_recording("r", "a.wav", 60, channels=[0, 1], transforms=[{"name": "Resample"}])
    perturbed = build_recording("r_sp0.9", "a.wav", 66, transforms=[{"name": "Speed"}])
    cuts = [
        build_cut(recording, 10, 5, [build_supervision("u", "r", 4, 2, channel=1, text="x")]),
        build_cut(recording, 15, 5, [build_supervision("u", "r", -1, 2, channel=1, text="x")]),
        build_cut(recording, 20, 5, [build_supervision("v", "r", 0, 2, channel=[0, 1], text="y")]),
        build_cut(perturbed, 11, 5, [build_supervision("u_sp0.9", "r_sp0.9", 4, 2, text="x")]),
    ]
    assert get_spans(write_json_lines(tmp_path / "a.jsonl", cuts)) == [(14, 16, 1), (20, 22, None)]
    with pytest.raises(UserError, match=r"a.jsonl.gz, line 1: .*transform Speed would change the audio.* Save"):
        get_spans(write_json_lines(tmp_path / "a.jsonl.gz", cuts[-1:]))


def test_truncated_lhotse_manifest_is_refused(tmp_path):
    cut = build_cut(build_recording("r", "a.wav", 9), 0, 9, [build_supervision("u", "r", 0, 2, text="x")])
    path = write_json_lines(tmp_path / "cuts.jsonl.gz", [cut] * 3)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(UserError, match=r"cuts.jsonl.gz is truncated.* Copy"):
        read_utterances(path)


def test_class_labels_in_shards_become_their_names(tmp_path):
    features = {"label": {"names": ["down", "up"], "_type": "ClassLabel"}}
    for index, split in enumerate(["test", "train"]):
        records = [
            {"audio": {"bytes": encode_flac(generate_samples([index, seed])), "path": None}, "label": 1 - index}
            for seed in range(4)
        ]
        table = pa.Table.from_pylist(records, metadata={"huggingface": json.dumps({"info": {"features": features}})})
        pq.write_table(table, tmp_path / f"{split}-00000-of-00001.parquet")
    splits = read_corpus([tmp_path], "audio")
    assert {utterance.intent for utterance in splits["test"]} == {"up"}
    assert {utterance.intent for utterance in splits["train"]} == {"down"}


SUPERVISION = json.dumps(build_supervision("u", "r", 0, 1))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "ID,wav,wrd\nu,$data_root/absent.wav,x", r"a.csv, row 2: .* no directory near the manifest\. Move"),
        ("a.csv", "ID,wav,start,stop,wrd\nu,a.wav,0.5,2,x", r"a.csv, row 2: .*'0.5'.* counts samples"),
        ("a.csv", "ID,wav,wav_opts,wrd\nu,a.wav,start:8 stop:90,x", r"a.csv, row 2: .*'wav_opts'.* Move"),
        ("a.csv", "ID,wav,semantics\nu,a.wav,{'topic': 1}", r"a.csv, row 2: .*'semantics'.* Write a dict"),
        ("a.json", '{"u": {"wav": "a.wav"},\n"v": {"wav": }}', r"a.json, line 2 is not valid JSON .* Generate"),
        ("a.json", '{"u": {"wav": "a.wav"},\n\n"v": 3}', r'a.json, line 3: "v" is not an object\. Write'),
        ("a.json", '{"audio_filepath": "a.wav", "text": "x"}\n{"audio_filepath"', r"a.json, line 2: "),
        ("supervisions.jsonl", SUPERVISION, r"line 1: the recording 'r' is not in recordings.jsonl\. Add"),
        ("cuts.jsonl", '{"id": "c", "tracks": [{"supervisions": []}], "type": "MixedCut"}', r"line 1: this MixedCut"),
    ],
)
def test_malformed_manifest_is_named_with_its_line(tmp_path, name, text, message):
    write_text(tmp_path / "recordings.jsonl", "")
    with pytest.raises(UserError, match=message):
        read_utterances(write_text(tmp_path / name, text))
