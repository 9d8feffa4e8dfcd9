"""Masks of the pixels of a block that pass each of a forest's thresholds.

A band with few thresholds has a mask for each. For a band with many, those would not fit the
processor's cache. A pixel's *rank* there is the number of thresholds below its value, so it passes
the k-th when rank <= k. Ranks are split into a high and a low digit and compared
lexicographically, which takes about 2 sqrt(thresholds) masks:

    rank <= k  =  high <= k_high - 1  or  (high <= k_high and low <= k_low)

Indices are unsigned in the hot loops, which avoids numba's check for negative ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from .jit import compile_kernel
from .simd_float import (
    LANE_COUNT,
    allocate_vectors,
    broadcast_scalar,
    load_vector,
    shift_in_sign,
    store_vector,
    subtract_vectors,
)
from .simd_mask import PIXELS_PER_MASK, WORDS_PER_MASK, allocate_masks, load_mask, store_mask

_MAX_DIRECT_THRESHOLDS = 95 if LANE_COUNT == 64 else 31
_CELLS_PER_THRESHOLD = 8
# The table starts with an empty and a full mask: the high digit of the bands with few thresholds.
_FULL_MASK_ROW = 1

_BAND_DTYPE = np.dtype(
    [
        ("index", np.int64),  # row of the pixels
        ("thresholds", np.int64),  # where the band starts in ThresholdTable.thresholds
        ("count", np.int64),
        ("grid", np.int64),  # where it starts in ThresholdTable.grid
        ("origin", np.float32),  # a value's cell is (value - origin) * scale
        ("scale", np.float32),
        ("last_cell", np.int64),
        ("low_bits", np.int64),  # width of a rank's low digit
        ("high_bits", np.int64),
        ("low_row", np.int64),  # the table's row for "low digit <= 0"
        ("high_row", np.int64),  # and for "high digit <= 0", after an empty row for "<= -1"
    ]
)


class ThresholdTable(NamedTuple):
    """The layout of a block's masks."""

    bands: np.ndarray  # a _BAND_DTYPE record for each band in use
    thresholds: np.ndarray  # each band's distinct thresholds in order, then infinity
    grid: np.ndarray  # for each band and cell, the number of thresholds in lower cells
    row_count: int

    def create_masks(self) -> np.ndarray:
        """Allocate the masks that `fill_threshold_masks` fills."""
        masks = allocate_masks(self.row_count)
        masks[_FULL_MASK_ROW] = 0xFFFFFFFF
        return masks


def build_threshold_table(
    band: np.ndarray, threshold: np.ndarray
) -> tuple[ThresholdTable, np.ndarray]:
    """Return the table for these split conditions, and each condition's (high, low) rows."""
    order, table_rows = np.argsort(band, kind="stable"), np.empty((len(band), 2), np.int64)
    band_indices, starts = np.unique(band[order], return_index=True)
    bands = np.zeros(len(band_indices), _BAND_DTYPE)
    thresholds, grid = [np.empty(0, np.float32)], [np.empty(0, np.uint32)]
    threshold_offset, grid_offset, low_row = 0, 0, _FULL_MASK_ROW + 1
    for i, node_indices in enumerate(np.split(order, starts)[1:]):
        distinct, ranks = np.unique(threshold[node_indices], return_inverse=True)
        origin, scale, cell_ranks = _build_rank_grid(distinct)
        bits = len(distinct).bit_length()
        low_bits, high_bits = bits // 2, bits - bits // 2
        high_row = low_row + (1 << low_bits) + 1
        next_row = high_row + (1 << high_bits)
        if len(distinct) <= _MAX_DIRECT_THRESHOLDS:
            low_bits = bits
            high_bits = 0
            high_row = _FULL_MASK_ROW
            next_row = low_row + len(distinct)
        table_rows[node_indices, 0] = high_row + (ranks >> low_bits)
        table_rows[node_indices, 1] = low_row + ranks % (1 << low_bits)
        bands[i] = (
            *(
                band_indices[i],
                threshold_offset,
                len(distinct),
                grid_offset,
                origin,
                scale,
                len(cell_ranks) - 2,
            ),
            *(low_bits, high_bits, low_row, high_row),
        )
        thresholds.append(np.append(distinct, np.float32(np.inf)))
        grid.append(cell_ranks)
        threshold_offset += len(distinct) + 1
        grid_offset += len(cell_ranks)
        low_row = next_row
    return ThresholdTable(
        bands, np.concatenate(thresholds), np.concatenate(grid), low_row
    ), table_rows


def _build_rank_grid(thresholds: np.ndarray) -> tuple[np.float32, np.float32, np.ndarray]:
    """Build a uniform grid over sorted `thresholds`, in which a cell nearly determines a rank.

    Thresholds and pixels are mapped to cells by one function, so rounding preserves their order.
    """
    last_cell = _CELLS_PER_THRESHOLD * len(thresholds)
    origin = thresholds[0]
    scale = np.float32(last_cell / max(float(thresholds[-1]) - float(origin), 1e-20))
    cells = np.empty(len(thresholds), np.uint32)
    _find_cells(thresholds, origin, scale, last_cell, cells)
    cell_ranks = np.cumsum(np.bincount(cells + 1, minlength=last_cell + 2), dtype=np.uint32)
    return origin, scale, cell_ranks


