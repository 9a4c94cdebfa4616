"""Out-of-fold logistic regression."""

import numpy as np
import pytest

from voxrepro.evaluation.audit.linear_model import assign_folds, build_feature_matrix, predict_out_of_fold


def test_rows_have_unit_length_without_the_features_of_one_row():
    matrix = build_feature_matrix([["a", "b", "a"], ["a", "b", "c", "c"], ["a"], ["d"]]).toarray()
    assert matrix == pytest.approx(np.array([[0.5**0.5, 0.5**0.5], [0.5**0.5, 0.5**0.5], [1, 0], [0, 0]]))


def test_prediction_for_a_row_is_independent_of_its_label():
    rng = np.random.default_rng(0)
    features = build_feature_matrix(rng.integers(30, size=(60, 4)).tolist())
    labels = rng.integers(3, size=60)
    folds = assign_folds(60, seed=0)
    expected = predict_out_of_fold(features, labels, folds)
    labels[7] = (labels[7] + 1) % 3
    actual = predict_out_of_fold(features, labels, folds)
    assert np.array_equal(actual[7], expected[7])
    assert not np.array_equal(actual, expected)
