"""Shapes as patterns that do not depend on position or size, and their recall from a memory.

A polygon is sampled on a polar grid around its centroid, in units of its radius of gyration, so
a rotation only shifts the pattern along the rays. `backend` is a `shape_descriptors` kernel module.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.hopfield import train_iterative
from ..kernels.shape_descriptors import RADII, RAY_COUNT, unpack_bits
from .outlines import Outlines

_BYTES = np.arange(256, dtype=np.uint8)[:, None]
_BIT_REVERSAL_TABLE = np.packbits(np.unpackbits(_BYTES, axis=1), bitorder="little")
_POPCOUNT_TABLE = np.unpackbits(_BYTES, axis=1).sum(axis=1, dtype=np.float32)


def compute_shape_patterns(
    outlines: Outlines,
    hole_mask: np.ndarray,
    metric: Callable[[np.ndarray, np.ndarray], np.ndarray],
    backend: Any,
) -> Any:
    """Return (objects, circles) uint64 patterns, with a bit for each ray; zero if there is no area.

    `hole_mask` flags the interior rings. `metric(x, y)` returns the (3, points) metric tensor.
    """
    x, y = outlines.cols, outlines.rows
    starts, rings = outlines.ring_offsets, outlines.object_offsets
    first_points, point_counts = starts[rings[:-1]], np.diff(starts[rings])
    with np.errstate(all="ignore"):
        moments = backend.compute_ring_moments(x, y, starts, rings)[:6]
        moments *= np.sign(moments[0]) * np.where(hole_mask, -1, 1)
        object_moments = np.add.reduceat(moments, rings[:-1], axis=1)
        mean_x, mean_y, xx, xy, yy = _replace_non_finite(object_moments[1:] / object_moments[0])
        g_xx, g_xy, g_yy = metric(x[first_points] + mean_x, y[first_points] + mean_y)
        gyration = g_xx * (xx - mean_x**2) + g_yy * (yy - mean_y**2)
        gyration += 2 * g_xy * (xy - mean_x * mean_y)
        # The metric's Cholesky factor takes map coordinates to the ground.
        factor = np.array([g_xx, g_xy, np.sqrt(g_xx * g_yy - g_xy**2)])
        a, b, c = (factor / np.sqrt(g_xx * gyration)).repeat(point_counts, axis=1)
        x = x - x[first_points].repeat(point_counts) - mean_x.repeat(point_counts)
        y = y - y[first_points].repeat(point_counts) - mean_y.repeat(point_counts)
        return backend.sample_polar_grid(
            _replace_non_finite(a * x + b * y), _replace_non_finite(c * y), starts, rings
        )


def _replace_non_finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


class ShapeMemory:
    """A Hopfield memory of example patterns from `compute_shape_patterns`."""

    def __init__(self, examples: np.ndarray, mirror: bool, backend: Any) -> None:
        self._examples, self._mirror, self._backend = examples, mirror, backend
        patterns = 2.0 * unpack_bits(examples).reshape(len(examples), -1) - 1
        # A neuron on which all examples agree distinguishes none, and would only correlate them.
        self._neuron_indices = np.flatnonzero(np.ptp(patterns, axis=0))
        self._patterns = patterns.take(self._neuron_indices, axis=1)
        self._strengths = train_iterative(self._patterns)

    def match_shapes(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the example that each shape recalls, and their ground-area IoU."""
        aligned = self._align_shapes(shapes)
        byte_indices, shifts = np.divmod(self._neuron_indices, 8)
        states = (
            aligned.view(np.uint8).T.copy()[byte_indices] >> shifts.astype(np.uint8)[:, None] & 1
        )
        overlaps = self._backend.recall_patterns(
            self._patterns, self._strengths, 2 * states.view("i1") - 1
        )
        recalled = overlaps.argmax(axis=0)
        examples = self._examples[recalled]
        return recalled, _compute_pattern_areas(aligned & examples) / _compute_pattern_areas(
            aligned | examples
        )

    def _align_shapes(self, shapes: np.ndarray) -> np.ndarray:
        """Return each shape in the rotation and reflection that is nearest to any example."""
        mirrored = _BIT_REVERSAL_TABLE.take(shapes.byteswap().view(np.uint8)).view(np.uint64)
        variants = np.stack([shapes, mirrored][: 1 + self._mirror], axis=1)
        best = self._backend.find_best_rotations(variants, self._examples)
        best_variants = variants[np.arange(len(shapes)), best // (len(self._examples) * RAY_COUNT)]
        right, left = (
            (rotation % RAY_COUNT).astype(np.uint64)[:, None] for rotation in (best, -best)
        )
        return best_variants >> right | best_variants << left


def _compute_pattern_areas(patterns: np.ndarray) -> np.ndarray:
    """Sum the samples, weighted by radius. The weights are integers, so the sums are exact."""
    weights = np.rint(RADII / RADII[0]).astype(np.float32).repeat(RAY_COUNT // 8)
    return (_POPCOUNT_TABLE.take(patterns.view(np.uint8)) @ weights).astype(float)
