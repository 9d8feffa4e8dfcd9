"""The local linear map network (Ritter 1991).

The outputs for a pixel x are b + A (x - w), the linear map of the prototype w nearest to x.
Prototypes are found by k-means. Each map is a weighted least-squares fit of the class indicators
near its prototype, with lower weights for the samples of neighboring prototypes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ... import limits
from ...errors import ThematicaError
from ...kernels.kmeans import compute_distance_factors, find_nearest_centers, fit_class_prototypes
from ...kernels.scores import to_augmented_pixels
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..categorical import compute_chunk_size
from ..least_squares import encode_one_hot, solve_ridge, to_log_probabilities
from ..search import select_best_candidate
from .base import Classifier, fit_on_fold

_MAX_SEARCH_SAMPLES = 3_000
# A sample's weight in the maps of its nearest prototypes, in order.
_NEIGHBORHOOD_WEIGHTS = np.exp(-np.arange(4.0))


@dataclass
class LocalLinearMap(Classifier):
    """A piecewise linear classifier, with one linear map per prototype."""

    info = EstimatorInfo(
        id="locallinearmap",
        title="Local linear map network",
        group="Neural",
        help=(
            "Divides the spectra among prototypes, and gives each prototype its own linear "
            "classifier. A few prototypes can follow curved class boundaries, and it trains in one "
            "step."
        ),
        tags=("llm", "prototypes", "piecewise linear", "ritter"),
        max_samples=50_000,
        learns_priors=True,
    )

    centers_ = FittedArray("centres_", "float64 prototypes bands")
    slopes_ = FittedArray("slopes_", "float64 prototypes classes bands")
    intercepts_ = FittedArray("intercepts_", "float64 prototypes classes")
    ridge_ = FittedArray("ridge_", "float64")

    prototype_count: int | None = define_parameter(
        "PROTOTYPES",
        int,
        "Prototypes",
        None,
        "Each class gets at least one. Left unset, they grow with the training pixels.",
        min_value=2,
        max_value=2000,
        advanced=False,
    )
    ridge: float | None = define_parameter(
        "RIDGE",
        float,
        "Slope penalty",
        None,
        "Larger values flatten each map, towards one answer for a prototype's whole cell. Left "
        "unset, it is searched.",
        min_value=1e-8,
        max_value=1e6,
    )

    def clone_with_best_params(self) -> LocalLinearMap:
        return self.clone(ridge=float(self.ridge_))

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        prototype_count = self.prototype_count or max(2, min(200, int(np.sqrt(len(y)))))
        if 8 * prototype_count * self.n_classes_ * self.n_bands_ > limits.MAX_MODEL_BYTES:
            raise ThematicaError("The maps would pass the model size limit; lower PROTOTYPES.")
        ridge = self.ridge or self._search_params(X, y, fit_context.slice_progress(0, 0.8))
        self.centers_ = fit_class_prototypes(X, y, prototype_count, fit_context.seed)[0]
        self.ridge_ = np.array(ridge)
        prototype_indices = find_nearest_centers(
            compute_distance_factors(self.centers_),
            to_augmented_pixels(X),
            min(4, len(self.centers_)),
        ).ravel()
        order, maps = np.argsort(prototype_indices, kind="stable"), []
        bounds = np.searchsorted(prototype_indices[order], np.arange(len(self.centers_) + 1))
        for center, start, stop in zip(self.centers_, bounds, bounds[1:], strict=False):
            ranks, sample_indices = np.divmod(order[start:stop], len(y))
            maps.append(
                self._fit_local_map(
                    X[sample_indices] - center,
                    y[sample_indices],
                    _NEIGHBORHOOD_WEIGHTS[ranks],
                    ridge,
                )
            )
        self.slopes_, self.intercepts_ = np.array(maps)[:, :, :-1], np.array(maps)[:, :, -1]
        fit_context.feedback.set_progress(1)

    def _fit_local_map(
        self, offsets: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: float
    ) -> np.ndarray:
        """Return (classes, bands + 1) weights. `ridge` is relative to the scatter of `offsets`."""
        terms = np.column_stack([offsets, np.ones(len(y))])
        weighted = terms.T * weights
        gram, cross_products = weighted @ terms, weighted @ encode_one_hot(y, self.n_classes_)
        # A prototype that duplicates another has no samples, and is never the nearest.
        gram[-1, -1] += not len(y)
        return solve_ridge(gram, cross_products, ridge * (gram.diagonal()[:-1].mean() or 1))

    def _search_params(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> float:
        def count_errors(ridge: float, train: np.ndarray, test: np.ndarray) -> float:
            classifier, fold_classes = fit_on_fold(
                self.clone(ridge=ridge), X, y, train, fit_context.seed
            )
            return float((fold_classes[classifier.predict_indices(X[test])] != y[test]).sum())

        ridge = select_best_candidate(
            [0.3, 0.03, 3.0], count_errors, y, fit_context, _MAX_SEARCH_SAMPLES
        )
        fit_context.feedback.log_info(f"The search chose RIDGE = {ridge:.4g}.")
        return ridge

    def build_inference_state(self) -> None:
        if not len(self.centers_):
            raise ValueError("centers_ is empty")
        self._factors = compute_distance_factors(self.centers_)
        constants = self.intercepts_ - np.einsum("pcb,pb->pc", self.slopes_, self.centers_)
        self._maps = np.dstack([self.slopes_, constants]).astype(np.float32)

    def get_chunk_size(self) -> int:
        return compute_chunk_size(self._maps[0].size)

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        maps = self._maps.take(find_nearest_centers(self._factors, pixels)[0], axis=0)
        outputs = np.einsum("ncb,nb->nc", maps, np.ascontiguousarray(pixels.T))
        return to_log_probabilities(np.ascontiguousarray(outputs.T))
