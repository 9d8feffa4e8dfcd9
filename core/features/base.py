"""The interface of a feature transform, and the writing of its output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ..bands import BandInfo
from ..feedback import Feedback
from ..raster.block_source import BlockSource
from ..raster.blocks import Block, BlockLoop
from ..raster.drivers import get_raster_driver
from ..raster.source import Pixels
from ..raster.writer import write_blocks

# A GeoPackage cannot record NaN as its nodata value.
_GEOPACKAGE_NODATA = -(2.0**127)


class FeatureTransform(Protocol):
    """Derives bands from other bands, block by block. It is immutable and thread-safe."""

    @property
    def halo(self) -> int:
        """The number of input pixels that are needed on each side of a block."""

    @property
    def output_bands(self) -> Sequence[BandInfo]:
        """The description of each output band."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The floating-point type of the output."""

    def transform_block(self, pixels: Pixels) -> np.ndarray:
        """Return a new (output bands, height, width) array, with NaN for nodata.

        `pixels` has the shape (input bands, height + 2 × halo, width + 2 × halo).
        """


def get_float_nodata(path: str) -> float:
    """Return the nodata value of a floating-point raster in the format of `path`."""
    return _GEOPACKAGE_NODATA if get_raster_driver(path) == "GPKG" else np.nan


def write_transformed_raster(
    path: str,
    source: BlockSource,
    transform: FeatureTransform,
    *,
    thread_count: int,
    feedback: Feedback,
) -> None:
    """Apply `transform` to `source` and write the result to `path`, on the source's grid."""
    write_float_blocks(
        path,
        source,
        lambda block: transform.transform_block(block.pixels),
        bands=transform.output_bands,
        dtype=transform.dtype,
        halo=transform.halo,
        thread_count=thread_count,
        feedback=feedback,
    )


def write_float_blocks(
    path: str,
    source: BlockSource,
    compute_values: Callable[[Block], np.ndarray],
    *,
    bands: Sequence[BandInfo],
    dtype: np.dtype[Any],
    halo: int = 0,
    thread_count: int,
    feedback: Feedback,
) -> None:
    """Write each block's new (bands, height, width) values, in which NaN is nodata, to `path`."""
    nodata = get_float_nodata(path)

    def compute_block(block: Block) -> np.ndarray:
        values = compute_values(block)
        if not np.isnan(nodata):
            values[np.isnan(values)] = nodata
        return values

    loop = BlockLoop(source, thread_count, len(bands) * dtype.itemsize, halo=halo)
    # Compressing floats saves little space, and takes longer than computing them.
    write_blocks(
        path, loop, compute_block, feedback, bands=bands, dtype=dtype, nodata=nodata, compress=False
    )
