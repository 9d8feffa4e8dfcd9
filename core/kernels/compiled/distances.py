"""Kernels that compare pixels with stored vectors.

Each kernel processes one SIMD vector of pixels completely, so its data stays in the L1 cache.
"""

from __future__ import annotations

import numpy as np

from ..rbf import CENTERS_PER_TILE, MIN_EXPONENT
from .jit import compile_kernel
from .simd_float import (
    LANE_COUNT,
    add_vectors,
    allocate_vectors,
    broadcast_scalar,
    compare_greater,
    compile_inline,
    compute_exp2,
    count_trailing_zeros,
    gather_vectors,
    load_vector,
    multiply_add,
    multiply_matrix_rows,
    multiply_vectors,
    scatter_vector,
    select_max,
    select_min,
    store_vector,
    subtract_vectors,
)


@compile_kernel
def compute_gaussian_sums(
    centers: np.ndarray,
    tile_offsets: np.ndarray,
    center_offsets: np.ndarray,
    term_offsets: np.ndarray,
    center_indices: np.ndarray,
    weights: np.ndarray,
    output_count: int,
    pixels: np.ndarray,
) -> np.ndarray:
    """Compute `rbf.KernelSums`, with the shape (groups × outputs, n)."""
    group_count = len(tile_offsets) - 1
    result = np.empty((group_count * output_count, pixels.shape[1]), np.float32)
    pixel_vectors = allocate_vectors(len(pixels))
    values = allocate_vectors(CENTERS_PER_TILE + 3)
    sums = allocate_vectors(output_count)
    for start in range(0, pixels.shape[1], LANE_COUNT):
        gather_vectors(pixels, start, pixel_vectors)
        for group in range(group_count):
            for output in range(output_count):
                store_vector(sums, output * LANE_COUNT, broadcast_scalar(0))
            for tile in range(tile_offsets[group], tile_offsets[group + 1]):
                first, stop = center_offsets[tile], center_offsets[tile + 1]
                multiply_matrix_rows(centers, first, stop, pixel_vectors, values)
                for offset in range(0, (stop - first) * LANE_COUNT, LANE_COUNT):
                    exponent = select_min(
                        select_max(load_vector(values, offset), broadcast_scalar(MIN_EXPONENT)),
                        broadcast_scalar(1),
                    )
                    store_vector(values, offset, compute_exp2(exponent))
                for output in range(output_count):
                    total, row = broadcast_scalar(0), tile * output_count + output
                    for term in range(
                        np.uint64(term_offsets[row]), np.uint64(term_offsets[row + 1])
                    ):
                        value = load_vector(values, center_indices[term] * LANE_COUNT)
                        total = multiply_add(broadcast_scalar(weights[term]), value, total)
                    store_vector(
                        sums,
                        output * LANE_COUNT,
                        add_vectors(load_vector(sums, output * LANE_COUNT), total),
                    )
            for output in range(output_count):
                scatter_vector(
                    load_vector(sums, output * LANE_COUNT),
                    result,
                    group * output_count + output,
                    start,
                    values,
                )
    return result


