"""The compiled form of `kernels.atrous`."""

from __future__ import annotations

import numpy as np

from .jit import compile_kernel

_ONE, _TWO, _QUARTER = np.float32(1), np.float32(2), np.float32(0.25)


@compile_kernel
def filter_axis(
    images: np.ndarray, weights: np.ndarray | None, row_step: int, col_step: int
) -> np.ndarray:
    """Compute `atrous.filter_axis`."""
    height, width = images.shape[1] - 2 * row_step, images.shape[2] - 2 * col_step
    result, factors = (
        np.empty((len(images), height, width), np.float32),
        np.empty(width, np.float32),
    )
    for row in range(height):
        if weights is not None:
            first, second = weights[row], weights[row + row_step, col_step:]
            for i in range(width):
                factors[i] = _ONE / (_TWO + first[i] + second[i])
        for layer in range(len(images)):
            target, before = result[layer, row], images[layer, row]
            center = images[layer, row + row_step, col_step:]
            after = images[layer, row + 2 * row_step, 2 * col_step :]
            if weights is None:
                for i in range(width):
                    target[i] = (center[i] + center[i] + before[i] + after[i]) * _QUARTER
            else:
                for i in range(width):
                    total = center[i] + center[i] + first[i] * before[i] + second[i] * after[i]
                    target[i] = total * factors[i]
    return result
