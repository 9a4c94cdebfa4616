"""Benchmarks of speed, memory and accuracy. No test depends on their results."""
