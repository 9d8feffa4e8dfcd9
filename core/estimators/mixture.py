"""Spectral subclasses: a Gaussian mixture within one class, sized by BIC (Schwarz 1978).

BIC = k ln n - 2 ln L, for k parameters, n samples and likelihood L. Expectation-maximization is
implemented in numpy, so that it runs where scikit-learn is not installed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels.kmeans import assign_to_centers, init_kmeans_plusplus

_RESTART_COUNT = 3
_MAX_SAMPLES = 5_000
_MAX_ITERATIONS = 200
# In units of the class's variance. It stops a component from collapsing onto one gray level.
_RIDGE = 1e-3


class GaussianMixture(NamedTuple):
    """(components,) `weights`, (components, bands) `means`, and a covariance per component."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def compute_log_densities(self, X: np.ndarray) -> np.ndarray:
        """Return the (components, samples) logarithms of weight × density, up to a constant."""
        cholesky_factors = np.linalg.cholesky(self.covariances)
        whitened = np.linalg.inv(cholesky_factors) @ (X.T - self.means[:, :, None])
        log_determinants = np.log(cholesky_factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return (np.log(self.weights) - log_determinants)[:, None] - (whitened**2).sum(axis=1) / 2


def select_mixture_by_bic(
    X: np.ndarray, max_components: int, rng: np.random.Generator
) -> GaussianMixture:
    """Return the mixture with the lowest BIC for whitened (samples, bands) `X`."""
    if len(X) > _MAX_SAMPLES:
        X = X[rng.choice(len(X), _MAX_SAMPLES, replace=False)]
    sample_count, band_count = X.shape
    min_component_size = 2 * (band_count + 1)
    best_mixture, best_bic = _run_m_step(X, np.ones((1, sample_count))), np.inf
    for component_count in range(1, min(max_components, sample_count // min_component_size) + 1):
        parameter_count = component_count * (1 + band_count + band_count * (band_count + 1) / 2) - 1
        previous_bic = best_bic
        for _ in range(_RESTART_COUNT if component_count > 1 else 1):
            mixture, log_likelihood = _run_em(
                X, _init_responsibilities(X, component_count, rng), min_component_size
            )
            bic = parameter_count * np.log(sample_count) - 2 * log_likelihood
            if bic < best_bic:
                best_mixture, best_bic = mixture, bic
        if best_bic == previous_bic and component_count > len(best_mixture.weights) + 1:
            break
    return best_mixture


def _init_responsibilities(
    X: np.ndarray, component_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return one-hot (components, samples) assignments to k-means++ centers."""
    return np.eye(component_count)[
        :, assign_to_centers(init_kmeans_plusplus(X, component_count, rng), X)
    ]


def _run_em(
    X: np.ndarray, responsibilities: np.ndarray, min_component_size: int
) -> tuple[GaussianMixture, float]:
    """Return the fitted mixture and its log-likelihood, -inf if a component is too small."""
    previous_log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        mixture = _run_m_step(X, responsibilities)
        log_joint = mixture.compute_log_densities(X)
        max_log_joint = log_joint.max(axis=0)
        responsibilities = np.exp(log_joint - max_log_joint)
        total = responsibilities.sum(axis=0)
        responsibilities /= total
        log_likelihood = float((np.log(total) + max_log_joint).sum())
        if log_likelihood - previous_log_likelihood < 1e-4 * len(X):
            break
        previous_log_likelihood = log_likelihood
    sizes = np.bincount(responsibilities.argmax(axis=0), None, len(responsibilities))
    return mixture, log_likelihood if sizes.min() >= min_component_size else -np.inf


def _run_m_step(X: np.ndarray, responsibilities: np.ndarray) -> GaussianMixture:
    sizes = responsibilities.sum(axis=1) + 1e-9
    means = responsibilities @ X / sizes[:, None]
    residuals = X - means[:, None]
    scatter = (residuals * responsibilities[:, :, None]).transpose(0, 2, 1) @ residuals
    return GaussianMixture(
        sizes / len(X), means, scatter / sizes[:, None, None] + _RIDGE * np.eye(X.shape[1])
    )
