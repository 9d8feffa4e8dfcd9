"""The perceptron (Rosenblatt 1958), as a linear machine for any number of classes (Nilsson 1965).

Each class has a threshold logic unit w·x, and the largest wins. A misclassified sample is added to
its class's weights and subtracted from the winner's. If the classes are linearly separable, this
converges after finitely many corrections; otherwise the best weights so far are kept (the pocket
algorithm; Gallant 1990).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsHyperplanes, SupportsLearningCurve
from ..covariance import estimate_pooled_covariance
from ..search import fit_inverse_temperature
from .base import Classifier

# Without EPOCHS, training presents about this many samples.
_DEFAULT_PRESENTATION_COUNT = 100_000
_LOOKAHEAD_SIZE = 32


@dataclass
class Perceptron(SupportsHyperplanes, SupportsLearningCurve, Classifier):
    """A linear classifier trained by error correction."""

    info = EstimatorInfo(
        id="perceptron",
        title="Perceptron",
        group="Neural",
        help=(
            "Separates the classes with flat boundaries, starting from arbitrary ones and "
            "correcting them after each error. The log says whether it separated the training "
            "pixels; if not, it keeps the best boundaries that it saw."
        ),
        tags=("threshold logic unit", "tlu", "linear", "pocket", "error correction"),
        max_samples=20_000,
        learns_priors=True,
    )

    coefficients_ = FittedArray("coefficients_", "float64 classes bands")
    intercepts_ = FittedArray("intercepts_", "float64 classes")
    learning_curve_ = FittedArray("curve_", "float64 epochs columns")

    epoch_count: int | None = define_parameter(
        "EPOCHS",
        int,
        "Most passes through the training pixels",
        None,
        "Training ends sooner if a pass makes no error. Left unset, there are from 10 passes for "
        "many pixels to 1,000 for few.",
        min_value=1,
        max_value=100_000,
        advanced=False,
    )
    averaging: bool = define_parameter(
        "AVERAGING",
        bool,
        "Also try the average of the weights",
        True,
        "The average over all corrections is steadier than the last weights, and is kept if it "
        "makes no more errors.",
    )
    whitening: bool = define_parameter(
        "WHITENING",
        bool,
        "Decorrelate the bands",
        True,
        "The boundaries stay flat, but are found in far fewer corrections.",
    )

    def get_learning_curve(self) -> np.ndarray:
        return self.learning_curve_

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        whitening_matrix = (
            estimate_pooled_covariance(X, y).whitening if self.whitening else np.eye(self.n_bands_)
        )
        center = X.mean(axis=0)
        whitened = (X - center) @ whitening_matrix.T
        # A constant input as large as the others lets the threshold move as fast as the weights.
        bias_input = float(np.sqrt((whitened**2).sum(axis=1).mean())) or 1.0
        inputs = np.column_stack([whitened, np.full(len(y), bias_input)]) / bias_input
        weights = self._train_weights(inputs, y, fit_context)
        weights *= fit_inverse_temperature(weights @ inputs.T, y)
        self.coefficients_ = weights[:, :-1] @ whitening_matrix / bias_input
        self.intercepts_ = weights[:, -1] - self.coefficients_ @ center

    def _train_weights(
        self, inputs: np.ndarray, y: np.ndarray, fit_context: FitContext
    ) -> np.ndarray:
        rng = np.random.default_rng(fit_context.seed)
        weights = rng.normal(0, 0.1 / np.sqrt(inputs.shape[1]), (self.n_classes_, inputs.shape[1]))
        epoch_count = self.epoch_count or int(
            np.clip(_DEFAULT_PRESENTATION_COUNT // len(y), 10, 1000)
        )
        weight_sum, best_weights, min_error_count, curve = (
            np.zeros_like(weights),
            weights,
            len(y) + 1,
            [],
        )
        for epoch in range(1, epoch_count + 1):
            order = rng.permutation(len(y))
            weight_sum += run_perceptron_epoch(weights, inputs[order], y[order])
            candidates = [weights, weight_sum] if self.averaging else [weights]
            error_counts = [
                int(((inputs @ candidate_weights.T).argmax(axis=1) != y).sum())
                for candidate_weights in candidates
            ]
            for candidate, error_count in zip(candidates, error_counts, strict=True):
                if error_count <= min_error_count:
                    best_weights, min_error_count = candidate.copy(), error_count
            curve.append((epoch, error_counts[0] / len(y)))
            fit_context.feedback.set_progress(epoch / epoch_count)
            if not min_error_count:
                break
        self.learning_curve_ = np.array(curve)
        fit_context.feedback.log_info(
            f"The classes are probably not linearly separable: after {epoch:,} passes, the best "
            f"weights still misclassify {min_error_count:,} of {len(y):,} training pixels."
            if min_error_count
            else f"The classes are linearly separable: pass {epoch:,} left no training error."
        )
        return best_weights

    def build_inference_state(self) -> None:
        self._hyperplanes = np.column_stack([self.coefficients_, self.intercepts_]).astype(
            np.float32
        )

    def get_hyperplanes(self) -> np.ndarray:
        return self._hyperplanes

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return self._hyperplanes @ pixels


def run_perceptron_epoch(weights: np.ndarray, inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Run one epoch of error correction on `weights`, in place, and return their mean over it.

    Weights change only at an error, so the samples up to the next error are tested in one batch.
    """
    start, mean_weights = 0, weights.copy()
    while start < len(y):
        batch = slice(start, start + _LOOKAHEAD_SIZE)
        winners = (inputs[batch] @ weights.T).argmax(axis=1)
        first_error = int((winners != y[batch]).argmax())
        if winners[first_error] == y[start + first_error]:
            start += _LOOKAHEAD_SIZE
            continue
        start += first_error
        for label, sign in ((y[start], 1), (winners[first_error], -1)):
            weights[label] += sign * inputs[start]
            mean_weights[label] += sign * (1 - start / len(y)) * inputs[start]
        start += 1
    return mean_weights
