import numpy as np
import pytest
from scipy.stats import multivariate_normal

from thematica.core.audit.separability import Separability


def test_measures_equal_their_defining_integrals():
    means = np.array([[0, 0], [1.5, -0.5]])
    covariances = np.array([[[1, 0.6], [0.6, 2]], [[0.5, -0.2], [-0.2, 1.2]]])
    axis = np.arange(-12, 12, 0.1)
    grid = np.dstack(np.meshgrid(axis, axis))
    p, q = (
        multivariate_normal(*moments).pdf(grid) for moments in zip(means, covariances, strict=True)
    )
    separability = Separability.from_statistics(means, covariances)
    assert separability.jeffries_matusita[0, 1] == pytest.approx(
        ((p**0.5 - q**0.5) ** 2).sum() / 100
    )
    divergence = ((p - q) * np.log(p / q)).sum() / 100
    assert separability.transformed_divergence[1, 0] == pytest.approx(
        2 * (1 - np.exp(-divergence / 8))
    )


def test_measures_follow_from_mahalanobis_distance_for_equal_covariances():
    separability = Separability.from_statistics(
        np.array([[0.0, 0], [6, 0], [0, 0]]), np.array([np.diag([4.0, 1])] * 3)
    )
    expected = [0, 2 * (1 - np.exp(-9 / 8)), 0]
    assert separability.jeffries_matusita[0] == pytest.approx(expected)
    assert separability.transformed_divergence[0] == pytest.approx(expected)
