"""Audio I/O, text normalization and manifests, which every stage depends on."""
