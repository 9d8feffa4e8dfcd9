"""A labeled Kohonen map, refined by learning vector quantization (Kohonen 2001).

Each unit of a self-organizing map takes the most frequent class of the samples nearest to it. For a
sample x, a nearby unit w then moves by w ← w ± α (x - w): towards x if their classes match, and
away otherwise. A pixel gets the class of its nearest unit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...kernels.kmeans import assign_to_centers, compute_distance_factors, compute_squared_distances
from ...kernels.scores import to_augmented_pixels
from ...kernels.som import fit_self_organizing_map
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..categorical import compute_chunk_size, get_class_slices
from ..search import fit_inverse_temperature
from .base import Classifier

_BATCH_SIZE = 64
# Without EPOCHS, training presents about this many samples.
_DEFAULT_PRESENTATION_COUNT = 60_000
# LVQ3's window around the boundary, and its step factor when both units have the sample's class.
_LVQ3_WINDOW, _LVQ3_EPSILON = 0.3, 0.2


@dataclass
class VectorQuantization(Classifier):
    """The nearest labeled unit, trained by LVQ1, LVQ3 or generalized LVQ."""

    info = EstimatorInfo(
        id="lvq",
        title="Kohonen map with LVQ",
        group="Neural",
        help=(
            "Organises a Kohonen map on the training pixels, labels its units, and refines them by "
            "learning vector quantisation. Each pixel gets the class of the nearest unit, so it "
            "maps far faster than nearest neighbours."
        ),
        tags=("lvq", "som", "self-organising map", "self-organizing", "prototypes", "glvq"),
        max_samples=50_000,
        learns_priors=True,
        labels_by_probability=False,
    )

    units_ = FittedArray("units_", "float64 units bands")
    class_indices_ = FittedArray("owners_", "int32 units")
    inverse_temperature_ = FittedArray("sharpness_", "float64")

    grid_size: int | None = define_parameter(
        "SIDE",
        int,
        "Units along a side of the map",
        None,
        "Left unset, it grows with the training pixels and classes, up to 24.",
        min_value=2,
        max_value=50,
        advanced=False,
    )
    rule: str = define_parameter(
        "RULE",
        str,
        "Refinement",
        "glvq",
        "glvq (generalised LVQ) descends a smooth count of errors. lvq1 and lvq3 are Kohonen's "
        "rules. none keeps the labelled map as it is.",
        options=("glvq", "lvq1", "lvq3", "none"),
    )
    learning_rate: float = define_parameter(
        "LEARNING_RATE",
        float,
        "Learning rate",
        0.05,
        "The share of the way that a unit moves at first; it falls steadily to 0.",
        min_value=1e-4,
        max_value=0.5,
    )
    epoch_count: int | None = define_parameter(
        "EPOCHS",
        int,
        "Passes through the training pixels",
        None,
        "Left unset, there are from 3 for many pixels to 50 for few.",
        min_value=1,
        max_value=10_000,
    )

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        grid_size = self.grid_size or int(np.clip((len(y) * self.n_classes_) ** 0.25, 2, 24))
        self.units_, self.class_indices_ = self._label_units(
            fit_self_organizing_map(X, grid_size), X, y
        )
        rng = np.random.default_rng(fit_context.seed)
        epoch_count = self.epoch_count or int(np.clip(_DEFAULT_PRESENTATION_COUNT // len(y), 3, 50))
        for epoch in range(epoch_count if self.rule != "none" else 0):
            batches = np.array_split(rng.permutation(len(y)), -(-len(y) // _BATCH_SIZE))
            for step, batch in enumerate(batches):
                progress = (epoch + step / len(batches)) / epoch_count
                self.update_units(X[batch], y[batch], self.learning_rate * (1 - progress))
            fit_context.feedback.set_progress((epoch + 1) / epoch_count)
        self.inverse_temperature_ = np.array(1.0)
        self.build_inference_state()
        sample_indices = rng.permutation(len(y))[:5000]
        self.inverse_temperature_ = np.array(
            fit_inverse_temperature(
                self._compute_scores(to_augmented_pixels(X[sample_indices])), y[sample_indices]
            )
        )
        fit_context.feedback.set_progress(1)

    def _label_units(
        self, units: np.ndarray, X: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the units that have samples, sorted by class, and their classes.

        A class without a unit gets one at its mean.
        """
        hit_counts = np.zeros((len(units), self.n_classes_))
        np.add.at(hit_counts, (assign_to_centers(units, X), y), 1)
        units, unit_classes = (
            units[hit_counts.any(axis=1)],
            hit_counts[hit_counts.any(axis=1)].argmax(axis=1),
        )
        for label in np.setdiff1d(y, unit_classes):
            units, unit_classes = (
                np.vstack([units, X[y == label].mean(axis=0)]),
                np.append(unit_classes, label),
            )
        order = np.argsort(unit_classes, kind="stable")
        return units[order], unit_classes[order]

    def update_units(self, X: np.ndarray, y: np.ndarray, learning_rate: float) -> None:
        """Apply `rule` to the units for each sample of a (samples, bands) batch, in one step."""
        distances, rows = compute_squared_distances(X, self.units_), np.arange(len(y))
        is_same_class, step_weights = self.class_indices_ == y[:, None], np.zeros(distances.shape)
        if self.rule == "glvq":
            # Sato and Yamada (1996): descend a sigmoid of (d⁺ - d⁻) / (d⁺ + d⁻).
            same_class_unit = np.where(is_same_class, distances, np.inf).argmin(axis=1)
            other_class_unit = np.where(is_same_class, np.inf, distances).argmin(axis=1)
            same_distance, other_distance = (
                distances[rows, same_class_unit],
                distances[rows, other_class_unit],
            )
            ratio = same_distance / np.maximum(same_distance + other_distance, 1e-300)
            slope = 2 / np.cosh(2 * (2 * ratio - 1)) ** 2
            step_weights[rows, same_class_unit], step_weights[rows, other_class_unit] = (
                slope * (1 - ratio),
                -slope * ratio,
            )
        elif self.rule == "lvq1":
            winner = distances.argmin(axis=1)
            step_weights[rows, winner] = np.where(is_same_class[rows, winner], 1, -1)
        else:
            nearest_two = rows[:, None], np.argpartition(distances, 1, axis=1)[:, :2]
            first, second = np.sqrt(distances[nearest_two]).T
            in_window = (first > second * (1 - _LVQ3_WINDOW) / (1 + _LVQ3_WINDOW))[:, None]
            match_counts = is_same_class[nearest_two].sum(axis=1, keepdims=True)
            step_weights[nearest_two] = (match_counts == 2) * _LVQ3_EPSILON + (
                match_counts == 1
            ) * in_window * (2 * is_same_class[nearest_two] - 1)
        # Limit each unit's total step weight to 1, so that it cannot overshoot the samples.
        step_weights *= learning_rate / np.maximum(
            1, learning_rate * np.abs(step_weights).sum(axis=0)
        )
        self.units_ += step_weights.T @ X - step_weights.sum(axis=0)[:, None] * self.units_

    def build_inference_state(self) -> None:
        self._class_slices = get_class_slices(self.class_indices_, self.n_classes_)
        self._factors = compute_distance_factors(self.units_) * np.float32(
            self.inverse_temperature_
        )

    def get_chunk_size(self) -> int:
        return compute_chunk_size(
            self.n_bands_
            + 2 * max(class_slice.stop - class_slice.start for class_slice in self._class_slices)
        )

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return np.array(
            [
                (self._factors[class_slice] @ pixels).max(axis=0)
                for class_slice in self._class_slices
            ]
        )
