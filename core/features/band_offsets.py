"""Detection of an offset common to bands, such as that of Sentinel-2's baseline 04.00."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Sentinel-2's offset, in counts and in reflectance.
_SENTINEL2_OFFSETS = (1000, -1000, 0.1, -0.1)
_TOLERANCE = 0.25


class Percentiles(NamedTuple):
    """The 2nd, 5th, 50th and 95th percentile of each band."""

    dark: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray

    def is_index_series(self) -> bool:
        """Return whether most bands are like NDVI: up to 1 or 10,000, and above reflectance."""
        return any(
            np.mean(self.median > 0.5 * unit) >= 1 / 3 and self.high.max() <= unit
            for unit in (1, 10_000)
        )


def find_common_offset(expected: Percentiles, actual: Percentiles) -> np.ndarray:
    """Return a mask of the bands that are shifted by one large offset, if at least 75% are.

    A lake in one image changes the infrared's 2nd percentile, and other land cover changes the
    median, so a shift in either statistic counts.
    """
    shifts = np.array([actual.dark - expected.dark, actual.median - expected.median])
    shift = np.median(shifts)
    is_close = np.abs(shifts - shift) < _TOLERANCE * abs(shift)
    is_shifted = is_close.any(axis=0)
    is_large = is_close[0] & (abs(shift) > (expected.high - expected.low) / 2)
    return is_shifted & (len(is_shifted) > 2 and is_shifted.mean() >= 0.75 and is_large.any())


def find_sentinel2_offset(expected: Percentiles, actual: Percentiles) -> np.ndarray:
    """Return a mask of the bands that have gained or lost Sentinel-2's offset.

    The offset is known, so a few bands suffice. Cloud does not change their low percentiles.
    """
    if expected.is_index_series() and actual.is_index_series():
        return np.zeros(len(expected.dark), bool)
    for offset in _SENTINEL2_OFFSETS:
        lower, upper = (expected, actual) if offset > 0 else (actual, expected)
        is_shifted = _find_shifted_bands(
            np.divide(lower, abs(offset)), np.divide(upper, abs(offset))
        )
        if is_shifted.any():
            break
    return is_shifted


def _find_shifted_bands(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the mask of shifted bands, from (4, bands) `Percentiles` in units of the offset."""
    shifts = upper - lower
    errors = np.abs(shifts - 1)
    # Reflectance is from 0 to about 1, and with the offset few values are below 0.1.
    is_reflectance = (lower[0] > -0.5) & (lower[2] < 10) & (upper[2] > 0.9) & (upper[2] < 11)
    is_shifted = is_reflectance & (errors[:3] < _TOLERANCE).any(axis=0)
    is_unchanged = is_reflectance & ~is_shifted & (np.abs(shifts[:3]) < _TOLERANCE).any(axis=0)
    is_inconsistent = is_reflectance & ~is_shifted & ~is_unchanged

    # A visible band's low percentiles differ little between scenes, whatever they contain.
    is_median_shifted = (shifts[2] > 0.3) & ((lower[2] < 2.5) | (errors[2] < _TOLERANCE))
    # Cloud in either scene changes its median, and then the low percentiles must match closely.
    is_cloudy = (errors[3] > 1) & (errors[:2] < 0.05).all(axis=0)
    is_dark = is_reflectance & (lower[0] < 1.5) & (is_median_shifted | is_cloudy)
    match_count = np.count_nonzero(is_dark & (errors[:2] < 0.15).all(axis=0))
    if is_reflectance.sum() == 1:
        return is_dark & (errors[:2] < 0.03).all(axis=0)
    # Land in place of water changes the infrared bands but not the visible ones.
    is_stable_dark_band = (
        (np.abs(shifts[:2]) < 0.5).any(axis=0) & (upper[0] > 0.1) & (lower[2] < 1.5)
    )
    min_match_count = max(1, is_reflectance.sum() / 8)
    if (is_stable_dark_band & ~is_shifted & is_reflectance).any():
        match_count = np.count_nonzero(is_dark & (errors[:2] < 0.08).all(axis=0))
        min_match_count = max(2, min_match_count)
    if match_count >= min_match_count and is_shifted.sum() >= max(2, 2 * is_inconsistent.sum()):
        return is_shifted

    # On another date haze adds to the offset, but by nearly the same in each visible band.
    is_shifted_with_haze = is_dark & (lower[0] < 0.9) & (upper[0] > 1) & (errors[0] < 0.5)
    is_close = np.abs(shifts[0, :, None] - shifts[0]) < 0.12
    groups = is_shifted_with_haze & is_shifted_with_haze[:, None] & is_close
    group = groups[groups.sum(axis=1).argmax()]
    has_dark_band = (is_reflectance & ~is_unchanged & (upper[0] < 0.95)).any()
    return group & (group.sum() >= max(3, is_reflectance.sum() / 8) and not has_dark_band)
