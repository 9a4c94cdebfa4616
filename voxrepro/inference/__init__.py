"""Beam search, the scorers that only decoding uses, and the recognizer. Training depends on none of it."""
