"""Reading and comparing the files that commit 5bc1a5a wrote."""

import tarfile
from pathlib import Path

import pytest

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "released"
CONFIDENCE_TOLERANCE = 3e-4  # a confidence is rounded to 1e-4


def extract_archive(name, directory):
    with tarfile.open(FIXTURE_DIRECTORY / name) as archive:
        archive.extractall(directory, filter="data")
    return directory


def assert_contains(actual, expected):
    """Compare recursively. `actual` may have additional keys, since a later version may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            expected_value = pytest.approx(value, abs=CONFIDENCE_TOLERANCE) if key == "confidence" else value
            assert_contains(actual[key], expected_value)
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected
