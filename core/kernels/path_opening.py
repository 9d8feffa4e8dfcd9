"""The strength of narrow lines in probability images, by a path opening (Heijmans et al. 2005).

A pixel's contrast is its probability less that on either side of it. A path advances along one axis
and may step one pixel along the other, so two axes cover every direction and curve. A pixel's
strength is the highest mean contrast of a path through it, which tolerates noisy pixels on a line.
"""

from __future__ import annotations

import numpy as np

PATH_LENGTH = 11
# Sides are sampled at these distances, so a line may be up to three pixels wide.
_NEAR_SIDE, _FAR_SIDE = 2, 3
HALO = PATH_LENGTH - 1 + _FAR_SIDE
# Probabilities are quantized so that a path's sum fits in a byte.
_LEVELS = 255 // PATH_LENGTH


def measure_line_strength(probabilities: np.ndarray) -> np.ndarray:
    """Return float32 strengths from 0 to 1 for a (height, width) image that includes `HALO`."""
    levels = (probabilities * _LEVELS + 0.5).astype(np.uint8)
    width = levels.shape[1]
    # On the flattened image every shift is contiguous, and wraps around only within the halo.
    sums = np.maximum(_sum_paths(levels.ravel(), 1, width), _sum_paths(levels.ravel(), width, 1))
    return sums.reshape(levels.shape)[HALO:-HALO, HALO:-HALO] / np.float32(_LEVELS * PATH_LENGTH)


def _sum_paths(levels: np.ndarray, along: int, across: int) -> np.ndarray:
    """Return the greatest contrast sum of a path through each pixel, given the axes' strides."""
    margin = _FAR_SIDE * max(along, across) + 1

    def shift(array: np.ndarray, offset: int) -> np.ndarray:
        return array[margin + offset : len(array) - margin + offset]

    def advance(sums: np.ndarray, step: int) -> np.ndarray:
        result = np.empty_like(sums)
        result[:margin] = result[-margin:] = 0
        best = shift(result, 0)
        np.maximum(shift(sums, step - across), shift(sums, step + across), out=best)
        np.maximum(best, shift(sums, step), out=best)
        return result

    levels = np.pad(levels, margin)
    sides = np.maximum(
        np.minimum(shift(levels, _NEAR_SIDE * across), shift(levels, _FAR_SIDE * across)),
        np.minimum(shift(levels, -_NEAR_SIDE * across), shift(levels, -_FAR_SIDE * across)),
    )
    contrasts = np.pad(np.maximum(shift(levels, 0), sides) - sides, margin)
    # heads[k] sums a pixel and the k before it; `tail` sums those after it.
    heads = [contrasts]
    for _ in range(PATH_LENGTH - 1):
        heads.append(advance(heads[-1], -along) + contrasts)
    best_sums, tail = heads.pop(), np.zeros_like(contrasts)
    for head in reversed(heads):
        tail = advance(tail + contrasts, along)
        np.maximum(best_sums, head + tail, out=best_sums)
    return shift(best_sums, 0)
