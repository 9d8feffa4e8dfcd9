"""WKT as QGIS writes it. OGR's own keeps only 15 digits of a coordinate."""

from __future__ import annotations

import re

from osgeo import ogr

# For each container type, the type of member that is written without its type name.
_UNTAGGED_MEMBER_TYPES = {
    ogr.wkbMultiPoint: ogr.wkbPoint,
    ogr.wkbMultiLineString: ogr.wkbLineString,
    ogr.wkbMultiPolygon: ogr.wkbPolygon,
    ogr.wkbPolygon: ogr.wkbLineString,
    ogr.wkbCurvePolygon: ogr.wkbLineString,
    ogr.wkbCompoundCurve: ogr.wkbLineString,
}


def format_wkt(wkb: bytes) -> str:
    """Return the WKT of a geometry, with up to 17 decimals."""
    return _format_geometry(ogr.CreateGeometryFromWkb(wkb))


def _format_geometry(geometry: ogr.Geometry, untagged_type: int | None = None) -> str:
    flat_type = ogr.GT_Flatten(geometry.GetGeometryType())
    axes = [0, 1] + [2] * geometry.Is3D() + [3] * geometry.IsMeasured()
    if geometry.IsEmpty():
        body = "EMPTY"
    elif geometry.GetGeometryCount():
        member_type = _UNTAGGED_MEMBER_TYPES.get(flat_type)
        members = map(geometry.GetGeometryRef, range(geometry.GetGeometryCount()))
        body = f"({','.join(_format_geometry(member, member_type) for member in members)})"
    else:
        points = map(geometry.GetPointZM, range(geometry.GetPointCount()))
        vertices = (" ".join(_format_coordinate(point[axis]) for axis in axes) for point in points)
        body = f"({', '.join(vertices)})"
    if flat_type == untagged_type:
        return body
    name = re.sub(r"\s", "", ogr.GeometryTypeToName(flat_type))
    dimensions = "Z" * geometry.Is3D() + "M" * geometry.IsMeasured()
    return " ".join(filter(None, [name, dimensions, body]))


def _format_coordinate(value: float) -> str:
    text = f"{value:.17f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text
