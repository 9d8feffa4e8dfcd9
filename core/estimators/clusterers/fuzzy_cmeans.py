"""Fuzzy c-means (Bezdek 1981).

A pixel's membership u of a cluster at distance d is d^(-2 / (m - 1)), scaled to sum to 1 over the
clusters. Each center is the mean of all the samples, weighted by u^m.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...kernels.kmeans import compute_distance_factors
from ...kernels.scores import apply_softmax, to_augmented_pixels
from ...parameters import define_parameter
from ...prediction import Prediction
from ..base import EstimatorInfo, FitContext
from ..categorical import predict_from_scores
from .centroid_base import CONVERGENCE_TOLERANCE, select_initial_centers
from .kmeans import KMeans

_CHUNK_VALUES, _WARMUP_SAMPLE_COUNT = 1 << 16, 5_000
# Each step minimizes a quadratic bound on the objective, so up to twice the step still descends.
_RELAXATION_FACTOR = 1.7


@dataclass
class FuzzyCMeans(KMeans):
    """Fuzzy c-means clustering, in which `fuzziness` is the exponent m."""

    info = EstimatorInfo(
        id="fuzzycmeans",
        title="Fuzzy c-means",
        group="Unsupervised",
        help=(
            "Clusters the pixels so that each belongs in part to every cluster, which suits mixed "
            "pixels and gradual boundaries. The map shows the cluster of highest membership, and "
            "OUTPUT_PROBABILITIES has a membership band for each cluster."
        ),
        tags=("fcm", "fuzzy k-means", "soft", "membership", "mixed pixels"),
        labels_by_probability=False,
    )

    fuzziness: float = define_parameter(
        "FUZZINESS",
        float,
        "Fuzziness",
        2.0,
        "The exponent m. Near 1, memberships are nearly 0 or 1; higher values share them out.",
        min_value=1.05,
        max_value=5,
        advanced=False,
    )

    def _fit_centers(self, X: np.ndarray, fit_context: FitContext) -> np.ndarray:
        centers = select_initial_centers(
            X, self.cluster_count, self.init_count, fit_context.slice_progress(0, 0.3)
        )
        scale = np.sqrt(X.var(axis=0).mean())
        # Most iterations run on a subsample.
        subsample = X[
            np.random.default_rng(fit_context.seed).permutation(len(X))[:_WARMUP_SAMPLE_COUNT]
        ]
        centers = self._refine_centers(
            subsample / scale, centers / scale, fit_context.slice_progress(0.3, 0.5)
        )
        return self._refine_centers(X / scale, centers, fit_context.slice_progress(0.5, 1)) * scale

    def _refine_centers(
        self, X: np.ndarray, centers: np.ndarray, fit_context: FitContext
    ) -> np.ndarray:
        # The minimum keeps the powers from being denormal, which is slow.
        min_membership, chunk_count = (
            1e-20 ** (1 / self.fuzziness),
            1 + len(X) * len(centers) // _CHUNK_VALUES,
        )
        chunks = [to_augmented_pixels(samples) for samples in np.array_split(X, chunk_count)]
        for iteration in range(self.max_iterations):
            factors = compute_distance_factors(centers)
            sums = np.zeros(factors.shape)
            for chunk in chunks:
                memberships = apply_softmax(
                    self._compute_log_memberships(factors @ chunk, chunk, 1)
                )
                sums += (
                    np.maximum(memberships, min_membership, out=memberships) ** self.fuzziness
                    @ chunk.T
                )
            shifts = sums[:, :-1] / sums[:, -1:] - centers
            if np.abs(shifts).max() <= CONVERGENCE_TOLERANCE / 2:
                return centers + shifts
            centers = centers + _RELAXATION_FACTOR * shifts
            fit_context.feedback.set_progress((iteration + 1) / self.max_iterations)
        return centers

    def _compute_log_memberships(
        self, linear_scores: np.ndarray, pixels: np.ndarray, variance: float
    ) -> np.ndarray:
        """Return log-memberships, up to a constant per pixel, from scores scaled by `variance`."""
        half_squared_norms = np.einsum("bn,bn->n", pixels[:-1], pixels[:-1]) * np.float32(
            0.5 / variance
        )
        return np.log(np.maximum(half_squared_norms - linear_scores, 1e-12)) * np.float32(
            -1 / (self.fuzziness - 1)
        )

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        # The nearest center has the highest membership, and finding it takes no logarithms.
        linear_scores = self._compute_scores(pixels)
        nearest = predict_from_scores(linear_scores, None, False)
        if class_weights is None and not return_probabilities:
            return nearest
        log_memberships = self._compute_log_memberships(
            linear_scores, pixels, float(self.variance_)
        )
        prediction = predict_from_scores(log_memberships, class_weights, return_probabilities)
        return prediction._replace(labels=nearest.labels) if class_weights is None else prediction
