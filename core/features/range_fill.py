"""A band's minimum and maximum, without untagged fill and isolated outliers.

Any one value moves an extreme, so this excludes more than `outliers.find_outliers` does.
"""

from __future__ import annotations

import numpy as np

from ..outliers import find_fill

# A band with fewer distinct values holds codes or flags, and none of them is an outlier.
_MIN_DISTINCT_COUNT = 12
# The number of distinct values that may be excluded at each end of a band.
_MAX_OUTLIER_COUNT = 4
_MIN_FILL_FRACTION = 0.005


def find_valid_bounds(sorted_values: np.ndarray) -> np.ndarray:
    """Return each band's (2, bands) minimum and maximum, without fill and outliers.

    Args:
        sorted_values: (bands, n), with each band in ascending order.
    """
    bounds = np.transpose([_find_inlier_bounds(band_values) for band_values in sorted_values])
    # Fill of 0 adjoins the dark values of some bands, so it is enough that one band isolates it.
    tails = {}
    for band, band_values in enumerate(sorted_values):
        start, stop = np.searchsorted(band_values, 0), np.searchsorted(band_values, 0, "right")
        is_frequent = stop - start > max(2, _MIN_FILL_FRACTION * len(band_values))
        if is_frequent and bounds[0, band] >= 0 and stop < len(band_values):
            tails[band] = band_values[stop:]
    tails = {band: tail for band, tail in tails.items() if tail[0] < tail[len(tail) // 20]}
    if any(tail[0] > tail[len(tail) // 100] - tail[0] > 0 for tail in tails.values()):
        for band, tail in tails.items():
            bounds[0, band] = max(bounds[0, band], tail[0])
    return bounds


def _find_inlier_bounds(sorted_values: np.ndarray) -> tuple[float, float]:
    """Return one band's extremes, without values that lie a whole range beyond all the others."""
    sorted_values = sorted_values[~find_fill(sorted_values, 0.5)]
    distinct = sorted_values[np.r_[True, sorted_values[1:] != sorted_values[:-1]]]
    if len(distinct) < _MIN_DISTINCT_COUNT:
        return float(distinct[0]), float(distinct[-1])
    lowest = distinct[: _MAX_OUTLIER_COUNT + 1].astype(np.float64)
    highest = distinct[::-1][: _MAX_OUTLIER_COUNT + 1].astype(np.float64)
    span = highest[-1] - lowest[-1]

    def skip_outliers(tail: np.ndarray) -> float:
        jump_indices = np.flatnonzero(np.abs(np.diff(tail)) > span)
        return float(tail[jump_indices[-1] + 1 if len(jump_indices) else 0])

    return skip_outliers(lowest), skip_outliers(highest)


def find_training_bounds(values: np.ndarray) -> tuple[float, float]:
    """Return one band's extremes over training pixels, without outliers.

    A class may be pure black or saturated, so a value that several pixels share counts.
    """
    sorted_values = np.sort(values)
    low, high = _find_inlier_bounds(sorted_values)
    rank = min(1, len(values) - 1)
    return min(low, float(sorted_values[rank])), max(high, float(sorted_values[-1 - rank]))
