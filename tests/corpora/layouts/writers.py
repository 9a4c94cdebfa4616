"""Writers that store the same clips in each layout, as that layout's own project does."""

import csv
import gzip
import io
import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

SAMPLE_RATE = 16_000


class Clip(NamedTuple):
    """One utterance, with its 16-bit samples."""

    name: str
    split: str
    speaker: str
    text: str
    samples: np.ndarray

    @property
    def duration(self):
        return len(self.samples) / SAMPLE_RATE


def generate_samples(seed, shape=4000):
    return np.random.default_rng(seed).integers(-3000, 3000, shape, dtype=np.int16)


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_samples(path, samples, sample_rate=SAMPLE_RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate)


def write_csv(path, records, delimiter=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, records[0], delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return write_text(path, buffer.getvalue())


def write_json_lines(path, records):
    write_text(path, "".join(f"{json.dumps(record)}\n" for record in records))
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def group_by_split(clips, names=("train", "dev", "test")):
    groups = defaultdict(list)
    for clip in clips:
        groups[names[["train", "valid", "test"].index(clip.split)]].append(clip)
    return groups.items()


def write_clips(directory, clips):
    for clip in clips:
        write_samples(directory / f"{clip.name}.flac", clip.samples)


def write_sessions(directory, clips):
    """Write each speaker's clips as one recording, and yield each clip with the index of its first sample."""
    for speaker in sorted({clip.speaker for clip in clips}):
        group = [clip for clip in clips if clip.speaker == speaker]
        write_samples(directory / f"{speaker}.wav", np.concatenate([clip.samples for clip in group]))
        yield from zip(group, np.cumsum([0] + [len(clip.samples) for clip in group]).tolist(), strict=False)


def write_kaldi_labels(directory, clips):
    write_text(directory / "text", "".join(f"{clip.name} {clip.text}\n" for clip in clips))
    write_text(directory / "utt2spk", "".join(f"{clip.name} {clip.speaker}\n" for clip in clips))


def write_kaldi(root, clips):
    write_clips(root / "downloads", clips)
    for split, group in group_by_split(clips):
        lines = [f"{clip.name} flac -c -d -s downloads/{clip.name}.flac |\n" for clip in group]
        write_text(root / "data" / split / "wav.scp", "".join(lines))
        write_kaldi_labels(root / "data" / split, group)


def write_kaldi_segments(root, clips):
    for split, group in group_by_split(clips):
        lines = [
            f"{clip.name} {clip.speaker} {start / SAMPLE_RATE} {start / SAMPLE_RATE + clip.duration}\n"
            for clip, start in write_sessions(root, group)
        ]
        speakers = sorted({clip.speaker for clip in group})
        write_text(root / split / "wav.scp", "".join(f"{speaker} {root}/{speaker}.wav\n" for speaker in speakers))
        write_text(root / split / "segments", "".join(lines))
        write_kaldi_labels(root / split, group)


def write_speechbrain_csv(root, clips):
    for split, group in group_by_split(clips):
        records = [
            {"ID": index, "duration": clip.duration, "wav": f"$data_root/{clip.speaker}.wav", "start": start}
            | {"stop": start + len(clip.samples), "spk_id": clip.speaker, "wrd": clip.text}
            for index, (clip, start) in enumerate(write_sessions(root, group))
        ]
        write_csv(root / "save" / f"{split}.csv", records)


def write_speechbrain_json(root, clips):
    write_clips(root / "audio", clips)
    for split, group in group_by_split(clips, ("train", "valid", "test")):
        records = {
            clip.name: {"wav": f"{{data_root}}/{clip.name}.flac", "length": clip.duration}
            | {"spk_id": clip.speaker, "words": clip.text}
            for clip in group
        }
        write_text(root / f"{split}.json", json.dumps(records, indent=2))


def write_nemo(root, clips):
    write_clips(root / "wavs", clips)
    for split, group in group_by_split(clips, ("train", "val", "test")):
        records = [
            {"audio_filepath": f"wavs/{clip.name}.flac", "duration": round(clip.duration, 1)}
            | {"text": clip.text, "speaker": clip.speaker}
            for clip in group
        ]
        write_json_lines(root / f"{split}_manifest.json", records)


def build_recording(name, path, duration, channels=(0,), **fields):
    source = {"type": "file", "channels": channels, "source": path}
    sizes = {"sampling_rate": SAMPLE_RATE, "num_samples": round(duration * SAMPLE_RATE), "duration": duration}
    return {"id": name, "sources": [source], **sizes, "channel_ids": channels, **fields}


def build_supervision(name, recording_id, start, duration, channel=0, **fields):
    return {"id": name, "recording_id": recording_id, "start": start, "duration": duration, "channel": channel} | fields


def build_cut(recording, start, duration, supervisions):
    span = {"start": start, "duration": duration, "channel": 0}
    return {"id": f"cut-{start}", **span, "supervisions": supervisions, "recording": recording, "type": "MonoCut"}


def write_lhotse(root, clips):
    write_clips(root / "download", clips)
    for split, group in group_by_split(clips):
        recordings = [build_recording(clip.name, f"download/{clip.name}.flac", clip.duration) for clip in group]
        supervisions = [
            build_supervision(clip.name, clip.name, 0.0, clip.duration, text=clip.text, speaker=clip.speaker)
            for clip in group
        ]
        write_json_lines(root / f"data/manifests/an4_recordings_{split}.jsonl.gz", recordings)
        write_json_lines(root / f"data/manifests/an4_supervisions_{split}.jsonl.gz", supervisions)


def write_lhotse_cuts(root, clips):
    for split, group in group_by_split(clips):
        cuts = []
        for clip, start in write_sessions(root, group):
            recording = build_recording(
                "r", f"{clip.speaker}.wav", soundfile.info(root / f"{clip.speaker}.wav").duration
            )
            supervision = build_supervision(clip.name, "r", 0, clip.duration, text=clip.text, speaker=clip.speaker)
            cuts.append(build_cut(recording, start / SAMPLE_RATE, clip.duration, [supervision]))
        write_json_lines(root / f"cuts_{split}.jsonl.gz", cuts)


def write_common_voice(root, clips):
    write_clips(root / "en/clips", clips)
    for split, group in [*group_by_split(clips), ("validated", clips)]:
        records = [
            {"client_id": clip.speaker, "path": f"{clip.name}.flac", "sentence_id": "0a1b", "sentence": clip.text}
            | {"up_votes": 2, "down_votes": 0, "age": "", "gender": "", "accents": "", "locale": "en", "segment": ""}
            for clip in group
        ]
        write_csv(root / f"en/{split}.tsv", records, delimiter="\t")


def write_librispeech(root, clips):
    write_text(root / "SPEAKERS.TXT", "; speakers\n")
    for split, group in group_by_split(clips, ("train-clean-100", "dev-clean", "test-clean")):
        lines = defaultdict(str)
        for index, clip in enumerate(group):
            chapter = root / split / clip.speaker / "7" / f"{clip.speaker}-7"
            write_samples(chapter.with_name(f"{chapter.name}-{index:04}.flac"), clip.samples)
            lines[chapter] += f"{chapter.name}-{index:04} {clip.text}\n"
        for chapter, text in lines.items():
            write_text(chapter.with_suffix(".trans.txt"), text)


def write_audiofolder(root, clips):
    for split, group in group_by_split(clips, ("train", "validation", "test")):
        write_clips(root / split, group)
        records = [
            {"file_name": f"{clip.name}.flac", "transcription": clip.text, "speaker_id": clip.speaker} for clip in group
        ]
        write_csv(root / split / "metadata.csv", records)


def write_audiofolder_with_one_listing(root, clips):
    records = []
    for split, group in group_by_split(clips, ("data/train", "data/validation", "data/test")):
        write_clips(root / split, group)
        records += [
            {"file_name": f"{split}/{clip.name}.flac", "text": clip.text, "speaker": clip.speaker} for clip in group
        ]
    write_json_lines(root / "metadata.jsonl", records)


def encode_flac(samples):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, format="FLAC")
    return buffer.getvalue()


