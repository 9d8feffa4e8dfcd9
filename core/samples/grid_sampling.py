"""An unlabelled sample spread evenly over an image: a random pixel from each cell of a lattice."""

from __future__ import annotations

import math

import numpy as np

from ..feedback import Feedback
from ..kernels.subsampling import hash_integers
from ..raster.blocks import Block, BlockLoop
from ..vector.pixel_runs import PixelRuns


def sample_unlabeled_pixels(
    loop: BlockLoop, mask: PixelRuns | None, max_samples: int, seed: int, feedback: Feedback
) -> np.ndarray:
    """Return (samples, bands) values of at most `max_samples` valid pixels, in row-major order.

    Only pixels inside `mask` are drawn, if it is given. The selection depends on pixel positions
    and `seed` alone, and not on tiling or threads.
    """
    cell_size = max(
        1,
        math.isqrt(
            (loop.stack.grid.window.size if mask is None else mask.pixel_count) // max_samples
        ),
    )
    values = _sample_grid_cells(loop, mask, cell_size, seed, feedback)
    while cell_size > 1 and len(values) < max_samples / 2:
        # Most of the image is nodata, so the cells must be smaller.
        cell_size = max(1, int(cell_size * math.sqrt(max(len(values), 1) / max_samples)))
        values = _sample_grid_cells(loop, mask, cell_size, seed, feedback.slice_progress(1, 1))
    return values[np.sort(np.random.default_rng(seed).permutation(len(values))[:max_samples])]


def _sample_grid_cells(
    loop: BlockLoop, mask: PixelRuns | None, cell_size: int, seed: int, feedback: Feedback
) -> np.ndarray:
    width, salt = loop.stack.grid.width, hash_integers(np.array([seed]))

    def sample_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
        window, (values, nodata_mask) = block
        tops, lefts = np.meshgrid(
            np.arange(window.row // cell_size * cell_size, window.row + window.height, cell_size),
            np.arange(window.col // cell_size * cell_size, window.col + window.width, cell_size),
        )
        offsets = hash_integers((tops * width + lefts).astype(np.uint64) ^ salt) % np.uint64(
            cell_size**2
        )
        row_offsets, col_offsets = np.divmod(offsets.astype(np.int64), cell_size)
        rows, cols = tops + row_offsets - window.row, lefts + col_offsets - window.col
        inside_mask = (rows >= 0) & (rows < window.height) & (cols >= 0) & (cols < window.width)
        rows, cols = rows[inside_mask], cols[inside_mask]
        valid_mask = (
            np.ones(len(rows), bool)
            if nodata_mask is None
            else ~nodata_mask[:, rows, cols].any(axis=0)
        )
        if mask is not None:
            valid_mask &= mask.get_feature_indices(window)[rows * window.width + cols] >= 0
        rows, cols = rows[valid_mask], cols[valid_mask]
        return (rows + window.row) * width + cols + window.col, values[:, rows, cols].T

    windows = None if mask is None else mask.list_windows(*loop.block_shape)
    pixel_indices, values = map(
        np.concatenate, zip(*loop.map_blocks(sample_block, feedback, windows), strict=True)
    )
    return values[np.argsort(pixel_indices)]
