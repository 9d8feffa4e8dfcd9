"""Spectral clusters among an image's novel pixels.

A cluster is a ball of spectra that excludes the nearest training sample, so its radius grows with
its distance from the training data. Balls are selected greedily by summed log novelty.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels.kmeans import assign_to_centers, compute_squared_distances
from .class_models import TAIL_DEGREES_OF_FREEDOM
from .novelty import COVERAGE_QUANTILE, NoveltyDetector

_MAX_CLUSTERS = 8
_MAX_CENTERS, _MAX_SAMPLED_PIXELS = 400, 4000
# A ball's radius, as a fraction of the distance from its center to the nearest sample.
_RADIUS_FRACTION = 0.8
# The minimum image fraction and pixel count of a missing class.
_MIN_FRACTION, _MIN_PIXELS = 0.002, 25


class NoveltyCluster(NamedTuple):
    """Novel pixels with similar spectra.

    Attributes:
        member_indices: Indices of the pixels, the nearest to the cluster's median first.
        fraction: Fraction of the image's valid pixels in the cluster.
        nearest_subclass: Index of the most similar subclass.
    """

    member_indices: np.ndarray
    fraction: float
    median_novelty: float
    nearest_subclass: int
    is_missing_class: bool

    @classmethod
    def from_members(
        cls,
        member_indices: np.ndarray,
        X: np.ndarray,
        scores: np.ndarray,
        novelty_detector: NoveltyDetector,
    ) -> NoveltyCluster:
        """Summarize the rows `member_indices` of `X`.

        They are a missing class if they cover more of the image than Student's t tails of the
        training classes would.
        """
        distances = np.linalg.norm(X[member_indices] - np.median(X[member_indices], axis=0), axis=1)
        member_indices = member_indices[np.argsort(distances, kind="stable")]
        fraction, median_novelty = (
            len(member_indices) / len(X),
            float(np.median(scores[member_indices])),
        )
        tail_fraction = (1 - COVERAGE_QUANTILE) / max(median_novelty, 1) ** TAIL_DEGREES_OF_FREEDOM
        is_missing_class = (
            fraction >= max(_MIN_FRACTION, tail_fraction) and len(member_indices) >= _MIN_PIXELS
        )
        return cls(
            member_indices,
            fraction,
            median_novelty,
            novelty_detector.find_nearest_subclass(X[member_indices[0]]),
            is_missing_class,
        )


def find_novelty_clusters(
    X: np.ndarray, scores: np.ndarray, novelty_detector: NoveltyDetector, seed: int
) -> list[NoveltyCluster]:
    """Cluster (n, dimensions) spectra whose novelty `scores` exceed 1; missing classes first."""
    unassigned_mask = scores > 1
    sample_indices = np.random.default_rng(seed).permutation(np.flatnonzero(unassigned_mask))[
        :_MAX_SAMPLED_PIXELS
    ]
    if not len(sample_indices):
        return []
    centers, spectra = (
        X[sample_indices[:_MAX_CENTERS]].astype(float),
        novelty_detector.training_spectra,
    )
    squared_radii = _RADIUS_FRACTION**2 * (
        (centers - spectra[assign_to_centers(spectra, centers)]) ** 2
    ).sum(axis=1)
    membership = (
        compute_squared_distances(centers, X[sample_indices].astype(float)) < squared_radii[:, None]
    )
    clusters = []
    for _ in range(_MAX_CLUSTERS):
        best_index = (
            membership @ (np.log(scores[sample_indices]) * unassigned_mask[sample_indices])
        ).argmax()
        members = np.flatnonzero(unassigned_mask)
        members = members[
            ((X[members] - centers[best_index]) ** 2).sum(axis=1) < squared_radii[best_index]
        ]
        if not len(members):
            break
        unassigned_mask[members] = False
        clusters.append(NoveltyCluster.from_members(members, X, scores, novelty_detector))
    return sorted(clusters, key=lambda cluster: not cluster.is_missing_class)
