"""Polar patterns of polygons. `compiled.shape_descriptors` has the numba forms.

A pattern is `CIRCLE_COUNT` uint64 words, with one bit for each of the `RAY_COUNT` rays.
"""

from __future__ import annotations

import numpy as np

from .boundary_tracing import compute_ring_moments
from .hopfield import recall_patterns

__all__ = [
    "compute_ring_moments",
    "find_best_rotations",
    "read_polygons",
    "recall_patterns",
    "sample_polar_grid",
]

CIRCLE_COUNT, RAY_COUNT = 16, 64
RADII = (np.arange(CIRCLE_COUNT) + 0.5) * 2.2 / CIRCLE_COUNT
RAY_ANGLES = (np.arange(RAY_COUNT) + 0.5) * (2 * np.pi / RAY_COUNT)
# The maximum of shapes × examples in one correlation.
_MAX_PAIRS = 1 << 15


def unpack_bits(words: np.ndarray) -> np.ndarray:
    """Convert (...) uint64 words to (..., 64) uint8 bits, least significant first."""
    return np.unpackbits(words[..., None].view(np.uint8), axis=-1, bitorder="little")


def pack_bits(bits: np.ndarray) -> np.ndarray:
    """Convert (..., 64) bits, least significant first, to (...) uint64 words."""
    return np.packbits(bits, axis=-1, bitorder="little").view(np.uint64)[..., 0]


def read_polygons(
    data: np.ndarray, uint32_view: np.ndarray, byte_offsets: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Parse the WKB geometries that `byte_offsets` delimit in `data`.

    `uint32_view[i]` is the 32-bit integer that starts at byte i. Each ring's first point is
    repeated at its end.

    Returns:
        (points, 2) coordinates; ring offsets, ending with the point count; each ring's shape index;
        whether each ring is a hole; and a mask of the shapes that are not complete, 2-D,
        little-endian polygons or multipolygons.
    """
    max_point_count = len(data) // 16
    points, ring_offsets = np.empty(4 * max_point_count), np.zeros(max_point_count + 1, np.int64)
    shape_indices = np.empty(max_point_count, np.int64)
    hole_mask = np.empty(max_point_count, np.bool_)
    unsupported_mask, ring_count = np.zeros(len(byte_offsets) - 1, np.bool_), 0
    for shape in range(len(unsupported_mask)):
        offset, end, remaining_polygons = byte_offsets[shape], byte_offsets[shape + 1], np.int64(1)
        if offset + 9 <= end and data[offset] == 1 and uint32_view[offset + 1] == 6:
            offset, remaining_polygons = offset + 9, np.int64(uint32_view[offset + 5])
        while (
            remaining_polygons
            and offset + 9 <= end
            and data[offset] == 1
            and uint32_view[offset + 1] == 3
        ):
            offset, remaining_rings, is_hole = offset + 9, np.int64(uint32_view[offset + 5]), False
            while (
                remaining_rings
                and offset + 4 <= end
                and offset + 4 + 16 * np.int64(uint32_view[offset]) <= end
            ):
                point_count = np.int64(uint32_view[offset])
                if point_count:
                    start = 2 * ring_offsets[ring_count]
                    stop = 2 * (ring_offsets[ring_count] + point_count)
                    points[start:stop] = data[offset + 4 : offset + 4 + 16 * point_count].view(
                        np.float64
                    )
                    points[stop], points[stop + 1] = points[start], points[start + 1]
                    (
                        shape_indices[ring_count],
                        hole_mask[ring_count],
                        ring_offsets[ring_count + 1],
                    ) = shape, is_hole, stop // 2 + 1
                    ring_count += 1
                offset = offset + 4 + 16 * point_count
                remaining_rings = remaining_rings - 1
                is_hole = True
            if remaining_rings:
                break
            remaining_polygons -= 1
        unsupported_mask[shape] = remaining_polygons > 0 and end > byte_offsets[shape]
    xy = points[: 2 * ring_offsets[ring_count]].reshape(-1, 2)
    return (
        xy,
        ring_offsets[: ring_count + 1],
        shape_indices[:ring_count],
        hole_mask[:ring_count],
        unsupported_mask,
    )


def sample_polar_grid(
    x: np.ndarray, y: np.ndarray, ring_offsets: np.ndarray, object_offsets: np.ndarray
) -> np.ndarray:
    """Return each object's pattern: which points of a polar grid around the origin it contains."""
    object_count = len(object_offsets) - 1
    object_indices = np.arange(object_count).repeat(np.diff(ring_offsets[object_offsets]))
    # Each edge crosses the rays between its endpoints' angles, along the shorter arc.
    angle = np.arctan2(y, x) * (RAY_COUNT / 2 / np.pi) - 0.5
    angle_steps, start_rays = np.diff(angle, append=0), np.floor(angle).astype(np.int64)
    ray_steps = np.diff(start_rays, append=0) - RAY_COUNT * np.rint(angle_steps / RAY_COUNT).astype(
        np.int64
    )
    ray_steps[ring_offsets[1:] - 1] = 0
    edge = np.arange(len(x)).repeat(ray_counts := np.abs(ray_steps))
    ray = (start_rays + np.minimum(ray_steps, 0) + 1 - (ray_counts.cumsum() - ray_counts))[edge]
    ray = (ray + np.arange(len(edge))) % RAY_COUNT
    dx, dy = x[edge + 1] - x[edge], y[edge + 1] - y[edge]
    radii = (x[edge] * dy - y[edge] * dx) / (
        np.cos(RAY_ANGLES)[ray] * dy - np.sin(RAY_ANGLES)[ray] * dx
    )
    cells = (
        object_indices[edge] * (CIRCLE_COUNT + 1) + RADII.searchsorted(np.nan_to_num(radii))
    ) * RAY_COUNT + ray
    crossings = (
        np.bincount(cells, minlength=object_count * (CIRCLE_COUNT + 1) * RAY_COUNT).astype(np.uint8)
        & 1
    )
    # A sample is inside if an odd number of edges cross its ray at a larger radius.
    outermost_first = pack_bits(crossings.reshape(object_count, -1, RAY_COUNT))[:, :0:-1]
    return np.bitwise_xor.accumulate(outermost_first, axis=1)[:, ::-1]


def find_best_rotations(mirror_variants: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Return, for each shape, the variant, example and rotation of minimum Hamming distance.

    `mirror_variants` is (shapes, variants, circles). The result is the first such flat index in
    (variants, examples, rays). A rotation is a circular shift, so one FFT evaluates all of them.
    """
    from scipy import fft

    example_bits = unpack_bits(examples).astype(np.float32)
    example_spectra = fft.rfft(example_bits).conj().transpose(2, 1, 0).copy()
    best_indices, chunk_size = [], max(1, _MAX_PAIRS // len(examples))
    for chunk in np.split(mirror_variants, range(chunk_size, len(mirror_variants), chunk_size)):
        chunk_spectra = fft.rfft(
            unpack_bits(chunk).reshape(-1, CIRCLE_COUNT, RAY_COUNT).astype(np.float32)
        )
        products = np.ascontiguousarray(chunk_spectra.transpose(2, 0, 1)) @ example_spectra
        # Overlaps are integers, so rounding breaks ties identically on every machine.
        overlaps = np.rint(fft.irfft(products.transpose(1, 2, 0)))
        agreement = 2 * overlaps - example_bits.sum(axis=(1, 2))[:, None]
        best_indices.append(agreement.reshape(len(chunk), -1).argmax(axis=1))
    return np.concatenate(best_indices)
