"""Writing a table as a vector file or a SQLite table, laid out as QGIS would write it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from osgeo import _ogr, gdal, ogr, osr

from ..errors import ThematicaError
from ..feedback import Feedback
from ..gdal_errors import collect_gdal_errors, disable_gdal_exceptions
from ..tables import Table
from .feature_table import LIST_FIELD_TYPES, FeatureTable, Field
from .integrity import is_table_complete
from .table_layout import convert_columns, fit_table

TABLE_SUFFIXES = (".gpkg", ".csv", ".xlsx", ".ods", ".geojson")
LAYER_SUFFIXES = (*TABLE_SUFFIXES, ".shp", ".fgb")

_SHAPEFILE_DRIVER = "ESRI Shapefile"
_DRIVERS = {
    ".gpkg": "GPKG",
    ".csv": "CSV",
    ".xlsx": "XLSX",
    ".ods": "ODS",
    ".geojson": "GeoJSON",
    ".shp": _SHAPEFILE_DRIVER,
    ".fgb": "FlatGeobuf",
}
_LAYER_OPTIONS = {"GeoJSON": ["COORDINATE_PRECISION=15"], _SHAPEFILE_DRIVER: ["ENCODING=UTF-8"]}
# The .csvt file marks the geometry column and keeps the fields' types. GDAL adds a .prj to it.
_CSV_GEOMETRY_OPTIONS = ["GEOMETRY=AS_WKT", "CREATE_CSVT=YES"]
# The width of a field that declares none, or a greater one.
_MAX_INTEGER_WIDTHS = {ogr.OFTInteger: 10, ogr.OFTInteger64: 20}
_MAX_SHAPEFILE_TEXT_WIDTH = 255
_FORMAT_LIMIT_PATTERN = re.compile("not supported|Can't create fields of type")
# PROJ's confidence in an equivalent CRS whose name differs.
_MIN_CRS_CONFIDENCE = 70
_ROWS_PER_CANCEL_CHECK = 256
# The functions under `ogr.Feature`'s methods, whose Python wrappers would double a table's time.
# Each takes a feature, a field index and a value. Dates and times are set as strings.
_FIELD_SETTERS: dict[int, Callable[[ogr.Feature, int, Any], None]] = {
    ogr.OFTInteger: _ogr.Feature_SetFieldInteger64,
    ogr.OFTInteger64: _ogr.Feature_SetFieldInteger64,
    # OGR takes a list of one for a number. Its overloaded SetField is several times slower.
    ogr.OFTReal: _ogr.Feature_SetFieldDoubleList,
    ogr.OFTBinary: _ogr.Feature_SetFieldBinaryFromHexString,
    ogr.OFTStringList: _ogr.Feature_SetFieldStringList,
    ogr.OFTIntegerList: _ogr.Feature_SetFieldIntegerList,
    ogr.OFTInteger64List: _ogr.Feature_SetFieldInteger64List,
    ogr.OFTRealList: _ogr.Feature_SetFieldDoubleList,
}


def write_table(
    table: Table | FeatureTable,
    path: Path,
    feedback: Feedback | None = None,
    *,
    table_name: str = "",
    check_canceled: Callable[[], None] | None = None,
) -> None:
    """Write `table` in place, whether or not the caller has enabled GDAL's exceptions.

    Args:
        path: A new file that ends in one of `LAYER_SUFFIXES`, or with `table_name` a SQLite file.
        table_name: The table to add to the database at `path`, or to replace in it.
        check_canceled: Called between rows. It raises to stop the write.

    Raises:
        ThematicaError: The format cannot hold the table, or the file is incomplete.
    """
    suffix, row_count = path.suffix.lower(), 0
    with disable_gdal_exceptions(), _disable_shapefile_recoding(), collect_gdal_errors() as errors:
        if isinstance(table, Table):
            table = FeatureTable.from_table(table)
        table = fit_table(table, "" if table_name else suffix, feedback or Feedback())
        writer = _LayerWriter()
        try:
            writer.create_layer(table, path, table_name)
            row_count = writer.write_rows(check_canceled)
        except RuntimeError as error:
            errors.append(str(error))
        finally:
            # A traceback would keep the file open.
            writer.close()
    # Several drivers write only as they close, and report no failure then.
    if errors or not (table_name or is_table_complete(path, row_count)):
        raise build_write_error(path.name, next(iter(errors), ""))


def build_write_error(name: str, error: str) -> ThematicaError:
    """Return the user's error for GDAL's or SQLite's message `error` about the output `name`."""
    # GDAL quotes whole SQL scripts before it gives the cause.
    cause = re.split(r"\)(?: failed)?: ", error)[-1].strip("(). \n")
    if _FORMAT_LIMIT_PATTERN.search(cause):
        return ThematicaError(
            f"'{name}' cannot hold this layer ({cause}); save it as a .gpkg file."
        )
    return ThematicaError(
        f"'{name}' could not be written (is the disk full?){': ' * bool(cause)}{cause}."
    )


