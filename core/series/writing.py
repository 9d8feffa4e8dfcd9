"""Writing what is computed from each pixel's series, in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError
from ..features.base import get_float_nodata
from ..feedback import Feedback
from ..raster.blocks import Block, BlockLoop
from ..raster.writer import RasterWriter
from .source import COUNT_BAND, Series
from .variables import attach_date


class SeriesReducer(Protocol):
    """Derives bands from each pixel's series. It is immutable and thread-safe."""

    @property
    def output_bands(self) -> Sequence[BandInfo]:
        """The description of each output band."""

    @property
    def count_dates(self) -> Sequence[str]:
        """The date, or "", of each band of the counts."""

    def reduce_pixels(self, values: np.ndarray, out: np.ndarray, counts: np.ndarray | None) -> None:
        """Fill `out` and any `counts` from `values`. All are (bands, pixels), and NaN is nodata."""


def write_reduced_series(
    series: Series,
    reducer: SeriesReducer,
    *,
    output_path: str,
    count_path: str | None,
    thread_count: int,
    feedback: Feedback,
) -> None:
    """Write the reducer's bands and, to any `count_path`, its counts of clear dates."""
    if all(band.fits_float32 for entry in series.scene_stacks for _, band in entry.stack.bands):
        series = replace(series, dtype=np.dtype(np.float32))
    bands, dtype, nodata = reducer.output_bands, series.dtype, get_float_nodata(output_path)
    count_bands = [attach_date(COUNT_BAND, date) for date in reducer.count_dates]

    def reduce_block(block: Block) -> tuple[np.ndarray, np.ndarray | None, int]:
        window, (values, _) = block
        out = np.empty((len(bands), window.size), dtype)
        counts = np.empty((len(count_bands), window.size), np.uint16) if count_path else None
        reducer.reduce_pixels(values.reshape(len(values), -1), out, counts)
        empty_mask = np.isnan(out[0])
        if empty_mask.any():
            empty_mask = np.isnan(np.fmax.reduce(out, axis=0))
        if not np.isnan(nodata):
            out[np.isnan(out)] = nodata
        return out, counts, int(np.count_nonzero(empty_mask))

    loop = BlockLoop(series, thread_count, len(bands) * dtype.itemsize)
    if loop.block_shape[1] < series.storage_layout.tile_shape[1]:
        # A tile of every date does not fit in memory, so blocks share it through the disk.
        series.enable_tile_caching()
    windows, empty_count = loop.sort_by_tile(loop.list_windows()), 0
    with ExitStack() as exit_stack:
        writers = [RasterWriter(output_path, loop, bands, dtype, nodata, compress=False)]
        exit_stack.enter_context(writers[0])
        if count_path:
            writers.append(RasterWriter(count_path, loop, count_bands, np.dtype(np.uint16), None))
            exit_stack.enter_context(writers[1])
        results = loop.map_blocks(reduce_block, feedback, windows)
        for window, (out, counts, block_empty_count) in zip(windows, results, strict=True):
            writers[0].write_window(window, out.reshape(-1, window.height, window.width))
            if counts is not None:
                writers[1].write_window(window, counts.reshape(-1, window.height, window.width))
            empty_count += block_empty_count
        if empty_count == series.grid.window.size:
            raise ThematicaError("No pixel has enough clear dates; check the quality layers.")
    if empty_count:
        fraction = empty_count / series.grid.window.size
        feedback.log_info(f"Pixels without enough clear dates, which are nodata: {fraction:.2%}.")
