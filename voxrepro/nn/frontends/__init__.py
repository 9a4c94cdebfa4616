"""The frontends, which map waveforms or text to feature frames: filterbanks, pretrained encoders and embeddings."""
