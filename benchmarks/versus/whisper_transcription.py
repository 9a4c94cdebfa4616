"""The row transcribe_whisper: whisper-base in voxrepro and in faster-whisper, on synthesized speech."""

from pathlib import Path
from typing import Any

from benchmarks.transcription import list_faster_whisper_systems, measure_transcription
from voxrepro.nn.pretrained_models import load_pretrained_model
from voxrepro.synthetic.espeak import Synthesizer, list_voices
from voxrepro.utils.errors import UserError
from voxrepro.utils.hub import resolve_model_directory

WHISPER_MODEL = "openai/whisper-base@e37978b90ca9030d5170a5c07aadb050351a65bb"
MISSING_WHISPER_MESSAGE = f"whisper-base is not in the cache. Run: voxrepro predict {WHISPER_MODEL} AUDIO_FILE"
_PADDING_STRIDE = 20  # of the quick preset
_SENTENCE = "Please enter the number of the conference, followed by the pound key."
_CLIP_COUNT = 8


def find_cached_whisper() -> Path | None:
    """Return the directory of WHISPER_MODEL if it is complete. A recipe downloads only the files of its encoder."""
    try:
        directory = resolve_model_directory(WHISPER_MODEL)
    except UserError:
        return None
    return directory if (directory / "tokenizer.json").is_file() else None


def compare_transcription() -> dict[str, Any]:
    """Return the row's entry in the report. The output's length must be real, so the weights cannot be random."""
    if not (baselines := list_faster_whisper_systems()):
        return {"skipped": "faster-whisper is not installed"}
    if not (directory := find_cached_whisper()):
        return {"skipped": MISSING_WHISPER_MESSAGE}
    synthesizer = Synthesizer()
    voices = list_voices("train")[:_CLIP_COUNT]
    waveforms = [synthesizer.synthesize_speech(_SENTENCE, voice, 160, 50).waveform for voice in voices]
    bundle = load_pretrained_model(directory, "en", _PADDING_STRIDE)
    results = measure_transcription(bundle, waveforms, ["voxrepro", *baselines])
    return {f"vs_{baseline}": round(results[baseline][1] / results["voxrepro"][1], 2) for baseline in baselines} | {
        system: {"utterances_a_second": round(_CLIP_COUNT / seconds, 3)} for system, (_, seconds) in results.items()
    }
