"""The mean spectrum around each pixel, and how much it changes from one pixel to the next.

Classes overlap far less in window means than in single pixels, so a patch of a new class is
detectable where its individual pixels are not.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from ..outliers import mask_block_outliers
from ..patches import PatchSource
from .projection import SpectralProjection

# A window's weights are binomial: 1, 4, 6, 4, 1 each way.
WINDOW_RADIUS = 2
_CHUNK_ROWS, _CHUNK_COLUMNS = 64, 256
_PATCH_SIZE = 24


def compute_window_means(
    values: np.ndarray, nodata_mask: np.ndarray, projection: SpectralProjection, radius: int
) -> np.ndarray:
    """Return (dimensions, height, width) float32 window means of the projected values.

    `values` is (bands, height, width) plus a halo of `radius` pixels. Nodata pixels and outliers
    have no weight, and their own means are NaN.
    """
    nodata_mask = mask_block_outliers(values, nodata_mask, projection.value_range)
    height, width = (size - 2 * radius for size in nodata_mask.shape)
    means = np.empty((len(projection.axes), height, width), np.float32)
    # Work in chunks, because projecting widens the values to float64.
    for top, left in product(range(0, height, _CHUNK_ROWS), range(0, width, _CHUNK_COLUMNS)):
        chunk = np.s_[
            ..., top : top + _CHUNK_ROWS + 2 * radius, left : left + _CHUNK_COLUMNS + 2 * radius
        ]
        sums = np.ones((len(means) + 1, *nodata_mask[chunk].shape), np.float32)
        with np.errstate(all="ignore"):
            X = projection.project_values(values[chunk].reshape(len(values), -1).T)
            sums[1:] = X.T.reshape(sums[1:].shape)
            sums[:, nodata_mask[chunk]] = 0
            for _ in range(2 * radius):
                sums = sums[:, 1:] + sums[:, :-1]
                sums = sums[:, :, 1:] + sums[:, :, :-1]
            means[:, top : top + _CHUNK_ROWS, left : left + _CHUNK_COLUMNS] = sums[1:] / sums[0]
    means[:, nodata_mask[radius : radius + height, radius : radius + width]] = np.nan
    return means


def compute_roughness(means: np.ndarray) -> np.ndarray:
    """Return each pixel's root mean square distance to its eight neighbors.

    `means` is (dimensions, ..., height + 2, width + 2), and the result (..., height, width). NaN
    neighbors are skipped; a pixel without any other is NaN.
    """
    center = means[..., 1:-1, 1:-1]
    height, width = center.shape[-2:]
    total, neighbor_count = np.zeros((2, *center.shape[1:]), np.float32)
    with np.errstate(all="ignore"):
        for top, left in product(range(3), repeat=2):
            if (top, left) != (1, 1):
                shifted, squares = (
                    means[..., top : top + height, left : left + width],
                    np.zeros_like(total),
                )
                for neighbor_band, center_band in zip(shifted, center, strict=True):
                    squares += (neighbor_band - center_band) ** 2
                total += np.fmax(squares, 0)
                neighbor_count += ~np.isnan(squares)
        return np.sqrt(total / neighbor_count)


def compute_neighborhood_means(
    patch_source: PatchSource, projection: SpectralProjection
) -> np.ndarray:
    """Return the (dimensions, samples, 3, 3) window means around each training pixel."""
    patch_cells, offsets = np.divmod(patch_source.coordinates, _PATCH_SIZE)
    patch_cells, patch_indices = np.unique(patch_cells, axis=0, return_inverse=True)
    patches = patch_source.read_patches(
        patch_cells * _PATCH_SIZE - WINDOW_RADIUS - 1,
        _PATCH_SIZE + 2 * WINDOW_RADIUS + 2,
        lambda values, nodata_mask: compute_window_means(
            values, nodata_mask, projection, WINDOW_RADIUS
        ),
    )
    neighborhoods = np.empty((len(projection.axes), len(offsets), 3, 3))
    for patch_index, means in enumerate(patches):
        sample_mask = patch_indices.ravel() == patch_index
        windows = np.lib.stride_tricks.sliding_window_view(means, (3, 3), (1, 2))
        neighborhoods[:, sample_mask] = windows[:, offsets[sample_mask, 0], offsets[sample_mask, 1]]
    return neighborhoods
