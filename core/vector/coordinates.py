"""Geometries from a table's fields: a pair of coordinates, or WKT or GeoJSON text."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from osgeo import ogr

from ..errors import ThematicaError, format_list
from ..legend import get_name_key
from .numbers import MISSING_VALUE_TOKENS, NumberReader

Encoding = Literal["degrees", "plane", "text"]
# In order of preference. Degrees come first, since they are the pair whose CRS is known.
_FIELD_PATTERNS: dict[Encoding, tuple[str, ...]] = {
    "degrees": ("lon|long|lng|longitude|decimallongitude", "lat|latitude|decimallatitude"),
    "plane": ("x|xcoord|pointx|easting|utmx", "y|ycoord|pointy|northing|utmy"),
    # Earth Engine writes ".geo", GeoPandas "geometry", and QGIS's clipboard "wkt_geom".
    "text": ("geo|geom|geometry|geojson|thegeom|wkt|wktgeom",),
}


class LocationFields(NamedTuple):
    """The `indices` of a table's x and y fields, or of its field of geometry text."""

    encoding: Encoding
    indices: list[int]


def has_location_fields(names: Sequence[str]) -> bool:
    """Return whether `names` include a pair of coordinates or a field of geometry text."""
    return any(_match_fields(names, patterns) for patterns in _FIELD_PATTERNS.values())


def has_geometry_field(names: Sequence[str]) -> bool:
    """Return whether `names` include a field of WKT or GeoJSON."""
    return bool(_match_fields(names, _FIELD_PATTERNS["text"]))


def find_location_fields(
    names: Sequence[str], table: str, *, has_crs: bool, allow_points: bool = True
) -> LocationFields | None:
    """Select the fields that locate a table's rows. Degrees need imagery that `has_crs`."""
    for encoding, patterns in _FIELD_PATTERNS.items():
        indices = _match_fields(names, patterns)
        is_allowed = encoding == "text" or (allow_points and (has_crs or encoding == "plane"))
        if not (indices and is_allowed):
            continue
        if len(indices) > len(patterns):
            content = "fields of geometry" if encoding == "text" else "pairs of coordinates"
            matches = format_list(names[index] for index in indices)
            raise ThematicaError(
                f"{table} has several {content} ({matches}); keep one, or load it as delimited "
                "text."
            )
        return LocationFields(encoding, indices)
    if has_location_fields(names):
        raise ThematicaError(f"{table} gives longitude and latitude, but the imagery has no CRS.")
    return None


def parse_locations(
    encoding: Encoding, columns: dict[str, Sequence[Any]], ids: Sequence[int], table: str
) -> list[ogr.Geometry | None]:
    """Return each row's geometry, or ``None`` where its location is blank.

    `columns` has the name and values of each field in `LocationFields.indices`.
    """
    if encoding == "text":
        ((name, values),) = columns.items()
        return [
            _parse_geometry(value, f"{table}, field '{name}', feature {feature_id}")
            for value, feature_id in zip(values, ids, strict=True)
        ]
    reader = NumberReader(table, is_below_thousand=encoding == "degrees")
    x_values, y_values = (
        [
            reader.parse_value(value, name, feature_id)
            for value, feature_id in zip(values, ids, strict=True)
        ]
        for name, values in columns.items()
    )
    reader.validate_separators()
    return list(map(_create_point, x_values, y_values))


def is_in_degrees(geometries: Sequence[ogr.Geometry | None], extent: Sequence[float]) -> bool:
    """Return whether coordinates of an unknown CRS are longitudes and latitudes.

    They are if all are in the range of degrees and none is on the image, whose `extent` is
    (min x, max x, min y, max y).
    """
    left, right, bottom, top = extent
    envelopes = (geometry.GetEnvelope() for geometry in geometries if geometry is not None)
    return all(
        min(west + 180, 360 - east, south + 90, 90 - north) >= 0
        and (east < left or west > right or north < bottom or south > top)
        for west, east, south, north in envelopes
    )


def _match_fields(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """Return the indices of the names that match, by pattern; none unless every pattern does."""
    # A unit in brackets, as in "Easting (m)", is no part of the name.
    keys = [re.sub(r"[(\[].*|[\W_]", "", get_name_key(name)) for name in names]
    matches = [
        [index for index, key in enumerate(keys) if re.fullmatch(pattern, key)]
        for pattern in patterns
    ]
    return [index for indices in matches for index in indices] if all(matches) else []


def _create_point(x: float, y: float) -> ogr.Geometry | None:
    if not math.isfinite(x + y):
        return None
    point = ogr.Geometry(ogr.wkbPoint)
    point.AddPoint_2D(x, y)
    return point


def _parse_geometry(value: Any, location: str) -> ogr.Geometry | None:
    text = "" if value is None else str(value).strip()
    if text.casefold() in MISSING_VALUE_TOKENS:
        return None
    parse = ogr.CreateGeometryFromJson if text.startswith("{") else ogr.CreateGeometryFromWkt
    with suppress(RuntimeError):
        if (geometry := parse(text)) is not None:
            return None if geometry.IsEmpty() else geometry
    raise ThematicaError(f"{location}: '{text[:60]}' is not a WKT or GeoJSON geometry.")
