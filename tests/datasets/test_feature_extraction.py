"""Feature extraction and its journal."""

import shutil

import torch

from tests.utils.corpus_fixtures import read_table_splits, write_beep_table
from tests.utils.factories import build_untrained_model
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.data.audio import MAX_SECONDS
from voxrepro.datasets.feature_extraction import FeaturesConfig, extract_features
from voxrepro.datasets.utterances import AudioDataset
from voxrepro.nn.core.padded import pad_sequences


def test_features_equal_unbatched_ones_and_resume_from_the_journal(tmp_path, augmenter, encoders):
    utterances = prepare_splits(read_table_splits(write_beep_table(tmp_path)), tmp_path, MAX_SECONDS)["train"]
    dataset = AudioDataset(utterances, tmp_path, augmenter)
    frontend = build_untrained_model(encoders / "whisper").model.frontend
    config = FeaturesConfig(cache=False, batch_seconds=1, precision="fp32")

    features = dict(extract_features(frontend, dataset, [0, 2], config, tmp_path / "journal"))
    assert len(features) == 2 * len(utterances)
    frontend.cpu()  # the extraction moves it to a GPU if there is one
    for view_index, frames in features.items():
        expected = frontend(pad_sequences([dataset.load_view(*view_index)])).data[0]
        torch.testing.assert_close(frames.float(), expected, atol=1e-2, rtol=0)

    shutil.rmtree(tmp_path / "clips")  # so that the second run can only read the journal
    resumed_features = dict(extract_features(frontend, dataset, [0, 2], config, tmp_path / "journal"))
    torch.testing.assert_close(resumed_features, features)
