"""Converting between QGIS's features and the engine's `FeatureTable`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from osgeo import ogr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType, Qt, QTime

from ....core.vector.feature_table import FeatureTable, Field
from ....core.vector.table_layout import convert_columns
from ..fields import to_json_value

_Type, _ISO_FORMAT = QMetaType.Type, Qt.DateFormat.ISODateWithMs
# Qt's type and element type, by OGR's type and subtype.
_QT_TYPES = {
    (ogr.OFTInteger, ogr.OFSTNone): (_Type.Int, _Type.UnknownType),
    (ogr.OFTInteger, ogr.OFSTBoolean): (_Type.Bool, _Type.UnknownType),
    (ogr.OFTInteger64, ogr.OFSTNone): (_Type.LongLong, _Type.UnknownType),
    (ogr.OFTReal, ogr.OFSTNone): (_Type.Double, _Type.UnknownType),
    (ogr.OFTString, ogr.OFSTNone): (_Type.QString, _Type.UnknownType),
    (ogr.OFTString, ogr.OFSTJSON): (_Type.QVariantMap, _Type.QString),
    (ogr.OFTDate, ogr.OFSTNone): (_Type.QDate, _Type.UnknownType),
    (ogr.OFTTime, ogr.OFSTNone): (_Type.QTime, _Type.UnknownType),
    (ogr.OFTDateTime, ogr.OFSTNone): (_Type.QDateTime, _Type.UnknownType),
    (ogr.OFTBinary, ogr.OFSTNone): (_Type.QByteArray, _Type.UnknownType),
    (ogr.OFTStringList, ogr.OFSTNone): (_Type.QStringList, _Type.QString),
    (ogr.OFTIntegerList, ogr.OFSTNone): (_Type.QVariantList, _Type.Int),
    (ogr.OFTInteger64List, ogr.OFSTNone): (_Type.QVariantList, _Type.LongLong),
    (ogr.OFTRealList, ogr.OFSTNone): (_Type.QVariantList, _Type.Double),
}
_QT_VALUE_PARSERS: dict[int, Callable[[Any], Any]] = {
    ogr.OFTDate: lambda text: QDate.fromString(text, Qt.DateFormat.ISODate),
    ogr.OFTTime: lambda text: QTime.fromString(text, _ISO_FORMAT),
    ogr.OFTDateTime: lambda text: QDateTime.fromString(text, _ISO_FORMAT),
    ogr.OFTBinary: QByteArray,
}


def read_feature_table(
    fields: QgsFields,
    geometry_type: Qgis.WkbType,
    crs: QgsCoordinateReferenceSystem,
    *,
    features: Iterable[QgsFeature],
    class_field: str = "",
) -> FeatureTable:
    """Copy every attribute and geometry of `features`."""
    rows = [
        (list(map(_to_python_value, feature.attributes())), feature.geometry().asWkb().data())
        for feature in features
    ]
    ogr_type = ogr.GT_SetModifier(
        int(QgsWkbTypes.flatType(geometry_type)),
        QgsWkbTypes.hasZ(geometry_type),
        QgsWkbTypes.hasM(geometry_type),
    )
    wkt = crs.toWkt(Qgis.CrsWktVariant.PreferredGdal)
    table_fields = list(map(_describe_field, fields.toList()))
    return FeatureTable(table_fields, rows, ogr_type, wkt, class_field, is_copy=True)


def build_schema(
    table: FeatureTable,
) -> tuple[QgsFields, Qgis.WkbType, QgsCoordinateReferenceSystem]:
    """Return the fields, geometry type and CRS of a sink for `table`."""
    fields = QgsFields()
    for field in table.fields:
        qt_type, element_type = _QT_TYPES[field.field_type, field.subtype]
        length = max(field.width - (field.precision > 0), 0)
        qgis_field = QgsField(
            field.name, qt_type, "", length, field.precision, field.comment, element_type
        )
        qgis_field.setAlias(field.alias)
        fields.append(qgis_field)
    geometry_type = QgsWkbTypes.zmType(
        Qgis.WkbType(ogr.GT_Flatten(table.geometry_type)),
        bool(ogr.GT_HasZ(table.geometry_type)),
        bool(ogr.GT_HasM(table.geometry_type)),
    )
    return fields, geometry_type, QgsCoordinateReferenceSystem.fromWkt(table.crs)


def iter_features(table: FeatureTable, fields: QgsFields) -> Iterator[QgsFeature]:
    """Yield each row of `table`. A sink copies what it keeps, so one feature is reused."""
    parsers = {
        index: _QT_VALUE_PARSERS[field.field_type]
        for index, field in enumerate(table.fields)
        if field.field_type in _QT_VALUE_PARSERS
    }
    feature, has_geometry = QgsFeature(fields), table.geometry_type != ogr.wkbNone
    for values, wkb in convert_columns(table.rows, parsers):
        if has_geometry:
            geometry = QgsGeometry()
            if wkb:
                geometry.fromWkb(wkb)
            feature.setGeometry(geometry)
        feature.setAttributes(values)
        yield feature


def _describe_field(field: QgsField) -> Field:
    ogr_types = (
        ogr_type
        for ogr_type, (qt_type, element_type) in _QT_TYPES.items()
        if qt_type == field.type()
        and (qt_type != _Type.QVariantList or element_type == field.subType())
    )
    default_type = ogr.OFTInteger64 if field.isNumeric() else ogr.OFTString
    default_subtype = ogr.OFSTJSON if field.type() == _Type.QVariantList else ogr.OFSTNone
    field_type, subtype = next(ogr_types, (default_type, default_subtype))
    precision = max(field.precision(), 0)
    # OGR's width counts the decimal separator, and QGIS's length does not.
    width = field.length() + (precision > 0) if field.length() > 0 else 0
    return Field(
        field.name(), field_type, subtype, width, precision, field.alias(), field.comment()
    )


def _to_python_value(value: Any) -> Any:
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (QDate, QTime, QDateTime)):
        return value.toString(_ISO_FORMAT) or None
    if isinstance(value, QByteArray):
        return None if value.isNull() else value.data()
    if isinstance(value, dict):
        return {key: _to_python_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_to_python_value, value))
    return to_json_value(value)
