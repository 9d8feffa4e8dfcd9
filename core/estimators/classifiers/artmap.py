"""Fuzzy ARTMAP (Carpenter et al. 1992), with `kernels.fuzzy_art`.

For a complement-coded input I, category j has the choice value |I ∧ w_j| / (α + |w_j|), where ∧ is
the elementwise minimum. It can learn I if |I ∧ w_j| / |I| ≥ vigilance. Each category belongs to one
class. When the best category has the wrong class, match tracking raises the vigilance until
another, or a new one, accepts the sample. The categories depend on the order of the samples, so
several networks learn in different orders and vote.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...kernels.fuzzy_art import apply_complement_coding, compute_max_choices, train_categories
from ...kernels.scores import compute_argmax
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsPartialFit
from ..categorical import compute_chunk_size
from .base import Classifier

# On many noisy bands every sample would become a category, and training time would be quadratic.
# So one fit adds about this many categories × bands to a network, or this many categories if more.
_MAX_CATEGORY_VALUES, _MIN_CATEGORY_LIMIT = 200_000, 1000


@dataclass
class FuzzyArtmap(SupportsPartialFit, Classifier):
    """The majority vote of `network_count` fuzzy ARTMAP networks."""

    info = EstimatorInfo(
        id="artmap",
        title="Fuzzy ARTMAP",
        group="Neural",
        help=(
            "Covers each class with boxes in spectral space, adding a box whenever those that it "
            "has would misclassify a training pixel. It learns in one pass and can learn more "
            "later. Several networks, trained in different orders, vote."
        ),
        tags=("art", "adaptive resonance", "vigilance", "match tracking", "incremental"),
        max_samples=10_000,
        max_classes=100,
        learns_priors=True,
    )

    band_minimums_ = FittedArray("low_", "float32 bands")
    band_ranges_ = FittedArray("span_", "float32 bands")
    weights_ = FittedArray("weights_", "float32 categories coded")
    class_indices_ = FittedArray("owners_", "int32 categories")
    network_indices_ = FittedArray("networks_", "int32 categories")

    vigilance: float = define_parameter(
        "VIGILANCE",
        float,
        "Vigilance",
        0.9,
        "How well a pixel must match a box to join it. Higher values give more, smaller boxes.",
        min_value=0,
        max_value=1,
        advanced=False,
    )
    network_count: int = define_parameter(
        "VOTERS",
        int,
        "Voting networks",
        9,
        "More give a steadier map and finer probabilities, and take longer in proportion.",
        min_value=1,
        max_value=100,
        advanced=False,
    )
    learning_rate: float = define_parameter(
        "LEARNING_RATE",
        float,
        "Learning rate",
        0.6,
        "1 (fast learning) grows a box at once to hold its pixel. Lower rates resist stray pixels.",
        min_value=0.01,
        max_value=1,
    )
    epoch_count: int = define_parameter(
        "EPOCHS",
        int,
        "Passes through the training pixels",
        1,
        "More fit the training pixels more closely, with more boxes.",
        min_value=1,
        max_value=100,
    )

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.band_minimums_, band_ranges = X.min(axis=0).astype(np.float32), np.ptp(X, axis=0)
        self.band_ranges_ = np.where(band_ranges, band_ranges, 1).astype(np.float32)
        self.weights_ = np.empty((0, 2 * self.n_bands_), np.float32)
        self.class_indices_ = self.network_indices_ = y[:0]
        self._partial_fit(X, y, fit_context)

    def _partial_fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        selected_indices = _select_majority_samples(X, y)
        if excluded_count := len(y) - len(selected_indices):
            fit_context.feedback.log_info(
                f"Pixels left out because their very values are commoner in another class: "
                f"{excluded_count:,}."
            )
        X, y = X[selected_indices], y[selected_indices]
        inputs, networks = (
            apply_complement_coding(X.T, self.band_minimums_, self.band_ranges_).T,
            [],
        )
        max_added = max(_MAX_CATEGORY_VALUES // self.n_bands_, _MIN_CATEGORY_LIMIT)
        for network_index in range(self.network_count):
            rng, in_network = (
                np.random.default_rng([fit_context.seed, network_index]),
                self.network_indices_ == network_index,
            )
            order = np.concatenate([rng.permutation(len(y)) for _ in range(self.epoch_count)])
            weights, labels = train_categories(
                self.weights_[in_network], self.class_indices_[in_network], inputs[order], y[order],
                self.vigilance, self.learning_rate, max_added,
            )  # fmt: skip
            networks.append((weights, labels, np.full(len(labels), network_index)))
            fit_context.feedback.set_progress((network_index + 1) / self.network_count)
        self.weights_, self.class_indices_, self.network_indices_ = map(
            np.concatenate, zip(*networks, strict=True)
        )
        average = len(self.class_indices_) / self.network_count
        fit_context.feedback.log_info(f"A network has {average:,.0f} categories, on average.")

    def build_inference_state(self) -> None:
        group_indices = (
            self.network_indices_.astype(np.int64) * self.n_classes_ + self.class_indices_
        )
        is_complete = np.array_equal(
            np.unique(group_indices), np.arange(self.network_count * self.n_classes_)
        )
        if not is_complete or self.weights_.shape[1] != 2 * self.n_bands_:
            raise ValueError(
                f"each of {self.network_count} networks must have every class, and weights_ "
                f"{2 * self.n_bands_} columns"
            )
        self._group_indices = group_indices

    def get_chunk_size(self) -> int:
        return max(
            4096, compute_chunk_size(4 * self.n_bands_ + self.network_count * self.n_classes_)
        )

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        inputs = apply_complement_coding(pixels[:-1], self.band_minimums_, self.band_ranges_)
        max_choices = compute_max_choices(self.weights_, self._group_indices, inputs)
        max_choices = max_choices.reshape(self.network_count, self.n_classes_, -1)
        votes = np.zeros(max_choices.shape[1:], np.float32)
        for network in max_choices:
            votes += compute_argmax(network) == np.arange(self.n_classes_)[:, None]
        # Less than half a vote, by the classes' mean choice values, breaks ties.
        mean_choices = max_choices.mean(axis=0)
        return np.log(votes + 0.1 / (1 + 100 * (mean_choices.max(axis=0) - mean_choices)))


def _select_majority_samples(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the indices of samples whose class is the most frequent for their spectrum.

    A category does not count its samples, so one mislabeled pixel would weigh as much as all
    identical ones. A class that is never the majority keeps the spectra where it comes closest.
    """
    spectrum_indices = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    counts = np.zeros((spectrum_indices.max() + 1, y.max() + 1))
    np.add.at(counts, (spectrum_indices, y), 1)
    relative_counts = counts / counts.max(axis=1, keepdims=True)
    return np.flatnonzero(relative_counts[spectrum_indices, y] == relative_counts.max(axis=0)[y])
