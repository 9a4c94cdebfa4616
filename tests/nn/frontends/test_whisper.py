import subprocess
import sys

import torch
import transformers

from tests.nn.comparison import assert_tensors_close
from tests.nn.frontends.pretrained import load_shared_frontend
from tests.utils.audio import generate_sine_wave, generate_white_noise, pad_waveforms
from voxrepro.nn.frontends.factory import PretrainedConfig, load_pretrained_frontend
from voxrepro.nn.frontends.frontend import Frontend


@torch.no_grad()
def test_whisper_matches_transformers_on_30_seconds(encoders):
    waveform = generate_sine_wave(440, 30) * generate_white_noise(30)
    waveform[-400:] = 0  # transformers pads the end by reflection, and the frontend with zeros
    log_mels = transformers.WhisperFeatureExtractor()(waveform, sampling_rate=16000, return_tensors="pt").input_features
    expected = transformers.WhisperModel.from_pretrained(encoders / "whisper").encoder(log_mels).last_hidden_state
    assert_tensors_close(load_shared_frontend(encoders / "whisper")(pad_waveforms(waveform)).data, expected)


def test_stored_frontend_has_the_outputs_and_gradients_of_the_pretrained_one(tmp_path, encoders):
    pretrained = load_pretrained_frontend(PretrainedConfig(model=str(encoders / "whisper"), freeze="none"))
    pretrained.save_directory(tmp_path)
    waveforms = pad_waveforms(generate_white_noise(0.5), generate_white_noise(0.2, 1))

    def compute_results(frontend):
        features = frontend(waveforms).data
        features.cos().sum().backward()
        return features, {name: parameter.grad for name, parameter in frontend.named_parameters()}

    stored = Frontend.load_directory(tmp_path)
    torch.testing.assert_close(compute_results(stored), compute_results(pretrained), atol=1e-4, rtol=1e-4)


def test_loading_a_stored_frontend_imports_neither_transformers_nor_the_compiler(tmp_path, encoders):
    load_shared_frontend(encoders / "whisper").save_directory(tmp_path)
    program = f"""if True:
        import pathlib, sys
        from {Frontend.__module__} import Frontend
        Frontend.load_directory(pathlib.Path(sys.argv[1]))
        print(*sys.modules)"""
    module_names = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert {"torch", "transformers", "torch._dynamo", "sympy"}.intersection(module_names) == {"torch"}
