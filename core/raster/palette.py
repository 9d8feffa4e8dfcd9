"""Expanding the color indices of a paletted picture to red, green and blue."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from osgeo import gdal

from .lattice import read_lattice
from .legends import read_stored_legends

# "indices" never expands. "colors" expands unless the file shows that its values are class codes
# or measurements. "auto" also keeps values that look like a class map without names.
PaletteMode = Literal["indices", "auto", "colors"]
CHANNEL_NAMES = ("red", "green", "blue")

# The smallest common palette of a picture has 16 colors.
_MAX_NOISY_CLASS_COUNT, _MAX_CLASS_COUNT = 12, 48
_MIN_EQUAL_NEIGHBOR_FRACTION = 0.6
_MIN_RAMP_LENGTH, _MAX_RAMP_STEP = 32, 8


@dataclass(frozen=True)
class Palette:
    """`table` is (4, entries + 1) uint8 RGBA. The last column is for out-of-range indices."""

    table: np.ndarray

    def expand_indices(
        self, indices: np.ndarray, channels: list[int], out: np.ndarray
    ) -> np.ndarray:
        """Fill `out` (channels, height, width) with colors; return the transparent pixels."""
        indices = indices.astype(np.intp)
        for band_array, channel in zip(out, channels, strict=True):
            band_array[:] = self.table[channel].take(indices, mode="clip")
        return (self.table[3] == 0).take(indices, mode="clip")


def read_palette(dataset: gdal.Dataset, number: int, mode: PaletteMode) -> Palette | None:
    """Return the palette of band `number` if `mode` expands it, and otherwise `None`."""
    band = dataset.GetRasterBand(number)
    color_table = None if mode == "indices" else band.GetColorTable()
    if color_table is None or band.DataType not in (gdal.GDT_Byte, gdal.GDT_UInt16):
        return None
    entries = [color_table.GetColorEntry(index) for index in range(color_table.GetCount())]
    table = np.array([*entries, (0, 0, 0, 0)]).clip(0, 255).T
    is_scaled = (band.GetScale() or 1, band.GetOffset() or 0) != (1, 0)
    if is_scaled or _is_ramp(table[:3]):
        return None
    if any(entry.name for legend in read_stored_legends(band) for entry in legend):
        return None
    if mode == "auto" and _is_class_map(read_lattice(dataset, [number], 5)[0]):
        return None
    return Palette(np.ascontiguousarray(table, np.uint8))


def _is_ramp(colors: np.ndarray) -> bool:
    """Return whether the (3, entries) colors follow the index, then the better feature."""
    # GeoTIFF pads a palette with black.
    colors = colors[:, : np.flatnonzero(colors.any(axis=0)).max(initial=0) + 1]
    if colors.shape[1] <= 2:
        return True
    steps = np.diff(colors)
    if (colors == colors[0]).all() and ((steps >= 0).all() or (steps <= 0).all()):
        return True
    # A ramp may give special values, such as nodata, colors of their own.
    step_sizes = np.abs(steps).max(axis=0)
    step_sizes = step_sizes[step_sizes > 0]
    return len(step_sizes) >= _MIN_RAMP_LENGTH and np.quantile(step_sizes, 0.95) <= _MAX_RAMP_STEP


def _is_class_map(indices: np.ndarray) -> bool:
    """Return whether (windows, height, width) indices take very few values, or few in patches."""
    value_count = len(np.unique(indices))
    if not _MAX_NOISY_CLASS_COUNT < value_count <= _MAX_CLASS_COUNT:
        return value_count <= _MAX_NOISY_CLASS_COUNT
    equal_mask = indices[..., 1:] == indices[..., :-1]
    return bool(equal_mask.sum() >= _MIN_EQUAL_NEIGHBOR_FRACTION * equal_mask.size)
