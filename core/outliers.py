"""Detection of gross outliers, such as untagged nodata, in the pixels that statistics come from.

A value is an outlier only if an empty interval separates it from the band's other values, so
skewed bands, binary bands and small groups of extreme measurements have none. Either

- it is a conventional fill value, at least 1.5 times as far from the median as any other value on
  that side; or
- it is one of the k distinct values furthest from the median, which are all 10 k² times as far as
  the next, and the band's own tail (Hill 1975) does not explain that ratio.
"""

from __future__ import annotations

import numpy as np

from .feedback import Feedback

_FILL_VALUES = np.sort(
    [
        *(-(2**31), -999999, -99999, -32768, -32767, -9999.9, -9999, -999.9, -999),
        *(9999, 32767, 65535, 99999, 999999, 2**31 - 1, 2**32 - 1),
        # Reflectance products declare a scale factor of 1e-4, which also applies to their fill.
        *(-3.2768, -0.9999, 3.2767, 6.5535),
    ]
)
_FILL_MIDPOINTS = (_FILL_VALUES[1:] + _FILL_VALUES[:-1]) / 2
# Covers 1e20, NetCDF's 9.97e36 and the limits of the floating-point types.
_MIN_FILL_MAGNITUDE = 1e15
_MAX_FILL_FRACTION = 0.25

_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION = 20, 0.01
_MIN_GAP_RATIO = 10
# The ratio that applies where too few distinct values remain to estimate the tail.
_MIN_UNTESTED_GAP_RATIO = 1e6
_MIN_TAIL_SIZE, _MAX_TAIL_SIZE = 4, 20
# A Pareto tail exceeds this many Hill estimates in one log-spacing with probability e⁻¹⁰.
_TAIL_SIGNIFICANCE = 10
_PREFILTER_SIZE = 512


def get_max_outlier_count(sample_count: int) -> int:
    """Return the most outliers among `sample_count` values; a larger group is a population."""
    if sample_count < 3:
        return sample_count // 2
    return min(
        sample_count // 3, max(_MAX_OUTLIER_COUNT, int(sample_count * _MAX_OUTLIER_FRACTION))
    )


def is_fill_value(values: np.ndarray) -> np.ndarray:
    """Return the mask of `values` that equal a conventional nodata value."""
    nearest = _FILL_VALUES[np.searchsorted(_FILL_MIDPOINTS, values)]
    is_listed = np.abs(values - nearest) <= 1e-6 * np.abs(nearest)
    return np.asarray(is_listed | (np.abs(values) >= _MIN_FILL_MAGNITUDE))


def has_extreme_fill(values: np.ndarray) -> np.ndarray:
    """Return whether the minimum or maximum along the last axis of `values` is a fill value."""
    extremes = np.array([values.min(axis=-1), values.max(axis=-1)], float)
    return np.asarray(is_fill_value(extremes).any(axis=0))


def find_outliers(values: np.ndarray, max_fill_fraction: float = _MAX_FILL_FRACTION) -> np.ndarray:
    """Return the (bands, n) outlier mask of finite (bands, n) `values`.

    Fill values may be up to `max_fill_fraction` of a band, or `get_max_outlier_count` if greater.
    """
    outlier_mask = np.zeros(values.shape, bool)
    for band in _select_suspect_bands(values):
        inliers = values[band]
        while (mask := find_fill(inliers, max_fill_fraction)).any() or (
            mask := _find_isolated(inliers)
        ).any():
            outlier_mask[band, ~outlier_mask[band]] = mask
            inliers = inliers[~mask]
    return outlier_mask


def remove_outliers(values: np.ndarray) -> np.ndarray:
    """Return one band's (n,) values, or (bands, n) pixels, without the outliers."""
    outlier_mask = find_outliers(np.atleast_2d(values)).any(axis=0)
    return values[..., ~outlier_mask] if 0 < outlier_mask.sum() < len(outlier_mask) else values


