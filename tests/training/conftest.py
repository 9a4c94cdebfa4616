import pytest

from tests.training.toy_training import ToySetup
from tests.utils.corpus_fixtures import read_table_splits, write_beep_table
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.data.audio import MAX_SECONDS
from voxrepro.datasets.augmentation import AugmentConfig, WaveformAugmenter
from voxrepro.datasets.utterances import AudioDataset


@pytest.fixture(name="toy_setup", scope="session")
def create_toy_setup(tmp_path_factory, encoders):
    directory = tmp_path_factory.mktemp("beeps")
    splits = prepare_splits(read_table_splits(write_beep_table(directory)), directory, MAX_SECONDS)
    config = AugmentConfig(speed={"percent": [95, 105]}, drop_chunks={"count": [0, 2]})
    train_dataset = AudioDataset(splits["train"], directory, WaveformAugmenter(config, None, None))
    return ToySetup(encoders / "whisper", train_dataset, AudioDataset(splits["valid"], directory))
