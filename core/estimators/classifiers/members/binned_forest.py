"""Extremely randomized trees whose thresholds lie on a few levels of each feature.

The thresholds are random in any case, and a feature with few of them takes a fifth of the time to
compare with a block of pixels.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...base import FitContext
from ..random_forest import RandomForest


@dataclass
class BinnedForest(RandomForest):
    """Each feature's range in training is divided into `bin_count` equal bins."""

    bin_count: int = 16

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        minimum, ranges = X.min(axis=0), np.ptp(X, axis=0)
        widths = np.where(ranges > 0, ranges, 1) / self.bin_count
        bins = np.minimum(np.floor((X - minimum) / widths), self.bin_count - 1)
        super()._fit(bins, y, fit_context)
        features = self.band_indices_.clip(0)
        self.thresholds_ = minimum[features] + (np.floor(self.thresholds_) + 1) * widths[features]
