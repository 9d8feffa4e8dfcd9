"""The image patches around training pixels, which are a convolutional network's input."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

_CORE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48)


class Tiling(NamedTuple):
    """Square tiles of `core_size` pixels that cover all the samples.

    Attributes:
        corners: The (tiles, 2) first row and column of each tile.
        tile_indices: The (samples,) tile of each sample.
        cell_indices: The (samples,) row-major index of each sample within its tile.
    """

    core_size: int
    corners: np.ndarray
    tile_indices: np.ndarray
    cell_indices: np.ndarray

    @classmethod
    def from_coordinates(cls, coordinates: np.ndarray, radius: int) -> Tiling:
        """Return the tiling of (samples, 2) rows and columns with the least area, with margins.

        Isolated points get a tile each, and the pixels of a polygon get common tiles.
        """
        origin = coordinates.min(axis=0)

        def build_tiling(core_size: int) -> Tiling:
            blocks, offsets = np.divmod(coordinates - origin, core_size)
            keys = blocks[:, 0] << 32 | blocks[:, 1]
            _, first_indices, tile_indices = np.unique(keys, return_index=True, return_inverse=True)
            return cls(
                core_size,
                origin + blocks[first_indices] * core_size,
                tile_indices,
                offsets @ [core_size, 1],
            )

        # Each layer crops the margin, so on average a layer computes half of it.
        return min(
            map(build_tiling, _CORE_SIZES),
            key=lambda tiling: len(tiling.corners) * (tiling.core_size + radius) ** 2,
        )


def fill_nodata(image: np.ndarray, nodata_mask: np.ndarray, iteration_count: int) -> None:
    """Fill nodata up to `iteration_count` pixels deep in (height, width, channels), in place.

    In each iteration, a nodata pixel with valid neighbors takes their mean. So the network never
    receives an artificial value, at the image's edge or beside a cloud.
    """
    image[nodata_mask] = 0
    is_valid = np.pad(~nodata_mask, 1)
    for _ in range(iteration_count):
        has_valid_neighbor = is_valid[:-2] | is_valid[1:-1] | is_valid[2:]
        has_valid_neighbor = (
            has_valid_neighbor[:, :-2] | has_valid_neighbor[:, 1:-1] | has_valid_neighbor[:, 2:]
        )
        rows, cols = np.nonzero(has_valid_neighbor & ~is_valid[1:-1, 1:-1])
        total, count = np.zeros((len(rows), image.shape[2]), image.dtype), np.zeros(len(rows), "f4")
        for row_offset, column_offset in product((-1, 0, 1), repeat=2):
            is_valid_neighbor = is_valid[rows + 1 + row_offset, cols + 1 + column_offset]
            total[is_valid_neighbor] += image[
                rows[is_valid_neighbor] + row_offset, cols[is_valid_neighbor] + column_offset
            ]
            count += is_valid_neighbor
        image[rows, cols] = total / count[:, None]
        is_valid[rows + 1, cols + 1] = True


def estimate_covariances(
    images: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, covariance and noise covariance of (bands, height, width) images.

    Each image comes with its nodata mask. Noise is estimated from horizontal pixel differences.
    """
    totals: list[Any] = [0] * 5
    for image, nodata_mask in images:
        pixels = image[:, ~nodata_mask].astype(np.float64)
        steps = np.diff(image)[:, ~(nodata_mask[:, 1:] | nodata_mask[:, :-1])].astype(np.float64)
        sums = (
            pixels.shape[1],
            pixels.sum(axis=1),
            pixels @ pixels.T,
            steps.shape[1],
            steps @ steps.T,
        )
        totals = [total + value for total, value in zip(totals, sums, strict=True)]
    count, total, products, pair_count, differences = totals
    mean = total / count
    return mean, products / count - np.outer(mean, mean), differences / (2 * max(pair_count, 1))
