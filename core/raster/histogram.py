"""Histograms of the small integers in thematic maps."""

from __future__ import annotations

import numpy as np

from ..feedback import Feedback
from .block_source import BlockSource
from .blocks import Block, BlockLoop
from .source import Pixels

# The row and column of `count_byte_pairs` that count nodata.
NODATA_BIN = 256


def count_values(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the count of each integer in [0, bin_count) in a flat, contiguous array."""
    if values.dtype != np.uint8 or len(values) % 2:
        return np.bincount(values, None, bin_count)
    # Counting bytes in pairs halves the work.
    pair_counts = np.bincount(values.view(np.uint16), None, 256 * bin_count).reshape(bin_count, 256)
    return pair_counts.sum(axis=0)[:bin_count] + pair_counts.sum(axis=1)


def compute_joint_indices(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return each pixel's flat index in a table of `shape`, in the narrowest type that holds it."""
    indices = np.multiply(first, shape[1], dtype=np.min_scalar_type(shape[0] * shape[1]))
    indices += second
    return indices


def count_byte_pairs(
    first: BlockSource, second: BlockSource, thread_count: int, feedback: Feedback
) -> np.ndarray | None:
    """Return the (257, 257) joint histogram of two sources on one grid.

    The result is None unless each has a single uint8 band.
    """
    if any(len(source.band_infos) > 1 or source.dtype != np.uint8 for source in (first, second)):
        return None

    def count_block(block: Block) -> np.ndarray:
        (first_values, row_count), (second_values, column_count) = (
            _encode_nodata(block.pixels),
            _encode_nodata(second.read_window(block.window)),
        )
        return count_values(
            compute_joint_indices(first_values, second_values, (row_count, column_count)),
            row_count * column_count,
        ).reshape(row_count, column_count)

    totals = np.zeros((NODATA_BIN + 1, NODATA_BIN + 1), np.int64)
    for counts in BlockLoop(first, thread_count, 16).map_blocks(count_block, feedback):
        totals[np.ix_(*([*range(size - 1), NODATA_BIN] for size in counts.shape))] += counts
    return totals


def _encode_nodata(pixels: Pixels) -> tuple[np.ndarray, int]:
    """Return the flat values with nodata as their maximum + 1, and the resulting bin count."""
    values = pixels.values.ravel()
    if pixels.nodata_mask is None:
        return values, int(values.max()) + 2
    nodata_mask = pixels.nodata_mask.ravel()
    values = values * ~nodata_mask
    nodata_bin = int(values.max()) + 1
    return values + nodata_mask * np.array(
        [nodata_bin], np.min_scalar_type(nodata_bin)
    ), nodata_bin + 1
