"""The fields, values and geometries of an output layer, whatever its destination."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from osgeo import ogr, osr

from ..tables import Table
from .geometry_types import (
    convert_wkb,
    find_common_type,
    get_geometry_family,
    get_multipart_type,
    get_wkb_type,
    is_multipart_type,
    parse_geometry_type,
)
from .geopackage import OGR_FIELD_TYPES

LIST_FIELD_TYPES = (ogr.OFTStringList, ogr.OFTIntegerList, ogr.OFTInteger64List, ogr.OFTRealList)
_WKB_POINT = struct.Struct("<BIdd")
# OGR's time zone flag is 100 plus the offset from UTC in quarters of an hour.
_UTC_FLAG = 100

# A feature's values, and its geometry as WKB, which is empty if it has none.
Row = tuple[list[Any], bytes]


@dataclass(frozen=True)
class Field:
    """An attribute column.

    Attributes:
        field_type: An `ogr.OFT*` constant. Dates and times are ISO 8601 strings in a row.
        subtype: `ogr.OFSTNone`, `ogr.OFSTBoolean`, or `ogr.OFSTJSON` for parsed JSON values.
        width: Maximum number of characters, with any sign and decimal separator; 0 for no limit.
    """

    name: str
    field_type: int = ogr.OFTString
    subtype: int = ogr.OFSTNone
    width: int = 0
    precision: int = 0
    alias: str = ""
    comment: str = ""

    @classmethod
    def from_ogr(cls, definition: ogr.FieldDefn) -> Field:
        """Describe an OGR field. As in QGIS, 16- and 32-bit subtypes are widened."""
        subtype = definition.GetSubType()
        return cls(
            definition.GetName(),
            definition.GetType(),
            subtype if subtype in (ogr.OFSTBoolean, ogr.OFSTJSON) else ogr.OFSTNone,
            definition.GetWidth(),
            definition.GetPrecision(),
            definition.GetAlternativeName(),
            # Comments need GDAL 3.7.
            definition.GetComment() if hasattr(definition, "GetComment") else "",
        )


@dataclass(frozen=True)
class FeatureTable:
    """A layer to write. `None` in a row is NULL.

    Attributes:
        geometry_type: An `ogr.wkb*` constant; `ogr.wkbNone` for a table without geometry.
        crs: WKT, or an empty string if the CRS is unknown.
        class_field: The field that keeps its name if several clash.
        has_coordinate_fields: Whether the fields `x` and `y` repeat each point's coordinates.
        is_copy: Whether the features are the user's, whose text may already be formula-escaped.
    """

    fields: list[Field]
    rows: Iterable[Row]
    geometry_type: int = ogr.wkbNone
    crs: str = ""
    class_field: str = ""
    has_coordinate_fields: bool = False
    is_copy: bool = False

    @classmethod
    def from_table(cls, table: Table) -> FeatureTable:
        """Convert a job's table. With the geometry type ``auto``, its rows are read twice."""
        fields = [Field(name, OGR_FIELD_TYPES[kind]) for name, kind in table.columns.items()]
        if table.crs is None and not table.geometry:
            return cls(fields, ((row, b"") for row in table.rows))
        crs = table.crs or ""
        if not table.geometry:
            return cls(fields, _iter_points(table), ogr.wkbPoint, crs, has_coordinate_fields=True)
        rows = table.rows
        if table.geometry == "auto":
            rows = list(rows) if isinstance(rows, Iterator) else rows
            geometry_type = find_common_type(
                get_wkb_type(bytes.fromhex(row[-1])) for row in rows if row[-1]
            )
        else:
            geometry_type = parse_geometry_type(table.geometry)
        converted_rows = (
            (row[:-1], convert_wkb(bytes.fromhex(row[-1] or ""), geometry_type)) for row in rows
        )
        return cls(fields, converted_rows, geometry_type, crs)

    @classmethod
    def from_ogr(
        cls,
        definition: ogr.FeatureDefn,
        geometry_type: int,
        spatial_reference: osr.SpatialReference | None,
        fid_column: str,
        *,
        features: Iterable[ogr.Feature],
        class_field: str = "",
    ) -> FeatureTable:
        """Copy OGR features. As in QGIS, a named `fid_column` becomes the first field."""
        field_indices = range(definition.GetFieldCount())
        fields = [Field.from_ogr(definition.GetFieldDefn(index)) for index in field_indices]
        has_key = bool(fid_column) and definition.GetFieldIndex(fid_column) < 0
        rows = []
        for feature in features:
            values = [read_field_value(feature, index, field) for index, field in enumerate(fields)]
            geometry = feature.GetGeometryRef()
            wkb = b"" if geometry is None else bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))
            rows.append(([feature.GetFID()] * has_key + values, wkb))
        fields = [Field(fid_column, ogr.OFTInteger64)] * has_key + fields
        crs = spatial_reference.ExportToWkt(["FORMAT=WKT2"]) if spatial_reference else ""
        return cls(fields, rows, geometry_type, crs, class_field, is_copy=True)

    def select_rows(self, selection: Iterable[Sequence[Any]]) -> FeatureTable:
        """Return some of the rows, with a geometry type that holds them all.

        Args:
            selection: Pairs of a row index and a replacement geometry as hexadecimal WKB, which
                is empty to keep the row's own.
        """
        source_rows, pairs = list(self.rows), list(selection)
        # A KML or GeoJSON layer declares the type of its first feature, whatever the others are.
        actual_types = {get_wkb_type(wkb) for _, wkb in source_rows if wkb}
        rows = [
            (source_rows[index][0], bytes.fromhex(hex_wkb) if hex_wkb else source_rows[index][1])
            for index, hex_wkb in pairs
        ]
        geometry_type = self.geometry_type
        if len(set(map(get_geometry_family, actual_types))) > 1:
            geometry_type = ogr.wkbUnknown
        elif any(hex_wkb for _, hex_wkb in pairs) or any(map(is_multipart_type, actual_types)):
            geometry_type = get_multipart_type(geometry_type)
            rows = [(values, convert_wkb(wkb, geometry_type)) for values, wkb in rows]
        return replace(self, rows=rows, geometry_type=geometry_type)


