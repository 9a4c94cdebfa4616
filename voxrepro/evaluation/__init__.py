"""Evaluation of a run: metrics, alignments, confidence intervals and the HTML report."""
