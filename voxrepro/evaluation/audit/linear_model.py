"""Out-of-fold predictions of multinomial logistic regression on sparse features."""

import math
from array import array
from collections.abc import Hashable, Iterable

import numpy as np
from scipy import sparse, special

FOLD_COUNT = 5

_MAX_WEIGHT_COUNT = 10_000_000  # features times classes; the rarest features are dropped to meet it
_EPOCH_COUNT = 6
_MIN_BATCH_COUNT = 10
_MAX_BATCH_SIZE = 1024
_LEARNING_RATE = 4.0
_INITIAL_ACCUMULATOR = 1.0  # of AdaGrad; it limits the first updates of a rare feature
_NOISE_RATE = 0.1  # the assumed fraction of random labels


def build_feature_matrix(feature_sets: Iterable[Iterable[Hashable]], uses_idf: bool = False) -> sparse.csr_array:
    """Return a row of unit length for each set of features. A feature of only one row has no column."""
    feature_ids: dict[Hashable, int] = {}
    columns = array("i")
    row_offsets = [0]
    for features in feature_sets:
        columns.extend(feature_ids.setdefault(feature, len(feature_ids)) for feature in dict.fromkeys(features))
        row_offsets.append(len(columns))
    shape = (len(row_offsets) - 1, len(feature_ids))
    counts = np.bincount(columns, minlength=shape[1])
    weights = 1 + np.log(shape[0] / counts) if uses_idf else np.ones(shape[1])
    matrix = sparse.csr_array((weights[columns], np.asarray(columns), row_offsets), shape)[:, counts > 1]
    matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
    return matrix.astype(np.float32)


def assign_folds(row_count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(row_count) % FOLD_COUNT


def predict_out_of_fold(
    features: sparse.csr_array, labels: np.ndarray, folds: np.ndarray, is_trusted: np.ndarray | bool = True
) -> np.ndarray:
    """Return log probabilities (rows, classes), each from a model of the trusted rows of the other folds."""
    class_count = int(labels.max()) + 1
    counts = np.bincount(features.indices, minlength=features.shape[1])
    features = features[:, np.argsort(-counts, kind="stable")[: _MAX_WEIGHT_COUNT // class_count]]
    logits = np.zeros((len(labels), class_count), np.float32)
    for fold in range(FOLD_COUNT):
        rows = np.flatnonzero((folds != fold) & is_trusted)
        logits[folds == fold] = features[folds == fold] @ _fit_weights(features[rows], labels[rows], class_count)
    log_probabilities: np.ndarray = special.log_softmax(logits, axis=1)
    return log_probabilities


def _fit_weights(features: sparse.csr_array, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return weights (features, classes) from AdaGrad. The small number of epochs is the regularization."""
    batch_count = max(_MIN_BATCH_COUNT, math.ceil(len(labels) / _MAX_BATCH_SIZE))
    batches = []
    for rows in np.array_split(np.random.default_rng(0).permutation(len(labels)), batch_count):
        inputs = features[rows]
        columns = np.unique(inputs.indices)
        batches.append((inputs[:, columns], columns, labels[rows]))
    weights = np.zeros((features.shape[1], class_count), np.float32)
    accumulators = np.full(features.shape[1], _INITIAL_ACCUMULATOR, np.float32)
    for inputs, columns, targets in batches * _EPOCH_COUNT:
        batch_weights = weights[columns]
        residuals = special.softmax(inputs @ batch_weights, axis=1)
        target_indices = (np.arange(len(targets)), targets)
        probabilities = residuals[target_indices]
        residuals[target_indices] -= 1
        # Each row counts by the posterior probability that its label is not random.
        residuals *= (probabilities / (probabilities + _NOISE_RATE / class_count))[:, None]
        gradients = inputs.T @ residuals
        accumulators[columns] += np.einsum("ij,ij->i", gradients, gradients)
        gradients *= (_LEARNING_RATE / np.sqrt(accumulators[columns]))[:, None]
        weights[columns] = batch_weights - gradients
    return weights