@compile_kernel
def _find_cells(
    values: np.ndarray, origin: np.float32, scale: np.float32, last_cell: int, cells: np.ndarray
) -> None:
    min_position, max_position = np.float32(0), np.float32(last_cell)
    for i in range(len(values)):
        position = (values[i] - origin) * scale
        position = (
            position if position > min_position else min_position
        )  # NaN too stays inside the grid
        cell = np.int32(position if position < max_position else max_position)
        cells[i] = min(cell, np.int32(last_cell))  # float32 rounds counts above 2**24


@compile_kernel
def _find_ranks(
    values: np.ndarray, thresholds: np.ndarray, grid: np.ndarray, ranks: np.ndarray
) -> None:
    """Replace each value's cell, in `ranks`, by the number of thresholds below the value."""
    unsigned_one = uint64(1)
    for i in range(len(values)):
        value, cell = values[i], ranks[i]
        rank = uint64(grid[cell])
        rank += uint64(thresholds[rank] < value)  # most cells hold one threshold or none
        if thresholds[rank] < value:
            max_rank = uint64(grid[cell + unsigned_one])
            while rank < max_rank:
                middle = (rank + max_rank) >> unsigned_one
                if thresholds[middle] < value:
                    rank = middle + unsigned_one
                else:
                    max_rank = middle
        ranks[i] = rank


@compile_kernel
def _fill_digit_masks(
    ranks: np.ndarray, shift: int, bits: int, table: np.ndarray, row: int
) -> None:
    """Set table[row + k] to the mask of `digit <= k`, for the digit `bits` wide at `shift`."""
    for word in range(WORDS_PER_MASK):
        table[row, word] = 0xFFFFFFFF
    for digit_bit in range(bits):
        # Each bit doubles the table, whose new last row is first used to pack that bit.
        size = 1 << digit_bit
        scratch = table[row + 2 * size - 1]
        flag = uint32(1 << (shift + digit_bit))
        for word in range(WORDS_PER_MASK):
            packed = uint32(0)
            for bit in range(32):
                packed |= (
                    uint32(1 << bit)
                    if ranks[bit * WORDS_PER_MASK + word] & flag == 0
                    else uint32(0)
                )
            scratch[word] = packed
        bit_is_clear = load_mask(table, row + 2 * size - 1)
        for k in range(row, row + size):
            lower_bits_pass = load_mask(table, k)
            store_mask(table, k, bit_is_clear & lower_bits_pass)
            store_mask(table, k + size, bit_is_clear | lower_bits_pass)


@compile_kernel
def _fill_direct_masks(
    values: np.ndarray, thresholds: np.ndarray, table: np.ndarray, row: int
) -> None:
    """Set table[row + k] to the mask of `value <= thresholds[k]`, by their difference's sign."""
    words = table.view(np.float32)
    for k in range(len(thresholds)):
        threshold = broadcast_scalar(thresholds[k] + np.float32(0))  # converts -0 to 0
        for word in range(0, WORDS_PER_MASK, LANE_COUNT):
            exceeds_bits = broadcast_scalar(0)
            for bit in range(31, -1, -1):
                exceeds_bits = shift_in_sign(
                    exceeds_bits,
                    subtract_vectors(threshold, load_vector(values, bit * WORDS_PER_MASK + word)),
                )
            store_vector(words, (row + k) * WORDS_PER_MASK + word, exceeds_bits)
        store_mask(table, row + k, load_mask(table, row + k) ^ load_mask(table, _FULL_MASK_ROW))


@compile_kernel
def fill_threshold_masks(
    table_layout: ThresholdTable, pixels: np.ndarray, start: int, stop: int, table: np.ndarray
) -> None:
    """Fill `table`, from `ThresholdTable.create_masks`, for `pixels[:, start:stop]`."""
    bands, thresholds, grid, _ = table_layout
    ranks = np.zeros(PIXELS_PER_MASK, np.uint32)
    padded_values = allocate_vectors(PIXELS_PER_MASK // LANE_COUNT)
    for band in bands:
        values = pixels[band["index"], start:stop]
        band_thresholds = thresholds[band["thresholds"] :]
        if band["high_bits"]:
            _find_cells(values, band["origin"], band["scale"], band["last_cell"], ranks)
            _find_ranks(values, band_thresholds, grid[band["grid"] :], ranks)
            _fill_digit_masks(ranks, np.int64(0), band["low_bits"], table, band["low_row"])
            _fill_digit_masks(ranks, band["low_bits"], band["high_bits"], table, band["high_row"])
        else:
            for i in range(len(values)):
                padded_values[i] = values[i]
            _fill_direct_masks(
                padded_values, band_thresholds[: band["count"]], table, band["low_row"]
            )
