"""Model directories that `voxrepro.load` accepts."""

from tests.utils.factories import build_untrained_model
from voxrepro.config.model_files import DECODE_FILE
from voxrepro.data.model_digests import compute_digests
from voxrepro.data.versioned_json import write_versioned_json
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.loading import InferenceConfig
from voxrepro.nn.model_io import save_model
from voxrepro.runtime.calibration import Calibration


def write_untrained_model(model_directory, encoder_directory):
    """Save `build_untrained_model(encoder_directory)` with a beam size of 3, and return `model_directory`."""
    save_model(model_directory, build_untrained_model(encoder_directory))
    write_inference_config(model_directory)
    return model_directory


def write_inference_config(model_directory, more_names=()):
    """Write decode.json, with the digests of the model's files and of `more_names`."""
    digests = compute_digests(model_directory) | compute_digests(model_directory, names=more_names)
    config = InferenceConfig(search=DecodeConfig(beam=3), calibration=Calibration(), digests=digests)
    write_versioned_json(model_directory / DECODE_FILE, config)
