"""Statistics of the valid values in a moving window."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

STATISTICS = ("local_mean", "local_std", "local_variance", "local_min", "local_max", "local_range")


def reduce_windows(
    values: np.ndarray, height: int, width: int, ufunc: np.ufunc = np.add
) -> np.ndarray:
    """Reduce every `height` × `width` window that fits in the 2-D `values` with `ufunc`.

    Unlike a running sum, the rounding is independent of the array's origin, so results do not
    depend on block boundaries.
    """
    return _reduce_rows(_reduce_rows(values, height, ufunc).T, width, ufunc).T


def _reduce_rows(values: np.ndarray, length: int, ufunc: np.ufunc) -> np.ndarray:
    """Reduce every `length` consecutive rows, by combining ranges of power-of-two lengths."""
    output_count, partial_results, start, size = len(values) - length + 1, [], 0, 1
    while size <= length:
        if length & size:
            partial_results.append(values[start : start + output_count])
            start += size
        if 2 * size <= length:
            values = ufunc(values[:-size], values[size:])
        size *= 2
    total = partial_results[0]
    for partial_result in partial_results[1:]:
        total = ufunc(total, partial_result)
    return total


def compute_local_statistics(
    values: np.ndarray,
    nodata_mask: np.ndarray | None,
    window_size: int,
    origin: float,
    statistic_names: Sequence[str],
) -> list[np.ndarray]:
    """Return the named `STATISTICS` of a band that has a halo of `window_size // 2`.

    Pixels in `nodata_mask` are ignored. `origin` is a representative value that is subtracted
    first, so that the variance of 10⁶ ± 1 is not lost to cancellation.
    """

    def reduce_valid(band_array: np.ndarray, identity: float, ufunc: np.ufunc) -> np.ndarray:
        filled = band_array if nodata_mask is None else np.where(nodata_mask, identity, band_array)
        return reduce_windows(filled, window_size, window_size, ufunc)

    statistics, requested_names = {}, {name.removeprefix("local_") for name in statistic_names}
    with np.errstate(all="ignore"):
        if requested_names & {"mean", "std", "variance"}:
            valid_counts = (
                window_size**2
                if nodata_mask is None
                else reduce_windows((~nodata_mask).astype(float), window_size, window_size)
            )
            centered = np.subtract(values, origin, dtype=np.float64)
            sums = reduce_valid(centered, 0, np.add)
            statistics["mean"] = sums / valid_counts + origin
        if requested_names & {"std", "variance"}:
            scaled_variance = (
                valid_counts * reduce_valid(centered * centered, 0, np.add) - sums * sums
            )
            statistics["variance"] = np.maximum(scaled_variance, 0) / (valid_counts * valid_counts)
            statistics["std"] = np.sqrt(statistics["variance"])
        if requested_names & {"min", "max", "range"}:
            float_values = values.astype(np.promote_types(values.dtype, np.float32))
            statistics["min"] = reduce_valid(float_values, np.inf, np.minimum)
            statistics["max"] = reduce_valid(float_values, -np.inf, np.maximum)
            statistics["range"] = statistics["max"] - statistics["min"]
    return [statistics[name.removeprefix("local_")] for name in statistic_names]
