"""Detecting fill: pixels without an observation that no nodata tag marks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..sensors import is_polarization_name, is_terrain_name
from .source import Band, Pixels

# No measurement takes these values, so they are fill in any one band.
_SENTINELS = (-999, -9999, -32767, -32768, -99999, -999999, -(2**31))
# Dark or saturated pixels take these too, so they are fill only in several bands at once.
_EXTREMES = (0, 255, 65535)
# The least fraction of the sample that is fill, where no corner of the image is.
_MIN_FRACTION = 0.002
# A pixel is near a value if every band is within this fraction of the band's range from it.
_NEAR_FRACTION = 0.03
# Clipped measurements have near neighbours, at least this many for each clipped pixel.
_MIN_NEAR_RATIO = 0.02
_MAX_PATTERN_COUNT = 32
# The bands of one date have their fill in the same pixels, which class fractions' zeros are not.
_MIN_SHARED_FRACTION = 0.7
# In most bands of imagery, the 1st percentile is above this fraction of the median.
_MIN_DARK_RATIO = 0.1
# The largest ratio between a band's medians on two dates.
_MAX_DATE_RATIO = 2
_MIN_CORRELATION, _MIN_NEGATIVE_FRACTION = 0.8, 0.005


class FillRule(NamedTuple):
    """A pixel is nodata in `bands`, as (raster index, band), if all of them store `value`."""

    bands: tuple[tuple[int, Band], ...]
    value: int

    def scale_value(self, band: Band) -> float:
        """Return the fill value as it is read from `band`."""
        return _scale_value(self.value, band)


def detect_fill(
    bands: Sequence[tuple[int, Band]], sample: Pixels, corners: np.ndarray
) -> list[FillRule]:
    """Return the rules for the fill among some pixels.

    Args:
        bands: The (raster index, band) of each row of the arrays.
        sample: (bands, n) pixels from all over the image.
        corners: (bands, corner count, m) values along the image's edge at each corner.
    """
    values = np.hstack([sample.values, corners.reshape(len(bands), -1)])
    is_valid = np.ones(values.shape, bool)
    if sample.nodata_mask is not None:
        is_valid[:, : sample.values.shape[1]] = ~sample.nodata_mask
    lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)

    rules = []
    for value in (*_SENTINELS, *_EXTREMES):
        scaled = np.array([_scale_value(value, band) for _, band in bands])
        indices = [
            index
            for index in np.flatnonzero((lows <= scaled) & (scaled <= highs)).tolist()
            if bands[index][1].nodata != value and not bands[index][1].info.quality
        ]
        matches = {
            index: mask
            for index in indices
            if (mask := (values[index] == scaled[index]) & is_valid[index]).any()
        }
        if not matches:
            continue
        # Fill is far from the measurements; in bathymetry, -999 is an ordinary depth.
        matches = {
            index: mask
            for index, mask in matches.items()
            if value == 0
            or _is_extreme(values[index][is_valid[index] & ~mask], scaled[index], value)
        }
        if value in _SENTINELS:
            groups: Iterator[list[int]] = ([index] for index in matches)
        else:
            groups = _find_fill_groups(bands, values, is_valid, matches, scaled, corners, value)
        if value == 0:
            # Each band of a stacked product has gaps of its own, such as Landsat 7's scan lines.
            product_indices = [
                index
                for index, mask in matches.items()
                if _is_product_fill(bands[index][1], values[index][is_valid[index]], mask.sum())
            ]
            groups = chain(
                ([index] for index in product_indices),
                (group for group in groups if not set(group) <= set(product_indices)),
            )
        rules += [FillRule(tuple(bands[index] for index in group), value) for group in groups]
    return rules


def _scale_value(value: int, band: Band) -> float:
    return value * band.scale + band.offset if band.is_scaled else value


def _is_extreme(measurements: np.ndarray, scaled_value: float, value: int) -> bool:
    if not len(measurements):
        return True
    if value > 0:
        return bool(measurements.max() < scaled_value)
    distances = np.abs(measurements - float(scaled_value))
    return bool(distances.min() > _NEAR_FRACTION * np.median(distances))


def _find_fill_groups(
    bands: Sequence[tuple[int, Band]],
    values: np.ndarray,
    is_valid: np.ndarray,
    matches: dict[int, np.ndarray],
    scaled: np.ndarray,
    corners: np.ndarray,
    value: int,
) -> Iterator[list[int]]:
    """Yield the groups of band indices in which `value` is fill, none a superset of another."""
    if len(matches) < 2:
        return
    image_indices = [
        index
        for index, (_, band) in enumerate(bands)
        if _is_image_band(band, values[index][is_valid[index]])
    ]
    by_raster: dict[int, list[int]] = {}
    for index in image_indices:
        by_raster.setdefault(bands[index][0], []).append(index)
    band_files = [group[0] for group in by_raster.values() if len(group) == 1]
    complete_groups = [*by_raster.values(), band_files, image_indices]

    # One date of several, or the optical bands beside unnamed terrain, are found by their pattern.
    candidates = [index for index in image_indices if index in matches]
    partial_groups = []
    if len(candidates) >= 3:
        masks = np.array([matches[index] for index in candidates])
        patterns, counts = np.unique(masks[:, masks.sum(axis=0) >= 3], axis=1, return_counts=True)
        partial_groups = [
            np.compress(patterns[:, pattern], candidates).tolist()
            for pattern in np.argsort(-counts, kind="stable")[:_MAX_PATTERN_COUNT]
        ]
    if value == 0:
        partial_groups += _list_date_pairs(bands, values, is_valid, image_indices, matches)

    accepted: list[set[int]] = []
    for group in sorted(complete_groups + partial_groups, key=len):
        if len(group) < 2 or not matches.keys() >= set(group):
            continue
        if any(smaller <= set(group) for smaller in accepted):
            continue
        is_fill = np.logical_and.reduce([matches[index] for index in group])
        has_corner = (corners[group] == scaled[group, None, None]).all(axis=(0, 2)).any()
        if not is_fill.any() or not (has_corner or is_fill.mean() >= _MIN_FRACTION):
            continue
        measurements = values[group][:, is_valid[group].all(axis=0) & ~is_fill]
        is_identified = all(_is_sensor_band(bands[index][1]) for index in group)
        if value == 0 and not is_identified:
            match_count = np.median([matches[index].sum() for index in group])
            if group not in complete_groups and is_fill.sum() < _MIN_SHARED_FRACTION * match_count:
                continue
            is_unsigned = all(bands[index][1].stored_dtype.kind == "u" for index in group)
            # Two files beside a multi-band image are more often elevation and slope than a date.
            is_ancillary = len(group) == 2 and group == band_files != image_indices
            if is_ancillary or not (is_unsigned or _resembles_imagery(measurements)):
                continue
        # A black corner in every band is a border, however dark the rest of the image is.
        is_border = has_corner and value == 0 and group in complete_groups
        is_border = is_border and (len(group) > 2 or is_identified)
        if is_border or not _is_clipped(measurements, scaled[group], int(is_fill.sum())):
            accepted.append(set(group))
            yield group


def _list_date_pairs(
    bands: Sequence[tuple[int, Band]],
    values: np.ndarray,
    is_valid: np.ndarray,
    image_indices: Sequence[int],
    matches: dict[int, np.ndarray],
) -> list[list[int]]:
    """Return the pairs of bands with matches, if the bands look like a series of two-band dates.

    Each band then has the token and role, and about the median, of the band two before it.
    """
    if len(image_indices) < 4 or len(image_indices) % 2:
        return []
    pairs = np.reshape(image_indices, (-1, 2)).tolist()
    matched_pairs = [pair for pair in pairs if matches.keys() >= set(pair)]
    if not 0 < len(matched_pairs) < len(pairs):
        return []
    for column in zip(*pairs, strict=True):
        if len({(bands[index][1].info.token, bands[index][1].info.role) for index in column}) > 1:
            return []
        samples = [
            values[index][is_valid[index] & ~matches.get(index, np.False_)] for index in column
        ]
        medians = [abs(np.median(sample)) if len(sample) else 0 for sample in samples]
        if max(medians) > _MAX_DATE_RATIO * min(medians):
            return []
    return matched_pairs


def _is_image_band(band: Band, values: np.ndarray) -> bool:
    """Return False for a mask, a class map, terrain or a derived band, where 0 is a value."""
    info = band.info
    if info.quality or info.recipe or band.is_flagged_bad or not len(values):
        return False
    if is_terrain_name(info.name or info.stem.casefold()):
        return False
    if info.role or info.wavelength or not 0 <= values.min() <= values.max() <= 255:
        return True
    if (values % 1).any() or not values.any():
        return True
    return bool(values[values < 255].max(initial=0) > 31)


def _is_sensor_band(band: Band) -> bool:
    """Return whether the band's description shows that it is a spectral or radar channel."""
    info = band.info
    is_spectral = bool(info.token or info.role or info.wavelength)
    return is_spectral or is_polarization_name(info.name or info.stem.casefold())


