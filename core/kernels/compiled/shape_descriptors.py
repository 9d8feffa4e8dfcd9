"""The numba forms of `kernels.shape_descriptors`, which documents the functions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .. import hopfield, shape_descriptors
from ..shape_descriptors import CIRCLE_COUNT, RADII, RAY_ANGLES, RAY_COUNT
from .boundary_tracing import compute_ring_moments
from .jit import compile_kernel

__all__ = [
    "compute_ring_moments",
    "find_best_rotations",
    "read_polygons",
    "recall_patterns",
    "sample_polar_grid",
]

_COSINES, _SINES = np.cos(RAY_ANGLES), np.sin(RAY_ANGLES)

read_polygons = compile_kernel(shape_descriptors.read_polygons)
recall_patterns = partial(hopfield.recall_patterns, is_numba_loaded=True)


@intrinsic
def _count_set_bits(typing_context: Any, word: Any) -> Any:
    """Return the population count of a uint64."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


def sample_polar_grid(
    x: np.ndarray, y: np.ndarray, ring_offsets: np.ndarray, object_offsets: np.ndarray
) -> Any:
    # numpy's arctangent is vectorized, and numba's is not.
    return _sample_polar_grid(
        x, y, np.arctan2(y, x) * (RAY_COUNT / 2 / np.pi) - 0.5, ring_offsets, object_offsets
    )


@compile_kernel
def _sample_polar_grid(
    x: np.ndarray,
    y: np.ndarray,
    angle: np.ndarray,
    ring_offsets: np.ndarray,
    object_offsets: np.ndarray,
) -> np.ndarray:
    patterns = np.zeros((len(object_offsets) - 1, CIRCLE_COUNT), np.uint64)
    crossings = np.empty(CIRCLE_COUNT + 1, np.uint64)
    for object_index in range(len(patterns)):
        crossings[:] = 0
        for ring in range(object_offsets[object_index], object_offsets[object_index + 1]):
            for point in range(ring_offsets[ring], ring_offsets[ring + 1] - 1):
                start_ray, angle_step = int(np.floor(angle[point])), angle[point + 1] - angle[point]
                end_ray = int(np.floor(angle[point + 1])) - RAY_COUNT * int(
                    np.rint(angle_step / RAY_COUNT)
                )
                dx, dy = x[point + 1] - x[point], y[point + 1] - y[point]
                cross = x[point] * dy - y[point] * dx
                for unwrapped_ray in range(
                    min(start_ray, end_ray) + 1, max(start_ray, end_ray) + 1
                ):
                    ray, circle_count = np.uint64(unwrapped_ray & RAY_COUNT - 1), 0
                    radius = cross / (_COSINES[ray] * dy - _SINES[ray] * dx)
                    for circle in range(CIRCLE_COUNT):
                        circle_count += RADII[circle] < radius
                    crossings[np.uint64(circle_count)] ^= np.uint64(1) << ray
        inside_bits = np.uint64(0)
        for circle in range(CIRCLE_COUNT - 1, -1, -1):
            inside_bits ^= crossings[circle + 1]
            patterns[object_index, circle] = inside_bits
    return patterns


@compile_kernel
def find_best_rotations(mirror_variants: np.ndarray, examples: np.ndarray) -> np.ndarray:
    rotation_count = len(examples) * RAY_COUNT
    rotated_examples = np.empty((CIRCLE_COUNT, rotation_count), np.uint64)
    for rotation in range(rotation_count):
        left_shift, right_shift = np.uint64(rotation % RAY_COUNT), np.uint64(-rotation % RAY_COUNT)
        rotated_examples[:, rotation] = (
            examples[rotation // RAY_COUNT] << left_shift
            | examples[rotation // RAY_COUNT] >> right_shift
        )
    best_indices = np.empty(len(mirror_variants), np.int64)
    for shape in range(len(mirror_variants)):
        min_key = 1 << 62
        for variant in range(mirror_variants.shape[1]):
            pattern = mirror_variants[shape, variant]
            for rotation in range(rotation_count):
                hamming_distance = 0
                for circle in range(CIRCLE_COUNT):
                    hamming_distance += _count_set_bits(
                        pattern[circle] ^ rotated_examples[circle, rotation]
                    )
                min_key = min(min_key, hamming_distance << 32 | variant * rotation_count + rotation)
        best_indices[shape] = min_key & 0xFFFFFFFF
    return best_indices
