"""OGR geometry types: reading them from WKB, and converting geometries between them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from osgeo import ogr

# A byte order flag and a 32-bit type.
_WKB_HEADER_BYTES = 5
# OGR and QGIS set this bit for Z in their older dialect of WKB.
_LEGACY_Z_FLAG = 0x80000000


def parse_geometry_type(name: str) -> int:
    """Return the OGR type for a WKT type name such as ``MultiPolygonZ``."""
    return int(ogr.CreateGeometryFromWkt(f"{name} EMPTY").GetGeometryType())


def get_wkb_type(wkb: bytes) -> int:
    """Return the OGR type of a geometry in WKB, without parsing its coordinates."""
    return _parse_wkb_header(wkb[:_WKB_HEADER_BYTES])


@cache
def _parse_wkb_header(header: bytes) -> int:
    code = int.from_bytes(header[1:], "little" if header[0] else "big")
    dimension_flags, flat_type = divmod(code & ~_LEGACY_Z_FLAG, 1000)
    has_z = bool(code & _LEGACY_Z_FLAG or dimension_flags & 1)
    return int(ogr.GT_SetModifier(flat_type, has_z, dimension_flags >> 1))


def is_multipart_type(geometry_type: int) -> bool:
    """Return whether geometries of this type are collections."""
    return bool(ogr.GT_IsSubClassOf(geometry_type, ogr.wkbGeometryCollection))


def get_multipart_type(geometry_type: int) -> int:
    """Return the type of a collection of `geometry_type`, or itself if it has no such type."""
    collection_type = int(ogr.GT_GetCollection(geometry_type))
    return geometry_type if collection_type == ogr.wkbUnknown else collection_type


def get_geometry_family(geometry_type: int) -> int:
    """Return one type for all points, one for all lines and one for all polygons."""
    return int(ogr.GT_Flatten(get_multipart_type(ogr.GT_GetLinear(geometry_type))))


def find_common_type(geometry_types: Iterable[int]) -> int:
    """Return the narrowest type that holds all of `geometry_types`; `ogr.wkbUnknown` if none."""
    candidates = set(geometry_types)
    if len(candidates) > 1:
        candidates = {get_multipart_type(ogr.GT_GetLinear(candidate)) for candidate in candidates}
    if len(candidates) > 1:
        candidates = {get_geometry_family(candidate) for candidate in candidates}
    return int(
        ogr.wkbUnknown if len(candidates) > 1 else next(iter(candidates), ogr.wkbMultiPolygon)
    )


def convert_wkb(wkb: bytes, geometry_type: int) -> bytes:
    """Return the geometry as `geometry_type`, or unchanged if it is empty bytes or cannot be."""
    if not wkb or geometry_type in (ogr.wkbUnknown, get_wkb_type(wkb)):
        return wkb
    geometry = ogr.ForceTo(ogr.CreateGeometryFromWkb(wkb), geometry_type)
    if ogr.GT_Flatten(geometry.GetGeometryType()) != ogr.GT_Flatten(geometry_type):
        return wkb
    geometry.Set3D(ogr.GT_HasZ(geometry_type))
    geometry.SetMeasured(ogr.GT_HasM(geometry_type))
    return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))
