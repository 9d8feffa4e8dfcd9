"""The parallelepiped, or box, classifier (Richards and Jia 2006, section 8.4).

A pixel x is in a class's box if |x_b - m_b| ≤ k s_b in every band b, for the class's mean m and
standard deviations s. A pixel in no box or in several gets the class with the highest Gaussian
log-density for independent bands, -Σ ((x_b - m_b)² / 2s_b² + ln s_b).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...parameters import define_parameter
from ...prediction import Prediction
from ..base import EstimatorInfo, FitContext, FittedArray
from ..categorical import compute_chunk_size, predict_from_scores
from .base import Classifier


@dataclass
class Parallelepiped(Classifier):
    """A box per class, whose half-width k is `std_multiplier` standard deviations."""

    info = EstimatorInfo(
        id="parallelepiped",
        title="Parallelepiped",
        group="Statistical",
        help=(
            "Draws a box around each class, with a lower and an upper limit in every band. By "
            "default a pixel in no box, or in several, goes to the nearest class; the classical "
            "form leaves it unclassified."
        ),
        tags=("box", "level slice", "thresholds", "min max"),
        labels_by_probability=False,
    )

    lower_bounds_ = FittedArray("lows_", "float32 classes bands")
    upper_bounds_ = FittedArray("highs_", "float32 classes bands")
    means_ = FittedArray("means_", "float64 classes bands")
    stds_ = FittedArray("deviations_", "float64 classes bands")

    std_multiplier: float = define_parameter(
        "DEVIATIONS",
        float,
        "Half-width of a box, in standard deviations",
        3.0,
        "0 takes each class's least and greatest values instead.",
        min_value=0,
        max_value=100,
        advanced=False,
    )
    outside: str = define_parameter(
        "OUTSIDE",
        str,
        "A pixel in no box is",
        "nearest",
        "nearest gives it the class whose mean is nearest, allowing for each class's spread.",
        options=("nearest", "unclassified"),
        advanced=False,
    )
    overlap: str = define_parameter(
        "OVERLAP",
        str,
        "A pixel in several boxes is",
        "nearest",
        "nearest gives it the nearest of those classes.",
        options=("nearest", "unclassified"),
        advanced=False,
    )

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        samples_by_class = [X[y == label] for label in range(self.n_classes_)]
        self.means_ = np.array([samples.mean(axis=0) for samples in samples_by_class])
        stds = np.array(
            [samples.std(axis=0, ddof=len(samples) > 1) for samples in samples_by_class]
        )
        self.lower_bounds_ = self.means_ - self.std_multiplier * stds
        self.upper_bounds_ = self.means_ + self.std_multiplier * stds
        if not self.std_multiplier:
            self.lower_bounds_ = np.array([samples.min(axis=0) for samples in samples_by_class])
            self.upper_bounds_ = np.array([samples.max(axis=0) for samples in samples_by_class])
        # For distances, add one pseudo-sample with the pooled variance to each class.
        counts, total_variance = np.bincount(y)[:, None], X.var(axis=0)
        pooled_variance = np.maximum(
            (X - self.means_[y]).var(axis=0), 1e-4 * np.where(total_variance, total_variance, 1)
        )
        self.stds_ = np.sqrt(((counts - 1) * stds**2 + pooled_variance) / counts)
        fit_context.feedback.set_progress(1)

    def build_inference_state(self) -> None:
        if self.stds_.min() <= 0:
            raise ValueError(f"stds_ must be positive, not {self.stds_.min():g}")
        # The Gaussian log-density of independent bands, as factors of x², x and 1.
        precision = self.stds_**-2
        constants = -(precision * self.means_**2 / 2 + np.log(self.stds_)).sum(axis=1)
        self._factors = np.column_stack([-precision / 2, precision * self.means_, constants])
        self._factors = self._factors.astype(np.float32)

    def get_chunk_size(self) -> int:
        return compute_chunk_size(3 * self.n_bands_ + 3 * self.n_classes_)

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        bands = pixels[:-1]
        inside = np.array(
            [
                ((bands >= low[:, None]) & (bands <= high[:, None])).all(axis=0)
                for low, high in zip(self.lower_bounds_, self.upper_bounds_, strict=True)
            ]
        )
        box_counts = inside.sum(axis=0, dtype=np.uint16)
        scores = self._factors @ np.vstack([bands * bands, pixels])
        # Arithmetic rules out the other classes several times faster than a masked copy does.
        scores -= (~inside & (box_counts > 0)) * np.float32(1e30)
        prediction = predict_from_scores(scores, class_weights, return_probabilities)
        if self.outside == "unclassified":
            prediction.labels[box_counts == 0] = self.n_classes_
        if self.overlap == "unclassified":
            prediction.labels[box_counts > 1] = self.n_classes_
        return prediction
