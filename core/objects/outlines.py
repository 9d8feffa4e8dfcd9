"""Objects' outlines along pixel edges, as valid polygons."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..raster.grid import Grid

_POLYGON_HEADER_DTYPE = np.dtype(
    [("header", "S8"), ("envelope", "<f8", 4), ("order", "u1"), ("type", "<u4"), ("rings", "<u4")]
)


def compute_key_shifts(grid: Grid) -> tuple[int, int]:
    """Return the bit offsets of the row and of the object id in a corner key.

    The lower bits hold the column, and two flags for whether the edges point east and south.
    """
    row_shift = 2 + grid.width.bit_length()
    return row_shift, row_shift + grid.height.bit_length()


def find_corners(label_image: np.ndarray, row_offset: int, grid: Grid, backend: Any) -> np.ndarray:
    """Return the sorted corner keys of an image of object ids that has a zero column on each side.

    `row_offset` is the grid row of the image's second row.
    """
    col_changes, row_changes = (
        label_image[:, 1:] != label_image[:, :-1],
        label_image[1:] != label_image[:-1],
    )
    vertices = np.flatnonzero(
        (col_changes[1:] | col_changes[:-1]) & (row_changes[:, 1:] | row_changes[:, :-1])
    )
    keys: np.ndarray = backend.compute_corner_keys(
        label_image, vertices, row_offset, *compute_key_shifts(grid)
    )
    keys.sort()
    return keys


@dataclass(frozen=True)
class Outlines:
    """Polygon rings in flat arrays.

    Ring i has the points `ring_offsets[i]` to `ring_offsets[i + 1]`, and is closed. Object j has
    the rings `object_offsets[j]` to `object_offsets[j + 1]`, the exterior one first.
    """

    cols: np.ndarray
    rows: np.ndarray
    ring_offsets: np.ndarray
    object_offsets: np.ndarray

    @classmethod
    def from_corner_keys(cls, keys: np.ndarray, grid: Grid, backend: Any) -> Outlines:
        """Trace the rings from all corner keys of each object, contiguous and sorted."""
        shifts = compute_key_shifts(grid)
        return cls(
            *backend.trace_rings(keys, backend.link_vertical_corners(keys, *shifts), *shifts)
        )

    def encode_geometries(self, grid: Grid, header: bytes, backend: Any) -> list[bytearray]:
        """Return a GeoPackage blob for each object: `header`, the envelope and the WKB."""
        starts, rings, header_size = (
            self.ring_offsets,
            self.object_offsets,
            _POLYGON_HEADER_DTYPE.itemsize,
        )
        headers = np.zeros(len(rings) - 1, _POLYGON_HEADER_DTYPE)
        headers["header"], headers["order"], headers["type"] = header, 1, 3
        headers["rings"] = np.diff(rings)
        blob_offsets = header_size * np.arange(len(rings)) + 4 * rings + 16 * starts[rings]
        # Each ring's points follow its object's header and the ring's point count.
        point_offsets = header_size * np.arange(1, len(rings)).repeat(np.diff(rings))
        point_offsets += 4 * np.arange(1, len(starts)) + 16 * starts[:-1]
        # SQLite binds a bytearray directly, whereas for bytes Python first looks for an adapter.
        data = bytearray(blob_offsets[-1])
        out, geotransform = np.frombuffer(data, np.uint8), np.array(grid.transform, float)
        envelopes = backend.write_ring_coordinates(
            out, point_offsets, self.cols, self.rows, starts, geotransform
        )
        headers["envelope"] = envelopes[rings[:-1]]
        for offsets, values in (
            (blob_offsets[:-1], headers),
            (point_offsets - 4, np.diff(starts).astype("<u4")),
        ):
            slots = sliding_window_view(out, values.itemsize, writeable=True)
            slots[offsets] = values.view(np.uint8).reshape(len(offsets), -1)
        return [data[start:end] for start, end in pairwise(blob_offsets.tolist())]
