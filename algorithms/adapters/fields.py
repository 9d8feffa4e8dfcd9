"""Convert QGIS's fields and attribute values to plain Python ones."""

from __future__ import annotations

import json
from typing import Any

from qgis.core import QgsField
from qgis.PyQt.QtCore import QByteArray, QDateTime, QMetaType, Qt, QTime, QVariant

from ...core.vector.feature_source import FieldInfo
from ...core.vector.formulas import strip_formula_escape


def describe_field(field: QgsField, *, is_key: bool) -> FieldInfo:
    """Return the field as the input rules see it."""
    is_integer = field.isNumeric() or field.type() == QMetaType.Type.Bool
    column_type = (
        "float" if field.type() == QMetaType.Type.Double else "int" if is_integer else "str"
    )
    return FieldInfo(field.name(), column_type, field.isNumeric(), is_key, field.alias())


def to_json_value(value: Any) -> Any:
    """Return an attribute as JSON can hold it: NULL as ``None``, and a date as text."""
    if isinstance(value, QVariant):
        value = None if value.isNull() else value.value()
    if value is None or isinstance(value, (str, int, float)):
        return value
    return value.toString("yyyy-MM-dd") if hasattr(value, "daysTo") else str(value)


def to_sqlite_value(value: Any) -> Any:
    """Return an attribute for SQLite. Times, lists and maps become a GeoPackage's text for them."""
    if isinstance(value, (QDateTime, QTime)):
        return value.toString(Qt.DateFormat.ISODateWithMs).replace(".000", "") or None
    if isinstance(value, QByteArray):
        return value.toHex().data().decode()
    if isinstance(value, (dict, list)):
        return json.dumps(value, ensure_ascii=False, default=to_sqlite_value)
    return strip_formula_escape(to_json_value(value))
