"""Selection of the palette mode that matches a model's training imagery."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..raster.source import RasterSource
from ..raster.stack import BandStack


def open_with_band_count(
    sources: Sequence[RasterSource],
    band_count: int,
    open_stack: Callable[[Sequence[RasterSource]], BandStack] = BandStack,
) -> BandStack:
    """Open `sources`, with palettes as indices or as colors if only that gives `band_count` bands.

    If neither does, return the default stack, for the caller to report the mismatch.
    """
    stack = open_stack(sources)
    if len(stack.bands) == band_count or not any(raster.has_palette for raster in stack.rasters):
        return stack
    for mode in ("indices", "auto", "colors"):
        candidate = open_stack([replace(source, palette=mode) for source in sources])
        if len(candidate.bands) == band_count:
            return candidate
    return stack