@compile_kernel
def compute_factored_sums(
    centers: np.ndarray, tile_offsets: np.ndarray, center_offsets: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (groups, n) maximum exponents and sums relative to them, for `rbf.LogKernelSums`."""
    shape = len(tile_offsets) - 1, pixels.shape[1]
    max_exponents, totals = np.empty(shape, np.float32), np.empty(shape, np.float32)
    pixel_vectors = allocate_vectors(len(pixels))
    values = allocate_vectors(CENTERS_PER_TILE + 3)
    min_exponent = broadcast_scalar(MIN_EXPONENT)
    for start in range(0, pixels.shape[1], LANE_COUNT):
        gather_vectors(pixels, start, pixel_vectors)
        for group in range(len(max_exponents)):
            maximum, total = broadcast_scalar(-np.inf), broadcast_scalar(0)
            for tile in range(tile_offsets[group], tile_offsets[group + 1]):
                first = center_offsets[tile]
                stop = center_offsets[tile + 1]
                previous_maximum = maximum
                multiply_matrix_rows(centers, first, stop, pixel_vectors, values)
                for offset in range(0, (stop - first) * LANE_COUNT, LANE_COUNT):
                    maximum = select_max(maximum, load_vector(values, offset))
                total = multiply_vectors(
                    total,
                    compute_exp2(
                        select_max(subtract_vectors(previous_maximum, maximum), min_exponent)
                    ),
                )
                for offset in range(0, (stop - first) * LANE_COUNT, LANE_COUNT):
                    total = add_vectors(
                        total,
                        compute_exp2(
                            select_max(
                                subtract_vectors(load_vector(values, offset), maximum), min_exponent
                            )
                        ),
                    )
            scatter_vector(maximum, max_exponents, group, start, values)
            scatter_vector(total, totals, group, start, values)
    return max_exponents, totals


@compile_inline
def _compute_negative_distances(
    centers: np.ndarray, start: int, stop: int, pixel_vectors: np.ndarray, out: np.ndarray
) -> None:
    """Write the negated squared distances to `centers[start:stop]` to `out`, a vector each."""
    for center in range(start, stop):
        total = broadcast_scalar(0)
        for band in range(centers.shape[1]):
            difference = subtract_vectors(
                load_vector(pixel_vectors, band * LANE_COUNT),
                broadcast_scalar(centers[np.uint64(center), band]),
            )
            total = multiply_add(difference, difference, total)
        store_vector(
            out, (center - start) * LANE_COUNT, subtract_vectors(broadcast_scalar(0), total)
        )


@compile_kernel
def find_nearest_centers(
    factors: np.ndarray, pixels: np.ndarray, neighbor_count: int, exact: bool
) -> np.ndarray:
    """Compute `kmeans.find_nearest_centers`. Shuffled centers cause the fewest insertions.

    With `exact`, `factors` are the centers themselves. In few bands, a float32 product is too
    imprecise to rank close neighbors.
    """
    nearest_indices = np.empty((neighbor_count, pixels.shape[1]), np.intp)
    pixel_vectors = allocate_vectors(len(pixels))
    values = allocate_vectors(CENTERS_PER_TILE + 3)
    cutoffs = allocate_vectors(1)
    best_scores = np.empty((LANE_COUNT, neighbor_count), np.float32)
    best_indices = np.zeros((LANE_COUNT, neighbor_count), np.int32)
    for start in range(0, pixels.shape[1], LANE_COUNT):
        gather_vectors(pixels, start, pixel_vectors)
        best_scores[:], cutoffs[:], best_indices[:] = -np.inf, -np.inf, 0
        for first in range(0, len(factors), CENTERS_PER_TILE):
            stop = min(first + CENTERS_PER_TILE, len(factors))
            if exact:
                _compute_negative_distances(factors, first, stop, pixel_vectors, values)
            else:
                multiply_matrix_rows(factors, first, stop, pixel_vectors, values)
            for center in range(first, stop):
                offset = (center - first) * LANE_COUNT
                lane_mask = compare_greater(load_vector(values, offset), load_vector(cutoffs, 0))
                while lane_mask:
                    lane = count_trailing_zeros(lane_mask)
                    lane_mask &= lane_mask - np.uint64(1)
                    value, rank = values[np.uint64(offset) + lane], neighbor_count - 1
                    while rank and best_scores[lane, rank - 1] < value:
                        best_scores[lane, rank] = best_scores[lane, rank - 1]
                        best_indices[lane, rank] = best_indices[lane, rank - 1]
                        rank -= 1
                    best_scores[lane, rank], best_indices[lane, rank] = value, center
                    cutoffs[lane] = best_scores[lane, neighbor_count - 1]
        for lane in range(min(LANE_COUNT, pixels.shape[1] - start)):
            for rank in range(neighbor_count):
                nearest_indices[rank, start + lane] = best_indices[lane, rank]
    return nearest_indices


@compile_kernel
def compute_max_choices(
    weights: np.ndarray, scales: np.ndarray, group_indices: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    """Compute `fuzzy_art.compute_max_choices`, in numpy's summation order for equal results."""
    result = np.empty((group_indices.max() + 1, inputs.shape[1]), np.float32)
    input_vectors = allocate_vectors(len(inputs))
    max_choices = allocate_vectors(len(result))
    scratch = allocate_vectors(1)
    for start in range(0, inputs.shape[1], LANE_COUNT):
        gather_vectors(inputs, start, input_vectors)
        max_choices[:] = -np.inf
        for category in range(len(weights)):
            overlap, offset = broadcast_scalar(0), group_indices[category] * LANE_COUNT
            for row in range(len(inputs)):
                weight = broadcast_scalar(weights[category, row])
                overlap = add_vectors(
                    overlap, select_min(load_vector(input_vectors, row * LANE_COUNT), weight)
                )
            store_vector(
                max_choices,
                offset,
                select_max(
                    multiply_vectors(overlap, broadcast_scalar(scales[category])),
                    load_vector(max_choices, offset),
                ),
            )
        for group in range(len(result)):
            scatter_vector(
                load_vector(max_choices, group * LANE_COUNT), result, group, start, scratch
            )
    return result


@compile_kernel
def compute_overlaps(boxes: np.ndarray, category_count: int, sample: np.ndarray) -> np.ndarray:
    """Compute `fuzzy_art._compute_overlaps`, in numpy's summation order for equal results."""
    result = np.zeros(category_count, np.float32)
    for row in range(len(boxes)):
        weights, value = boxes[row], sample[row]
        for i in range(category_count):
            result[i] += weights[i] if weights[i] < value else value
    return result


@compile_kernel
def recall_patterns(
    patterns: np.ndarray,
    field_weights: np.ndarray,
    self_couplings: np.ndarray,
    states: np.ndarray,
    max_sweeps: int,
) -> np.ndarray:
    """Compute `hopfield.recall_patterns`, from float32 arrays whose sums are exact."""
    result = np.empty((len(patterns), states.shape[1]), np.float32)
    state_vectors = allocate_vectors(len(states))
    overlaps = allocate_vectors(len(patterns) + 3)
    zero = broadcast_scalar(0)
    for start in range(0, states.shape[1], LANE_COUNT):
        gather_vectors(states, start, state_vectors)
        multiply_matrix_rows(patterns, 0, len(patterns), state_vectors, overlaps)
        for _ in range(max_sweeps):
            has_changed = False
            for neuron in range(len(states)):
                state, field = load_vector(state_vectors, neuron * LANE_COUNT), zero
                for pattern in range(len(patterns)):
                    weight = broadcast_scalar(field_weights[neuron, pattern])
                    field = multiply_add(weight, load_vector(overlaps, pattern * LANE_COUNT), field)
                deficit = subtract_vectors(
                    broadcast_scalar(self_couplings[neuron]), multiply_vectors(field, state)
                )
                if compare_greater(deficit, zero):
                    # Deficits are integers, so this is 1 where a neuron flips, and otherwise 0.
                    flips = select_min(select_max(deficit, zero), broadcast_scalar(1))
                    has_changed = True
                    change = multiply_vectors(flips, multiply_vectors(state, broadcast_scalar(-2)))
                    store_vector(state_vectors, neuron * LANE_COUNT, add_vectors(state, change))
                    for pattern in range(len(patterns)):
                        sign = broadcast_scalar(patterns[pattern, neuron])
                        offset = pattern * LANE_COUNT
                        store_vector(
                            overlaps,
                            offset,
                            multiply_add(sign, change, load_vector(overlaps, offset)),
                        )
            if not has_changed:
                break
        for pattern in range(len(patterns)):
            scatter_vector(
                load_vector(overlaps, pattern * LANE_COUNT), result, pattern, start, state_vectors
            )
    return result