def write_parquet_shards(root, clips):
    (root / "data").mkdir(parents=True)
    for split, group in group_by_split(clips, ("train", "validation", "test")):
        for index in range(2):
            records = [
                {"audio": {"bytes": encode_flac(clip.samples), "path": f"{clip.name}.flac"}}
                | {"text": clip.text, "speaker_id": clip.speaker}
                for clip in group[index::2]
            ]
            pq.write_table(pa.Table.from_pylist(records), root / f"data/{split}-{index:05}-of-00002.parquet")


def write_split_tables(root, clips):
    write_clips(root / "audio", clips)
    for split, group in group_by_split(clips):
        records = [{"audio": f"audio/{clip.name}.flac", "text": clip.text, "speaker": clip.speaker} for clip in group]
        write_csv(root / f"{split}.csv", records)


def write_transcript_files(root, clips):
    for split, group in group_by_split(clips):
        for clip in group:
            write_clips(root / split / clip.speaker, [clip])
            write_text(root / split / clip.speaker / f"{clip.name}.{'lab' if split == 'dev' else 'txt'}", clip.text)


# Each writer's format, and a path in its output that is one split.
WRITERS = {
    write_kaldi: ("kaldi", "data/train/wav.scp"),
    write_kaldi_segments: ("kaldi", "train"),
    write_speechbrain_csv: ("speechbrain", "save/train.csv"),
    write_speechbrain_json: ("speechbrain", "train.json"),
    write_nemo: ("nemo", "train_manifest.json"),
    write_lhotse: ("lhotse", "data/manifests/an4_recordings_train.jsonl.gz"),
    write_lhotse_cuts: ("lhotse", "cuts_train.jsonl.gz"),
    write_common_voice: ("common_voice", "en/train.tsv"),
    write_librispeech: ("librispeech", "train-clean-100"),
    write_audiofolder: ("huggingface", "train"),
    write_audiofolder_with_one_listing: ("huggingface", None),
    write_parquet_shards: ("huggingface", None),
    write_split_tables: ("split_tables", None),
    write_transcript_files: ("transcript_files", "train"),
}