class _LayerWriter:
    """An open OGR layer. A method raises `RuntimeError` if a GDAL call fails."""

    _dataset: Any = None
    _layer: Any = None

    def create_layer(self, table: FeatureTable, path: Path, table_name: str) -> None:
        driver_name = _DRIVERS.get(path.suffix.lower(), "SQLite")
        driver = _require_result(gdal.GetDriverByName(driver_name))
        if table_name and path.exists():
            self._dataset = _require_result(gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_UPDATE))
            self._delete_layer(table_name)
        else:
            self._dataset = _require_result(driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown))
        has_geometry = table.geometry_type != ogr.wkbNone
        options = _LAYER_OPTIONS.get(driver_name, [])
        if driver_name == "CSV" and has_geometry:
            options = _CSV_GEOMETRY_OPTIONS
        self._layer = _require_result(
            self._dataset.CreateLayer(
                # QGIS ends a layer's name at the first dot.
                table_name or path.name.partition(".")[0],
                _identify_crs(table.crs),
                table.geometry_type,
                options,
            )
        )
        # As QGIS writes them, a file's features have an empty geometry instead of none.
        is_typed = table.geometry_type not in (ogr.wkbNone, ogr.wkbUnknown)
        self._default_geometry = (
            ogr.Geometry(table.geometry_type) if is_typed and not table_name else None
        )
        self._table = _adapt_fields(table, driver)
        for field in self._table.fields:
            _check_status(self._layer.CreateField(_create_field_definition(field)))

    def write_rows(self, check_canceled: Callable[[], None] | None) -> int:
        """Write every row, and return their number."""
        layer, table, row_count = self._layer, self._table, 0
        # The layer copies what it keeps, so one feature serves every row.
        feature = ogr.Feature(layer.GetLayerDefn())
        setters = [
            _FIELD_SETTERS.get(field.field_type, _ogr.Feature_SetFieldString)
            for field in table.fields
        ]
        is_real = [field.field_type == ogr.OFTReal for field in table.fields]
        has_geometry = table.geometry_type != ogr.wkbNone
        uses_transaction = self._dataset.TestCapability(ogr.ODsCTransactions)
        if uses_transaction:
            _check_status(layer.StartTransaction())
        for values, wkb in table.rows:
            if check_canceled and not row_count % _ROWS_PER_CANCEL_CHECK:
                check_canceled()
            for index, value in enumerate(values):
                if value is None:
                    feature.SetFieldNull(index)
                    continue
                try:
                    setters[index](feature, index, (value,) if is_real[index] else value)
                except (TypeError, RuntimeError, SystemError):
                    # The value has another type than its field, and OGR converts it.
                    feature.SetField(index, value)
            if has_geometry and wkb:
                _ogr.Feature_SetGeometryDirectly(feature, _ogr.CreateGeometryFromWkb(wkb))
            elif has_geometry:
                feature.SetGeometry(self._default_geometry)
            feature.SetFID(ogr.NullFID)
            _check_status(layer.CreateFeature(feature))
            row_count += 1
        if uses_transaction:
            _check_status(layer.CommitTransaction())
        return row_count

    def close(self) -> None:
        self._layer = self._dataset = None

    def _delete_layer(self, table_name: str) -> None:
        if (layer := self._dataset.GetLayerByName(table_name)) is not None:
            layers = map(self._dataset.GetLayerByIndex, range(self._dataset.GetLayerCount()))
            index = [candidate.GetName() for candidate in layers].index(layer.GetName())
            _check_status(self._dataset.DeleteLayer(index))


@contextmanager
def _disable_shapefile_recoding() -> Iterator[None]:
    """Override SHAPE_ENCODING in this thread, since it would contradict the .cpg file."""
    original_value = gdal.GetThreadLocalConfigOption("SHAPE_ENCODING")
    gdal.SetThreadLocalConfigOption("SHAPE_ENCODING", "")
    try:
        yield
    finally:
        gdal.SetThreadLocalConfigOption("SHAPE_ENCODING", original_value)


