"""Out-of-domain scores."""

import numpy as np
import pytest

from voxrepro.runtime.domain import DomainModel


def test_unknown_class_scores_below_held_out_examples_of_known_classes(tmp_path):
    generator = np.random.default_rng(0)
    centers = generator.normal(0, 3, (5, 20))
    embeddings = (centers + generator.normal(0, 1, (60, 5, 20))).astype(np.float32)  # (examples, classes, dimensions)
    DomainModel.fit_statistics(embeddings[:50, :4].reshape(-1, 20), list("abcd") * 50).save_file(tmp_path / "domain")
    model = DomainModel.load_file(tmp_path / "domain")
    known = np.array(model.score_embeddings(embeddings[50:, :4].reshape(-1, 20)))
    unknown = np.array(model.score_embeddings(embeddings[:, 4]))
    assert known[:, 0].min() > max(unknown[:, 0].max(), known[:, 1].max())
    assert known[:, 2].max() < unknown[:, 2].min()


@pytest.mark.parametrize("labels", ["a", "aa", "ab"])
def test_identical_embeddings_give_finite_scores(labels):
    model = DomainModel.fit_statistics(np.ones((len(labels), 3), np.float32), list(labels))
    near, far = model.score_embeddings(np.array([[1, 1, 1], [0, 2, 1]], np.float32))
    assert np.isfinite([near, far]).all()
    assert near.distance < far.distance
