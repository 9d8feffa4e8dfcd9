"""A block of pixels laid out so that the neighbors at any offset are a contiguous slice.

The pixels are split into *colors*, by row and column modulo a period. With a period greater than
the neighborhood's radius, no two pixels of a color are neighbors, so they can be updated at once.
Each color is a flattened image with a border of zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

Offset = tuple[int, int]

# The values in a strip, few enough to stay in a core's private cache.
_STRIP_VALUES = 60_000


def compute_neighbor_weights(neighbor_count: int) -> dict[Offset, float]:
    """Return the weight of each neighbor, by its (row, column) offset."""
    radius = max(1, int(np.sqrt(neighbor_count + 1)) // 2)
    steps = range(-radius, radius + 1)
    offsets = [offset for offset in product(steps, steps) if any(offset)]
    if neighbor_count <= 8:
        return {offset: 1.0 for offset in offsets if neighbor_count == 8 or not all(offset)}
    decay = [1 / (row**2 + col**2) for row, col in offsets]
    return {offset: 8 * weight / sum(decay) for offset, weight in zip(offsets, decay, strict=True)}


class Lattice:
    """The layout of a (height, width) block whose first pixel is at (row, column) `origin`.

    Colors are aligned to the grid, not to the block. `affinity(offset)` returns a (height, width)
    factor for the weight between each pixel and its neighbor at that offset.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        origin: Offset,
        period: int,
        weights: dict[Offset, float],
        affinity: Callable[[Offset], np.ndarray] | None = None,
    ) -> None:
        self.period, self._weights, self._shape = period, weights, shape
        border = -(-max(weights)[0] // period)
        self._leading_padding = [border * period + offset % period for offset in origin]
        self._height, self._width = (
            -(-(padding + size) // period) + border
            for padding, size in zip(self._leading_padding, shape, strict=True)
        )
        self._margin = border * self._width + border
        self._edge_weights = affinity and {
            offset: self.split_colors(affinity(offset)[None] * np.float32(weight))
            for offset, weight in weights.items()
        }

    def split_colors(self, layer_arrays: np.ndarray) -> np.ndarray:
        """Rearrange (layers, height, width) as (period, period, layers, pixels of a color)."""
        period, layer_count = self.period, len(layer_arrays)
        padded = np.zeros(
            (layer_count, self._height * period, self._width * period), layer_arrays.dtype
        )
        padded[self._interior_slices] = layer_arrays
        interleaved = padded.reshape(layer_count, self._height, period, self._width, period)
        return interleaved.transpose(2, 4, 0, 1, 3).reshape(period, period, layer_count, -1)

    def merge_colors(self, state: np.ndarray) -> np.ndarray:
        """Invert `split_colors`."""
        interleaved = state.reshape(*state.shape[:3], self._height, self._width).transpose(
            2, 3, 0, 4, 1
        )
        return interleaved.reshape(len(interleaved), self._height * self.period, -1)[
            self._interior_slices
        ]

    def iter_strips(self, layer_count: int) -> Iterator[slice]:
        """Yield slices of a color's flattened image that together cover all its pixels."""
        step = max(_STRIP_VALUES // layer_count, 2048)
        stop = self._height * self._width - self._margin
        return (slice(start, min(start + step, stop)) for start in range(self._margin, stop, step))

    def sum_neighbors(self, state: np.ndarray, color: Offset, strip: slice) -> np.ndarray:
        """Return the (layers, pixels) weighted sum of `state` over each pixel's neighbors."""
        start, stop, width = strip.start, strip.stop, self._width
        if self.period == 1 and len(self._weights) == 8 and not self._edge_weights:
            # A 3 × 3 sum is a sum of column sums.
            image = state[0, 0]
            outer = image[:, start - width - 1 : stop - width + 1]
            outer = outer + image[:, start + width - 1 : stop + width + 1]
            columns = outer + image[:, start - 1 : stop + 1]
            total = columns[:, :-2] + columns[:, 2:]
            total += outer[:, 1:-1]
            return total
        total = np.zeros((state.shape[2], stop - start), np.float32)
        for offset, weight in self._weights.items():
            (row_shift, row), (col_shift, col) = (
                divmod(index + step, self.period) for index, step in zip(color, offset, strict=True)
            )
            shift = row_shift * width + col_shift
            neighbor_values = state[row, col][:, start + shift : stop + shift]
            if self._edge_weights:
                neighbor_values = neighbor_values * self._edge_weights[offset][color][:, strip]
            elif weight != 1:
                neighbor_values = neighbor_values * np.float32(weight)
            total += neighbor_values
        return total

    @property
    def _interior_slices(self) -> tuple[slice, ...]:
        spans = zip(self._leading_padding, self._shape, strict=True)
        return (slice(None), *(slice(padding, padding + size) for padding, size in spans))
