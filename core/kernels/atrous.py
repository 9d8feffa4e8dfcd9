"""The à trous filter (Holschneider et al. 1990), optionally weighted to keep edges.

Level k replaces a value by the weighted mean of itself and its neighbors 2ᵏ pixels away, along rows
and then along columns:

    x' = (2 x + w₋ x₋ + w₊ x₊) / (2 + w₋ + w₊)

With every w = 1, levels 0 to k make a triangular window of radius 2ᵏ⁺¹ - 1. To keep edges, a pair
of pixels at a squared distance d² has w = 1 / (1 + d²)². A pair with nodata has w = 0.

Every operation is elementwise and correctly rounded, so a result is independent of the block that
it is computed in, and the compiled form gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import select_backend_by_total

# (images, row_step, col_step) -> d² between each pixel and the one at that offset
DistanceFunction = Callable[[np.ndarray, int, int], np.ndarray]


def get_radius(level_count: int) -> int:
    """Return the distance in pixels over which `level_count` levels carry a value."""
    return (1 << level_count) - 1


def crop_center(images: np.ndarray, shape: tuple[int, ...], margin: int = 0) -> np.ndarray:
    """Return the view of the last two axes that is centered and has `shape` plus `margin`."""
    height, width = shape[-2] + 2 * margin, shape[-1] + 2 * margin
    top, left = (images.shape[-2] - height) // 2, (images.shape[-1] - width) // 2
    return images[..., top : top + height, left : left + width]


def select_pairs(images: np.ndarray, row_step: int, col_step: int) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the first and the second pixels of the pairs at an offset."""
    height, width = images.shape[-2] - row_step, images.shape[-1] - col_step
    return images[..., :height, :width], images[..., row_step:, col_step:]


def compute_pair_distances(images: np.ndarray, row_step: int, col_step: int) -> np.ndarray:
    """Return the squared distances, over the layers of `images`, of the pairs at an offset."""
    differences = np.subtract(*select_pairs(images, row_step, col_step))
    differences *= differences
    return np.asarray(sum(differences[1:], differences[0]))


def iterate_levels(
    images: np.ndarray,
    valid_mask: np.ndarray | None,
    level_count: int,
    measure_distances: DistanceFunction | None = None,
) -> Iterator[np.ndarray]:
    """Yield finite (layers, height, width) `images` after each level, without its margin.

    `valid_mask` is centered on `images` and at least as large. None means that all are valid.
    """
    backend = select_backend_by_total("atrous", images.size * level_count)
    filter_pass = backend.filter_axis if backend else filter_axis
    images = np.ascontiguousarray(images, np.float32)
    for level in range(level_count):
        for offset in ((0, 1 << level), (1 << level, 0)):
            weights: Any = None
            if measure_distances:
                weights = 1 / np.square(1 + measure_distances(images, *offset))
            if valid_mask is not None:
                pair_mask = np.logical_and(
                    *select_pairs(crop_center(valid_mask, images.shape), *offset)
                )
                weights = pair_mask.astype(np.float32) if weights is None else weights * pair_mask
            images = filter_pass(images, weights, *offset)
        yield images


def filter_axis(
    images: np.ndarray, weights: np.ndarray | None, row_step: int, col_step: int
) -> np.ndarray:
    """Return one pass of the filter, given the weights of the pairs at an offset along one axis."""
    first, second = select_pairs(images, row_step, col_step)
    before, center = select_pairs(first, row_step, col_step)
    after, result = select_pairs(second, row_step, col_step)[1], center + center
    if weights is None:
        result += before
        result += after
        result *= np.float32(0.25)
    else:
        before_weights, after_weights = select_pairs(weights, row_step, col_step)
        result += before_weights * before
        result += after_weights * after
        result *= 1 / (2 + before_weights + after_weights)
    return result
