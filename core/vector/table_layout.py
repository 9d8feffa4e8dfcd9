"""Fitting a table to an output's format, so that it keeps every value and geometry."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from osgeo import ogr

from ..errors import ThematicaError
from ..feedback import Feedback
from .feature_table import FeatureTable, Field, Row
from .field_names import deduplicate_names, describe_renames
from .formulas import escape_formula, strip_formula_escape
from .wkt import format_wkt

_WORKBOOK_SUFFIXES = (".xlsx", ".ods")
# An empty suffix is a temporary layer or a database table, which is often saved as a GeoPackage.
_GEOPACKAGE_SUFFIXES = (".gpkg", "")
_GEOMETRY_COLUMNS = {".gpkg": "geom", "": "geom", ".csv": "WKT", ".xlsx": "WKT", ".ods": "WKT"}
_SHAPEFILE_TEXT_BYTES = 254
# Thematica's own text, which can be derived again, and whose truncation its readers detect.
_DERIVED_FIELDS = ("borders", "reason", "recipes")


def fit_table(table: FeatureTable, suffix: str, feedback: Feedback) -> FeatureTable:
    """Return `table` as a format can hold it, and log the fields that are renamed.

    Args:
        suffix: The file's lower-case extension; empty for a temporary layer or a database table.
    """
    if table.geometry_type == ogr.wkbUnknown and suffix in ("", ".shp") and not table.is_copy:
        raise ThematicaError("The output mixes points, lines or polygons; save it as a .gpkg file.")
    if table.has_coordinate_fields and suffix in (".csv", *_WORKBOOK_SUFFIXES):
        table = replace(table, geometry_type=ogr.wkbNone)
    table = _rename_clashing_fields(table, suffix, feedback)
    fields, rows = list(table.fields), table.rows
    if suffix in (".csv", ".ods"):
        escape = _escape_copied_text if table.is_copy else escape_formula
        text_indices = (index for index, field in enumerate(fields) if _is_text(field))
        rows = convert_columns(rows, dict.fromkeys(text_indices, escape))
    for index, field in enumerate(fields):
        if field.subtype == ogr.OFSTJSON and suffix not in _GEOPACKAGE_SUFFIXES:
            field = fields[index] = Field(field.name)
            rows = convert_columns(rows, {index: _encode_json})
        if suffix == ".shp" and _is_text(field) and field.name not in _DERIVED_FIELDS:
            rows = convert_columns(rows, {index: partial(_check_text_length, field.name)})
    if table.geometry_type != ogr.wkbNone and suffix in _WORKBOOK_SUFFIXES:
        rows = (([*values, format_wkt(wkb) if wkb else None], b"") for values, wkb in rows)
        return replace(table, fields=[*fields, Field("WKT")], rows=rows, geometry_type=ogr.wkbNone)
    return replace(table, fields=fields, rows=rows)


def convert_columns(
    rows: Iterable[Row], converters: Mapping[int, Callable[[Any], Any]]
) -> Iterable[Row]:
    """Return `rows` with each of `converters` applied to the non-null values at its index."""

    def iter_converted_rows() -> Iterator[Row]:
        for original_values, wkb in rows:
            values = list(original_values)
            for index, convert in converters.items():
                if values[index] is not None:
                    values[index] = convert(values[index])
            yield values, wkb

    return iter_converted_rows() if converters else rows


def _rename_clashing_fields(table: FeatureTable, suffix: str, feedback: Feedback) -> FeatureTable:
    names, rows = [field.name for field in table.fields], table.rows
    reserved_names = [_GEOMETRY_COLUMNS.get(suffix, "")] * (table.geometry_type != ogr.wkbNone)
    lower_names = [name.lower() for name in names]
    if suffix in _GEOPACKAGE_SUFFIXES and "fid" in lower_names:
        # A GeoPackage takes this field for its key, which needs distinct integers.
        rows, key_index = list(rows), (names if "fid" in names else lower_names).index("fid")
        keys = [values[key_index] for values, _ in rows]
        is_key = all(type(key) is int and key >= 0 for key in keys) and len({*keys}) == len(keys)
        reserved_names += ["fid"] * (not is_key)
    unique_names = deduplicate_names(
        names, reserved_names=reserved_names, preferred_name=table.class_field
    )
    if message := describe_renames(names, unique_names):
        feedback.log_info(message)
    pairs = zip(table.fields, unique_names, strict=True)
    return replace(table, fields=[replace(field, name=name) for field, name in pairs], rows=rows)


def _is_text(field: Field) -> bool:
    return bool(field.field_type == ogr.OFTString)


def _escape_copied_text(value: Any) -> Any:
    return escape_formula(strip_formula_escape(value))


def _encode_json(value: Any) -> Any:
    if isinstance(value, (dict, list)):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return value


def _check_text_length(field_name: str, value: Any) -> Any:
    if isinstance(value, str) and len(value.encode()) > _SHAPEFILE_TEXT_BYTES:
        raise ThematicaError(
            f"Field '{field_name}' has a value of {len(value.encode()):,} bytes, and a shapefile "
            f"holds {_SHAPEFILE_TEXT_BYTES}; save the output as a .gpkg file."
        )
    return value
