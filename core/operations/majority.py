"""Generalize a thematic map: a moving-window mode, then a minimum mapping unit."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import format_list
from ..feedback import Feedback
from ..legend import MapClass
from ..options.majority import MajorityOptions
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.source import RasterSource
from ..raster.thematic import ThematicMap
from ..raster.writer import MapCoding, RasterWriter
from ..runtime.parallel import resolve_thread_count
from ..smoothing.map_filter import MapFilter

# The working memory of a block that is sieved, for each pixel.
_PIXEL_BYTES = 8


@dataclass(frozen=True)
class MajorityResult:
    """The map that was written, and the count and fraction of valid pixels that changed class."""

    output_path: str
    changed_count: int
    changed_fraction: float


def filter_map(
    source: RasterSource,
    *,
    output_path: str | os.PathLike[str],
    legend: Sequence[MapClass] = (),
    options: MajorityOptions | None = None,
    feedback: Feedback | None = None,
    block_shape: tuple[int, int] | None = None,
) -> MajorityResult:
    """Write the map after the majority filter and the sieve. Nodata neither votes nor changes.

    `legend` gives classes that the file does not store, such as those of a layer style.
    `block_shape` overrides the (width, height) of a block, and does not affect the result.
    """
    options, feedback = options or MajorityOptions(), feedback or Feedback()
    output_path = os.fspath(output_path)
    thread_count = resolve_thread_count(options.thread_count)
    input_map = ThematicMap(source, legend, thread_count, feedback.slice_progress(0, 0.15))
    feedback.log_info(f"Classes: {format_list(entry.name for entry in input_map.legend)}.")
    map_filter = MapFilter(input_map, options, feedback)
    values, nodata = _select_output_encoding(input_map)
    coding = MapCoding(input_map.classes, values)
    if map_filter.sieve:
        # Square blocks have the smallest halo for their area.
        block_size = 512 * (1 + (map_filter.margin >= 48) + (map_filter.margin >= 128))
        block_shape = block_shape or (block_size, block_size)
    pixel_bytes = _PIXEL_BYTES if map_filter.sieve else 4
    loop = BlockLoop(input_map.stack, thread_count, pixel_bytes, block_shape, map_filter.halo)
    # MapCoding's fast path needs integer values, and labels that fit any integer dtype.
    uses_fast_path = values.dtype.kind != "f" and len(values) < 128

    def filter_block(block: Block) -> tuple[Window, np.ndarray, int]:
        window, labels = block.window, input_map.to_labels(block.pixels)
        new_labels = map_filter.filter_block(window, labels)
        old_labels = labels[window.to_slices(window.pad(map_filter.halo))]
        codes = coding.encode_labels(new_labels) if uses_fast_path else values.take(new_labels)
        return window, codes, int(np.count_nonzero(new_labels != old_labels))

    code_limits = np.iinfo(np.int32 if values.dtype.kind == "f" else values.dtype)
    output_legend = [
        entry
        for entry in input_map.legend
        if code_limits.min <= (entry.code or 0) <= code_limits.max
    ]
    total_changed_count = 0
    with RasterWriter(
        output_path, loop, input_map.stack.band_infos, values.dtype, nodata
    ) as writer:
        writer.set_colors(output_legend)
        writer.legend = output_legend
        for window, codes, changed_count in loop.map_blocks(
            filter_block, feedback.slice_progress(0.15, 1)
        ):
            writer.write_window(window, codes[None])
            total_changed_count += changed_count
    changed_fraction = total_changed_count / int(input_map.counts[:-1].sum())
    feedback.log_info(f"{total_changed_count:,} pixels changed class ({changed_fraction:.1%}).")
    return MajorityResult(output_path, total_changed_count, changed_fraction)


def _select_output_encoding(input_map: ThematicMap) -> tuple[np.ndarray, float | None]:
    """Return the output value of each label and the nodata value: the input's, if usable."""
    codes = [entry.code or 0 for entry in input_map.legend]
    used_codes = {code for code, count in zip(codes, input_map.counts, strict=False) if count}
    dtype: np.dtype[Any] = input_map.band.dtype
    nodata = input_map.nodata
    if dtype.kind != "f":
        # Few programs read 64-bit integers.
        dtype = np.dtype(np.int32) if dtype.itemsize == 8 else dtype
        dtype_limits = np.iinfo(dtype)
        if nodata is not None and not (
            nodata % 1 == 0 and dtype_limits.min <= nodata <= dtype_limits.max
        ):
            nodata = None
    if nodata in used_codes:
        nodata = None
    if nodata is None and input_map.counts[-1]:
        if dtype.kind == "f":
            nodata = math.nan
        else:
            unused_values = (
                value
                for value in range(dtype_limits.max, dtype_limits.min - 1, -1)
                if value not in codes
            )
            if (nodata := next(unused_values, None)) is None:
                dtype, nodata = np.dtype(np.int32), np.iinfo(np.int32).min
    values = np.zeros(len(input_map.counts), dtype)
    values[: len(codes)] = np.array(codes).astype(dtype)
    values[-1] = nodata or 0
    return values, nodata
