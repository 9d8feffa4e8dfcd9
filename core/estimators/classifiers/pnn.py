"""The probabilistic neural network (Specht 1990).

A class's evidence at x is the sum, over its training vectors v, of exp(-|x - v|² / 2σ²): a Parzen
estimate of its density, times its fraction of the samples. Priors reweight those fractions. As σ
shrinks the network becomes the nearest-neighbor rule, and with more samples it tends to the Bayes
rule.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.array_api import get_array_module, to_device, to_numpy
from ...kernels.kmeans import fit_class_prototypes
from ...kernels.rbf import (
    CENTERS_PER_TILE,
    LogKernelSums,
    compute_squared_norms,
    extend_centers,
    extend_pixels,
)
from ...kernels.scores import compute_logsumexp
from ...kernels.subsampling import subsample_by_class
from ...parameters import define_parameter
from ...prediction import Prediction
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsDevice, SupportsPartialFit
from ..categorical import compute_chunk_size, get_class_slices, predict_from_scores
from .bandwidth import QUANTILE_LEVELS, LeaveOneGroupOutDensity
from .base import Classifier

# The number of samples stored with their groups, to tune σ in the fit and after an update.
_MAX_TUNING_SAMPLES = 3_000


@dataclass
class ProbabilisticNetwork(SupportsPartialFit, SupportsDevice, Classifier):
    """The class with the highest Parzen density estimate, with bandwidth `sigma`."""

    info = EstimatorInfo(
        id="pnn",
        title="Probabilistic neural network",
        group="Neural",
        help=(
            "Puts a small Gaussian on every training pixel, and gives each pixel the class whose "
            "Gaussians sum highest there. It follows classes of any shape, learns in one pass, and "
            "can map its own reliability, which is low far from all training pixels."
        ),
        tags=("pnn", "parzen", "kernel density", "bayes", "reliability", "specht"),
        learns_priors=True,
        allows_centering=False,
        measures_reliability=True,
    )

    vectors_ = FittedArray("vectors_", "float32 vectors bands")
    class_indices_ = FittedArray("owners_", "int32 vectors")
    weights_ = FittedArray("weights_", "float32 vectors")
    sigma_ = FittedArray("sigma_", "float64")
    density_quantiles_ = FittedArray("densities_", "float64 densities")
    tuning_samples_ = FittedArray("kept_", "float32 kept bands")
    tuning_labels_ = FittedArray("kept_owners_", "int32 kept")
    tuning_groups_ = FittedArray("kept_groups_", "int32 kept")

    sigma: float | None = define_parameter(
        "SIGMA",
        float,
        "Smoothing factor (sigma)",
        None,
        "The width of the Gaussians, in the scaled bands. Left unset, it is found by leaving out "
        "one feature at a time.",
        min_value=1e-6,
        max_value=1e6,
        advanced=False,
    )
    max_prototypes: int = define_parameter(
        "PROTOTYPES",
        int,
        "Most stored vectors",
        2000,
        "More training pixels than this are condensed to weighted prototypes, so that mapping "
        "stays fast. 0 stores every pixel.",
        min_value=0,
        max_value=200_000,
    )
    unit_length: bool = define_parameter(
        "UNIT_LENGTH",
        bool,
        "Scale each pixel to unit length",
        False,
        "Specht's original form. It compares the shape of spectra and ignores their brightness.",
    )

    def needs_standardization(self, units_differ: bool) -> bool:
        return units_differ or not self.unit_length

    @property
    def is_shift_invariant(self) -> bool:
        return not self.unit_length

    def clone_with_best_params(self) -> ProbabilisticNetwork:
        return self.clone(sigma=float(self.sigma_))

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.vectors_ = self.tuning_samples_ = X[:0]
        self.class_indices_ = self.weights_ = self.tuning_labels_ = self.tuning_groups_ = y[:0]
        self._partial_fit(X, y, fit_context)

    def _partial_fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        X = _normalize_to_unit_length(X.T).T if self.unit_length else X
        vectors, labels = np.vstack([self.vectors_, X]), np.append(self.class_indices_, y)
        weights = np.append(self.weights_, np.ones(len(y)))
        self.vectors_, self.class_indices_, self.weights_ = fit_class_prototypes(
            vectors, labels, self.max_prototypes or len(labels), fit_context.seed, weights
        )
        if len(self.class_indices_) < len(labels):
            fit_context.feedback.log_info(
                f"{weights.sum():,.0f} pixels were condensed to {len(self.class_indices_):,} "
                "prototypes."
            )
        fit_context.feedback.set_progress(0.5)

        samples, labels = np.vstack([self.tuning_samples_, X]), np.append(self.tuning_labels_, y)
        first_group = self.tuning_groups_.max(initial=-1) + 1
        groups = np.append(self.tuning_groups_, first_group + fit_context.get_groups(y))
        groups = np.unique(groups, return_inverse=True)[1]
        sample_indices = subsample_by_class(labels, groups, _MAX_TUNING_SAMPLES, fit_context.seed)
        self.tuning_samples_, self.tuning_labels_, self.tuning_groups_ = (
            samples[sample_indices],
            labels[sample_indices],
            groups[sample_indices],
        )
        self._tune_bandwidth(fit_context)

    def _tune_bandwidth(self, fit_context: FitContext) -> None:
        self.sigma_, self.density_quantiles_ = (
            np.array(self.sigma or 0.0),
            np.zeros(len(QUANTILE_LEVELS)),
        )
        if self.sigma and not fit_context.needs_probabilities:
            return
        class_totals = np.bincount(self.class_indices_, self.weights_)
        density = LeaveOneGroupOutDensity(
            self.tuning_samples_,
            self.tuning_labels_,
            self.tuning_groups_,
            class_totals,
            fit_context.seed,
        )
        if not self.sigma:
            self.sigma_ = np.array(density.select_sigma(fit_context.slice_progress(0.5, 1)))
            fit_context.feedback.log_info(f"The search chose SIGMA = {self.sigma_:.4g}.")
        self.density_quantiles_ = density.compute_density_quantiles(float(self.sigma_))

    def build_inference_state(self) -> None:
        class_slices = get_class_slices(self.class_indices_, self.n_classes_)
        if (
            self.sigma_ <= 0
            or self.weights_.min() <= 0
            or len(self.density_quantiles_) != len(QUANTILE_LEVELS)
        ):
            raise ValueError(
                f"sigma_ ({self.sigma_:g}) and weights_ must be positive, and density_quantiles_ "
                f"have length {len(QUANTILE_LEVELS)}"
            )
        if not np.array_equal(np.unique(self.tuning_labels_), np.arange(self.n_classes_)):
            raise ValueError(f"tuning_labels_ must cover 0 to {self.n_classes_ - 1}")
        # Unit vectors are nearly equal; float32 preserves their differences only once centered.
        origin, device = self.vectors_.mean(axis=0), self.device_
        factors = extend_centers(
            self.vectors_.astype(float) - origin, 0.5 / float(self.sigma_) ** 2
        )
        self._origin = to_device(origin[:, None], device)
        self._evidence = LogKernelSums(factors, self.weights_, class_slices, device)

    def estimate_flops(self) -> float:
        return len(self.class_indices_) * 2 * (self.n_bands_ + 10)

    def get_chunk_size(self) -> int:
        return compute_chunk_size(2 * CENTERS_PER_TILE + self.n_classes_)

    def predict_chunk(
        self, pixels: Any, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        xp, bands = (
            get_array_module(pixels),
            _normalize_to_unit_length(pixels[:-1]) if self.unit_length else pixels[:-1],
        )
        scores = self._evidence(extend_pixels(xp.vstack([bands - self._origin, pixels[-1]])))
        # Reliability is the fraction of held-out training pixels with a lower density.
        evidence = to_numpy(compute_logsumexp(scores)) if return_probabilities else None
        reliability = (
            None
            if evidence is None
            else np.interp(evidence, self.density_quantiles_, QUANTILE_LEVELS)
        )
        return predict_from_scores(scores, class_weights, return_probabilities)._replace(
            reliability=reliability
        )


def _normalize_to_unit_length(bands: Any) -> Any:
    """Scale each column of (bands, n) to unit length; a zero column is unchanged."""
    lengths = compute_squared_norms(bands) ** 0.5
    return bands / (lengths + (lengths == 0))
