"""Loops over the corners and borders of objects. `compiled.boundary_tracing` has the numba forms.

A corner is an int64 key of object id, row, column and quadrant, with the bit layout of
`outlines.compute_key_shifts`. Rings are stored as in `Outlines`.
"""

from __future__ import annotations

import numpy as np


def compute_corner_keys(
    label_image: np.ndarray,
    vertices: np.ndarray,
    row_offset: int,
    row_shift: int,
    object_shift: int,
) -> np.ndarray:
    """Return the keys of the corners at `vertices`, row-major indices of interior vertices."""
    width = label_image.shape[1]
    rows, cols = np.divmod(vertices, width - 1)
    quadrant_ids = [
        label_image.take(vertices + rows + offset) for offset in (0, width, 1, width + 1)
    ]
    position_keys, keys = (rows + row_offset) << row_shift | cols << 2, []
    for quadrant, center_ids in enumerate(quadrant_ids):
        horizontal_ids, vertical_ids, diagonal_ids = (
            quadrant_ids[quadrant ^ flip] for flip in (2, 1, 3)
        )
        is_convex = (center_ids != horizontal_ids) & (center_ids != vertical_ids)
        # Where an object touches itself at a corner, its rings turn around the other two pixels,
        # so that no ring touches itself.
        for object_ids, is_corner in (
            (center_ids, center_ids != diagonal_ids),
            (horizontal_ids, horizontal_ids == vertical_ids),
        ):
            corner_indices = np.flatnonzero(is_convex & is_corner & (object_ids > 0))
            keys.append(
                object_ids[corner_indices].astype(np.int64) << object_shift
                | position_keys[corner_indices]
                | quadrant
            )
    return np.concatenate(keys)


def link_vertical_corners(keys: np.ndarray, row_shift: int, object_shift: int) -> np.ndarray:
    """Return the index of the corner that each corner is connected to along its column."""
    object_ids, cols = keys >> object_shift, (keys & (1 << row_shift) - 1) >> 2
    rows = (keys & (1 << object_shift) - 1) >> row_shift
    column_major_keys = (object_ids << row_shift - 2 | cols) << object_shift - row_shift | rows
    order = np.argsort(column_major_keys << 1 | keys & 1)
    vertical_links = np.empty(len(keys), np.int32)
    vertical_links[order[::2]], vertical_links[order[1::2]] = order[1::2], order[::2]
    return vertical_links


def compute_ring_moments(
    x: np.ndarray, y: np.ndarray, ring_offsets: np.ndarray, object_offsets: np.ndarray
) -> np.ndarray:
    """Return (8, rings) moments, relative to each object's first point.

    The first six are the signed integrals of 1, x, y, x², xy and y², by Green's theorem. The last
    two are the ring's total absolute displacement in x and in y.
    """
    object_point_offsets = ring_offsets[object_offsets]
    x, y = (
        coordinates
        - coordinates[object_point_offsets[:-1]].astype(float).repeat(np.diff(object_point_offsets))
        for coordinates in (x, y)
    )
    u, v, last_indices = np.roll(x, -1), np.roll(y, -1), ring_offsets[1:] - 1
    u[last_indices], v[last_indices] = x[last_indices], y[last_indices]
    cross = x * v - u * y

    def sum_by_ring(term: np.ndarray) -> np.ndarray:
        return np.add.reduceat(term, ring_offsets[:-1])

    return np.array(
        [
            sum_by_ring(cross) / 2,
            sum_by_ring((x + u) * cross) / 6,
            sum_by_ring((y + v) * cross) / 6,
            sum_by_ring((x * (x + u) + u * u) * cross) / 12,
            sum_by_ring((x * (2 * y + v) + u * (2 * v + y)) * cross) / 24,
            sum_by_ring((y * (y + v) + v * v) * cross) / 12,
            sum_by_ring(np.abs(u - x)),
            sum_by_ring(np.abs(v - y)),
        ]
    )


