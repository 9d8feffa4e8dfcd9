"""Write a satellite product as one raster of calibrated, cloud-masked bands."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError
from ..feedback import Feedback
from ..options.products import OpenProductOptions
from ..products.catalog import open_product
from ..raster.blocks import Block, BlockLoop
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..raster.writer import write_blocks
from ..runtime.parallel import resolve_thread_count


@dataclass(frozen=True)
class ProductResult:
    """The raster that was written, and the fraction of its pixels that are nodata in every band."""

    output_path: str
    bands: tuple[BandInfo, ...]
    nodata_fraction: float


def convert_product(
    path: str | os.PathLike[str],
    *,
    output_path: str | os.PathLike[str],
    bounds: Sequence[float] | None = None,
    bounds_crs: str = "",
    options: OpenProductOptions | None = None,
    feedback: Feedback | None = None,
) -> ProductResult:
    """Write the product at `path` as float32, with NaN for nodata.

    `bounds` are (min x, max x, min y, max y) in `bounds_crs`, or by default in the product's CRS.
    """
    options, feedback = options or OpenProductOptions(), feedback or Feedback()
    product = open_product(os.fspath(path), options.scene)
    source = RasterSource(product.path, options=options.to_open_options(), is_product=True)
    stack = BandStack([source])
    if bounds is not None:
        stack = stack.resample_to_grid(stack.grid.crop_to_bounds(bounds, bounds_crs))
    stack.log_summary(feedback)
    # In the order in which threads finish.
    nodata_counts: list[int] = []

    def mask_block(block: Block) -> np.ndarray:
        values, nodata_mask = block.pixels
        if nodata_mask is not None:
            np.copyto(values, np.float32(np.nan), where=nodata_mask)
            nodata_counts.append(int(nodata_mask.all(axis=0).sum()))
        return values

    thread_count = resolve_thread_count(options.thread_count)
    write_blocks(
        os.fspath(output_path),
        BlockLoop(stack, thread_count, len(stack.bands) * stack.dtype.itemsize),
        mask_block,
        feedback,
        bands=stack.band_infos,
        dtype=stack.dtype,
        nodata=np.nan,
        compress=options.compress,
    )
    nodata_fraction = sum(nodata_counts) / stack.grid.window.size
    if nodata_fraction == 1:
        cause = "fill, cloud or shadow" if options.mask_clouds else "fill"
        raise ThematicaError(
            f"No pixel would be left, because '{product.name}' is all {cause} here."
        )
    feedback.log_info(f"{nodata_fraction:.1%} of the pixels are nodata.")
    return ProductResult(os.fspath(output_path), tuple(stack.band_infos), nodata_fraction)
