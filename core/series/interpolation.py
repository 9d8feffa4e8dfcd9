"""Filling a series' gaps by linear interpolation, for pixels with enough clear dates."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..kernels import select_backend, temporal
from .variables import MIN_SERIES_DATES

_MIN_CLEAR_FRACTION = 0.1


@dataclass(frozen=True)
class Interpolator:
    """Linear interpolation in time. The first and last clear values extend to the ends.

    Attributes:
        min_date_count: MIN_DATES, or None for its default.
        value_count: The size of the whole task, which selects the kernel.
    """

    min_date_count: int | None = None
    value_count: int = 0

    def get_min_count(self, date_count: int) -> int:
        """Return how many of a variable's `date_count` dates must be clear."""
        default = max(MIN_SERIES_DATES, math.ceil(_MIN_CLEAR_FRACTION * date_count))
        return min(self.min_date_count or default, date_count)

    def fill_gaps(
        self,
        rows: np.ndarray,
        days: np.ndarray,
        target_days: np.ndarray,
        out: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (target days, pixels) values of (days, pixels) `rows`, and the clear counts.

        A pixel with too few clear dates is NaN throughout. Any `out` receives the values.
        """
        counts = len(rows) - temporal.count_gaps(rows)
        filled = np.empty((len(target_days), rows.shape[1]), rows.dtype) if out is None else out
        kernels = select_backend("temporal", self.value_count) or temporal
        kernels.interpolate_gaps(
            rows, *((array - days[0]).astype(rows.dtype) for array in (days, target_days)), filled
        )
        if (is_sparse := counts < self.get_min_count(len(days))).any():
            temporal.set_gaps(filled, is_sparse)
        return filled, counts
