"""Classification by recall from a Hopfield (1982) network, with `kernels.hopfield`.

A spectrum is thermometer-coded: each band has a neuron per threshold, which is +1 if the value
exceeds it and otherwise -1. The coded class means p are stored in the couplings, by Hebb's rule J =
Σ p p'. From a pixel's code, s_i ← sign(Σ J_ij s_j) is repeated until the state s is stable. The
pixel gets the class whose pattern has the largest overlap p·s.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...errors import format_list
from ...kernels import hopfield
from ...kernels.scores import to_augmented_pixels
from ...parameters import define_parameter
from ...prediction import Prediction
from ..base import EstimatorInfo, FitContext, FittedArray
from ..categorical import compute_chunk_size, predict_from_scores
from ..covariance import ClassMoments
from ..search import fit_inverse_temperature
from .base import Classifier

_MAX_NEURONS = 512


@dataclass
class AssociativeMemory(Classifier):
    """A Hopfield network that stores the class means."""

    info = EstimatorInfo(
        id="associativememory",
        title="Hopfield associative memory",
        group="Neural",
        help=(
            "Stores each class's mean spectrum as a pattern in a Hopfield network, and gives each "
            "pixel the class that the network recalls from it. It shows how associative memory "
            "works; expect about the accuracy of minimum distance."
        ),
        tags=("hopfield", "hebb", "spin glass", "recurrent", "recall"),
        max_classes=100,
        labels_by_probability=False,
        pads_chunks=False,
    )

    band_indices_ = FittedArray("band_", "int32 neurons")
    thresholds_ = FittedArray("threshold_", "float32 neurons")
    patterns_ = FittedArray("patterns_", "int8 classes neurons")
    strengths_ = FittedArray("strengths_", "int32 classes neurons")
    inverse_temperature_ = FittedArray("sharpness_", "float64")

    rule: str = define_parameter(
        "RULE",
        str,
        "Learning rule",
        "iterative",
        "hebb stores every pattern once, and confuses patterns that are alike, as spectra are. "
        "iterative (Diederich and Opper) repeats each until it is stable.",
        options=("iterative", "hebb"),
        advanced=False,
    )
    level_count: int | None = define_parameter(
        "LEVELS",
        int,
        "Neurons for each band",
        None,
        f"Left unset, up to 24, for at most {_MAX_NEURONS} neurons in all.",
        min_value=1,
        max_value=64,
    )
    spurious: str = define_parameter(
        "SPURIOUS",
        str,
        "A pixel that recalls no stored pattern is",
        "nearest",
        "nearest gives it the class of the pattern nearest to the state that it reached.",
        options=("nearest", "unclassified"),
    )

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        means = ClassMoments.create_empty(self.n_bands_).add_samples(X, y)[0].means
        level_count = self.level_count or int(np.clip(_MAX_NEURONS // self.n_bands_, 1, 24))
        # Thresholds beyond all the means would code every class alike. Staggering them from band
        # to band lets many similar bands, with few neurons each, make one fine scale.
        band_offsets = (0.5 + np.arange(self.n_bands_) * 0.618) % 1
        fractions = (np.arange(level_count)[:, None] + band_offsets) / level_count
        self.thresholds_ = (means.min(axis=0) + fractions * np.ptp(means, axis=0)).ravel()
        self.band_indices_ = np.tile(np.arange(self.n_bands_), level_count)
        self.patterns_ = patterns = self.encode_pixels(means.T).T.astype(np.float64)
        self.strengths_ = (
            hopfield.train_hebbian if self.rule == "hebb" else hopfield.train_iterative
        )(patterns)

        overlaps = hopfield.recall_patterns(patterns, self.strengths_, patterns.T)
        is_stable = overlaps.diagonal() == patterns.shape[1]
        if unrecalled_labels := np.flatnonzero(
            ~is_stable | (overlaps.argmax(axis=0) != np.arange(len(means)))
        ).tolist():
            names = format_list(
                f"'{fit_context.get_class_name(label)}'" for label in unrecalled_labels
            )
            fit_context.feedback.log_warning(
                f"The network does not recall the signatures of {names}."
            )
        sample_indices = np.random.default_rng(fit_context.seed).permutation(len(y))[:5000]
        self.inverse_temperature_ = np.array(
            fit_inverse_temperature(
                self._compute_overlaps(to_augmented_pixels(X[sample_indices])), y[sample_indices]
            )
        )
        fit_context.feedback.set_progress(1)

    def encode_pixels(self, bands: np.ndarray) -> np.ndarray:
        """Return (neurons, n) states of ±1 for (bands, n) values."""
        return (bands[self.band_indices_] > self.thresholds_[:, None]).view(np.int8) * 2 - 1

    def build_inference_state(self) -> None:
        if (
            not len(self.band_indices_)
            or not 0 <= self.band_indices_.min() <= self.band_indices_.max() < self.n_bands_
        ):
            raise ValueError(f"band_indices_ must be nonempty and from 0 to {self.n_bands_ - 1}")

    def get_chunk_size(self) -> int:
        return max(4096, compute_chunk_size(len(self.band_indices_)))

    def _compute_overlaps(self, pixels: np.ndarray) -> np.ndarray:
        return hopfield.recall_patterns(self.patterns_, self.strengths_, self.encode_pixels(pixels))

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        overlaps = self._compute_overlaps(pixels)
        prediction = predict_from_scores(
            overlaps * np.float32(self.inverse_temperature_), class_weights, return_probabilities
        )
        if self.spurious == "unclassified":
            prediction.labels[overlaps.max(axis=0) < len(self.band_indices_)] = self.n_classes_
        return prediction
