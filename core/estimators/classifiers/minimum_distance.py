"""Minimum distance to class means.

A pixel x gets the class whose mean m is nearest. Since |x - m|² = |x|² - 2 m·x + |m|², and |x|² is
the same for every class, that class has the largest m·x - |m|²/2: the classifier is linear. The
Mahalanobis distance is the same after whitening by the pooled covariance. The spectral angle is
arccos(m·x / |m||x|).

Scores are scaled to be the log-probabilities of Gaussian classes with a common variance or, for
angles, of von Mises-Fisher classes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...errors import ThematicaError
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsCovariances, SupportsHyperplanes, SupportsPartialFit
from ..covariance import ClassMoments, compute_pooled_covariance, pad_with_zeros
from .base import Classifier


@dataclass
class MinimumDistance(SupportsPartialFit, SupportsHyperplanes, SupportsCovariances, Classifier):
    """The nearest class mean, by Euclidean distance, Mahalanobis distance or spectral angle."""

    info = EstimatorInfo(
        id="minimumdistance",
        title="Minimum distance",
        group="Statistical",
        help=(
            "Gives each pixel the class whose mean spectrum is nearest. It is the fastest method "
            "and needs the fewest training pixels, but ignores that some classes vary more than "
            "others."
        ),
        tags=("nearest mean", "centroid", "mahalanobis", "spectral angle mapper", "sam"),
        labels_by_probability=False,
        allows_centering=False,
    )

    counts_ = FittedArray("counts_", "float64 classes")
    means_ = FittedArray("means_", "float64 classes bands")
    # About the means: the sum of squares, the scatter matrix (Mahalanobis distance only),
    # and each class's sum of unit vectors (spectral angle only).
    sum_of_squares_ = FittedArray("squares_", "float64")
    scatters_ = FittedArray("scatters_", "float64 shared bands bands")
    direction_sums_ = FittedArray("bearings_", "float64 classes bands")
    coefficients_ = FittedArray("coefficients_", "float64 classes bands")
    intercepts_ = FittedArray("intercepts_", "float64 classes")
    covariances_ = FittedArray("covariances_", "float64 shared bands bands")

    metric: str = define_parameter(
        "METRIC",
        str,
        "Distance",
        "euclidean",
        "euclidean is the straight-line distance. mahalanobis allows for the bands' spread and "
        "correlation, with one covariance pooled over the classes. angle (the spectral angle) "
        "compares the shape of spectra and ignores their brightness.",
        options=("euclidean", "mahalanobis", "angle"),
        advanced=False,
    )

    def needs_standardization(self, units_differ: bool) -> bool:
        return units_differ

    @property
    def is_shift_invariant(self) -> bool:
        return self.metric != "angle"

    def get_covariances(self) -> list[tuple[int | None, np.ndarray]]:
        return [(None, matrix) for matrix in self.covariances_]

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.counts_, self.means_ = ClassMoments.create_empty(self.n_bands_)
        self.sum_of_squares_, self.direction_sums_ = np.array(0.0), self.means_
        shape = int(self.metric == "mahalanobis"), self.n_bands_, self.n_bands_
        self.scatters_ = self.covariances_ = np.zeros(shape)
        self._partial_fit(X, y, fit_context)

    def _partial_fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        class_moments, residuals = ClassMoments(self.counts_, self.means_).add_samples(X, y)
        self.counts_, self.means_ = class_moments
        self.sum_of_squares_ = self.sum_of_squares_ + sum((rows**2).sum() for rows in residuals)
        self.direction_sums_ = pad_with_zeros(self.direction_sums_, self.n_classes_)
        if self.metric == "angle":
            self._fit_angle(X, y, fit_context)
            return
        if self.metric == "mahalanobis":
            self.scatters_ = self.scatters_ + sum(rows.T @ rows for rows in residuals)
            pooled = compute_pooled_covariance(class_moments, self.scatters_[0])
            if pooled.is_regularized:
                fit_context.feedback.log_info(
                    "The pooled covariance was regularised: pixels are few or bands duplicate."
                )
            self.covariances_, whitening = pooled.covariance[None], pooled.whitening
        else:
            whitening = np.eye(self.n_bands_) / self._compute_pooled_std()
        whitened_means = self.means_ @ whitening.T
        self.coefficients_, self.intercepts_ = (
            whitened_means @ whitening,
            -(whitened_means**2).sum(axis=1) / 2,
        )

    def _fit_angle(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        if self.n_bands_ < 2:
            raise ThematicaError("The spectral angle needs at least two bands that vary.")
        lengths = np.linalg.norm(self.means_, axis=1, keepdims=True)
        if not lengths.all():
            raise ThematicaError(
                f"Class '{fit_context.get_class_name(int(lengths.argmin()))}' is zero in every "
                "band, so it has no spectral angle; is 0 the imagery's nodata value?"
            )
        directions = self.means_ / lengths
        X = np.where(X.any(axis=1, keepdims=True), X, directions[y])
        np.add.at(self.direction_sums_, y, X / np.linalg.norm(X, axis=1, keepdims=True))
        cosine = (self.direction_sums_ * directions).sum() / self.counts_.sum()
        concentration = (self.n_bands_ - 1) / max(2 * (1 - cosine), 1e-9)
        # Cosines are all near 1. Subtracting the common part preserves differences in float32.
        self.coefficients_ = concentration * (directions - directions.mean(axis=0))
        self.intercepts_ = np.zeros(self.n_classes_)

    def _compute_pooled_std(self) -> float:
        """Return the pooled standard deviation, at least 1/1000 of that of the class means."""
        min_std = 1e-3 * float(self.means_.std(axis=0).max())
        return (
            max(float(np.sqrt(self.sum_of_squares_ / self.counts_.sum() / self.n_bands_)), min_std)
            or 1.0
        )

    def build_inference_state(self) -> None:
        if len(self.scatters_) != (self.metric == "mahalanobis"):
            raise ValueError(
                f"scatters_ has length {len(self.scatters_)}, invalid for metric={self.metric!r}"
            )
        if self.counts_.min() < 1:
            raise ValueError(f"counts_ must be at least 1, not {self.counts_.min():g}")
        self._hyperplanes = np.column_stack([self.coefficients_, self.intercepts_]).astype(
            np.float32
        )

    def get_hyperplanes(self) -> np.ndarray | None:
        return None if self.metric == "angle" else self._hyperplanes

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        scores = self._hyperplanes @ pixels
        if self.metric == "angle":
            # A pixel that is zero in every band has no angle: 0 / 0 leaves it unclassified.
            scores /= np.sqrt(np.einsum("bn,bn->n", pixels[:-1], pixels[:-1]))
        return scores
