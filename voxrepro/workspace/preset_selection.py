"""Choosing between a recipe's presets, by the machine and the size of the corpus."""

import os
import subprocess

from voxrepro.corpora import get_format
from voxrepro.workspace.params import CorpusEntry, Preset

_MIN_FULL_UTTERANCE_COUNT = 10_000  # about ten hours of commands
_NVIDIA_SMI_TIMEOUT_SECONDS = 20


def select_preset(corpus: CorpusEntry, training_count: int) -> tuple[Preset, str]:
    """Return the preset for a real corpus with `training_count` training utterances, and the reason for it."""
    if not has_gpu():
        return "quick", "no GPU was found, and full takes days on a CPU"
    if (facts := get_format(corpus.format).facts).is_benchmark:
        return "full", f"there is a GPU, and the corpus is {facts.title}"
    size = f"the corpus has {training_count:,} training utterances"
    if training_count < _MIN_FULL_UTTERANCE_COUNT:
        return "quick", f"{size}, and full is for {_MIN_FULL_UTTERANCE_COUNT:,} or more"
    return "full", f"there is a GPU, and {size}"


def has_gpu() -> bool:
    """Return whether NVIDIA's driver lists a GPU and CUDA_VISIBLE_DEVICES allows one, without importing torch."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        result = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, timeout=_NVIDIA_SMI_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return result.returncode == 0 and result.stdout.startswith(b"GPU")
