"""Which pixels a geometry covers.

GDAL's rasteriser burns features over one another into a full image. Sampling needs the opposite:
each feature's own pixels, overlaps included, without an image. So this scans rows itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from .. import limits
from ..errors import ThematicaError
from ..raster.grid import Grid
from .longitudes import get_x_period, list_shifted_vertices, unwrap_parts
from .pixel_runs import PixelRuns, expand_ranges

Vertices = list[tuple[float, ...]]


class _Segments(NamedTuple):
    """Line segments in pixel coordinates, with y0 <= y1, and the index of each one's part."""

    x0: np.ndarray
    y0: np.ndarray
    x1: np.ndarray
    y1: np.ndarray
    part_indices: np.ndarray

    def interpolate_x(self, segment_indices: np.ndarray, y: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = (values[segment_indices] for values in self[:4])
        return x0 + (x1 - x0) * (y - y0) / np.where(y1 > y0, y1 - y0, 1)


def rasterize_geometries(shapes: Sequence[str], grid: Grid) -> PixelRuns:
    """Return the pixels of each hexadecimal WKB shape; runs of different shapes may overlap.

    A polygon takes the pixels whose centres it holds (by the even-odd rule, so self-crossing is
    harmless), or else the pixel under it. Lines and points take the pixels that they lie in.
    Longitudes may differ from the grid's by 360 degrees.
    """
    rings: list[tuple[int, Vertices]] = []
    lines: list[tuple[int, Vertices]] = []
    feature_indices: list[int] = []
    for feature_index, shape in enumerate(shapes):
        if not shape:
            continue
        for paths, is_polygon in _iterate_parts(ogr.CreateGeometryFromWkb(bytes.fromhex(shape))):
            (rings if is_polygon else lines).extend((len(feature_indices), path) for path in paths)
            feature_indices.append(feature_index)

    period, spans = get_x_period(grid.crs), []
    for outlines in _list_segments(rings, grid, period):
        filled = _fill_polygons(outlines, grid)
        uncovered_mask = ~np.isin(outlines.part_indices, filled[0])
        interior_points = _find_interior_points(
            _Segments(*(values[uncovered_mask] for values in outlines))
        )
        spans += [filled, _trace_lines(interior_points, grid)]
    # The order of the runs decides which of two overlapping features gets a pixel.
    spans[1:1] = [_trace_lines(segments, grid) for segments in _list_segments(lines, grid, period)]
    part_indices, row, first, stop = (np.concatenate(values) for values in zip(*spans, strict=True))
    row = row * grid.width
    return PixelRuns(
        grid, row + first, row + stop, np.array(feature_indices, np.int64)[part_indices]
    )


def _iterate_parts(geometry: ogr.Geometry) -> Iterator[tuple[list[Vertices], bool]]:
    """Yield each simple part's paths, and whether they are a polygon's rings."""
    if geometry.IsEmpty():
        return
    if geometry.HasCurveGeometry():
        geometry = geometry.GetLinearGeometry()
    members = [geometry.GetGeometryRef(index) for index in range(geometry.GetGeometryCount())]
    if not members:
        points = geometry.GetPoints(2)
        yield [points + points[-1:]], False
    elif geometry.GetGeometryName() in ("POLYGON", "TRIANGLE"):
        paths = (ring.GetPoints(2) for ring in members)
        yield [points + points[:1] for points in paths if points], True
    else:
        for member in members:
            yield from _iterate_parts(member)


def _list_segments(
    paths: Sequence[tuple[int, Vertices]], grid: Grid, period: float | None
) -> list[_Segments]:
    """Return the paths' segments, and those of any copies that a `period` in x puts on the grid."""
    lengths = np.array([len(path) for _, path in paths], np.int64)
    x, y = np.array(list(chain.from_iterable(path for _, path in paths))).reshape(-1, 2).T
    part_indices = np.repeat(np.array([index for index, _ in paths], np.int64), lengths)
    start_mask = np.ones(len(part_indices), bool)
    start_mask[lengths.cumsum() - 1] = False
    copies = []
    with np.errstate(invalid="ignore", over="ignore"):
        if period and paths:
            starts = np.flatnonzero(np.diff(part_indices, prepend=-1))
            x = unwrap_parts(x, y, starts, period)
            corners = grid.to_map(*np.meshgrid([0, grid.width], [0, grid.height]))[0]
            copies = [
                _build_segments(
                    x[mask] + shift, y[mask], part_indices[mask], start_mask[mask], grid
                )
                for shift, mask in list_shifted_vertices(
                    x, starts, period, corners.min(), corners.max()
                )
            ]
        return [_build_segments(x, y, part_indices, start_mask, grid), *copies]


def _build_segments(
    x: np.ndarray,
    y: np.ndarray,
    part_indices: np.ndarray,
    segment_start_mask: np.ndarray,
    grid: Grid,
) -> _Segments:
    """Join vertices in map coordinates. `segment_start_mask` is false at the end of each path."""
    x, y = grid.to_pixels(x, y)
    segment_start_mask = segment_start_mask & ~np.isin(
        part_indices, part_indices[~(np.abs(x) + np.abs(y) < 1e15)]
    )
    first = np.flatnonzero(segment_start_mask)
    is_reversed = y[first] > y[first + 1]
    top, bottom = first + is_reversed, first + ~is_reversed
    return _Segments(x[top], y[top], x[bottom], y[bottom], part_indices[first])


def _expand_rows(first: np.ndarray, stop: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    first, stop = (rows.clip(0, grid.height).astype(np.int64) for rows in (first, stop))
    if (stop - first).sum() > 2 * limits.MAX_FEATURE_ROWS:
        raise ThematicaError(
            f"The features together cross more than {limits.MAX_FEATURE_ROWS:,} rows of pixels, "
            "which is the limit; use fewer or simpler features."
        )
    return expand_ranges(first, stop)


def _clip_spans(
    part_indices: np.ndarray, row: np.ndarray, first: np.ndarray, stop: np.ndarray, grid: Grid
) -> tuple[np.ndarray, ...]:
    first, stop = (cols.clip(0, grid.width).astype(np.int64) for cols in (first, stop))
    return tuple(values[stop > first] for values in (part_indices, row, first, stop))


def _fill_polygons(edges: _Segments, grid: Grid) -> tuple[np.ndarray, ...]:
    """Return the spans inside polygons, whose edges alternately enter and leave along a row."""
    edge_indices, row = _expand_rows(np.ceil(edges.y0 - 0.5), np.ceil(edges.y1 - 0.5), grid)
    part_indices, x = edges.part_indices[edge_indices], edges.interpolate_x(edge_indices, row + 0.5)
    order = np.lexsort((x, part_indices * grid.height + row))
    enter, leave = order[::2], order[1::2]
    return _clip_spans(
        part_indices[enter], row[enter], np.floor(x[enter] + 0.5), np.floor(x[leave] + 0.5), grid
    )


def _trace_lines(lines: _Segments, grid: Grid) -> tuple[np.ndarray, ...]:
    top = np.floor(lines.y0)
    line, row = _expand_rows(top, np.maximum(np.ceil(lines.y1), top + 1), grid)
    y0, y1 = lines.y0[line], lines.y1[line]
    enter = lines.interpolate_x(line, np.maximum(row, y0))
    leave = np.where(y1 > y0, lines.interpolate_x(line, np.minimum(row + 1, y1)), lines.x1[line])
    first = np.floor(np.minimum(enter, leave))
    stop = np.maximum(np.ceil(np.maximum(enter, leave)), first + 1)
    return _clip_spans(lines.part_indices[line], row, first, stop, grid)


def _find_interior_points(edges: _Segments) -> _Segments:
    """Return a point in each polygon: the midpoint of its first span at half its height."""
    parts, first, part_positions = np.unique(
        edges.part_indices, return_index=True, return_inverse=True
    )
    if not len(parts):
        return edges
    y = (np.minimum.reduceat(edges.y0, first) + np.maximum.reduceat(edges.y1, first)) / 2
    crossing = np.flatnonzero((edges.y0 <= y[part_positions]) & (y[part_positions] < edges.y1))
    crossing_x = edges.interpolate_x(crossing, y[part_positions[crossing]])
    order = np.lexsort((crossing_x, part_positions[crossing]))
    crossed, enter = np.unique(part_positions[crossing][order], return_index=True)
    x = edges.x0[first]
    x[crossed] = (crossing_x[order][enter] + crossing_x[order][enter + 1]) / 2
    return _Segments(x, y, x, y, parts)
