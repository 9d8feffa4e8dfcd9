"""The radial basis function network (Moody and Darken 1989).

A hidden neuron's activation is exp(-|x - c|² / 2σ²), for a center c found by k-means within a
class. The outputs are linear in the activations, and are fitted by ridge regression.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...kernels.array_api import to_device
from ...kernels.kmeans import fit_class_prototypes
from ...kernels.rbf import (
    CENTERS_PER_TILE,
    KernelSums,
    compute_gaussian_kernel,
    extend_centers,
    extend_pixels,
)
from ...kernels.scores import to_augmented_pixels
from ...parameters import define_parameter
from ...runtime.parallel import map_ordered
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsDevice
from ..categorical import compute_chunk_size
from ..least_squares import encode_one_hot, solve_ridge, to_log_probabilities
from ..search import make_inner_splits
from .base import Classifier

_MAX_SEARCH_SAMPLES = 3_000
_BATCH_SIZE = 4096
_MIN_ACTIVATION = 1e-4


@dataclass
class RadialBasisNetwork(SupportsDevice, Classifier):
    """Gaussian hidden neurons of width `sigma`, with linear outputs."""

    info = EstimatorInfo(
        id="rbfnetwork",
        title="Radial basis function network",
        group="Neural",
        help=(
            "A layer of neurons, each answering most to spectra near its own centre, feeds linear "
            "outputs. It is about as accurate as a support vector machine, and its mapping time "
            "does not grow with the training pixels."
        ),
        tags=("rbf", "gaussian", "distance neurons", "kernel"),
        max_samples=50_000,
        learns_priors=True,
    )

    centers_ = FittedArray("centres_", "float64 neurons bands")
    weights_ = FittedArray("weights_", "float64 classes neurons")
    intercepts_ = FittedArray("intercepts_", "float64 classes")
    sigma_ = FittedArray("sigma_", "float64")
    ridge_ = FittedArray("ridge_", "float64")

    neuron_count: int | None = define_parameter(
        "NEURONS",
        int,
        "Hidden neurons",
        None,
        "Left unset, they grow with the training pixels and classes, up to 400.",
        min_value=2,
        max_value=2000,
        advanced=False,
    )
    sigma: float | None = define_parameter(
        "SIGMA",
        float,
        "Width of the neurons (sigma)",
        None,
        "In the scaled bands. Left unset, it is searched.",
        min_value=1e-6,
        max_value=1e6,
    )
    ridge: float | None = define_parameter(
        "RIDGE",
        float,
        "Weight penalty",
        None,
        "Larger values give smoother outputs. Left unset, it is searched.",
        min_value=1e-8,
        max_value=1e6,
    )

    def clone_with_best_params(self) -> RadialBasisNetwork:
        return self.clone(sigma=float(self.sigma_), ridge=float(self.ridge_))

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        sigma, ridge = self._search_params(X, y, fit_context.slice_progress(0, 0.8))
        self.centers_ = self._fit_centers(X, y, fit_context.seed)
        subsample = X[:: 1 + len(X) // _BATCH_SIZE]
        if (
            self.sigma
            and np.median(_compute_activations(self.centers_, sigma, subsample)[:-1].max(axis=0))
            < _MIN_ACTIVATION
        ):
            fit_context.feedback.log_warning(
                f"With SIGMA = {sigma:g} most pixels lie beyond the reach of every neuron, and "
                "will all get one class; raise it, or leave it unset."
            )
        weights = solve_ridge(*self._build_normal_equations(self.centers_, sigma, X, y), ridge)
        self.weights_, self.intercepts_ = weights[:, :-1], weights[:, -1]
        self.sigma_, self.ridge_ = np.array(sigma), np.array(ridge)
        fit_context.feedback.set_progress(1)

    def _fit_centers(self, X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        neuron_count = self.neuron_count or min(400, int(2 * np.sqrt(len(y) * self.n_classes_)))
        return fit_class_prototypes(X, y, neuron_count, seed)[0]

    def _build_normal_equations(
        self, centers: np.ndarray, sigma: float, X: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        gram, cross_products = np.zeros((len(centers) + 1,) * 2), np.zeros((len(centers) + 1, 1))
        for start in range(0, len(y), _BATCH_SIZE):
            activations = _compute_activations(centers, sigma, X[start : start + _BATCH_SIZE])
            gram += activations @ activations.T
            cross_products = cross_products + activations @ encode_one_hot(
                y[start : start + _BATCH_SIZE], self.n_classes_
            )
        return gram, cross_products

    def _search_params(
        self, X: np.ndarray, y: np.ndarray, fit_context: FitContext
    ) -> tuple[float, float]:
        """Return the sigma and ridge with the fewest held-out errors, the earliest on a tie."""
        radius = float(np.sqrt(X.var(axis=0).sum())) or 1.0
        sigmas = [self.sigma] if self.sigma else [radius * factor for factor in (0.5, 1, 0.25, 2)]
        ridges = [self.ridge] if self.ridge else [0.01, 0.1, 1e-3, 1.0]
        candidates = list(product(sigmas, ridges))
        if len(candidates) == 1:
            return candidates[0]

        def count_errors(fold: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            (train, test), error_counts = fold, []
            centers = self._fit_centers(X[train], y[train], fit_context.seed)
            for sigma in sigmas:
                moments = self._build_normal_equations(centers, sigma, X[train], y[train])
                activations = _compute_activations(centers, sigma, X[test])
                for ridge in ridges:
                    outputs = solve_ridge(*moments, ridge) @ activations
                    error_counts.append((outputs.argmax(axis=0) != y[test]).sum())
            return np.array(error_counts)

        folds = make_inner_splits(y, fit_context, _MAX_SEARCH_SAMPLES)
        total_errors = sum(
            map_ordered(count_errors, folds, fit_context.thread_count, fit_context.feedback)
        )
        sigma, ridge = candidates[int(np.argmin(total_errors))]
        fit_context.feedback.log_info(f"The search chose SIGMA = {sigma:.4g}, RIDGE = {ridge:.4g}.")
        return sigma, ridge

    def build_inference_state(self) -> None:
        if self.sigma_ <= 0:
            raise ValueError(f"sigma_ must be positive, not {self.sigma_:g}")
        if not len(self.centers_):
            raise ValueError("centers_ is empty")
        factors, device = extend_centers(self.centers_, 0.5 / float(self.sigma_) ** 2), self.device_
        self._intercepts = to_device(self.intercepts_[:, None], device)
        self._kernel_sums = KernelSums(factors, self.weights_, [slice(0, len(factors))], device)

    def estimate_flops(self) -> float:
        return len(self.centers_) * 2 * (self.n_bands_ + self.n_classes_ + 4)

    def get_chunk_size(self) -> int:
        return compute_chunk_size(2 * CENTERS_PER_TILE + self.n_classes_)

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return to_log_probabilities(self._kernel_sums(extend_pixels(pixels))[0] + self._intercepts)


def _compute_activations(centers: np.ndarray, sigma: float, X: np.ndarray) -> np.ndarray:
    """Return float64 (neurons + 1, samples) activations; the last row is 1."""
    pixels = extend_pixels(to_augmented_pixels(X).astype(np.float64))
    return np.vstack(
        [compute_gaussian_kernel(extend_centers(centers, 0.5 / sigma**2), pixels), pixels[-2]]
    )
