"""Quantiles and interpolation along the time axis of (dates, pixels) arrays with NaN in gaps."""

from __future__ import annotations

from functools import cache

import numpy as np

_CHUNK_VALUES = 1 << 18


def compute_quantiles(values: np.ndarray, fractions: np.ndarray, out: np.ndarray) -> None:
    """Fill the (fractions, pixels) `out` as `numpy.nanquantile(values, fractions, axis=0)` does."""
    date_count = len(values)
    for chunk in _list_chunks(values):
        # NaN sorts last, and sorting is several times faster along contiguous rows.
        ordered = values[:, chunk].T.copy()
        ordered.sort(axis=1)
        last_ranks = np.maximum(date_count - 1 - count_gaps(values[:, chunk]).astype(np.intp), 0)
        row_starts = np.arange(0, ordered.size, date_count)
        for fraction, quantiles in zip(fractions, out, strict=True):
            positions = last_ranks * fraction
            ranks = positions.astype(np.intp)
            lower = ordered.take(row_starts + ranks)
            upper = ordered.take(row_starts + np.minimum(ranks + 1, last_ranks))
            quantiles[chunk] = lower + (upper - lower) * (positions - ranks).astype(values.dtype)


def interpolate_gaps(
    values: np.ndarray, days: np.ndarray, target_days: np.ndarray, out: np.ndarray
) -> None:
    """Fill the (target days, pixels) `out` as `numpy.interp` does from each pixel's valid values.

    `days` ascend, and both arrays of days have the type of `values`. A pixel without values is NaN.
    """
    next_indices = np.searchsorted(days, target_days, side="right")
    for chunk in _list_chunks(values):
        previous_values, previous_days = _carry_forward(values[:, chunk], days)
        next_values, next_days = _carry_forward(values[::-1, chunk], days[::-1])
        for day, index, row in zip(target_days, next_indices, out, strict=True):
            start, end = previous_values[index], next_values[len(days) - index]
            start_days, end_days = previous_days[index], next_days[len(days) - index]
            interpolated = start + (end - start) * ((day - start_days) / (end_days - start_days))
            # Beyond a pixel's first or last value, one of `start` and `end` is NaN.
            row[chunk] = np.where(np.isnan(interpolated), np.fmin(start, end), interpolated)


def sum_distances(values: np.ndarray, out: np.ndarray) -> None:
    """Fill the (dates, pixels) `out` with each date's sum of Euclidean distances to the others.

    `values` is (bands, dates, pixels). A date with NaN in any band adds nothing to a sum.
    """
    out[:] = 0
    for chunk in _list_chunks(out):
        for date in range(1, len(out)):
            differences = values[:, :date, chunk] - values[:, date, None, chunk]
            distances = np.fmax(np.sqrt(np.einsum("bdp,bdp->dp", differences, differences)), 0)
            out[:date, chunk] += distances
            out[date, chunk] += distances.sum(axis=0)


def count_gaps(values: np.ndarray) -> np.ndarray:
    """Return the number of NaN values of each pixel."""
    return np.isnan(values).view(np.uint8).sum(axis=0, dtype=np.uint16)


def set_gaps(values: np.ndarray, gap_mask: np.ndarray) -> None:
    """Set `values` to NaN where `gap_mask` is set, at the same speed for any pattern of gaps."""
    # A float whose bits are all set is NaN.
    bits = values.view(f"i{values.itemsize}")
    bits |= np.negative(gap_mask.view(np.int8))


@cache
def build_sorting_network(length: int) -> np.ndarray:
    """Return the (comparators, 2) index pairs of Batcher's odd-even merge sort."""
    pairs = [
        (index, index + distance)
        for level in range((length - 1).bit_length())
        for distance in (1 << shift for shift in range(level, -1, -1))
        for start in range(distance % (1 << level), length - distance, 2 * distance)
        for index in range(start, min(start + distance, length - distance))
        if index >> (level + 1) == (index + distance) >> (level + 1)
    ]
    return np.array(pairs, np.intp).reshape(-1, 2)


def _list_chunks(values: np.ndarray) -> list[slice]:
    size = max(4096, _CHUNK_VALUES // len(values))
    return [slice(start, start + size) for start in range(0, values.shape[1], size)]


def _carry_forward(values: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (dates + 1, pixels) arrays: the last valid value before each date, and its day."""
    last_values, last_days = np.empty((2, len(values) + 1, values.shape[1]), values.dtype)
    last_values[0] = last_days[0] = np.nan
    for index, (row, day) in enumerate(zip(values, days, strict=True)):
        gap_mask = np.isnan(row)
        last_values[index + 1] = np.where(gap_mask, last_values[index], row)
        last_days[index + 1] = np.where(gap_mask, last_days[index], day)
    return last_values, last_days
