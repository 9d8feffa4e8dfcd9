"""Compiled forms of `kernels.temporal`. Inner loops run over pixels, so that they vectorize."""

from __future__ import annotations

import numpy as np

from .. import temporal
from .jit import compile_kernel
from .simd_float import (
    LANE_COUNT,
    allocate_vectors,
    load_vector,
    select_max,
    select_min,
    store_vector,
)

# A tile of all the dates fits the processor's cache.
_SORTED_PIXELS, _TILE_PIXELS = 128, 256


def compute_quantiles(values: np.ndarray, fractions: np.ndarray, out: np.ndarray) -> None:
    if values.dtype == np.float32:
        _select_quantiles(values, temporal.build_sorting_network(len(values)), fractions, out)
    else:
        temporal.compute_quantiles(values, fractions, out)


@compile_kernel
def _select_quantiles(
    values: np.ndarray, network: np.ndarray, fractions: np.ndarray, out: np.ndarray
) -> None:
    tile_size = len(values) * _SORTED_PIXELS
    tile = allocate_vectors(tile_size // LANE_COUNT)[:tile_size].reshape(-1, _SORTED_PIXELS)
    counts = np.empty(_SORTED_PIXELS, np.int32)
    for start in range(0, values.shape[1], _SORTED_PIXELS):
        size = min(_SORTED_PIXELS, values.shape[1] - start)
        counts[:] = 0
        for date in range(len(values)):
            row = values[date, start : start + size]
            for pixel in range(size):
                value = row[pixel]
                tile[date, pixel] = value if value == value else np.float32(np.inf)
                counts[pixel] += value == value
        for comparator in range(len(network)):
            low, high = network[comparator, 0], network[comparator, 1]
            for lane in range(0, _SORTED_PIXELS, LANE_COUNT):
                first = load_vector(tile, low * _SORTED_PIXELS + lane)
                second = load_vector(tile, high * _SORTED_PIXELS + lane)
                store_vector(tile, low * _SORTED_PIXELS + lane, select_min(first, second))
                store_vector(tile, high * _SORTED_PIXELS + lane, select_max(first, second))
        for index, fraction in enumerate(fractions):
            for pixel in range(size):
                last_rank = max(counts[pixel] - 1, 0)
                position = last_rank * fraction
                rank = int(position)
                lower, upper = tile[rank, pixel], tile[min(rank + 1, last_rank), pixel]
                # For a pixel without values, the difference of infinities is NaN.
                out[index, start + pixel] = lower + (upper - lower) * np.float32(position - rank)


@compile_kernel
def interpolate_gaps(
    values: np.ndarray, days: np.ndarray, target_days: np.ndarray, out: np.ndarray
) -> None:
    date_count = len(days)
    # The last valid value and its day before each date, and the first from that date on.
    earlier = np.full((date_count + 1, 2, _TILE_PIXELS), np.nan, values.dtype)
    later = earlier.copy()
    next_indices = np.searchsorted(days, target_days, side="right")
    for start in range(0, values.shape[1], _TILE_PIXELS):
        stop = min(start + _TILE_PIXELS, values.shape[1])
        for date in range(date_count):
            _carry_values(values[date, start:stop], days[date], earlier[date], earlier[date + 1])
        for date in range(date_count - 1, -1, -1):
            _carry_values(values[date, start:stop], days[date], later[date + 1], later[date])
        for target, index in enumerate(next_indices):
            row, day = out[target, start:stop], target_days[target]
            first_values, first_days = earlier[index, 0], earlier[index, 1]
            last_values, last_days = later[index, 0], later[index, 1]
            for pixel in range(len(row)):
                first, last = first_values[pixel], last_values[pixel]
                weight = (day - first_days[pixel]) / (last_days[pixel] - first_days[pixel])
                value = first + (last - first) * weight
                nearest = first if first == first else last
                row[pixel] = value if value == value else nearest


@compile_kernel
def _carry_values(row: np.ndarray, day: float, previous: np.ndarray, current: np.ndarray) -> None:
    previous_values, previous_days, values, days = previous[0], previous[1], current[0], current[1]
    for pixel in range(len(row)):
        value, previous_value, previous_day = (
            row[pixel],
            previous_values[pixel],
            previous_days[pixel],
        )
        values[pixel] = value if value == value else previous_value
        days[pixel] = day if value == value else previous_day


@compile_kernel
def sum_distances(values: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    distances = np.empty(_TILE_PIXELS, values.dtype)
    for start in range(0, values.shape[2], _TILE_PIXELS):
        size = min(_TILE_PIXELS, values.shape[2] - start)
        tile = values[:, :, start : start + size].copy()
        for date in range(1, len(out)):
            for other in range(date):
                distances[:] = 0
                for band in range(len(tile)):
                    for pixel in range(size):
                        difference = tile[band, date, pixel] - tile[band, other, pixel]
                        distances[pixel] += difference * difference
                for pixel in range(size):
                    square = distances[pixel]
                    distances[pixel] = np.sqrt(square if square == square else np.float32(0))
                for index in (date, other):
                    sums = out[index, start : start + size]
                    for pixel in range(size):
                        sums[pixel] += distances[pixel]
