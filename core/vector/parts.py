"""Divide a multipart geometry into components that do not touch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from osgeo import ogr


def split_disjoint_parts(shape: str) -> list[str]:
    """Split hexadecimal WKB into its disjoint components, in the order of their first parts.

    Parts that touch or overlap stay together. A connected geometry is returned unchanged.
    """
    geometry = ogr.CreateGeometryFromWkb(bytes.fromhex(shape))
    parts = list(iterate_parts(geometry))
    if len(parts) < 2:
        return [shape]
    components: dict[int, ogr.Geometry] = {}
    for member, label in zip(parts, _label_components(parts), strict=True):
        if label not in components:
            components[label] = ogr.Geometry(geometry.GetGeometryType())
        components[label].AddGeometry(member)
    if len(components) < 2:
        return [shape]
    return [bytes(component.ExportToIsoWkb()).hex() for component in components.values()]


def iterate_parts(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    """Yield the non-empty single geometries. They are valid only while `geometry` exists."""
    if ogr.GT_IsSubClassOf(geometry.GetGeometryType(), ogr.wkbGeometryCollection):
        for index in range(geometry.GetGeometryCount()):
            yield from iterate_parts(geometry.GetGeometryRef(index))
    elif not geometry.IsEmpty():
        yield geometry


def _find_intersecting(
    geometry: ogr.Geometry, parts: list[ogr.Geometry], indices: list[int]
) -> list[int]:
    """Filter `indices` into `parts`. All are kept if GEOS rejects a degenerate ring."""
    with suppress(RuntimeError):
        if prepared := geometry.CreatePreparedGeometry():
            return [index for index in indices if prepared.Intersects(parts[index])]
    return indices


def _label_components(parts: list[ogr.Geometry]) -> list[int]:
    """Label the connected components of the graph of intersections, by union-find."""
    parents = list(range(len(parts)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    envelopes = np.array([member.GetEnvelope() for member in parts])
    order = np.argsort(envelopes[:, 0], kind="stable")
    west, east, south, north = envelopes[order].T.copy()
    stops = np.searchsorted(west, east, "right")
    for rank, index in enumerate(order.tolist()):
        span = slice(rank + 1, stops[rank])
        neighbors = order[span][(south[span] <= north[rank]) & (north[span] >= south[rank])]
        if len(neighbors):
            for neighbor in _find_intersecting(parts[index], parts, neighbors.tolist()):
                parents[find_root(neighbor)] = find_root(index)
    return [find_root(index) for index in range(len(parts))]