def _resembles_imagery(measurements: np.ndarray) -> bool:
    """Return False if (bands, n) values are uncorrelated and start at 0, as terrain's do."""
    if measurements.shape[1] < 2:
        return True
    measurements = measurements[:, :: 1 + measurements.shape[1] // 5000].astype(np.float64)
    lows, medians = np.percentile(measurements, (1, 50), axis=1)
    is_signed = (measurements < 0).mean(axis=1) > _MIN_NEGATIVE_FRACTION
    if 3 * np.count_nonzero(is_signed | (lows > _MIN_DARK_RATIO * medians)) > len(measurements):
        return True
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool((np.diagonal(np.corrcoef(measurements), 1) > _MIN_CORRELATION).any())


def _is_product_fill(band: Band, values: np.ndarray, zero_count: int) -> bool:
    """Return whether 0 is below the range of the band's product, and far from its other values."""
    info = band.info
    if band.is_scaled or not (info.units == "counts" or info.offset < 0):
        return False
    measurements = values[values != 0]
    return (
        _is_image_band(band, measurements)
        and measurements.min() >= 1
        and not _is_clipped(measurements[None], np.zeros(1), zero_count)
    )


def _is_clipped(measurements: np.ndarray, scaled_values: np.ndarray, match_count: int) -> bool:
    """Return whether (bands, n) measurements run up to the value, as dark water or snow do."""
    if not measurements.size:
        return False
    distances = np.abs(measurements - scaled_values[:, None].astype(np.float64))
    thresholds = _NEAR_FRACTION * np.percentile(distances, 98, axis=1, keepdims=True)
    near_count = np.count_nonzero((distances <= thresholds).all(axis=0))
    return bool(near_count > _MIN_NEAR_RATIO * match_count)
