"""Gaussian maximum likelihood.

A class with mean m and covariance C scores -ln|C|/2 - d²/2, where d² = (x - m)' C⁻¹ (x - m) is the
squared Mahalanobis distance. With W'W = C⁻¹, d² = |W x - W m|², so one matrix product serves every
class. Within a class, d² follows the chi-square distribution, which gives the reject rule.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ... import limits
from ...errors import ThematicaError, format_list
from ...kernels.scores import compute_logsumexp
from ...parameters import define_parameter
from ...prediction import Prediction
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsCovariances, SupportsPartialFit
from ..categorical import compute_chunk_size, get_class_slices, predict_from_scores
from ..covariance import (
    ClassMoments,
    RegularizedCovariance,
    compute_pooled_covariance,
    estimate_pooled_covariance,
    pad_with_zeros,
    shrink_covariance,
)
from ..mixture import select_mixture_by_bic
from .base import Classifier


@dataclass
class MaximumLikelihood(SupportsPartialFit, SupportsCovariances, Classifier):
    """The most probable class, with each class a Gaussian or a mixture of Gaussians."""

    info = EstimatorInfo(
        id="maximumlikelihood",
        title="Maximum likelihood",
        group="Statistical",
        help=(
            "Models each class as a multivariate normal distribution, and gives each pixel the "
            "most probable class. Priors are equal unless you set them. A class with too few "
            "pixels for its covariance borrows from the other classes, and the log says so."
        ),
        tags=("gaussian", "bayes", "mlc", "quadratic discriminant", "mixture", "gmm"),
        default_priors="equal",
    )

    class_indices_ = FittedArray("owners_", "int32 gaussians")
    counts_ = FittedArray("counts_", "float64 gaussians")
    means_ = FittedArray("means_", "float64 gaussians bands")
    scatters_ = FittedArray("scatters_", "float64 gaussians bands bands")
    covariances_ = FittedArray("covariances_", "float64 gaussians bands bands")
    whitening_ = FittedArray("whitening_", "float64 gaussians rank bands")
    log_normalizers_ = FittedArray("log_heights_", "float64 gaussians")
    reject_distance_ = FittedArray("reject_distance_", "float64")

    max_subclasses: int = define_parameter(
        "SUBCLASSES",
        int,
        "Most spectral subclasses in a class",
        1,
        "Above 1, each class is a mixture of up to this many Gaussians; the Bayesian information "
        "criterion chooses how many. Use it for classes that hold several kinds of surface.",
        min_value=1,
        max_value=20,
        advanced=False,
    )
    reject_chi2: float = define_parameter(
        "REJECT_CHI2",
        float,
        "Chi-square reject threshold",
        0.0,
        "Leaves a pixel unclassified if it is further from its class than all but this share of "
        "the class's distribution: 0.01 keeps the central 99%. 0 classifies every pixel.",
        min_value=0,
        max_value=0.5,
    )
    regularization: float | None = define_parameter(
        "REGULARISATION",
        float,
        "Covariance regularisation",
        None,
        "How far each class's covariance moves towards the covariance pooled over all classes. "
        "Left unset, only classes with under five pixels a band move, the smallest furthest.",
        min_value=0,
        max_value=1,
    )

    def get_covariances(self) -> list[tuple[int | None, np.ndarray]]:
        return list(zip(self.class_indices_.tolist(), self.covariances_, strict=True))

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.class_indices_, (self.counts_, self.means_) = (
            y[:0],
            ClassMoments.create_empty(self.n_bands_),
        )
        self.scatters_ = np.zeros((0, self.n_bands_, self.n_bands_))
        self._partial_fit(X, y, fit_context)

    def _partial_fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        if 24 * self.n_classes_ * self.n_bands_**2 > limits.MAX_MODEL_BYTES:
            raise ThematicaError(
                f"{self.n_classes_} classes in {self.n_bands_} bands need covariances past the "
                f"model size limit of {limits.MAX_MODEL_BYTES >> 20} MB; use fewer bands."
            )
        component_indices, self.class_indices_ = self._assign_components(X, y, fit_context)
        (self.counts_, self.means_), residuals = ClassMoments(
            self.counts_, self.means_
        ).add_samples(X, component_indices)
        self.scatters_ = pad_with_zeros(self.scatters_, len(residuals))
        self.scatters_ += [rows.T @ rows for rows in residuals]
        self._fit_covariances(fit_context)

    def _assign_components(
        self, X: np.ndarray, y: np.ndarray, fit_context: FitContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's component and each component's class.

        A class that is already fitted gains no component.
        """
        component_indices, component_classes = (
            np.empty(len(y), np.int64),
            self.class_indices_.tolist(),
        )
        pooled = estimate_pooled_covariance(X, y) if self.max_subclasses > 1 else None
        for label in np.unique(y).tolist():
            class_components, class_samples = (
                np.flatnonzero(self.class_indices_ == label),
                X[y == label],
            )
            if len(class_components):
                whitened = self.whitening_[class_components] @ (
                    class_samples.T - self.means_[class_components, :, None]
                )
                scores = (
                    self.log_normalizers_[class_components, None] - (whitened**2).sum(axis=1) / 2
                )
                component_indices[y == label] = class_components[scores.argmax(axis=0)]
                continue
            subclasses = self._split_into_subclasses(
                class_samples, pooled, np.random.default_rng([fit_context.seed, label])
            )
            component_indices[y == label] = len(component_classes) + subclasses
            component_classes += [label] * (subclasses.max() + 1)
            if subclasses.max():
                name = fit_context.get_class_name(label)
                fit_context.feedback.log_info(
                    f"Class '{name}' has {subclasses.max() + 1} spectral subclasses."
                )
            fit_context.feedback.set_progress((label + 1) / self.n_classes_)
        return component_indices, np.array(component_classes)

    def _fit_covariances(self, fit_context: FitContext) -> None:
        """Derive regularized covariances, whitening matrices and normalizers from `scatters_`."""
        membership = np.eye(self.n_classes_)[:, self.class_indices_] * self.counts_
        counts = membership.sum(axis=1)
        class_moments = ClassMoments(counts, membership @ self.means_ / counts[:, None])
        mean_offsets = self.means_ - class_moments.means[self.class_indices_]
        pooled = compute_pooled_covariance(
            class_moments,
            self.scatters_.sum(axis=0) + (mean_offsets.T * self.counts_) @ mean_offsets,
        )
        covariances = [
            shrink_covariance(scatter, count, pooled, self.regularization)
            for scatter, count in zip(self.scatters_, self.counts_, strict=True)
        ]
        self.covariances_, self.whitening_, is_regularized = map(
            np.array, zip(*covariances, strict=True)
        )
        log_determinants = (
            np.linalg.slogdet(self.whitening_ @ self.whitening_.transpose(0, 2, 1))[1] / 2
        )
        self.log_normalizers_ = (
            np.log(self.counts_ / counts[self.class_indices_]) + log_determinants
        )
        regularized_names = [
            f"'{fit_context.get_class_name(label)}' ({counts[label]:.0f} pixels)"
            for label in np.unique(self.class_indices_[is_regularized]).tolist()
        ]

        rank = len(pooled.whitening)
        if rank < self.n_bands_:
            fit_context.feedback.log_info(
                f"Every class's covariance was regularised: only {rank} of the {self.n_bands_} "
                "bands are independent."
            )
        if regularized_names:
            fit_context.feedback.log_info(
                f"Covariance was regularised for {format_list(regularized_names, 50)}."
            )
        self.reject_distance_ = np.array(0.0)
        if self.reject_chi2:
            from scipy.special import chdtri

            self.reject_distance_ = chdtri(rank, self.reject_chi2)

    def _split_into_subclasses(
        self,
        X: np.ndarray,
        pooled_covariance: RegularizedCovariance | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return the subclass index of each sample of one class."""
        if pooled_covariance is None:
            return np.zeros(len(X), np.int64)
        residuals = X - X.mean(axis=0)
        whitened = (
            residuals
            @ shrink_covariance(residuals.T @ residuals, len(X), pooled_covariance).whitening.T
        )
        component_indices = (
            select_mixture_by_bic(whitened, self.max_subclasses, rng)
            .compute_log_densities(whitened)
            .argmax(axis=0)
        )
        return np.unique(component_indices, return_inverse=True)[1]

    def build_inference_state(self) -> None:
        self._class_slices = get_class_slices(self.class_indices_, self.n_classes_)
        if not self.whitening_.size:
            raise ValueError(f"whitening_ is empty; its shape is {self.whitening_.shape}")
        if self.counts_.min() < 1:
            raise ValueError(f"counts_ must be at least 1, not {self.counts_.min():g}")
        offsets = -self.whitening_ @ self.means_[:, :, None]
        # Dividing by √2 makes the sum of squares d²/2.
        affine = np.concatenate([self.whitening_, offsets], axis=2) / np.sqrt(2)
        self._affine = affine.reshape(-1, self.n_bands_ + 1).astype(np.float32)
        self._log_normalizers = (self.log_normalizers_ - self.log_normalizers_.max()).astype(
            np.float32
        )[:, None]

    def get_chunk_size(self) -> int:
        return compute_chunk_size(len(self._affine) + self.n_bands_)

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        whitened = (self._affine @ pixels).reshape(len(self.class_indices_), -1, pixels.shape[1])
        half_distances = np.einsum("grn,grn->gn", whitened, whitened)
        scores = self._log_normalizers - half_distances
        if len(scores) > self.n_classes_:
            scores = np.array(
                [compute_logsumexp(scores[class_slice]) for class_slice in self._class_slices]
            )
        prediction = predict_from_scores(scores, class_weights, return_probabilities)
        if self.reject_chi2:
            is_accepted = half_distances <= self.reject_distance_ / 2
            is_accepted &= self.class_indices_[:, None] == prediction.labels
            prediction.labels[~is_accepted.any(axis=0)] = self.n_classes_
        return prediction
