"""The numba forms of `kernels.boundary_tracing`, which documents the functions.

As in `connected_components`, loops avoid branches: they always write, and increment the output
index only if the written value is valid.
"""

from __future__ import annotations

import numpy as np

from .. import boundary_tracing
from .jit import compile_kernel

trace_rings = compile_kernel(boundary_tracing.trace_rings)
find_enclosing_nodes = compile_kernel(boundary_tracing.find_enclosing_nodes)


@compile_kernel
def compute_corner_keys(
    label_image: np.ndarray,
    vertices: np.ndarray,
    row_offset: int,
    row_shift: int,
    object_shift: int,
) -> np.ndarray:
    keys, key_count = np.empty(4 * len(vertices) + 1, np.int64), 0
    width, flat_labels, row = label_image.shape[1], label_image.ravel(), 0
    for vertex in vertices:
        while vertex >= (row + 1) * (width - 1):
            row += 1
        position_key = (row + row_offset) << row_shift | (vertex - row * (width - 1)) << 2
        a, c = flat_labels[np.uint64(vertex + row)], flat_labels[np.uint64(vertex + row + 1)]
        b = flat_labels[np.uint64(vertex + row + width)]
        d = flat_labels[np.uint64(vertex + row + width + 1)]
        quadrants = ((a, c, b, d), (b, d, a, c), (c, a, d, b), (d, b, c, a))
        for quadrant in range(4):
            center_id, horizontal_id, vertical_id, diagonal_id = quadrants[quadrant]
            is_convex = (center_id != horizontal_id) & (center_id != vertical_id)
            keys[np.uint64(key_count)] = (
                np.int64(center_id) << object_shift | position_key | quadrant
            )
            key_count += is_convex & (center_id != diagonal_id) & (center_id > 0)
            keys[np.uint64(key_count)] = (
                np.int64(horizontal_id) << object_shift | position_key | quadrant
            )
            key_count += is_convex & (horizontal_id == vertical_id) & (horizontal_id > 0)
    return keys[:key_count]


@compile_kernel
def link_vertical_corners(keys: np.ndarray, row_shift: int, object_shift: int) -> np.ndarray:
    # Two corners at one vertex may come in either order, so each column has two slots, used
    # alternately, that store a south-pointing corner until its north-pointing corner is read.
    vertical_links = np.empty(len(keys), np.int32)
    pending_corners = np.zeros(1 << row_shift - 1, np.int32)
    next_slots = np.zeros(len(pending_corners), np.uint8)
    for corner in range(len(keys)):
        column, points_south = (keys[corner] & (1 << row_shift) - 1) >> 2 << 1, keys[corner] & 1
        slot = np.uint64(column + next_slots[np.uint64(column + points_south)])
        next_slots[np.uint64(column + points_south)] ^= 1
        linked_corner = pending_corners[slot] + (corner - pending_corners[slot]) * points_south
        vertical_links[corner], vertical_links[np.uint64(linked_corner)], pending_corners[slot] = (
            linked_corner,
            corner,
            linked_corner,
        )
    return vertical_links


@compile_kernel
def compute_ring_moments(
    xs: np.ndarray, ys: np.ndarray, ring_offsets: np.ndarray, object_offsets: np.ndarray
) -> np.ndarray:
    moments = np.empty((8, len(ring_offsets) - 1))
    for object_index in range(len(object_offsets) - 1):
        origin_x = float(xs[ring_offsets[object_offsets[object_index]]])
        origin_y = float(ys[ring_offsets[object_offsets[object_index]]])
        for ring in range(object_offsets[object_index], object_offsets[object_index + 1]):
            area = sx = sy = xx = xy = yy = x_length = y_length = 0.0
            x, y = xs[ring_offsets[ring]] - origin_x, ys[ring_offsets[ring]] - origin_y
            for point in range(ring_offsets[ring] + 1, ring_offsets[ring + 1]):
                u, v = xs[np.uint64(point)] - origin_x, ys[np.uint64(point)] - origin_y
                cross = x * v - u * y
                area, sx, sy = area + cross, sx + (x + u) * cross, sy + (y + v) * cross
                xx += (x * (x + u) + u * u) * cross
                xy += (x * (2 * y + v) + u * (2 * v + y)) * cross
                yy += (y * (y + v) + v * v) * cross
                x_length, y_length, x, y = x_length + abs(u - x), y_length + abs(v - y), u, v
            moments[:, ring] = (
                area / 2,
                sx / 6,
                sy / 6,
                xx / 12,
                xy / 24,
                yy / 12,
                x_length,
                y_length,
            )
    return moments


@compile_kernel
def write_ring_coordinates(
    out: np.ndarray,
    byte_offsets: np.ndarray,
    cols: np.ndarray,
    rows: np.ndarray,
    ring_offsets: np.ndarray,
    geotransform: np.ndarray,
) -> np.ndarray:
    envelopes = np.empty((len(byte_offsets), 4))
    x0, xc, xr, y0, yc, yr = geotransform
    for ring in range(len(byte_offsets)):
        point_count = ring_offsets[ring + 1] - ring_offsets[ring]
        points = out[byte_offsets[ring] : byte_offsets[ring] + 16 * point_count].view(np.float64)
        west, east, south, north = np.inf, -np.inf, np.inf, -np.inf
        for point in range(point_count):
            col = cols[np.uint64(ring_offsets[ring] + point)]
            row = rows[np.uint64(ring_offsets[ring] + point)]
            x, y = x0 + col * xc + row * xr, y0 + col * yc + row * yr
            points[2 * point], points[2 * point + 1] = x, y
            west, east = x if x < west else west, x if x > east else east
            south, north = y if y < south else south, y if y > north else north
        envelopes[ring] = west, east, south, north
    return envelopes


@compile_kernel
def sum_by_key(keys: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slot_bits = int(np.log2(len(keys) + 1)) + 2
    table, unique_count = np.zeros(1 << slot_bits, np.uint32), 0
    # The hash table stores 1-based indices, so 0 marks an empty slot.
    unique_keys, sums = np.empty(len(keys) + 1, np.int64), np.zeros(len(keys) + 1)
    for index in range(len(keys)):
        slot = np.uint64(keys[index] * 0x1E3779B97F4A7C15) >> np.uint64(64 - slot_bits)
        unique_keys[0] = keys[index]
        while unique_keys[table[slot]] != keys[index]:
            slot = np.uint64((np.int64(slot) + 1) & (len(table) - 1))
        is_new = table[slot] == 0
        unique_count += is_new
        table[slot] += unique_count * is_new
        unique_keys[table[slot]] = keys[index]
        sums[table[slot]] += amounts[index]
    return unique_keys[1 : unique_count + 1].copy(), sums[1 : unique_count + 1].copy()
