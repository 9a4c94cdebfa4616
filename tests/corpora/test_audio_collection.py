"""The formats of noises and of room impulse responses."""

import pytest

from tests.utils.audio import generate_white_noise
from voxrepro.corpora import get_format
from voxrepro.data.audio import write_audio


@pytest.mark.parametrize("subdirectory", [".", "RIRS_NOISES"])
@pytest.mark.parametrize(("format_name", "expected_name"), [("rooms", "hall.wav"), ("noise", "fan.wav")])
def test_openslr_listings_separate_impulse_responses_from_noises(tmp_path, subdirectory, format_name, expected_name):
    directory = tmp_path / "RIRS_NOISES" / "real_rirs_isotropic_noises"
    for name in ("hall.wav", "fan.wav"):
        write_audio(directory / name, generate_white_noise(0.1))
    (directory / "rir_list").write_text(f"--rir-id 1 --room-id A RIRS_NOISES/{directory.name}/hall.wav\n")
    (directory / "noise_list").write_text(
        f"--noise-id 1 --noise-type isotropic RIRS_NOISES/{directory.name}/fan.wav\n\n"
    )
    assert get_format(format_name).list_files(tmp_path / subdirectory) == [directory / expected_name]
