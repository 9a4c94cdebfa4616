"""Out-of-domain detection, by the distance of an input's embedding from those of the training data."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.errors import UserError

_SHRINKAGE = 2.0  # added to the covariance's diagonal, as a multiple of the mean variance
_EPSILON = 1e-6


class DomainScores(NamedTuple):
    """How much an input resembles the training data. The similarities are 0 if there is only one class."""

    similarity: float  # the cosine with the nearest class mean
    second_similarity: float  # the same with the second nearest, as if the input's own class were unknown
    distance: float  # the squared Mahalanobis distance to the nearest class mean, per dimension


class DomainModel(NamedTuple):
    """A Gaussian for each class of the training embeddings, with one covariance (Lee et al., 2018)."""

    mean: np.ndarray  # (dimensions,)
    whitening: np.ndarray  # (dimensions, dimensions)
    class_means: np.ndarray  # (classes, dimensions), centered and whitened

    @classmethod
    def fit_statistics(cls, embeddings: np.ndarray, labels: Sequence[str]) -> Self:
        """Return the fit to `embeddings` (examples, dimensions), each of the class in `labels`."""
        mean = embeddings.mean(axis=0, dtype=np.float64)
        deviations = embeddings.std(axis=0, dtype=np.float64)
        scales = deviations + 0.01 * deviations.mean() + _EPSILON
        standardized = (embeddings - mean) / scales
        _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        class_means = np.zeros((len(class_sizes), len(mean)))
        np.add.at(class_means, class_indices, standardized / class_sizes[class_indices, None])
        residuals = standardized - class_means[class_indices]
        covariance = residuals.T @ residuals / len(residuals)
        covariance += np.eye(len(mean)) * max(_SHRINKAGE * covariance.diagonal().mean(), 0.01)
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))
        arrays = (mean, whitening / scales[:, None], class_means @ whitening)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def score_embeddings(self, embeddings: np.ndarray) -> list[DomainScores]:
        centered = embeddings - self.mean
        # After a product, the threads of BLAS spin for 30 ms, which would take a core from ONNX Runtime's next call.
        whitened = np.einsum("bi,ij->bj", centered, self.whitening) if len(centered) == 1 else centered @ self.whitening
        products = whitened @ self.class_means.T
        norms = np.linalg.norm(whitened, axis=1, keepdims=True)
        class_norms = np.linalg.norm(self.class_means, axis=1)
        distances = (norms**2 - 2 * products + class_norms**2).min(axis=1) / len(self.mean)
        similarities = np.zeros((len(embeddings), 2))
        if len(class_norms) > 1:
            similarities = -np.sort(-products / (norms * class_norms + _EPSILON), axis=1)[:, :2]
        return [DomainScores(*row) for row in np.column_stack([similarities, distances.clip(min=_EPSILON)]).tolist()]

    def save_file(self, path: Path) -> None:
        write_file_atomically(path, save(self._asdict()))

    @classmethod
    def load_file(cls, path: Path) -> Self:
        try:
            return cls(**load_file(path))
        except (OSError, SafetensorError, TypeError):
            raise UserError(f"{path} is missing or damaged. Copy the directory again.") from None
