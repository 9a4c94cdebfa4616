"""Padded batches, devices and precision, CUDA graphs, and weight files."""
