"""The positions of tokens, and of the encoder's overlapping windows, on a grid."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from itertools import product
from typing import NamedTuple

import numpy as np

from ...raster.grid import Window

# The maximum side of a window, and the minimum overlap of two, in tokens. Attention costs the
# square of a window's token count, and larger windows were no more accurate.
WINDOW_TOKENS, OVERLAP_TOKENS = 24, 2


class AxisPositions(NamedTuple):
    """For each pixel, the tokens before and after its center, and the weight of the latter."""

    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray


class TokenLattice:
    """Square tokens of `token_size` pixels from pixel (0, 0), and windows spread evenly over them.

    Attributes:
        extent: All tokens. The last row and column may extend past the grid.
        blend_weights: (rows, columns) weights of a window's tokens, highest at its center.
    """

    def __init__(self, grid_window: Window, token_size: int) -> None:
        self.token_size = token_size
        counts = [math.ceil(size / token_size) for size in grid_window[2:]]
        self.extent = Window(0, 0, *counts)
        self._window_shape, self._starts = zip(*map(_split_axis, counts), strict=True)
        column_ramp, row_ramp = (
            np.minimum(np.arange(size) + 1, size - np.arange(size)) for size in self._window_shape
        )
        self.blend_weights = np.outer(row_ramp, column_ramp).astype(np.float32)

    def list_windows(self, tokens: Window) -> list[Window]:
        """Return the encoder windows that overlap `tokens`, in tokens and in row-major order."""
        cols, rows = (
            starts[bisect_right(starts, first - size) : bisect_left(starts, first + count)]
            for starts, size, first, count in zip(
                self._starts, self._window_shape, tokens[:2], tokens[2:], strict=True
            )
        )
        return [Window(col, row, *self._window_shape) for row, col in product(rows, cols)]

    def to_pixels(self, tokens: Window) -> Window:
        """Return the pixels that `tokens` cover."""
        return Window(*(value * self.token_size for value in tokens))

    def locate_pixels(self, cols: np.ndarray, rows: np.ndarray) -> list[AxisPositions]:
        """Return the positions of `cols` and `rows`, clamped to the outermost tokens' centers."""
        positions = []
        for indices, count in zip((cols, rows), self.extent[2:], strict=True):
            coordinates = ((indices + 0.5) / self.token_size - 0.5).clip(0, count - 1)
            before = coordinates.astype(np.int64)
            weights = (coordinates - before).astype(np.float32)
            positions.append(AxisPositions(before, np.minimum(before + 1, count - 1), weights))
        return positions


def _split_axis(token_count: int) -> tuple[int, list[int]]:
    """Return the size and the starts of the fewest and smallest equal windows on an axis."""
    span = token_count - OVERLAP_TOKENS
    window_count = max(1, math.ceil(span / (WINDOW_TOKENS - OVERLAP_TOKENS)))
    size = math.ceil(span / window_count) + OVERLAP_TOKENS
    step_count = max(1, window_count - 1)
    return size, [step * (token_count - size) // step_count for step in range(window_count)]
