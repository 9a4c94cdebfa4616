"""Augmentation settings and clip samplers for the dataset tests."""

from voxrepro.corpora import get_format
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.datasets.augmentation import AudioClipSampler

ALL_AUGMENTATIONS = {
    "speed": {"percent": [90, 110]},
    "reverb": True,
    "noise": {"snr_db": [0, 15]},
    "drop_bands": {},
    "drop_chunks": {"count": [1, 3]},
}


def load_sampler(directory, format_name):
    corpus_format = get_format(format_name)
    splits = prepare_splits(corpus_format.read_splits(directory, "audio"), directory, corpus_format.max_seconds)
    return AudioClipSampler(splits["train"], directory)
