"""Datasets and batching: waveform augmentation, length bucketing, the batch loader and the feature cache."""
