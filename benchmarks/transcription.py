"""Compare a tuned Whisper with its export: python -m benchmarks.transcription MODEL_DIRECTORY TABLE

voxrepro, transformers and, if it is installed, faster-whisper transcribe the table's test split greedily, on one CPU
thread. The CPU times exclude loading.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers

from voxrepro.corpora.reading import read_corpus
from voxrepro.data.audio import SAMPLE_RATE, Waveform
from voxrepro.inference.pretrained import GREEDY_CONFIG
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.device import tune_process
from voxrepro.nn.model_io import ModelBundle, load_model
from voxrepro.nn.transformers_export import export_model
from voxrepro.scoring.transcript_task import score_transcripts

type Transcriber = Callable[[Sequence[Waveform]], list[str]]


def measure_transcription(
    bundle: ModelBundle, waveforms: Sequence[Waveform], systems: Sequence[str]
) -> dict[str, tuple[list[str], float]]:
    """Return the transcripts and the CPU seconds of each of `systems`."""
    tune_process()
    torch.set_num_threads(1)
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        export_model(bundle, Path(directory, "transformers"))
        for system in systems:
            transcribe = _load_transcriber(system, bundle, Path(directory))
            start_time = time.process_time()
            results[system] = transcribe(waveforms), time.process_time() - start_time
    return results


def list_faster_whisper_systems() -> list[str]:
    return ["faster_whisper_float32", "faster_whisper_int8"] if find_spec("faster_whisper") else []


def _load_transcriber(system: str, bundle: ModelBundle, directory: Path) -> Transcriber:
    export_directory = str(directory / "transformers")
    if system == "voxrepro":
        recognizer = Recognizer(bundle, GREEDY_CONFIG, "cpu")
        return lambda waveforms: [str(result.output) for [result] in recognizer.recognize_waveforms(waveforms)]
    if system == "transformers":
        pipeline: Any = transformers.pipeline("automatic-speech-recognition", export_directory, device="cpu")
        return lambda waveforms: [pipeline(waveform, num_beams=1)["text"].strip() for waveform in waveforms]
    compute_type = system.rpartition("_")[2]
    transcribe = load_faster_whisper(
        Path(export_directory), directory / system, compute_type, bundle.tokenizer.language, 1
    )
    return lambda waveforms: list(map(transcribe, waveforms))


def load_faster_whisper(
    source_directory: Path, output_directory: Path, compute_type: str, language: str | None, thread_count: int
) -> Callable[[Waveform], str]:
    """Convert the transformers model in `source_directory`, and return its greedy transcription function."""
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    converter = TransformersConverter(str(source_directory), copy_files=["tokenizer.json", "preprocessor_config.json"])
    model = WhisperModel(
        converter.convert(str(output_directory)), "cpu", compute_type=compute_type, cpu_threads=thread_count
    )
    options = {"language": language, "beam_size": 1, "temperature": 0, "without_timestamps": True}
    return lambda waveform: "".join(segment.text for segment in model.transcribe(waveform, **options)[0]).strip()


def main() -> None:
    model_directory, table = map(Path, sys.argv[1:])
    utterances = read_corpus([table], "audio")["test"]
    waveforms = [utterance.read_waveform(table.parent) for utterance in utterances]
    systems = ["voxrepro", "transformers", *list_faster_whisper_systems()]
    results = measure_transcription(load_model(model_directory), waveforms, systems)
    print(f"{len(waveforms)} clips, {sum(map(len, waveforms)) / SAMPLE_RATE:.0f} s")
    for system, (transcripts, seconds) in results.items():
        pairs = [(utterance.text, text) for utterance, text in zip(utterances, transcripts, strict=True)]
        wer = score_transcripts(pairs, normalize=True)["wer"]
        equal_count = sum(map(str.__eq__, transcripts, results["voxrepro"][0]))
        print(f"{system:22}  WER {wer:5.2f}  {seconds:6.1f} CPU s  {equal_count} transcripts equal voxrepro's")


if __name__ == "__main__":
    main()