def _require_result(result: Any) -> Any:
    if result is None:
        raise RuntimeError(gdal.GetLastErrorMsg())
    return result


def _check_status(status: int) -> None:
    if status != ogr.OGRERR_NONE:
        raise RuntimeError(gdal.GetLastErrorMsg())


def _identify_crs(wkt: str) -> osr.SpatialReference | None:
    """Return the CRS, with its authority code if it has one, since GeoJSON stores nothing else."""
    crs = osr.SpatialReference()
    if not wkt or crs.ImportFromWkt(wkt) != ogr.OGRERR_NONE:
        return None
    # A CRS that PROJ cannot look up is written as it is.
    with suppress(RuntimeError), collect_gdal_errors():
        crs = _look_up_crs(crs) or crs
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


def _look_up_crs(crs: osr.SpatialReference) -> osr.SpatialReference | None:
    """Return the definition in PROJ's database that QGIS would identify `crs` with, if any."""
    if code := crs.GetAuthorityCode(None):
        match = osr.SpatialReference()
        is_epsg = crs.GetAuthorityName(None) == "EPSG" and code.isdigit()
        is_found = is_epsg and match.ImportFromEPSG(int(code)) == ogr.OGRERR_NONE
        return match if is_found and match.IsSame(crs) else None
    # A CRS with its own datum shift keeps its definition.
    matches = [] if crs.HasTOWGS84() else crs.FindMatches()
    match, confidence = max(
        matches,
        key=lambda pair: (pair[1], pair[0].GetAuthorityName(None) == "EPSG"),
        default=(None, 0),
    )
    return match if confidence >= _MIN_CRS_CONFIDENCE else None


def _adapt_fields(table: FeatureTable, driver: gdal.Driver) -> FeatureTable:
    """Return `table` with the field types and widths of `driver`, and values that OGR can set."""
    supported_types = driver.GetMetadataItem(gdal.DMD_CREATIONFIELDDATATYPES).split()
    is_shapefile = driver.ShortName == _SHAPEFILE_DRIVER
    fields, converters = [], dict[int, Callable[[Any], Any]]()
    for index, field in enumerate(table.fields):
        field_type = field.field_type
        is_supported = ogr.GetFieldTypeName(field_type) in supported_types
        if field_type in LIST_FIELD_TYPES and driver.ShortName == "GPKG":
            field = replace(field, field_type=ogr.OFTString, subtype=ogr.OFSTJSON, width=0)
        elif field_type in LIST_FIELD_TYPES and not is_supported:
            field = replace(field, field_type=ogr.OFTString, width=_MAX_SHAPEFILE_TEXT_WIDTH)
            converters[index] = _join_items
        elif field_type == ogr.OFTTime and is_shapefile:
            field = replace(field, field_type=ogr.OFTString, width=12)
            converters[index] = str
        elif field_type == ogr.OFTDateTime and is_shapefile:
            field = replace(field, field_type=ogr.OFTString, width=24)
            converters[index] = _format_shapefile_datetime
        elif field_type == ogr.OFTString and is_shapefile:
            field = _limit_width(field, _MAX_SHAPEFILE_TEXT_WIDTH)
        elif field_type == ogr.OFTBinary:
            converters[index] = bytes.hex
        elif field.subtype == ogr.OFSTBoolean:
            field = replace(field, width=1)
        elif field_type in _MAX_INTEGER_WIDTHS:
            field = _limit_width(field, _MAX_INTEGER_WIDTHS[field_type])
        if field.subtype == ogr.OFSTJSON:
            converters[index] = _format_compact_json
        fields.append(field)
    return replace(table, fields=fields, rows=convert_columns(table.rows, converters))


def _limit_width(field: Field, max_width: int) -> Field:
    return field if 0 < field.width <= max_width else replace(field, width=max_width)


def _join_items(items: list[Any]) -> str:
    return ",".join(map(str, items))


def _format_shapefile_datetime(iso_text: str) -> str:
    """Return the date and time, to the millisecond and without the time zone."""
    return iso_text[:23].replace("-", "/").replace("T", " ")


def _format_compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _create_field_definition(field: Field) -> ogr.FieldDefn:
    definition = ogr.FieldDefn(field.name, field.field_type)
    definition.SetSubType(field.subtype)
    definition.SetWidth(field.width)
    definition.SetPrecision(field.precision)
    definition.SetAlternativeName(field.alias)
    # Comments need GDAL 3.7.
    if hasattr(definition, "SetComment"):
        definition.SetComment(field.comment)
    return definition
