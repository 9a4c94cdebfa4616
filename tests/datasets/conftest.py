import pytest

from tests.datasets.augmenters import ALL_AUGMENTATIONS, load_sampler
from voxrepro.datasets.augmentation import AugmentConfig, WaveformAugmenter
from voxrepro.synthetic import noise, rooms


@pytest.fixture(name="augmenter", scope="session")
def create_augmenter(tmp_path_factory):
    """Return an augmenter with every augmentation enabled, and with generated noise and impulse responses."""
    root = tmp_path_factory.mktemp("clips")
    noise.generate_corpus(root / "noise")
    rooms.generate_corpus(root / "rooms")
    samplers = [load_sampler(root / format_name, format_name) for format_name in ("noise", "rooms")]
    return WaveformAugmenter(AugmentConfig(**ALL_AUGMENTATIONS), *samplers)
