"""All sweeps of eight-neighbor mean-field inference, in one pass.

A row depends on only three rows of the previous sweep. Each sweep therefore lags the previous one
by one row, and the intermediate rows stay in the CPU cache.
"""

from __future__ import annotations

import numpy as np

from .jit import compile_kernel

# Adding this rounds a float32 to an integer, which is then in the lowest mantissa bits.
_ROUNDING_BIAS = np.float32(1.5 * 2**23)
# 2^x from -0.5 to 0.5, to about float32's precision.
_EXP2_COEFFICIENTS = tuple(
    map(np.float32, (1.0000001, 0.69314694, 0.2402212, 0.05550713, 0.00967554, 0.00132765))
)


@compile_kernel
def _compute_exp2(x: np.float32) -> np.float32:
    """Return 2^x. Unlike the C library's exp2, this is vectorized by LLVM.

    `simd_float.compute_exp2` rounds differently (fused multiply-adds, other last digits in the
    coefficients), so substituting it would change the beliefs.
    """
    rounded = np.float32(x + _ROUNDING_BIAS)
    remainder, (a, b, c, d, e, f) = x - (rounded - _ROUNDING_BIAS), _EXP2_COEFFICIENTS
    power = np.float32(
        a + remainder * (b + remainder * (c + remainder * (d + remainder * (e + remainder * f))))
    )
    return np.int32(power.view(np.int32) + (rounded.view(np.int32) << 23)).view(np.float32)


@compile_kernel
def solve_mean_field(
    prior: np.ndarray,
    valid_mask: np.ndarray,
    min_probability: np.float32,
    gain: np.float32,
    sweep_count: int,
    affinities: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and beliefs of `PottsSolver.solve_labels`. `gain` is β / ln 2.

    `affinities` is (4, height + 1, width + 2): the weights of the neighbors to the right, lower
    left, below and lower right, with a row of zeros above and a column of zeros on either side.
    """
    class_count, height, width = prior.shape
    labels, beliefs = np.empty((height, width), np.uint16), np.empty_like(prior)
    # Each sweep's last three rows of beliefs, times the gain, with a zero at either end.
    row_buffers = np.zeros((sweep_count + 1, 3, class_count, width + 2), np.float32)
    vertical_sums, scale = np.empty(width + 2, np.float32), np.empty(width, np.float32)
    fields = np.empty(width, np.float32)
    for leading_row in range(height + sweep_count):
        for sweep in range(max(0, leading_row - height), min(leading_row, sweep_count) + 1):
            row = leading_row - sweep
            current, previous = row_buffers[sweep, row % 3], row_buffers[sweep - 1]
            if row == height:
                current[:] = 0
                continue
            scale[:] = 0
            for label in range(class_count):
                row_prior, row_beliefs = prior[label, row], current[label, 1:]
                if sweep == 0:
                    for i in range(width):
                        row_beliefs[i] = (
                            row_prior[i] if row_prior[i] > min_probability else min_probability
                        )
                        scale[i] += row_beliefs[i]
                    continue
                above, middle = previous[(row + 2) % 3, label], previous[row % 3, label]
                below = previous[(row + 1) % 3, label]
                if affinities is None:
                    for i in range(width + 2):
                        vertical_sums[i] = above[i] + below[i]
                else:
                    _sum_weighted_neighbors(above, middle, below, affinities, row, fields)
                for i in range(width):
                    if affinities is None:
                        field = (
                            (vertical_sums[i] + middle[i])
                            + (vertical_sums[i + 2] + middle[i + 2])
                            + vertical_sums[i + 1]
                        )
                    else:
                        field = fields[i]
                    row_beliefs[i] = _compute_exp2(field) * (
                        row_prior[i] if row_prior[i] > min_probability else min_probability
                    )
                    scale[i] += row_beliefs[i]
            row_gain, row_mask = gain if sweep < sweep_count else np.float32(1), valid_mask[row]
            for i in range(width):
                scale[i] = row_gain / scale[i] if row_mask[i] else np.float32(0)
            for label in range(class_count):
                row_beliefs = current[label, 1:]
                for i in range(width):
                    row_beliefs[i] *= scale[i]
            if sweep == sweep_count:
                _store_row(current, row, labels, beliefs, scale)
    return labels, beliefs


@compile_kernel
def _sum_weighted_neighbors(
    above: np.ndarray,
    middle: np.ndarray,
    below: np.ndarray,
    affinities: np.ndarray,
    row: int,
    out: np.ndarray,
) -> None:
    level = affinities[0, row + 1]
    left, center, right = affinities[1, row + 1], affinities[2, row + 1], affinities[3, row + 1]
    for i in range(len(out)):
        out[i] = level[i] * middle[i] + level[i + 1] * middle[i + 2]
    for i in range(len(out)):
        diagonals = left[i + 1] * below[i] + right[i + 1] * below[i + 2]
        out[i] += diagonals + center[i + 1] * below[i + 1]
    left, center, right = affinities[3, row], affinities[2, row], affinities[1, row]
    for i in range(len(out)):
        out[i] += left[i] * above[i] + center[i + 1] * above[i + 1] + right[i + 2] * above[i + 2]


@compile_kernel
def _store_row(
    row_beliefs: np.ndarray, row: int, labels: np.ndarray, beliefs: np.ndarray, scratch: np.ndarray
) -> None:
    scratch[:], row_labels = -1, labels[row]
    for label in range(len(row_beliefs)):
        source, target = row_beliefs[label, 1:], beliefs[label, row]
        for i in range(len(scratch)):
            belief, max_belief = source[i], scratch[i]
            target[i] = belief
            row_labels[i] = np.uint16(label) if belief > max_belief else row_labels[i]
            scratch[i] = belief if belief > max_belief else max_belief
