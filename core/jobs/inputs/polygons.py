"""A layer of polygons as a job's `Layer`, with every attribute and geometry."""

from __future__ import annotations

from typing import Any

from ... import limits
from ...errors import ThematicaError
from ...outputs.staging import Staging
from ...vector.feature_source import UNKNOWN_GEOMETRY, check_feature_count
from ...vector.layer import copy_rows, find_geopackage_table
from ...vector.sources import LayerRequest
from .reader import Input, InputReader, OpenVector

# A scratch file for an output that the caller must write. Rows pass faster in SQLite than as text.
SPOOL_INPUT = {"SPOOL": Input(lambda staging: str(staging.allocate_scratch_path(".sqlite")))}
_POLYGON_TYPE_PREFIXES = (
    *("Polygon", "MultiPolygon", "CurvePolygon", "MultiSurface", "PolyhedralSurface", "Triangle"),
    *("TIN", "GeometryCollection", UNKNOWN_GEOMETRY),
)


def open_polygons(reader: InputReader, name: str, class_fields: tuple[str, ...] = ()) -> OpenVector:
    """Open a parameter, preferring a file's layer of polygons with any of `class_fields`."""
    return reader.open_vector(LayerRequest(name, class_fields, "polygons"))


def build_object_input(reader: InputReader, name: str) -> Input:
    """Return a parameter's polygons, up to the limit on objects."""
    return build_polygon_input(open_polygons(reader, name), limits.MAX_OBJECTS)


def build_polygon_input(vector: OpenVector, max_features: int) -> Input:
    """Return the fields of a `Layer`. A plain GeoPackage table is read in place, without a copy."""
    source = vector.source
    if not source.geometry_type.startswith(_POLYGON_TYPE_PREFIXES):
        raise ThematicaError(f"{source.parameter}: '{source.name}' must be polygons.")
    check_feature_count(source, max_features)
    # The output gets a new key. Any other field called fid is the user's, and is renamed.
    is_database = source.driver in ("GPKG", "SQLite")
    fields = {
        index: field
        for index, field in enumerate(source.fields)
        if not (is_database and field.is_key and field.name.lower() == "fid")
    }
    columns = {field.name: field.column_type for field in fields.values()}
    entry = {
        "name": source.name,
        "columns": columns,
        "crs": source.crs,
        "geometry": "auto" if source.geometry_type == UNKNOWN_GEOMETRY else source.geometry_type,
    }
    stored_table = source.get_stored_table()
    location = find_geopackage_table(*stored_table, list(columns)) if stored_table else None

    def load_layer(staging: Staging) -> dict[str, Any]:
        if location:
            return entry | location | {"count": source.feature_count}
        path = staging.allocate_scratch_path(".sqlite")
        table = copy_rows(path, columns.values(), source.read_records(list(fields)), source.name)
        if not table["count"]:
            raise ThematicaError(
                f"'{source.name}' has no features; check its filter and selection."
            )
        return entry | table

    return Input(load_layer, vector.files)
