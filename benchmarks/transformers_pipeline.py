"""The baseline of benchmarks.pretrained: transformers' pipeline, with greedy decoding, as a process of its own.

python -m benchmarks.transformers_pipeline MODEL LANGUAGE FILE... prints the transcripts as a JSON list.
"""

import json
import sys
from pathlib import Path
from typing import Any

import transformers

from voxrepro.data.audio import read_audio


def main() -> None:
    model, language, *files = sys.argv[1:]
    pipeline: Any = transformers.pipeline("automatic-speech-recognition", model, device="cpu")
    options = {"language": language, "task": "transcribe", "num_beams": 1}  # its default of 5 beams is slower
    print(json.dumps([pipeline(read_audio(Path(file)), generate_kwargs=options)["text"].strip() for file in files]))


if __name__ == "__main__":
    main()
