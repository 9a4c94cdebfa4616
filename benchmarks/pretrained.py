"""Compare `voxrepro evaluate` with transformers' pipeline: python -m benchmarks.pretrained MODEL TABLE LANGUAGE

Both transcribe the table's test split greedily, in fp32 on the CPU. The CPU time is that of the whole process.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from voxrepro.scoring.transcript_task import score_transcripts


def time_module(*arguments: str | Path) -> tuple[str, float]:
    """Return the output of `python -m arguments`, and its CPU time in seconds."""
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-m", *arguments], env=environment, text=True)
    return output, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def main() -> None:
    model, table, language = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        options = ("--language", language, "--output-directory", directory)
        _, seconds = time_module("voxrepro", "evaluate", model, table, *options)
        records = list(map(json.loads, Path(directory, "predictions.jsonl").read_bytes().splitlines()))
    files = [Path(table).parent / record["file"] for record in records]
    output, baseline_seconds = time_module("benchmarks.transformers_pipeline", model, language, *files)
    references = [record["reference"]["text"] for record in records]
    transcripts = [record["text"] for record in records]
    baseline_transcripts = json.loads(output)
    for name, texts, cpu_seconds in [
        ("transformers", baseline_transcripts, baseline_seconds),
        ("voxrepro", transcripts, seconds),
    ]:
        wer = score_transcripts(list(zip(references, texts, strict=True)), normalize=True)["wer"]
        print(f"{name:12}  WER {wer:5.2f}  {cpu_seconds:6.1f} CPU s")
    equal_count = sum(map(str.__eq__, transcripts, baseline_transcripts))
    print(f"{baseline_seconds / seconds:.2f} times as fast; {equal_count} of {len(records)} transcripts are equal")


if __name__ == "__main__":
    main()
