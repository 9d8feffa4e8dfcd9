"""Which of a picture's transparency tags mean nodata, judged from a sample of its pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from osgeo import gdal

from .lattice import read_lattice

_MIN_VISIBLE_PIXELS = 2_000
_OVERVIEW_SIZE = 512
# Lossy compression leaves a transparent pixel up to this value, and an opaque one down to this
# fraction of the maximum.
_MAX_TRANSPARENT_VALUE, _MIN_OPAQUE_RATIO = 8, 0.94
_MAX_BORDER_FRACTION, _MIN_OPAQUE_FRACTION = 0.1, 0.25
# White noise has a local extremum at 40% of its pixels, and imagery at 10 to 25%.
_MAX_FEATHER_EXTREMA, _MAX_GRADIENT_EXTREMA = 0.03, 0.002

_RGB = {gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand}
# This fraction of the pixels beside clipped ones is within this many counts of the clipping
# value. More is required for 0, because water beside a real gap is dark too.
_CLIPPING_QUANTILES, _MAX_CLIPPING_DISTANCE = {0: 0.3, 255: 0.05}, 16
_MAX_GAP_FRACTION = 0.2


def find_alpha_band(dataset: gdal.Dataset) -> int | None:
    """Return the 1-based number of the band that holds opacity, if there is one.

    GDAL labels the fourth band of any Byte GeoTIFF as alpha, near infrared included.
    """
    for number in range(1, dataset.RasterCount + 1) if dataset.RasterCount > 1 else ():
        is_labeled = dataset.GetRasterBand(number).GetColorInterpretation() == gdal.GCI_AlphaBand
        if is_labeled and _is_opacity(_sample_band(dataset, number)):
            return number
    return None


def has_shared_nodata(dataset: gdal.Dataset, band_numbers: Sequence[int], nodata: int) -> bool:
    """Return whether `nodata` (0 or 255) in only some of these Byte bands is a clipped value.

    The alternative is a stack whose bands have separate gaps. GDAL labels such a stack as RGB by
    default, and many RGB+NIR orthophotos have no labels, so the pixels are also consulted.
    """
    labels = {dataset.GetRasterBand(number).GetColorInterpretation() for number in band_numbers}
    is_rgb = labels >= _RGB
    if is_rgb and nodata == 255:
        return True
    values = read_lattice(dataset, list(band_numbers), 9).astype(np.int16)
    nodata_mask = values == nodata
    partial_mask = nodata_mask & ~nodata_mask.all(axis=0)
    adjacent_mask = np.zeros_like(partial_mask)
    for shift, axis in ((1, -1), (-1, -1), (1, -2), (-1, -2)):
        adjacent_mask |= np.roll(partial_mask, shift, axis)
    distances = np.abs(values[adjacent_mask & ~nodata_mask] - nodata)
    if not distances.size:
        return is_rgb
    # Values approach a clipping limit gradually, but jump to nodata at the edge of a gap.
    if np.quantile(distances, _CLIPPING_QUANTILES[nodata]) <= _MAX_CLIPPING_DISTANCE:
        return True
    return is_rgb and bool(partial_mask.any(axis=0).mean() > _MAX_GAP_FRACTION)


def _sample_band(dataset: gdal.Dataset, number: int) -> np.ndarray:
    """Return (windows, height, width) values, from more windows if most of the band is 0."""
    for count in (5, 15):
        values: np.ndarray = read_lattice(dataset, [number], count)[0]
        is_complete = values.size == dataset.RasterXSize * dataset.RasterYSize
        if is_complete or np.count_nonzero(values) >= _MIN_VISIBLE_PIXELS:
            return values
    width, height = (
        min(size, _OVERVIEW_SIZE) for size in (dataset.RasterXSize, dataset.RasterYSize)
    )
    return np.array([dataset.GetRasterBand(number).ReadAsArray(buf_xsize=width, buf_ysize=height)])


def _is_opacity(values: np.ndarray) -> bool:
    """Return whether values are 0 or opaque except in a thin border or a smooth ramp.

    A measurement has texture instead.
    """
    visible_values = values[values > 0]
    if len(np.unique(visible_values)) <= 2:
        return True
    max_value = visible_values.max()
    visible_mask = values > (_MAX_TRANSPARENT_VALUE if max_value >= 255 else 0)
    partial_mask = visible_mask & (values < _MIN_OPAQUE_RATIO * max_value)
    partial_fraction = partial_mask.sum() / visible_mask.sum()
    if partial_fraction < _MAX_BORDER_FRACTION:
        return True
    # A ramp ends in transparency.
    if visible_mask.all():
        return False
    # Imagery that was upsampled is smooth between adjacent pixels.
    extremum_count = max(_count_extrema(values, partial_mask, step) for step in (1, 2, 4, 8))
    extremum_fraction = extremum_count / partial_mask.sum()
    if 1 - partial_fraction > _MIN_OPAQUE_FRACTION:
        return bool(extremum_fraction < _MAX_FEATHER_EXTREMA)
    # A feather that is wider than the opaque area must span the full range.
    return bool(max_value in (255, 65535) and extremum_fraction < _MAX_GRADIENT_EXTREMA)


def _count_extrema(values: np.ndarray, mask: np.ndarray, step: int) -> int:
    """Count the pixels of `mask` that are above, or below, all four pixels `step` away."""
    before, inner, after = slice(None, -2 * step), slice(step, -step), slice(2 * step, None)
    offsets = (inner, before), (inner, after), (before, inner), (after, inner)
    neighbors = np.array([values[:, rows, cols] for rows, cols in offsets])
    center = values[:, inner, inner]
    extremum_mask = (center > neighbors.max(axis=0)) | (center < neighbors.min(axis=0))
    return int(np.count_nonzero(extremum_mask & mask[:, inner, inner]))
