"""A series without gaps, as a raster, so that a band stack gives it to any classifier."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..bands import BandInfo
from ..feedback import Feedback
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.source import Band, Raster, RasterSource
from ..raster.stack import BandStack
from ..raster.writer import write_blocks
from .interpolation import Interpolator
from .source import COUNT_BAND, Series, count_clear_dates, get_variable_rows
from .variables import to_date

# A window is split if the scenes have more values in it than this, and than twice the result.
_MAX_READ_VALUES = 8_000_000


@dataclass(frozen=True)
class FilledBand:
    """The series' variable at `variable_index` on the ordinal `day`, described by `info`."""

    info: BandInfo
    variable_index: int
    day: int


class FilledRaster(Raster):
    """Variables of `series`, interpolated to any days. Pixels with few clear dates are nodata."""

    def __init__(
        self, series: Series, bands: Sequence[FilledBand], interpolator: Interpolator
    ) -> None:
        self.series, self._filled_bands, self._interpolator = series, bands, interpolator
        first_raster = series.scene_stacks[0].stack.rasters[0]
        self.source, self.decoder, self.grid = (
            first_raster.source,
            first_raster.decoder,
            series.grid,
        )
        self.name = first_raster.name
        if len(series.days) > 1:
            self.name = f"{to_date(series.days[0])} to {to_date(series.days[-1])}"
        self.alpha_band_number, self.has_palette, self.palette = None, False, None
        self.bands = [
            Band(number, band.info, series.dtype, 1.0, 0.0, None, [], False, False)
            for number, band in enumerate(bands, start=1)
        ]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return FilledRaster, (self.series, self._filled_bands, self._interpolator)

    def to_stack(self) -> BandStack:
        """Return a stack of this raster alone."""
        return BandStack([self.source], opener=self._get_raster)

    def _get_raster(self, source: RasterSource) -> Raster:
        return self

    def enable_halo_caching(self) -> None:
        self.series.enable_tile_caching()

    def read_window(
        self, window: Window, bands: Sequence[Band], out: np.ndarray
    ) -> np.ndarray | None:
        self._fill_window(window, [self._filled_bands[band.number - 1] for band in bands], out)
        for band, values in zip(bands, out, strict=True):
            band.apply_scale(values)
        if not np.isnan(out.min()):
            return None
        nodata_mask: np.ndarray = np.isnan(out)
        out[nodata_mask] = 0
        return nodata_mask

    def _fill_window(self, window: Window, bands: Sequence[FilledBand], out: np.ndarray) -> None:
        if window.size * len(self.series.band_infos) > max(_MAX_READ_VALUES, 2 * out.size):
            for half in window.split_in_half():
                self._fill_window(half, bands, out[(slice(None), *half.to_slices(window))])
            return
        values = self.series.read_window(window).values
        variable_indices, days = np.transpose([(band.variable_index, band.day) for band in bands])
        for variable_index in np.unique(variable_indices):
            variable = self.series.variables[variable_index]
            indices = np.flatnonzero(variable_indices == variable_index)
            rows = get_variable_rows(values, variable)
            filled, _ = self._interpolator.fill_gaps(rows, variable.days, days[indices])
            out[indices] = filled.reshape(-1, window.height, window.width)

    def count_clear_dates(self, bands: Sequence[Band], values: np.ndarray) -> np.ndarray:
        """Return the least number of clear dates of the variables of `bands` in series `values`."""
        indices = {self._filled_bands[band.number - 1].variable_index for band in bands}
        variables = [self.series.variables[index] for index in indices]
        variables = [v for v in variables if v.is_seasonal] or variables
        counts = count_clear_dates([get_variable_rows(values, variable) for variable in variables])
        return counts.reshape(values.shape[1:])


def write_clear_counts(path: str, stack: BandStack, thread_count: int, feedback: Feedback) -> None:
    """Write the number of clear dates of each pixel. A stack that is no series is one date."""
    raster, bands = stack.rasters[0], [band for _, band in stack.bands]

    def count_block(block: Block) -> np.ndarray:
        window, (values, nodata_mask) = block
        if isinstance(raster, FilledRaster):
            return raster.count_clear_dates(bands, values)[None]
        is_clear = True if nodata_mask is None else ~nodata_mask.any(axis=0)
        return np.full((1, window.height, window.width), is_clear, np.uint16)

    loop = BlockLoop(raster.series if isinstance(raster, FilledRaster) else stack, thread_count, 2)
    write_blocks(
        path,
        loop,
        count_block,
        feedback,
        bands=[COUNT_BAND],
        dtype=np.dtype(np.uint16),
        nodata=None,
    )
