"""K-means (Lloyd 1982), from the best of several k-means++ initializations.

It minimizes the inertia Σ |x - c(x)|², where c(x) is the center nearest to x, by alternately
assigning each sample to its nearest center and moving each center to the mean of its samples.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext
from .base import define_cluster_count_parameter
from .centroid_base import CentroidClusterer, run_lloyd, select_initial_centers


@dataclass
class KMeans(CentroidClusterer):
    """K-means clustering with `cluster_count` centers."""

    info = EstimatorInfo(
        id="kmeans",
        title="K-means",
        group="Unsupervised",
        help=(
            "Divides the pixels into a given number of clusters of similar spectra, without "
            "training data. Label clusters then turns them into classes."
        ),
        tags=("k-means", "lloyd", "migrating means"),
        labels_by_probability=False,
    )

    cluster_count: int = define_cluster_count_parameter(
        10, "Two or three times the number of classes is usual."
    )
    init_count: int = define_parameter(
        "STARTS",
        int,
        "Random starts",
        10,
        "The one with the tightest clusters is kept.",
        min_value=1,
        max_value=1000,
    )
    max_iterations: int = define_parameter(
        "ITERATIONS",
        int,
        "Most iterations",
        300,
        "It stops sooner once the centres are at rest.",
        min_value=1,
        max_value=10_000,
    )

    def _fit_centers(self, X: np.ndarray, fit_context: FitContext) -> np.ndarray:
        initial_centers = select_initial_centers(
            X, self.cluster_count, self.init_count, fit_context.slice_progress(0, 0.5)
        )
        return run_lloyd(X, initial_centers, self.max_iterations)

    def explain_missing_clusters(self) -> str:
        return "the sample has too few distinct spectra" * (self.n_classes_ < self.cluster_count)
