"""Novelty: how different a pixel is from the training samples.

It is the distance from the pixel's spectrum to the nearest sample's, divided by the local roughness
of the image, and scaled so that 90% of held-out samples are under 1. Measuring to samples, not to
class means, keeps a broad class from hiding what lies between its members. Dividing by the
roughness favors homogeneous areas, which suit training, and discounts mixed pixels on borders.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..estimators.covariance import RegularizedCovariance, estimate_pooled_covariance
from ..kernels.kmeans import compute_distance_factors
from ..kernels.scores import to_augmented_pixels
from ..kernels.subsampling import subsample_by_class
from .class_models import AuditSamples, Gaussian
from .local_spectra import WINDOW_RADIUS, compute_roughness

COVERAGE_QUANTILE = 0.9
# Every pixel of the image is compared with each exemplar.
_EXEMPLARS_PER_SUBCLASS, _MAX_EXEMPLARS = 128, 2048
_CHUNK_PIXELS = 1024
# This much of the samples' median roughness is added, or a uniform area would always be novel.
_ROUGHNESS_OFFSET_FACTOR = 0.3
# On a sharp, straight border, a mixture is up to 1.15 times its roughness from the nearer side.
_MIN_THRESHOLD = 1.2


class Exemplars(NamedTuple):
    """A subclass's samples, as `compute_distance_factors` after the transform `affine`."""

    subclass_index: int
    affine: np.ndarray
    factors: np.ndarray

    @classmethod
    def from_samples(
        cls, subclass_index: int, class_samples: AuditSamples, exemplar_spectra: np.ndarray
    ) -> Exemplars:
        """Build from samples and spectra that are whitened by the pooled covariance.

        The metric is halfway between the pooled one and the subclass's, which a few features
        estimate poorly.
        """
        identity = np.eye(exemplar_spectra.shape[1])
        mean, whitening = Gaussian.from_samples(
            class_samples, RegularizedCovariance(identity, identity, False)
        )
        _, scales, axes = np.linalg.svd(whitening)
        metric = np.sqrt(scales)[:, None] * axes
        affine = np.block([[metric, -metric @ mean[:, None]], [mean * 0, 1]])
        return cls(
            subclass_index,
            affine.astype(np.float32),
            compute_distance_factors((exemplar_spectra - mean) @ metric.T),
        )

    def compute_min_squared_distances(
        self, pixels: np.ndarray, excluded_mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each pixel's squared distance to the nearest exemplar.

        `pixels` is (dimensions + 1, n), with ones in the last row. `excluded_mask` is (exemplars,
        n), and selects the pairs to ignore.
        """
        transformed = self.affine @ pixels
        similarity = self.factors @ transformed
        if excluded_mask is not None:
            similarity[excluded_mask] = -np.inf
        return ((transformed[:-1] ** 2).sum(axis=0) - 2 * similarity.max(axis=0)).clip(0)


class NoveltyDetector(NamedTuple):
    """Scores pixels by novelty; a score above 1 is novel.

    Spectra, roughness and `training_spectra` are measured after `whitening`. `median_roughness` is
    that of the samples, and `min_roughness` is a lower bound on any pixel's.
    """

    whitening: np.ndarray
    training_spectra: np.ndarray
    exemplars: list[Exemplars]
    median_roughness: float
    min_roughness: float
    threshold: float = 1

    @classmethod
    def from_windows(
        cls,
        samples: AuditSamples,
        neighborhood_means: np.ndarray,
        coordinates: np.ndarray,
        seed: int,
    ) -> NoveltyDetector:
        """Fit on `compute_neighborhood_means` and (samples, 2) image rows and columns."""
        X = neighborhood_means[:, :, 1, 1].T
        whitening = estimate_pooled_covariance(X, samples.subclass_labels).whitening
        roughness = compute_roughness(np.tensordot(whitening, neighborhood_means, 1)).ravel()
        positive_roughness = roughness[roughness > 0]
        unfitted = cls(
            whitening,
            X,
            [],
            float(np.median(positive_roughness)) if len(positive_roughness) else 1,
            0,
        )
        return unfitted._fit_exemplars(
            samples._replace(X=X @ whitening.T), roughness, coordinates, seed
        )

    @classmethod
    def from_pixels(cls, samples: AuditSamples, seed: int) -> NoveltyDetector:
        """Fit on samples without an image, assuming the roughness of independent pixels."""
        whitening = estimate_pooled_covariance(samples.X, samples.subclass_labels).whitening
        roughness = np.sqrt(2 * len(whitening))
        unfitted = cls(whitening, samples.X, [], roughness, roughness)
        return unfitted._fit_exemplars(
            samples._replace(X=samples.X @ whitening.T), roughness, None, seed
        )

    def _fit_exemplars(
        self,
        samples: AuditSamples,
        roughness: np.ndarray,
        coordinates: np.ndarray | None,
        seed: int,
    ) -> NoveltyDetector:
        from scipy.special import chdtri

        X, labels, groups = samples.X, samples.subclass_labels, samples.groups
        max_exemplars = min(_EXEMPLARS_PER_SUBCLASS * len(np.unique(labels)), _MAX_EXEMPLARS)
        exemplar_indices, pixels = (
            subsample_by_class(labels, samples.feature_indices, max_exemplars, seed),
            to_augmented_pixels(X),
        )
        exemplars, min_distances, tested_mask = [], np.full(len(X), np.inf), np.zeros(len(X), bool)
        for subclass_index in np.unique(labels[exemplar_indices]).tolist():
            class_rows = exemplar_indices[labels[exemplar_indices] == subclass_index]
            exemplars.append(
                Exemplars.from_samples(
                    subclass_index, samples.select_rows(labels == subclass_index), X[class_rows]
                )
            )
            excluded_mask = groups[class_rows, None] == groups
            if coordinates is not None:
                # Windows that contain each other's centers are correlated, even across features.
                row_offsets, column_offsets = (
                    abs(axis[class_rows, None] - axis) for axis in coordinates.T
                )
                excluded_mask |= np.maximum(row_offsets, column_offsets) <= WINDOW_RADIUS
            distances = exemplars[-1].compute_min_squared_distances(pixels, excluded_mask)
            min_distances = np.minimum(min_distances, distances)
            tested_mask |= (labels == subclass_index) & np.isfinite(distances)
        median_scale = self._compute_distance_scale(np.array(self.median_roughness))
        if tested_mask.any():
            threshold = np.quantile(
                (np.sqrt(min_distances) / self._compute_distance_scale(roughness))[tested_mask],
                COVERAGE_QUANTILE,
            )
        else:
            threshold = np.sqrt(chdtri(X.shape[1], 1 - COVERAGE_QUANTILE)) / median_scale
        # In few bands samples lie so close together that any small distance would count as novel.
        threshold = max(threshold, 1 / median_scale, _MIN_THRESHOLD)
        return self._replace(
            training_spectra=X[exemplar_indices], exemplars=exemplars, threshold=float(threshold)
        )

    def _compute_distance_scale(self, roughness: np.ndarray) -> np.ndarray:
        filled_roughness = np.where(np.isnan(roughness), self.median_roughness, roughness)
        return (
            np.maximum(filled_roughness, self.min_roughness)
            + _ROUGHNESS_OFFSET_FACTOR * self.median_roughness
        )

    def compute_novelty(self, X: np.ndarray, roughness: np.ndarray) -> np.ndarray:
        """Return (n,) float32 scores of (n, dimensions) whitened spectra. NaN propagates."""
        min_distances = np.empty(len(X), np.float32)
        pixels = np.ones((X.shape[1] + 1, _CHUNK_PIXELS), np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, len(X), _CHUNK_PIXELS):
                chunk = X[start : start + _CHUNK_PIXELS]
                # A fixed matrix shape makes rounding independent of the pixel's block offset.
                pixels[:-1, : len(chunk)] = chunk.T
                distances = np.min(
                    [
                        exemplars.compute_min_squared_distances(pixels)
                        for exemplars in self.exemplars
                    ],
                    axis=0,
                )
                min_distances[start : start + len(chunk)] = distances[: len(chunk)]
            return (
                np.sqrt(min_distances) / (self.threshold * self._compute_distance_scale(roughness))
            ).astype(np.float32)

    def find_nearest_subclass(self, x: np.ndarray) -> int:
        """Return the index of the subclass with the exemplar nearest to the spectrum `x`."""
        pixel = np.append(x, 1)[:, None]
        return min(
            self.exemplars, key=lambda exemplars: exemplars.compute_min_squared_distances(pixel)[0]
        ).subclass_index
