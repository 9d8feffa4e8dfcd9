"""Separability of normal distributions (Richards, Remote Sensing Digital Image Analysis).

The Jeffries-Matusita distance and the transformed divergence range from 0, for equal distributions,
to 2, for disjoint ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..estimators.covariance import estimate_pooled_covariance, shrink_covariance


class Separability(NamedTuple):
    """Pairwise separability measures, as symmetric (classes, classes) matrices."""

    bhattacharyya: np.ndarray
    divergence: np.ndarray

    @classmethod
    def from_statistics(cls, means: np.ndarray, covariances: np.ndarray) -> Separability:
        """Compute from (classes, d) `means` and (classes, d, d) `covariances`."""
        inverses, log_dets = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
        bhattacharyya, divergence = np.zeros((2, len(means), len(means)))
        for index in range(len(means) - 1):
            others = slice(index + 1, None)
            mean_differences, mean_covariances = (
                means[others] - means[index],
                (covariances[others] + covariances[index]) / 2,
            )
            mean_terms = (
                mean_differences
                * np.linalg.solve(mean_covariances, mean_differences[:, :, None])[:, :, 0]
            ).sum(axis=1)
            covariance_terms = (
                np.linalg.slogdet(mean_covariances)[1] - (log_dets[others] + log_dets[index]) / 2
            )
            bhattacharyya[index, others] = mean_terms / 8 + covariance_terms / 2
            traces = (covariances[index] - covariances[others]) * (
                inverses[others] - inverses[index]
            )
            shifts = np.einsum(
                "ci,cij,cj->c",
                mean_differences,
                inverses[others] + inverses[index],
                mean_differences,
            )
            divergence[index, others] = (traces.sum(axis=(1, 2)) + shifts) / 2
        return cls(
            *(np.maximum(triangle + triangle.T, 0) for triangle in (bhattacharyya, divergence))
        )

    @classmethod
    def from_samples(cls, X: np.ndarray, y: np.ndarray) -> Separability:
        """Compute from samples, with the maximum likelihood classifier's covariances."""
        pooled_covariance = estimate_pooled_covariance(X, y)
        whitened = X @ pooled_covariance.whitening.T
        rank = len(pooled_covariance.whitening)
        identity_covariance = pooled_covariance._replace(
            covariance=np.eye(rank), whitening=np.eye(rank)
        )
        means, covariances = [], []
        for label in range(y.max() + 1):
            members = whitened[y == label]
            means.append(members.mean(axis=0))
            residuals = members - means[-1]
            covariances.append(
                shrink_covariance(
                    residuals.T @ residuals, len(members), identity_covariance
                ).covariance
            )
        return cls.from_statistics(np.array(means), np.array(covariances))

    @property
    def jeffries_matusita(self) -> np.ndarray:
        return -2 * np.expm1(-self.bhattacharyya)

    @property
    def transformed_divergence(self) -> np.ndarray:
        return -2 * np.expm1(-self.divergence / 8)


def classify_separability(jeffries_matusita: float) -> str:
    """Rate a Jeffries-Matusita distance as "good", "fair", "poor" or "very poor"."""
    thresholds = (1.9, "good"), (1.7, "fair"), (1.0, "poor"), (-1, "very poor")
    return next(rating for minimum, rating in thresholds if jeffries_matusita >= minimum)
