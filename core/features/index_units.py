"""The scale and offset that take bands to reflectance, for spectral indices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..raster.imagery import MAX_REFLECTANCE
from .indices import INDICES

# Over-corrected water can be negative.
_MIN_REFLECTANCE = -0.3
# Just under zero reflectance in Sentinel-2's counts (1,000) and in Landsat 8's (5,000 or 7,273).
_SENTINEL2_DARK_COUNT, _LANDSAT_DARK_COUNT = 950, 4900
# Sentinel-2 is resampled to these sizes in metres, often to match Landsat or a grid in degrees.
_MIN_PIXEL_SIZE, _MAX_PIXEL_SIZE = 4.5, 125


def get_explicit_units(
    band: BandInfo, scale: float | None, offset: float | None
) -> tuple[float, float]:
    """Return SCALE and OFFSET for a band. Without OFFSET, the product's zero point is kept."""
    if offset is None and scale is not None and band.units == "reflectance":
        return scale, band.offset * scale / band.scale
    return scale or 1.0, offset or 0.0


def resolve_index_units(
    index_names: Sequence[str],
    bands: dict[str, BandInfo],
    samples: Sequence[np.ndarray],
    feedback: Feedback,
    *,
    scale: float | None = None,
    offset: float | None = None,
    sensor: str = "auto",
    pixel_size: float | None = None,
) -> np.ndarray:
    """Return the (bands, 2) scales and offsets for these indices, if the values then suit them.

    Args:
        index_names: Keys of `INDICES`.
        bands: The band for each role.
        samples: Valid values of each band.
        feedback: Receives the conversions that descriptions imply.
        scale: SCALE, if the user typed one.
        offset: OFFSET, if the user typed one. It disables the check for an unknown offset.
        sensor: SENSOR.
        pixel_size: In metres, if it is known.
    """
    labels = [f"{role.upper()} ('{band.label}')" for role, band in bands.items()]
    if empty := [label for label, sample in zip(labels, samples, strict=True) if not len(sample)]:
        raise ThematicaError(f"These bands are nodata everywhere: {format_list(empty)}.")
    if scale is None and offset is None:
        units = np.array([(band.scale, band.offset) for band in bands.values()])
        for band_scale, band_offset in {tuple(row) for row in units.tolist()} - {(1, 0)}:
            feedback.log_info(
                f"Counts were taken to reflectance: × {band_scale:g} {band_offset:+g}."
            )
    else:
        units = np.array([get_explicit_units(band, scale, offset) for band in bands.values()])

    quantiles = np.array([np.percentile(sample.astype(float), (0.5, 2, 98)) for sample in samples])
    if offset is None:
        _require_declared_offset(bands, quantiles, sensor, pixel_size)
    strict_names = [name.upper() for name in index_names if INDICES[name].needs_reflectance]
    _check_units(quantiles * units[:, :1] + units[:, 1:], labels, strict_names, scale)
    return units


def _require_declared_offset(
    bands: dict[str, BandInfo], quantiles: np.ndarray, sensor: str, pixel_size: float | None
) -> None:
    """Refuse values that may hold an offset, which also changes ratios.

    `quantiles` has each band's darkest, low and high values.
    """
    for band in bands.values():
        if band.units == "counts":
            raise ThematicaError(
                f"'{band.label}' holds Landsat Level-1 counts, whose scaling is unknown; put the "
                "product's MTL file beside it, or set SCALE and OFFSET. OFFSET=0 uses the counts "
                "as they are."
            )
    unknown = {role: band for role, band in bands.items() if not band.units}
    if not unknown:
        return
    quantiles = quantiles[[role in unknown for role in bands]]
    darkest, is_counts = quantiles[:, 0].min(), quantiles[:, 2].max() > MAX_REFLECTANCE
    sensors = {band.sensor for band in unknown.values()} if sensor == "auto" else {sensor}
    # Suppliers differ on removing Sentinel-2's offset, so only values can show it.
    is_sentinel2 = "sentinel2" in sensors or (
        sensors == {""}
        and (
            ("nir" in unknown and unknown["nir"].token in ("b8", "b8a"))
            or (
                is_counts
                and _MIN_PIXEL_SIZE <= (pixel_size or 0) <= _MAX_PIXEL_SIZE
                and darkest < _LANDSAT_DARK_COUNT
            )
        )
    )
    if is_sentinel2 and darkest >= _SENTINEL2_DARK_COUNT * (1 if is_counts else 1e-4):
        size, setting = ("1000", "SCALE=0.0001, with ") if is_counts else ("0.1", "")
        raise ThematicaError(
            f"These bands have no dark pixels, so they may hold Sentinel-2's offset of {size}; set "
            f"{setting}OFFSET=-0.1 if so and OFFSET=0 if not."
        )
    if darkest >= _LANDSAT_DARK_COUNT:
        raise ThematicaError(
            f"These bands have no value under {darkest:.0f}, so they may hold an offset; set SCALE "
            "and OFFSET (0.0000275 and -0.2 for Landsat Level-2), or OFFSET=0 if they hold none."
        )


def _check_units(
    quantiles: np.ndarray, labels: Sequence[str], strict_names: Sequence[str], scale: float | None
) -> None:
    """Refuse unsuitable units. `quantiles` has each band's scaled darkest, low and high values."""
    lows, highs = quantiles[:, 1], quantiles[:, 2]
    ranges = format_list(
        f"{label} is mostly {low:.4g} to {high:.4g}"
        for label, low, high in zip(labels, lows, highs, strict=True)
    )
    is_reflectance = lows.min() >= _MIN_REFLECTANCE and 0.002 < highs.max() <= MAX_REFLECTANCE
    if not is_reflectance and scale not in (None, 1):
        raise ThematicaError(
            f"SCALE and OFFSET do not give reflectance from 0 to 1: with them, {ranges}."
        )
    if not is_reflectance and strict_names:
        raise ThematicaError(
            f"Reflectance from 0 to 1 is needed for {format_list(strict_names)}, but {ranges}; set "
            "SCALE and OFFSET, such as 0.0001 and -0.1 for recent Sentinel-2."
        )
    if 0 < highs.min() <= MAX_REFLECTANCE and highs.max() > max(20, 100 * highs.min()):
        raise ThematicaError(f"The bands seem to have different units: {ranges}.")
