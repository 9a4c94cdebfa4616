"""Prediction with any recognizer backend: input loading, segmentation and calibration. It does not import torch."""