def write_ring_coordinates(
    out: np.ndarray,
    byte_offsets: np.ndarray,
    cols: np.ndarray,
    rows: np.ndarray,
    ring_offsets: np.ndarray,
    geotransform: np.ndarray,
) -> np.ndarray:
    """Write each ring's map coordinates to `out` at `byte_offsets`; return (rings, 4) envelopes."""
    x, y = (
        origin + cols * column_step + rows * row_step
        for origin, column_step, row_step in geotransform.reshape(2, 3)
    )
    segment_lengths = np.diff(
        np.stack([byte_offsets, byte_offsets + 16 * np.diff(ring_offsets)], 1).ravel(), prepend=0
    )
    out[(np.arange(len(segment_lengths)) % 2 == 1).repeat(segment_lengths)] = (
        np.stack([x, y], 1).view("u1").ravel()
    )
    reducers = (np.minimum, np.maximum)
    return np.stack(
        [
            reducer.reduceat(coordinates, ring_offsets[:-1])
            for coordinates in (x, y)
            for reducer in reducers
        ],
        1,
    )


def sum_by_key(keys: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique int64 `keys`, in unspecified order, and the sum of `amounts` for each."""
    keys, key_indices = np.unique(keys, return_inverse=True)
    return keys, np.bincount(key_indices, amounts)


# The loops below follow links, and so cannot be vectorized.


def trace_rings(
    keys: np.ndarray, vertical_links: np.ndarray, row_shift: int, object_shift: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Link sorted corners into rings, and return the fields of `Outlines`.

    Corner i is connected along its row to i ^ 1, and along its column to `vertical_links[i]`. An
    object's first ring is counterclockwise on a north-up map, and its other rings are clockwise.
    """
    corner_count = len(keys)
    path_keys = np.empty(corner_count + corner_count // 4, np.int64)
    ring_offsets = np.zeros(corner_count // 4 + 1, np.int64)
    is_visited = np.zeros(corner_count // 2, np.bool_)
    is_exterior = np.ones(corner_count // 4 + 1, np.bool_)
    point_count, ring_count = 0, 0
    for start in range(0, corner_count, 2):
        if is_visited[start >> 1]:
            continue
        is_exterior[ring_count] = (
            start == 0 or keys[start] >> object_shift != keys[start - 1] >> object_shift
        )
        # An exterior ring starts down its column, and a hole along its row.
        corner, start_offset = (vertical_links[start], 1) if is_exterior[ring_count] else (start, 0)
        path_keys[point_count] = keys[start]
        point_count += start_offset
        while not is_visited[corner >> 1]:
            is_visited[corner >> 1] = True
            path_keys[point_count], path_keys[point_count + 1] = keys[corner], keys[corner ^ 1]
            corner, point_count = vertical_links[corner ^ 1], point_count + 2
        point_count, ring_count = point_count + 1 - start_offset, ring_count + 1
        path_keys[point_count - 1], ring_offsets[ring_count] = keys[start], point_count
    cols = ((path_keys[:point_count] & (1 << row_shift) - 1) >> 2).astype(np.int32)
    rows = ((path_keys[:point_count] & (1 << object_shift) - 1) >> row_shift).astype(np.int32)
    return cols, rows, ring_offsets[: ring_count + 1], np.flatnonzero(is_exterior[: ring_count + 1])


def find_enclosing_nodes(offsets: np.ndarray, neighbor_indices: np.ndarray) -> np.ndarray:
    """Return, for each node, the nearest node on every path to node 0, or 0 if there is none.

    The neighbors of node i are `neighbor_indices[offsets[i]:offsets[i + 1]]`. The results are the
    cut vertices of Hopcroft and Tarjan (1973).
    """
    node_count = len(offsets) - 1
    parents, visit_order = np.zeros(node_count, np.int32), np.zeros(node_count, np.int32)
    discovery_times, low_links = np.full(node_count, -1, np.int32), np.zeros(node_count, np.int32)
    cursors, node, visited_count = offsets.copy(), 0, 1
    discovery_times[0] = 0
    while node or cursors[0] < offsets[1]:
        if cursors[node] == offsets[node + 1]:
            low_links[parents[node]] = min(low_links[parents[node]], low_links[node])
            node = parents[node]
            continue
        neighbor = neighbor_indices[cursors[node]]
        cursors[node] += 1
        if discovery_times[neighbor] < 0:
            discovery_times[neighbor] = low_links[neighbor] = visited_count
            parents[neighbor], visit_order[visited_count] = node, neighbor
            node, visited_count = neighbor, visited_count + 1
        else:
            low_links[node] = min(low_links[node], discovery_times[neighbor])
    for node in visit_order[1:visited_count]:
        if low_links[node] < discovery_times[parents[node]]:
            parents[node] = parents[parents[node]]
    return parents
