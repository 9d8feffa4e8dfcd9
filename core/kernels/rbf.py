"""The Gaussian kernel exp(-gamma |x - c|²) between centers c and pixels x.

The exponent 2 gamma c·x - gamma |c|² - gamma |x|² is one matrix product, once the pixels have
extra rows of 1 and |x|². The arrays may be numpy's or torch's. With numba, sums over numpy arrays
are compiled, and then differ by rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from . import select_backend
from .array_api import get_array_module, to_device
from .scores import compute_logsumexp

# Smaller exponents lead to denormal numbers, which are slow on CPUs.
MIN_EXPONENT = -80.0
CENTERS_PER_TILE = 64


def extend_centers(centers: np.ndarray, gamma: float) -> np.ndarray:
    """Convert (centers, bands) to the (centers, bands + 2) factors of the base-2 exponent."""
    norms = (centers**2).sum(axis=1, keepdims=True)
    factors = np.hstack([2 * centers, -norms, -np.ones_like(norms)])
    return factors * (gamma / np.log(2))


def extend_pixels(pixels: Any) -> Any:
    """Append a row of squared norms to (bands + 1, n) `pixels`, whose last row is 1."""
    return get_array_module(pixels).vstack([pixels, compute_squared_norms(pixels[:-1])])


def compute_squared_norms(bands: Any) -> Any:
    """Return the (n,) squared norms of the columns of `bands`."""
    # torch would evaluate the einsum as one small matrix product per pixel.
    return (
        np.einsum("bn,bn->n", bands, bands) if get_array_module(bands) is np else (bands**2).sum(0)
    )


def compute_gaussian_kernel(centers: Any, pixels: Any) -> Any:
    """Return (centers, n) kernel values, from extended centers and pixels."""
    return _compute_clipped_exp2(centers @ pixels)


class KernelSums:
    """Σ weight × kernel over each group of centers, for each row of (outputs, centers) weights.

    `groups` are consecutive slices of `centers`, which must be extended if the kernel is Gaussian.
    """

    def __init__(
        self,
        centers: np.ndarray,
        weights: np.ndarray,
        groups: Sequence[slice],
        device: str | None,
        dtype: type = np.float32,
        kernel: Callable[[Any, Any], Any] = compute_gaussian_kernel,
    ) -> None:
        convert_array = partial(to_device, device=device, dtype=dtype)
        tiles = [_split_into_tiles(group) for group in groups]
        self._kernel, self._output_count, self._sparse_terms = kernel, len(weights), None
        self._tiles = [
            [(convert_array(centers[tile]), convert_array(weights[:, tile])) for tile in group]
            for group in tiles
        ]
        if device is None and dtype is np.float32 and kernel is compute_gaussian_kernel:
            self._sparse_terms = (
                convert_array(centers),
                *_compute_tile_offsets(tiles),
                *_pack_nonzero_weights(weights, tiles),
            )

    def __call__(self, pixels: Any) -> Any:
        """Return the (groups, outputs, n) sums."""
        if self._sparse_terms and (backend := select_backend("distances")):
            sums = backend.compute_gaussian_sums(
                *self._sparse_terms, self._output_count, np.ascontiguousarray(pixels)
            )
            return sums.reshape(len(self._tiles), self._output_count, -1)
        return get_array_module(pixels).stack(
            [
                reduce(
                    iadd,
                    (weights @ self._kernel(centers, pixels) for centers, weights in group_tiles),
                )
                for group_tiles in self._tiles
            ]
        )


class LogKernelSums:
    """ln Σ weight × Gaussian kernel over each group of extended centers, for positive weights.

    The largest term is factored out, so that no sum underflows.
    """

    def __init__(
        self, centers: np.ndarray, weights: np.ndarray, groups: Sequence[slice], device: str | None
    ) -> None:
        # Each log weight is added to the exponent's constant term.
        centers, tiles = centers.copy(), [_split_into_tiles(group) for group in groups]
        centers[:, -2] += np.log2(weights)
        self._centers = to_device(centers, device)
        self._tiles = tiles
        self._offsets = _compute_tile_offsets(tiles)

    def __call__(self, pixels: Any) -> Any:
        """Return the (groups, n) logarithms."""
        xp = get_array_module(pixels)
        if xp is np and (backend := select_backend("distances")):
            max_exponents, sums = backend.compute_factored_sums(
                self._centers, *self._offsets, pixels
            )
            return np.log(sums) + max_exponents * math.log(2)
        return xp.stack(
            [
                compute_logsumexp(
                    xp.stack([self._compute_tile_log_sum(tile, pixels) for tile in group_tiles])
                )
                for group_tiles in self._tiles
            ]
        )

    def _compute_tile_log_sum(self, tile: slice, pixels: Any) -> Any:
        xp, exponent = get_array_module(pixels), self._centers[tile] @ pixels
        max_exponents = xp.amax(exponent, 0)
        exponent -= max_exponents
        return xp.log(_compute_clipped_exp2(exponent).sum(0)) + max_exponents * math.log(2)


def _split_into_tiles(group: slice) -> list[slice]:
    """Split a slice of centers into tiles whose kernel values fit the CPU cache."""
    starts = range(group.start, group.stop, CENTERS_PER_TILE)
    return [slice(start, min(start + CENTERS_PER_TILE, group.stop)) for start in starts]


def _compute_tile_offsets(tiles: list[list[slice]]) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's first tile and each tile's first center, each followed by the total."""
    starts = [tile.start for group_tiles in tiles for tile in group_tiles]
    return np.cumsum([0, *map(len, tiles)]), np.array([*starts, tiles[-1][-1].stop])


def _pack_nonzero_weights(weights: np.ndarray, tiles: list[list[slice]]) -> tuple[np.ndarray, ...]:
    """Pack the nonzero weights by tile and then by output. Most SVM weights are zero.

    Returns the offset of each (tile, output) list, each weight's center index within its tile, and
    the weights.
    """
    tile_weights = [weights[:, tile] for group_tiles in tiles for tile in group_tiles]
    counts = np.concatenate([[0], *(np.count_nonzero(matrix, axis=1) for matrix in tile_weights)])
    return (
        counts.cumsum(),
        np.concatenate([matrix.nonzero()[1] for matrix in tile_weights]).astype(np.uint8),
        np.concatenate([matrix[matrix != 0] for matrix in tile_weights]).astype(np.float32),
    )


def _compute_clipped_exp2(exponent: Any) -> Any:
    xp = get_array_module(exponent)
    # With a very narrow kernel, rounding can leave an exponent far above zero.
    if xp is not np or not MIN_EXPONENT <= exponent.min() <= exponent.max() <= 1:
        xp.clip(exponent, MIN_EXPONENT, 1.0, out=exponent)
    return xp.exp2(exponent, out=exponent)
