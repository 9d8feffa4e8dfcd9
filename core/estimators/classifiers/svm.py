"""Support vector machine (Cortes and Vapnik 1995), one against one.

For classes i and j the margin of a pixel x is the sum of a·K(s, x) over both classes' support
vectors s, plus an intercept. Each pair votes by its sign. Probabilities come from a sigmoid of
each margin (Platt 1999), coupled as p_i ∝ 1 / Σ_j exp(-slope · margin_ij) (Price et al. 1995).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...kernels.array_api import get_array_module, to_device
from ...kernels.kmeans import compute_squared_distances
from ...kernels.rbf import (
    CENTERS_PER_TILE,
    KernelSums,
    compute_gaussian_kernel,
    extend_centers,
    extend_pixels,
)
from ...kernels.scores import apply_softmax, compute_argmax, to_augmented_pixels
from ...kernels.subsampling import subsample_by_class
from ...parameters import define_parameter
from ...prediction import Prediction
from ...runtime.parallel import map_ordered
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsDevice
from ..categorical import compute_chunk_size, get_class_slices, predict_from_scores
from ..search import make_inner_splits, select_best_candidate
from .base import Classifier, fit_on_fold

# The search and the calibration fit many machines, so each takes a subset of this size.
_MAX_SEARCH_SAMPLES = 2_000
_MAX_CALIBRATION_SAMPLES, _MAX_CALIBRATION_MARGINS = 4_000, 5_000_000
_PRECOMPUTED_KERNEL_BAND_THRESHOLD = 60
# With more bands the first candidate has C = 100, and another must save this fraction of its
# errors. Such imagery has few fields in a class, so most differences between candidates are chance.
_MAX_MULTISPECTRAL_BANDS, _MIN_SEARCH_GAIN = 30, 0.1
_CANDIDATE_SLOPES = np.geomspace(0.1, 10, 41).tolist()
# The float32 error of a margin, as a fraction of the coefficients that cancel in it.
_ROUNDING_TOLERANCE = 1e-7


@dataclass
class SupportVectorMachine(SupportsDevice, Classifier):
    """One-against-one support vector machines, with a search for `c` and `gamma`."""

    info = EstimatorInfo(
        id="svm",
        title="Support vector machine",
        group="Statistical",
        help=(
            "Separates each pair of classes by the widest margin, and gives each pixel the class "
            "that wins the most pairs. It is strong with many bands and few training pixels. C and "
            "gamma, unless you give them, are chosen by cross-validation that keeps each feature "
            "whole."
        ),
        tags=("svm", "svc", "kernel", "rbf", "margin", "hyperspectral"),
        required_packages=("sklearn",),
        max_samples=10_000,
        max_classes=100,
        learns_priors=True,
        labels_by_probability=False,
    )

    vectors_ = FittedArray("vectors_", "float64 vectors bands")
    class_indices_ = FittedArray("owners_", "int32 vectors")
    coefficients_ = FittedArray("coefficients_", "float64 classes vectors")
    intercepts_ = FittedArray("intercepts_", "float64 classes classes")
    slope_ = FittedArray("slope_", "float64")
    c_ = FittedArray("c_", "float64")
    gamma_ = FittedArray("gamma_", "float64")

    kernel: str = define_parameter(
        "KERNEL",
        str,
        "Kernel",
        "rbf",
        "rbf (Gaussian) suits most imagery. linear draws flat boundaries and maps fastest. "
        "polynomial is (gamma x·y + 1) to the power of DEGREE.",
        options=("rbf", "linear", "polynomial"),
        advanced=False,
    )
    c: float | None = define_parameter(
        "C",
        float,
        "C (cost of errors)",
        None,
        "Larger values follow the training pixels more closely. Left unset, it is searched.",
        min_value=1e-6,
        max_value=1e6,
    )
    gamma: float | None = define_parameter(
        "GAMMA",
        float,
        "Gamma (kernel sharpness)",
        None,
        "Larger values give more local boundaries. It applies to the scaled bands. Left unset, it "
        "is searched.",
        min_value=1e-12,
        max_value=1e6,
    )
    degree: int = define_parameter(
        "DEGREE",
        int,
        "Polynomial degree",
        3,
        "Used by the polynomial kernel only.",
        min_value=2,
        max_value=6,
    )

    @property
    def is_shift_invariant(self) -> bool:
        return self.kernel != "polynomial"

    def clone_with_best_params(self) -> SupportVectorMachine:
        gamma = self.gamma if self.kernel == "linear" else float(self.gamma_)
        return self.clone(c=float(self.c_), gamma=gamma)

    def create_solver(self, c: float, gamma: float) -> Any:
        """Return the unfitted scikit-learn `SVC` for these parameters."""
        from sklearn.svm import SVC

        return SVC(
            C=c, kernel=self.kernel.replace("polynomial", "poly"), gamma=gamma, degree=self.degree,
            coef0=1, cache_size=100, random_state=0,
        )  # fmt: skip

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        c, gamma = self._search_params(X, y, fit_context.slice_progress(0, 0.6))
        self.c_, self.gamma_ = np.array(c), np.array(gamma)
        solver = self._fit_solver(X, y, c, gamma)
        fit_context.feedback.log_info(f"The machine has {len(solver.support_):,} support vectors.")
        fit_context.feedback.set_progress(0.8)

        # scikit-learn lists a vector's coefficients against the other classes in order. Its signs
        # favor the lower class of each pair, or the higher if there are only two.
        class_count = self.n_classes_
        self.vectors_, self.class_indices_ = X[solver.support_], y[solver.support_]
        self.coefficients_ = np.zeros((class_count, len(self.class_indices_)))
        is_other_class = np.arange(class_count) != self.class_indices_[:, None]
        self.coefficients_.T[is_other_class] = np.abs(solver.dual_coef_).T.ravel()
        upper = np.zeros((class_count, class_count))
        upper[np.triu_indices(class_count, 1)] = solver.intercept_ * (-1 if class_count == 2 else 1)
        self.intercepts_ = upper - upper.T
        self.slope_ = np.array(1.0)
        if fit_context.needs_probabilities:
            self._calibrate_probabilities(X, y, fit_context.slice_progress(0.8, 1))

    def _fit_solver(self, X: np.ndarray, y: np.ndarray, c: float, gamma: float) -> Any:
        solver = self.create_solver(c, gamma)
        if (
            self.kernel == "rbf"
            and self.n_bands_ > _PRECOMPUTED_KERNEL_BAND_THRESHOLD
            and len(y) <= _MAX_SEARCH_SAMPLES
        ):
            # One matrix product is faster than the solver's sums over the bands.
            X = np.exp(-gamma * compute_squared_distances(X, X))
            solver.set_params(kernel="precomputed")
        return solver.fit(X, y)

    def _list_candidates(self, X: np.ndarray) -> list[tuple[float, float]]:
        """Return the (C, gamma) candidates, the default first so that it wins a tie."""
        center = X.mean(axis=0) * self.is_shift_invariant
        default_gamma = 1 / (float(((X - center) ** 2).sum(axis=1).mean()) or 1)
        costs, gamma_factors = {
            "rbf": ([10.0, 100.0, 1.0, 1000.0], [1.0, 1 / 4, 1 / 16, 4.0]),
            "linear": (
                [cost * default_gamma * self.n_bands_ for cost in (1, 0.1, 10, 0.01)],
                [1.0],
            ),
            "polynomial": ([1.0, 10.0, 0.1], [1.0, 1 / 4]),
        }[self.kernel]
        if self.kernel == "rbf" and self.n_bands_ > _MAX_MULTISPECTRAL_BANDS:
            costs[:2] = costs[1::-1]
        gammas = (
            [self.gamma] if self.gamma else [default_gamma * factor for factor in gamma_factors]
        )
        return list(product([self.c] if self.c else costs, gammas))

    def _search_params(
        self, X: np.ndarray, y: np.ndarray, fit_context: FitContext
    ) -> tuple[float, float]:
        candidates = self._list_candidates(X)
        if len(candidates) == 1:
            return candidates[0]

        def count_errors(pair: tuple[float, float], train: np.ndarray, test: np.ndarray) -> float:
            classifier, fold_classes = fit_on_fold(
                self.clone(c=pair[0], gamma=pair[1]), X, y, train
            )
            return float((fold_classes[classifier.predict_indices(X[test])] != y[test]).sum())

        min_gain = _MIN_SEARCH_GAIN if self.n_bands_ > _MAX_MULTISPECTRAL_BANDS else 0
        c, gamma = select_best_candidate(
            candidates, count_errors, y, fit_context, _MAX_SEARCH_SAMPLES, min_gain
        )
        description = f"C = {c:.4g}" + ("" if self.kernel == "linear" else f", gamma = {gamma:.4g}")
        fit_context.feedback.log_info(f"The search chose {description}.")
        return c, gamma

    def _calibrate_probabilities(
        self, X: np.ndarray, y: np.ndarray, fit_context: FitContext
    ) -> None:
        """Fit the sigmoid's slope to held-out margins.

        All pairs use one slope. A pair has too few groups for a separate one: an atypical polygon
        would flatten it, and the coupled probabilities would then contradict the votes.
        """
        self.build_inference_state()
        max_samples = min(_MAX_CALIBRATION_SAMPLES, _MAX_CALIBRATION_MARGINS // self.n_classes_**2)
        sample_indices = subsample_by_class(
            y, fit_context.get_groups(y), max_samples, fit_context.seed
        )
        pixels = to_augmented_pixels(X[sample_indices])
        folds = make_inner_splits(y, fit_context, max_samples)
        # Against a class that a fold lacks, the final machine's margins are used.
        margins = self._compute_margins(pixels)

        def store_held_out_margins(fold: tuple[np.ndarray, np.ndarray]) -> None:
            classifier, fold_classes = fit_on_fold(self.clone_with_best_params(), X, y, fold[0])
            test = np.searchsorted(sample_indices, fold[1])
            margins[np.ix_(fold_classes, fold_classes, test)] = classifier._compute_margins(
                pixels[:, test]
            )

        list(
            map_ordered(
                store_held_out_margins,
                folds,
                fit_context.thread_count,
                fit_context.feedback,
            )
        )

        # Samples that were never held out would make the machine seem more certain than it is.
        if folds:
            is_held_out = np.isin(sample_indices, np.concatenate([test for _, test in folds]))
            sample_indices, margins = sample_indices[is_held_out], margins[:, :, is_held_out]

        def compute_log_loss(slope: float) -> float:
            probabilities = apply_softmax(_compute_coupled_scores(margins, slope))
            return -float(
                np.log(probabilities[y[sample_indices], np.arange(len(sample_indices))]).sum()
            )

        self.slope_ = np.array(min(_CANDIDATE_SLOPES, key=compute_log_loss))

    def build_inference_state(self) -> None:
        class_slices = get_class_slices(self.class_indices_, self.n_classes_)
        gamma, vectors, device = float(self.gamma_), self.vectors_, self.device_
        totals = np.array(
            [self.coefficients_[:, class_slice].sum(axis=1) for class_slice in class_slices]
        )
        self._margin_tolerances = to_device(
            (totals + totals.T)[:, :, None] * _ROUNDING_TOLERANCE, device
        )
        if self.kernel == "linear":
            # The sums over support vectors collapse into one hyperplane per pair.
            class_sums = np.array(
                [
                    self.coefficients_[:, class_slice] @ vectors[class_slice]
                    for class_slice in class_slices
                ]
            )
            hyperplanes = np.dstack([class_sums - class_sums.transpose(1, 0, 2), self.intercepts_])
            self._hyperplanes = to_device(hyperplanes.reshape(-1, self.n_bands_ + 1), device)
            return
        if self.kernel == "rbf":
            factors, kernel = extend_centers(vectors, gamma), compute_gaussian_kernel
        else:
            factors = np.column_stack([gamma * vectors, np.ones(len(vectors))])
            kernel = partial(_compute_polynomial_kernel, self.degree)
        self._float32_state, self._float64_state = (
            (
                to_device(self.intercepts_[:, :, None], device, dtype),
                KernelSums(factors, self.coefficients_, class_slices, device, dtype, kernel),
            )
            for dtype in (np.float32, np.float64)
        )

    def estimate_flops(self) -> float:
        vector_count = self.n_classes_**2 if self.kernel == "linear" else len(self.class_indices_)
        return vector_count * 2 * (self.n_bands_ + self.n_classes_ + 4)

    def get_chunk_size(self) -> int:
        return compute_chunk_size(self.n_classes_**2 + (self.kernel != "linear") * CENTERS_PER_TILE)

    def _compute_margins(self, pixels: Any, exact: bool = False) -> Any:
        """Return the float32 (classes, classes, n) margin of each class over each other."""
        xp = get_array_module(pixels)
        if self.kernel == "linear":
            return (self._hyperplanes @ pixels).reshape(self.n_classes_, self.n_classes_, -1)
        # High powers cancel too much for float32.
        exact = exact or self.kernel == "polynomial"
        pixels = xp.asarray(pixels, dtype=xp.float64) if exact else pixels
        pixels = extend_pixels(pixels) if self.kernel == "rbf" else pixels
        intercepts, sums = self._float64_state if exact else self._float32_state
        class_sums = sums(pixels)
        margins = class_sums - class_sums.swapaxes(0, 1)
        margins += intercepts
        return xp.asarray(margins, dtype=xp.float32)

    def _select_labels(self, margins: Any, pixels: Any) -> Any:
        """Return the classes with most votes, in float64 where rounding could change the winner."""
        if self.kernel != "rbf":
            return compute_argmax(_count_votes(margins, 0))
        xp, votes = get_array_module(margins), _count_votes(margins, self._margin_tolerances)
        labels, pair_count = compute_argmax(votes), self.n_classes_ * (self.n_classes_ - 1) // 2
        lacks_unanimity = xp.amax(votes, 0) < self.n_classes_ - 1
        ambiguous_indices = xp.where(lacks_unanimity & (votes.sum(0, dtype=xp.int16) < pair_count))[
            0
        ]
        if len(ambiguous_indices):
            labels[ambiguous_indices] = compute_argmax(
                _count_votes(self._compute_margins(pixels[:, ambiguous_indices], True), 0)
            )
        return labels

    def predict_chunk(
        self, pixels: Any, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        margins = self._compute_margins(pixels)
        labels = self._select_labels(margins, pixels)
        if class_weights is None and not return_probabilities:
            return Prediction(labels, None)
        coupled = predict_from_scores(
            _compute_coupled_scores(margins, float(self.slope_)),
            class_weights,
            return_probabilities,
        )
        return coupled if class_weights is not None else Prediction(labels, coupled.probabilities)


def _compute_polynomial_kernel(degree: int, centers: Any, pixels: Any) -> Any:
    base = centers @ pixels
    power = base * base
    for _ in range(degree - 2):
        power *= base
    return power


def _compute_coupled_scores(margins: Any, slope: float) -> Any:
    """Return (classes, n) log-probabilities, up to a constant for each pixel."""
    xp = get_array_module(margins)
    return -xp.log(xp.exp((margins * -slope).clip(-60.0, 60.0)).sum(1))


def _count_votes(margins: Any, min_margin: Any) -> Any:
    return (margins > min_margin).sum(1, dtype=get_array_module(margins).uint8)