def mask_block_outliers(
    values: np.ndarray, nodata_mask: np.ndarray, value_range: np.ndarray
) -> np.ndarray:
    """Return the (height, width) `nodata_mask` with the block's outliers added.

    `values` is (bands, height, width). `value_range` is the (2, bands) minimum and maximum of
    values known to be valid: nothing within it is an outlier, however uniform the block is.
    """
    limits = value_range + [[-0.25], [0.25]] * np.ptp(value_range, axis=0)
    if values.dtype.kind in "iu":
        # Comparisons in the block's own type are several times faster.
        type_info = np.iinfo(values.dtype)
        limits = limits.clip(max(type_info.min, -(2**53)), min(type_info.max, 2**53))
        limits = limits.astype(values.dtype)
    is_within = (values.min(axis=(1, 2)) >= limits[0]) & (values.max(axis=(1, 2)) <= limits[1])
    valid_mask, result = ~nodata_mask, nodata_mask
    for band in np.flatnonzero(~is_within):
        outside_mask = (values[band] < limits[0, band]) | (values[band] > limits[1, band])
        outside_mask &= valid_mask
        if not outside_mask.any():
            continue
        # Beside the reference below, an isolated value lies over four ranges outside it.
        outside_values, (low, high) = values[band][outside_mask], value_range[:, band]
        distance = max(low - float(outside_values.min()), float(outside_values.max()) - high)
        if distance < 4 * (high - low) and not has_extreme_fill(outside_values):
            continue
        reference = np.linspace(low, high, _PREFILTER_SIZE)
        sample = np.append(reference, values[band][valid_mask])
        outside_mask[valid_mask] &= find_outliers(sample[None], 1)[0, len(reference) :]
        result = result | outside_mask
    return result


def report_outliers(pixel_count: int, feedback: Feedback) -> None:
    """Warn that `pixel_count` outliers were ignored, if there were any."""
    if pixel_count:
        feedback.log_warning(
            "Pixels ignored in the statistics because a value is far outside its band's range, "
            f"as untagged nodata would be: {pixel_count:,}."
        )


def _select_suspect_bands(values: np.ndarray) -> np.ndarray:
    """Return the indices of the bands of (bands, n) `values` that may contain outliers."""
    if not values.size:
        return np.empty(0, np.intp)
    step = 1 + values.shape[1] // _PREFILTER_SIZE
    subsample = np.sort(values[:, ::step]).astype(float)
    # The values at this rank from either end are inliers, allowing for a subsample's error.
    rank = min(3, step) * get_max_outlier_count(values.shape[1]) // step
    inlier_bounds, median = subsample[:, [rank, -1 - rank]].T, subsample[:, subsample.shape[1] // 2]
    extremes = np.array([values.min(axis=1), values.max(axis=1)], float)
    with np.errstate(over="ignore"):
        radius = np.abs(inlier_bounds - median).max(axis=0)
        is_distant = np.abs(extremes - median) / _MIN_GAP_RATIO > radius
    return np.flatnonzero((is_distant | is_fill_value(extremes)).any(axis=0))


def find_fill(values: np.ndarray, max_fraction: float = 0) -> np.ndarray:
    """Return the mask of the fill values that lie far outside the rest of (n,) `values`."""
    if not has_extreme_fill(values):
        return np.zeros(len(values), bool)
    values = values.astype(float)
    fill_mask = is_fill_value(values)
    if fill_mask.all():
        return ~fill_mask
    low, median, high = np.quantile(values[~fill_mask], (0, 0.5, 1))
    fill_mask &= (values < low - (median - low) / 2) | (values > high + (high - median) / 2)
    # In a band with one other value, such as a 0/65535 mask, a frequent fill value is the signal.
    max_count = max(get_max_outlier_count(len(values)), (low < high) * max_fraction * len(values))
    return fill_mask & (np.count_nonzero(fill_mask) <= max_count)


def _find_isolated(values: np.ndarray) -> np.ndarray:
    """Return the mask of the (n,) `values` that lie beyond the outermost significant gap."""
    median = float(np.partition(values, len(values) // 2)[len(values) // 2])
    distances = np.abs(values.astype(float) - median)
    levels, counts = (array[::-1] for array in np.unique(distances, return_counts=True))
    log_levels = np.log(levels[levels > 0][: 10 * _MAX_TAIL_SIZE])
    log_spacings = -np.diff(log_levels[: _MAX_OUTLIER_COUNT + 1])
    ranks = np.arange(1, len(log_spacings) + 1)
    is_candidate = log_spacings > np.log(_MIN_GAP_RATIO * ranks**2)
    is_candidate &= counts[: len(ranks)].cumsum() <= get_max_outlier_count(len(values))
    for rank in ranks[is_candidate]:
        if log_spacings[rank - 1] > _compute_max_log_spacing(log_levels[rank:]):
            return np.asarray(distances > levels[rank])
    return np.zeros(len(values), bool)


def _compute_max_log_spacing(log_levels: np.ndarray) -> float:
    """Return the largest plausible step above descending, distinct log-distances."""
    if len(log_levels) < 2 * _MIN_TAIL_SIZE:
        return float(np.log(_MIN_UNTESTED_GAP_RATIO))
    tail_size = min(max(len(log_levels) // 4, _MIN_TAIL_SIZE), _MAX_TAIL_SIZE)
    return float(_TAIL_SIGNIFICANCE * (log_levels[:tail_size].mean() - log_levels[tail_size]))
