"""Neural speech synthesis with Piper. It is GPL software, and is installed only with the `piper` extra."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxrepro.data.audio import Waveform, resample_waveform
from voxrepro.utils.errors import UserError, get_first_line

DEFAULT_VOICES = {"en": ["en_US-john-medium", "en_US-ljspeech-medium"]}  # by language
_REPOSITORY = "rhasspy/piper-voices"
_NAME_PATTERN = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")
_CARD_FILE = "MODEL_CARD"
# Of the recordings that a voice was trained on: LibriVox and LJ Speech. That of any other voice is read from its card.
_LICENSES = dict.fromkeys(["en_US-john-medium", "en_US-ljspeech-medium", "en_GB-cori-high"], "public domain")


class PiperVoiceFiles(NamedTuple):
    """A voice on this machine. Its configuration is beside `model_path`, with the further suffix .json."""

    name: str
    model_path: Path
    license: str | None


def fetch_voice(voice: str, base_directory: Path) -> PiperVoiceFiles:
    """Return the voice with a name such as en_US-john-medium, or at the path of an .onnx file."""
    if voice.endswith(".onnx"):
        model_path = base_directory / Path(voice).expanduser()
        return PiperVoiceFiles(model_path.stem, model_path, _read_license(model_path.with_name(_CARD_FILE)))
    if not (match := _NAME_PATTERN.fullmatch(voice)):
        raise UserError(f"piper_voices has {voice!r}. Give a name such as en_US-john-medium, or an .onnx file's path.")
    from huggingface_hub import hf_hub_download  # slow to import

    directory = "/".join(match.group("language", "locale", "speaker", "quality"))
    try:
        hf_hub_download(_REPOSITORY, f"{directory}/{voice}.onnx.json")
        model_path = Path(hf_hub_download(_REPOSITORY, f"{directory}/{voice}.onnx"))
    except Exception as error:  # the errors of the Hub's HTTP client do not derive from OSError
        raise UserError(
            f"The voice {voice} cannot be fetched from {_REPOSITORY} on the Hugging Face Hub. Check the name and the "
            f"network connection, or remove it from piper_voices in params.yaml. Cause: {get_first_line(error)}"
        ) from None
    if not (license_text := _LICENSES.get(voice)):
        with suppress(OSError):
            license_text = _read_license(Path(hf_hub_download(_REPOSITORY, f"{directory}/{_CARD_FILE}")))
    return PiperVoiceFiles(voice, model_path, license_text)


class PiperSynthesizer:
    """One Piper voice, which may have several speakers."""

    def __init__(self, files: PiperVoiceFiles) -> None:
        try:
            import onnxruntime
            import piper_tts
        except ModuleNotFoundError:
            raise UserError(
                "The corpus has piper_voices in params.yaml, and Piper is not installed. Install voxrepro[piper] with "
                "Python 3.14, or set piper_voices to [] to use only eSpeak."
            ) from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # so that the samples do not depend on the number of cores
        try:
            config = piper_tts.PiperConfig.from_dict(json.loads(Path(f"{files.model_path}.json").read_bytes()))
            session = onnxruntime.InferenceSession(files.model_path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # the errors of ONNX Runtime have no common type
            raise UserError(
                f"{files.model_path} is not a Piper voice with its .onnx.json beside it. Copy both files again. Cause: "
                f"{get_first_line(error)}"
            ) from None
        self._voice = piper_tts.PiperVoice(session, config)
        self.language = config.espeak_voice.partition("-")[0]

    def synthesize_speech(self, text: str, rng: np.random.Generator) -> Waveform:
        """Return `text` at 16 kHz, with a random speaker, rate and length of the vocal tract.

        The model's own noise is off, since ONNX Runtime cannot seed it for each utterance.
        """
        import piper_tts

        frequency_scale = rng.uniform(0.85, 1.15)
        settings = piper_tts.SynthesisConfig(
            speaker_id=int(rng.integers(self._voice.config.num_speakers)),
            length_scale=frequency_scale * rng.uniform(0.75, 1.15),
            noise_scale=0,
            noise_w_scale=0,
        )
        samples = np.concatenate([chunk.audio_float_array for chunk in self._voice.synthesize(text, settings)])
        return resample_waveform(samples, frequency_scale * self._voice.config.sample_rate)


def _read_license(card_path: Path) -> str | None:
    card = card_path.read_text(encoding="utf-8", errors="replace") if card_path.is_file() else ""
    match = re.search(r"^\W*License: *(\S.*)", card, re.MULTILINE | re.IGNORECASE)
    return match[1].strip() if match else None
