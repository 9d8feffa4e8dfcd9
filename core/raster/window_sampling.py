"""A small sample of a whole image, from windows spread evenly over it."""

from __future__ import annotations

import numpy as np

from ..feedback import Feedback
from .block_source import BlockSource
from .blocks import Block, BlockLoop
from .lattice import get_lattice_windows
from .source import Pixels
from .stack import BandStack

_MAX_VALUES = 4_000_000
_MIN_VALID_PIXELS = 2_000


def sample_windows(source: BlockSource, thread_count: int) -> Pixels:
    """Return (bands, n) pixels from a lattice of windows that is independent of the tiling.

    The lattice gets finer if the image is mostly nodata. The result is cached on `source`.
    """
    if source.pixel_sample is not None:
        return source.pixel_sample
    for lattice_size in (5, 15):
        windows = get_lattice_windows(source.grid.window, lattice_size)
        stride = 1 + sum(window.size for window in windows) * len(source.band_infos) // _MAX_VALUES

        def subsample_block(block: Block, stride: int = stride) -> Pixels:
            values, nodata_mask = block.pixels
            nodata_mask = np.zeros(values.shape, bool) if nodata_mask is None else nodata_mask
            return Pixels(
                *(
                    array.reshape(len(array), -1)[:, ::stride].copy()
                    for array in (values, nodata_mask)
                )
            )

        chunks = list(
            BlockLoop(source, thread_count).map_blocks(subsample_block, Feedback(), windows)
        )
        values, nodata_mask = (np.hstack(arrays) for arrays in zip(*chunks, strict=True))
        if (~nodata_mask).sum(axis=1).max() >= min(_MIN_VALID_PIXELS, nodata_mask.shape[1] // 2):
            break
    source.pixel_sample = Pixels(values, nodata_mask)
    return source.pixel_sample


def find_empty_bands(stack: BandStack, pixel_sample: Pixels, thread_count: int) -> list[int]:
    """Return the indices of the bands that are nodata everywhere, unless all bands seem to be."""
    if pixel_sample.nodata_mask is None or pixel_sample.nodata_mask.all():
        return []
    candidates = np.flatnonzero(pixel_sample.nodata_mask.all(axis=1))
    if not len(candidates):
        return []

    def find_empty_in_block(block: Block) -> np.ndarray:
        nodata_mask = block.pixels.nodata_mask
        return (
            np.zeros(len(candidates), bool) if nodata_mask is None else nodata_mask.all(axis=(1, 2))
        )

    is_empty = np.ones(len(candidates), bool)
    for is_empty_in_block in BlockLoop(
        stack.select_bands(candidates.tolist()), thread_count
    ).map_blocks(find_empty_in_block, Feedback()):
        is_empty &= is_empty_in_block
        if not is_empty.any():
            break
    return candidates[is_empty].tolist()


def list_valid_values(pixel_sample: Pixels) -> list[np.ndarray]:
    """Return each band's valid values among (bands, n) pixels."""
    values, nodata_mask = pixel_sample
    return list(values) if nodata_mask is None else list(map(np.compress, ~nodata_mask, values))


def select_valid_pixels(pixel_sample: Pixels, band_indices: np.ndarray) -> np.ndarray:
    """Return the (bands, n) pixels that have a value in each of `band_indices`."""
    values = pixel_sample.values[band_indices]
    return (
        values
        if pixel_sample.nodata_mask is None
        else values[:, ~pixel_sample.nodata_mask[band_indices].any(axis=0)]
    )