def _iter_points(table: Table) -> Iterator[Row]:
    x_index, y_index = (list(table.columns).index(axis) for axis in "xy")
    for row in table.rows:
        yield row, _WKB_POINT.pack(ogr.wkbNDR, ogr.wkbPoint, row[x_index], row[y_index])


def read_field_value(feature: ogr.Feature, index: int, field: Field) -> Any:
    """Return the value of `field`, at `index` in `feature`, as a `FeatureTable` holds it."""
    if not feature.IsFieldSetAndNotNull(index):
        return None
    if field.field_type in (ogr.OFTDate, ogr.OFTTime, ogr.OFTDateTime):
        return _format_iso_8601(field.field_type, *feature.GetFieldAsDateTime(index))
    if field.field_type == ogr.OFTBinary:
        return bytes(feature.GetFieldAsBinary(index))
    value = feature.GetField(index)
    if isinstance(value, str):
        # Text that is not UTF-8 reads as QGIS shows it.
        value = value.encode(errors="surrogateescape").decode(errors="replace")
        if field.subtype == ogr.OFSTJSON:
            with suppress(ValueError):
                return json.loads(value)
    return value


def _format_iso_8601(field_type: int, *components: Any) -> str:
    year, month, day, hour, minute, second, zone_flag = components
    date, time = f"{year:04}-{month:02}-{day:02}", f"{hour:02}:{minute:02}:{second:06.3f}"
    if field_type != ogr.OFTDateTime:
        return date if field_type == ogr.OFTDate else time
    if zone_flag <= 1:
        return f"{date}T{time}"
    hours, minutes = divmod(15 * abs(zone_flag - _UTC_FLAG), 60)
    return f"{date}T{time}{'-' if zone_flag < _UTC_FLAG else '+'}{hours:02}:{minutes:02}"
