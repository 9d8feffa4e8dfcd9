"""Divide imagery into spectrally homogeneous segments."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import limits
from ..bands import BandInfo
from ..feedback import Feedback
from ..kernels import region_merging, select_backend
from ..objects.regions import grow_regions
from ..objects.seeds import (
    QUANTIZATION_SCALE,
    SeedBuilder,
    build_seed_graph,
    build_seed_limit_error,
)
from ..options.objects import SEGMENT_BAND, SegmentOptions
from ..pipeline.inputs import open_for_training
from ..raster.blocks import BlockLoop
from ..raster.source import RasterSource
from ..raster.writer import RasterWriter
from ..runtime.memory import release_freed_memory
from ..runtime.parallel import resolve_thread_count

_SEED_PIXELS = 10
_PIXEL_BYTES = 48


@dataclass(frozen=True)
class SegmentResult:
    """The raster that `segment_imagery` wrote, whose values run from 1 to `segment_count`."""

    output_path: str
    segment_count: int


def segment_imagery(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    options: SegmentOptions | None = None,
    feedback: Feedback | None = None,
    block_shape: tuple[int, int] | None = None,
) -> SegmentResult:
    """Write an int32 raster of segment numbers, with 0 (nodata) where any band is nodata.

    `block_shape` overrides the (width, height) of a block, and does not affect the result.
    """
    options, feedback = options or SegmentOptions(), feedback or Feedback()
    output_path = os.fspath(output_path)
    thread_count = resolve_thread_count(options.thread_count)
    imagery = open_for_training(sources, thread_count, feedback)
    stack, pixel_count = imagery.stack, imagery.stack.grid.window.size
    # Seeds average about twice their minimum size, which rises to keep their count in the limit.
    required_size = math.ceil(pixel_count / limits.MAX_SEED_REGIONS / 1.5)
    if options.min_size < required_size:
        raise build_seed_limit_error(required_size)
    seed_size = min(options.min_size, max(_SEED_PIXELS, required_size))
    backend = select_backend("region_merging", pixel_count) or region_merging
    seed_builder = SeedBuilder(
        stack,
        imagery.pixel_sample,
        seed_size,
        backend,
        thread_count,
        feedback.slice_progress(0, 0.05),
    )
    block_size = 768 if len(stack.bands) < 50 else 256
    block_shape = block_shape or (block_size, block_size)
    loop = BlockLoop(stack, thread_count, _PIXEL_BYTES, block_shape, seed_builder.margin)

    directory = Path(output_path).parent
    with (
        tempfile.TemporaryFile(dir=directory) as label_file,
        tempfile.TemporaryFile(dir=directory) as graph_file,
    ):
        regions, block_nodes = build_seed_graph(
            loop, seed_builder, label_file, graph_file, feedback.slice_progress(0.05, 0.7)
        )
        release_freed_memory()
        scale = options.scale * QUANTIZATION_SCALE
        segment_ids = grow_regions(regions, scale, options.min_size, backend) + 1
        label_file.seek(0)
        band, write_feedback = (
            BandInfo(SEGMENT_BAND, SEGMENT_BAND),
            feedback.slice_progress(0.85, 1),
        )
        with RasterWriter(output_path, loop, [band], np.dtype(np.int32), 0) as writer:
            blocks = zip(loop.list_windows(), block_nodes, strict=True)
            for written_count, (window, nodes) in enumerate(blocks, 1):
                lookup = np.append(segment_ids[nodes], np.int32(0))
                writer.write_window(window, lookup[np.load(label_file)][None])
                write_feedback.set_progress(written_count / len(block_nodes))
    segment_count = len(regions.sizes)
    feedback.log_info(
        f"Segments: {segment_count:,}, of {regions.sizes.mean():,.0f} pixels on average."
    )
    return SegmentResult(output_path, segment_count)
