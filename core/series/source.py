"""Reading the scenes of a time series on one grid, with their gaps as NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from ..bands import BandInfo
from ..kernels.temporal import count_gaps, set_gaps
from ..raster.block_source import StorageLayout
from ..raster.grid import Grid, Window
from ..raster.quality_codings import QualityCoding
from ..raster.source import Pixels
from ..raster.stack import BandStack
from .variables import Variable, list_variables

COUNT_BAND = BandInfo("Clear dates", "clear dates")


class SceneMask(NamedTuple):
    """One quality band. Pixels that it flags, or outside its `window` of the grid, are gaps.

    `band_indices` are those of the bands of a `SceneStack` that it masks.
    """

    stack: BandStack
    window: Window
    coding: QualityCoding
    band_indices: list[int]


class SceneStack(NamedTuple):
    """The bands of a scene, or of all the scenes of a cube, which are cheaper to read together.

    Attributes:
        window: The part of the series' grid that `stack` covers.
        rows: The band of the series that each band of `stack` is an observation of.
    """

    stack: BandStack
    window: Window
    rows: list[int]
    masks: list[SceneMask]


@dataclass
class Series:
    """A `BlockSource` with a band for each variable and date. Its gaps are NaN, and never masked.

    The bands of a variable are consecutive, in order of date. Where several scenes of one day
    observe a pixel, its value is their mean.

    Attributes:
        buffer: The number of pixels by which cloud masks are widened.
    """

    grid: Grid
    band_infos: list[BandInfo]
    scene_stacks: Sequence[SceneStack]
    dtype: np.dtype[Any]
    buffer: int = 0
    pixel_sample: Pixels | None = field(default=None, init=False)
    is_window_invariant = True

    @cached_property
    def variables(self) -> list[Variable]:
        return list_variables(self.band_infos)

    @cached_property
    def days(self) -> np.ndarray:
        """The distinct dates, as ascending ordinals."""
        days = np.unique(np.concatenate([variable.days for variable in self.variables]))
        return days[days > 0]

    @property
    def value_count(self) -> int:
        return self.grid.window.size * len(self.band_infos)

    @property
    def storage_layout(self) -> StorageLayout:
        return self.scene_stacks[0].stack.storage_layout

    def enable_tile_caching(self) -> None:
        """Prepare for windows that share the stored tiles."""
        for entry in self.scene_stacks:
            for stack in (entry.stack, *(mask.stack for mask in entry.masks)):
                for raster in stack.rasters:
                    raster.enable_halo_caching()

    def read_window(self, window: Window, halo: int = 0) -> Pixels:
        """Return the (bands, height + 2 × halo, width + 2 × halo) values around `window`."""
        window = window.pad(halo)
        values = np.empty((len(self.band_infos), window.height, window.width), self.dtype)
        is_read = np.zeros(len(values), bool)
        # For a band with several scenes, the number of values that each pixel is the mean of.
        merged_counts: dict[int, np.ndarray] = {}
        for scene_stack in self.scene_stacks:
            overlap = window.intersect(scene_stack.window)
            if min(overlap.width, overlap.height) <= 0:
                continue
            slices = overlap.to_slices(window)
            scene_values, gap_mask = self._read_scenes(scene_stack, overlap)
            for index, row in enumerate(scene_stack.rows):
                if not is_read[row] and overlap != window:
                    values[row] = np.nan
                band_array = values[row][slices]
                band_array = np.empty_like(band_array) if is_read[row] else band_array
                with np.errstate(over="ignore", invalid="ignore"):
                    band_array[:] = scene_values[index]
                if gap_mask is not None:
                    set_gaps(band_array, gap_mask[index])
                if is_read[row]:
                    counts = merged_counts.setdefault(row, 1 - count_gaps(values[row : row + 1]))
                    _update_mean(values[row][slices], counts[slices], band_array)
                is_read[row] = True
        values[~is_read] = np.nan
        return Pixels(values, None)

    def _read_scenes(self, scene_stack: SceneStack, window: Window) -> Pixels:
        values, gap_mask = scene_stack.stack.read_window(_shift_window(window, scene_stack.window))
        for mask in scene_stack.masks:
            gap_mask = np.zeros(values.shape, bool) if gap_mask is None else gap_mask
            is_flagged = self._read_flags(mask, window)
            for index in mask.band_indices:
                gap_mask[index] |= is_flagged
        return Pixels(values, gap_mask)

    def _read_flags(self, mask: SceneMask, window: Window) -> np.ndarray:
        is_flagged = np.ones((window.height, window.width), bool)
        overlap = window.intersect(mask.window)
        if min(overlap.width, overlap.height) > 0:
            padded_window = overlap.pad(self.buffer).intersect(mask.window)
            codes = mask.stack.read_window(_shift_window(padded_window, mask.window))
            flags = mask.coding.flag_pixels(*codes, band_label=mask.stack.band_infos[0].label)[0]
            if self.buffer:
                from scipy.ndimage import maximum_filter

                flags = maximum_filter(flags, 2 * self.buffer + 1)
            is_flagged[overlap.to_slices(window)] = flags[overlap.to_slices(padded_window)]
        return is_flagged


def _shift_window(window: Window, origin: Window) -> Window:
    return window._replace(col=window.col - origin.col, row=window.row - origin.row)


def get_variable_rows(values: np.ndarray, variable: Variable) -> np.ndarray:
    """Return a (dates, pixels) view of a variable's bands in a series' (bands, ...) values."""
    return values[variable.indices[0] : variable.indices[-1] + 1].reshape(len(variable.indices), -1)


def count_clear_dates(observations: Sequence[np.ndarray]) -> np.ndarray:
    """Return each pixel's least number of values among the variables' (dates, pixels) arrays."""
    return reduce(np.minimum, (len(rows) - count_gaps(rows) for rows in observations))


def _update_mean(means: np.ndarray, counts: np.ndarray, values: np.ndarray) -> None:
    is_valid = ~np.isnan(values)
    counts += is_valid
    updated = np.where(counts > 1, means + (values - means) / np.maximum(counts, 1), values)
    np.copyto(means, updated, where=is_valid)
