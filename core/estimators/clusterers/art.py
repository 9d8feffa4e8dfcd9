"""Fuzzy ART (Carpenter, Grossberg and Rosen 1991), with `kernels.fuzzy_art`.

For a complement-coded input I, category j has the choice value |I ∧ w_j| / (α + |w_j|), where ∧ is
the elementwise minimum. The best category with |I ∧ w_j| / |I| ≥ vigilance learns w_j ← β (I ∧ w_j)
+ (1 - β) w_j; if there is none, I starts a new one. Each category is a cluster.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...errors import ThematicaError
from ...kernels.fuzzy_art import apply_complement_coding, compute_max_choices, train_categories
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..categorical import compute_chunk_size
from .base import Clusterer

_BATCH_SIZE = 500
# This fraction of each band's values is clipped at each end of its range, so that a few outliers
# do not compress all other pixels into one category.
_TAIL_FRACTION = 0.005
# A category is e times less probable for each 0.02 by which its choice value is lower.
_INVERSE_TEMPERATURE = np.float32(50)


@dataclass
class FuzzyArt(Clusterer):
    """Fuzzy ART clustering, in which `vigilance` determines the number of clusters."""

    info = EstimatorInfo(
        id="art",
        title="Fuzzy ART",
        group="Unsupervised",
        help=(
            "Covers the pixels with boxes in spectral space, opening a new cluster whenever a "
            "pixel matches none well enough. The vigilance, not a count, decides how many there "
            "are."
        ),
        tags=("adaptive resonance", "vigilance", "neural"),
        labels_by_probability=False,
    )
    single_cluster_hint = "raise VIGILANCE"

    band_minimums_ = FittedArray("low_", "float32 bands")
    band_ranges_ = FittedArray("span_", "float32 bands")
    weights_ = FittedArray("weights_", "float32 classes coded")

    vigilance: float = define_parameter(
        "VIGILANCE",
        float,
        "Vigilance",
        0.7,
        "A box's sides may average at most 1 minus this, as a share of the bands' ranges. Higher "
        "values give more, tighter clusters.",
        min_value=0,
        max_value=1,
        advanced=False,
    )
    learning_rate: float = define_parameter(
        "LEARNING_RATE",
        float,
        "Learning rate",
        0.1,
        "1 (fast learning) grows a box at once to hold its pixel. Lower rates resist stray pixels.",
        min_value=0.01,
        max_value=1,
    )
    epoch_count: int = define_parameter(
        "EPOCHS",
        int,
        "Passes through the sample",
        1,
        "More let the boxes settle.",
        min_value=1,
        max_value=100,
    )

    def _fit_clusters(self, X: np.ndarray, fit_context: FitContext) -> int:
        low, high = np.quantile(X, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], axis=0)
        low, high = np.where(low < high, [low, high], [X.min(axis=0), X.max(axis=0)])
        self.band_minimums_ = low.astype(np.float32)
        self.band_ranges_ = np.where(low < high, high - low, 1).astype(np.float32)
        inputs, rng = self._encode_pixels(X.T).T, np.random.default_rng(fit_context.seed)
        order = np.concatenate([rng.permutation(len(X)) for _ in range(self.epoch_count)])
        weights, zero_labels = inputs[:0], np.zeros(self.info.max_classes + _BATCH_SIZE, int)
        for start in range(0, len(order), _BATCH_SIZE):
            batch = inputs[order[start : start + _BATCH_SIZE]]
            weights, _ = train_categories(
                weights, zero_labels[: len(weights)], batch, zero_labels[: len(batch)],
                self.vigilance, self.learning_rate,
            )  # fmt: skip
            if len(weights) > self.info.max_classes:
                raise ThematicaError(
                    f"VIGILANCE {self.vigilance:g} gives more than the limit of "
                    f"{self.info.max_classes} clusters; lower it."
                )
            fit_context.feedback.set_progress(start / len(order))
        self.weights_ = weights
        return len(weights)

    def _encode_pixels(self, bands: np.ndarray) -> np.ndarray:
        inputs = apply_complement_coding(bands, self.band_minimums_, self.band_ranges_)
        return inputs.clip(0, 1, out=inputs)

    def build_inference_state(self) -> None:
        if self.weights_.shape[1] != 2 * self.n_bands_ or self.band_ranges_.min() <= 0:
            raise ValueError(
                f"weights_ must have {2 * self.n_bands_} columns, and band_ranges_ be positive"
            )

    def get_chunk_size(self) -> int:
        return max(4096, compute_chunk_size(4 * self.n_bands_ + self.n_classes_))

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        group_indices = np.arange(self.n_classes_)
        return (
            compute_max_choices(self.weights_, group_indices, self._encode_pixels(pixels[:-1]))
            * _INVERSE_TEMPERATURE
        )
