"""A `FeatureSource` on plain OGR, which presents a file as QGIS's OGR provider does."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any
from xml.etree.ElementTree import Element  # nosec B405

from osgeo import gdal, ogr, osr

from ..errors import ThematicaError
from ..feedback import Feedback
from ..gdal_errors import collect_gdal_errors
from . import saved_styles
from .csv_quotes import find_csv_path, validate_csv_quotes
from .feature_source import (
    NO_GEOMETRY,
    UNKNOWN_GEOMETRY,
    ClassStyle,
    FieldInfo,
    Row,
    SpatialFrame,
    StoredTable,
    UnreadableVectorError,
    find_field,
    format_category_key,
    iter_checked_features,
)
from .feature_table import FeatureTable, Field, read_field_value
from .formulas import strip_formula_escape
from .geometry_types import (
    convert_wkb,
    get_geometry_family,
    get_multipart_type,
    get_wkb_type,
    is_multipart_type,
)
from .geopackage import build_geometry_header
from .headers import list_field_names
from .sources import LayerRequest, VectorSource, resolve_source

_GEOMETRY_NAMES = {
    getattr(ogr, f"wkb{name}"): name
    for name in (
        *("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"),
        *("GeometryCollection", "CircularString", "CompoundCurve", "CurvePolygon", "MultiCurve"),
        *("MultiSurface", "PolyhedralSurface", "TIN", "Triangle"),
    )
}
_INTEGER_TYPES = (ogr.OFTInteger, ogr.OFTInteger64)
_URI_KEYS = ("layername", "layerid", "subset", "geometrytype", "uniquegeometrytype")


class OgrFrame:
    """A `SpatialFrame` from WKT (empty if unknown) and (min x, max x, min y, max y)."""

    def __init__(self, crs: str, extent: Sequence[float] = (0.0, 0.0, 0.0, 0.0)) -> None:
        self.crs = _create_spatial_reference(crs) if crs else None
        self.extent = extent

    @cached_property
    def _wgs84_transformation(self) -> osr.CoordinateTransformation | None:
        return _create_transformation(_create_spatial_reference("EPSG:4326"), self.crs)

    def reproject_from_wgs84(self, wkb: bytes) -> bytes:
        """Return the geometry in `crs`, or empty bytes if it cannot be transformed."""
        return _export_wkb(ogr.CreateGeometryFromWkb(wkb), self._wgs84_transformation)


class OgrFeatureSource:
    """A layer of a file, selected by a data source string as QGIS writes it.

    Args:
        uri: A path, optionally with ``|layername=``, ``|layerid=``, ``|geometrytype=``,
            ``|option:KEY=VALUE`` and, last, ``|subset=``.
        request: What the parameter needs, which selects among a file's layers.
        feedback: Receives a progress message for each batch, from which it may raise to cancel.

    Attributes:
        path: The file as `uri` names it.
        layer_name: The name of the layer in the file.
    """

    def __init__(
        self, uri: str | os.PathLike[str], request: LayerRequest, feedback: Feedback | None = None
    ) -> None:
        self.parameter, self._feedback = request.parameter, feedback or Feedback()
        self.path, self._selectors, open_options = _parse_uri(os.fspath(uri), self.parameter)
        source = self._resolve_source(request, open_options)
        self.name = source.title
        try:
            self._open_layer(source)
        except (RuntimeError, ValueError):
            raise UnreadableVectorError.from_source(self.parameter, uri) from None
        self.layer_name = self._layer.GetName()
        self.driver = self._dataset.GetDriver().ShortName
        # QGIS shows the feature id as a first field, unless a field already has its name.
        key_column = self._layer.GetFIDColumn()
        self._key_column = "" if key_column in list_field_names(self._layer) else key_column
        self._definitions = [None] * bool(self._key_column) + list(self._layer.schema)
        self.fields = [self._describe_field(definition) for definition in self._definitions]
        reference = self._layer.GetSpatialRef()
        is_undefined = reference is None or reference.GetName().startswith("Undefined ")
        self._crs = None if is_undefined else reference
        self.crs = self._crs.ExportToWkt(["FORMAT=WKT2_2019"]) if self._crs else ""
        self._apply_subset()
        self._wkb_type = self._find_geometry_type()
        self.geometry_type = _format_geometry_type(self._wkb_type)
        # A damaged file is reported by the reading, which knows how far it got.
        self.feature_count = -1
        with collect_gdal_errors(), suppress(RuntimeError):
            self.feature_count = self._layer.GetFeatureCount()

    def get_bounds(self) -> tuple[float, float, float, float]:
        """Return (min x, max x, min y, max y) in `crs`, which are all 0 without any geometry."""
        with collect_gdal_errors(), suppress(RuntimeError):
            return self._layer.GetExtent(can_return_null=True) or (0, 0, 0, 0)
        return 0, 0, 0, 0

    def read_rows(
        self,
        field_indices: Sequence[int] | None = None,
        *,
        frame: SpatialFrame | None = None,
        include_geometry: bool = True,
    ) -> Iterator[Row]:
        """Yield the features, as `FeatureSource.read_rows` describes."""
        indices = range(len(self.fields)) if field_indices is None else field_indices
        getters = [self._create_getter(index, is_lossless=False) for index in indices]
        transformation = _create_transformation(self._crs, frame.crs if frame else None)
        is_multipart = is_multipart_type(self._wkb_type)
        for feature in self._iter_features():
            geometry = feature.GetGeometryRef() if include_geometry else None
            wkb = _export_wkb(geometry, transformation)
            if is_multipart and wkb:
                wkb = convert_wkb(wkb, get_multipart_type(get_wkb_type(wkb)))
            yield feature.GetFID(), wkb, [get_value(feature) for get_value in getters], feature

    def read_records(self, field_indices: Sequence[int]) -> Iterator[list[Any]]:
        """Yield the features, as `FeatureSource.read_records` describes."""
        getters = [self._create_getter(index, is_lossless=True) for index in field_indices]
        for feature in self._iter_features():
            blob = None
            if (geometry := feature.GetGeometryRef()) is not None:
                wkb = convert_wkb(_export_wkb(geometry), self._wkb_type)
                blob = build_geometry_header(0, is_empty=geometry.IsEmpty()) + wkb
            yield [None, blob, *(strip_formula_escape(get_value(feature)) for get_value in getters)]

    def create_feature_table(self, features: Sequence[Any], class_field: str) -> FeatureTable:
        """Return a `FeatureTable` with every attribute of `features`."""
        schema = self._layer.GetLayerDefn(), self._wkb_type, self._crs, self._key_column
        return FeatureTable.from_ogr(*schema, features=features, class_field=class_field)

    def read_class_style(self, field_index: int) -> ClassStyle:
        """Return the class names and colors of the saved default style, and any coded domain.

        A style that is categorized by an expression, rather than a field, gives no colors.
        """
        style = self._read_saved_style()
        if style is None:
            return ClassStyle(self._read_coded_domain(field_index))
        value_names = saved_styles.read_value_map(style, self.fields[field_index].name)
        value_names = value_names or self._read_coded_domain(field_index)
        category_field, categories = saved_styles.read_categories(style)
        if (category_index := find_field(self, category_field)) < 0:
            return ClassStyle(value_names)
        # The label of merged categories names none of their values.
        labels = [(value, label) for value, label, _ in categories if not isinstance(value, list)]
        colors = {
            format_category_key(member): color
            for value, _, color in categories
            for member in (value if isinstance(value, list) else [value])
        }
        get_value = self._create_getter(category_index, is_lossless=False)
        return ClassStyle(
            value_names,
            labels if category_index == field_index else [],
            lambda feature: colors.get(format_category_key(get_value(feature)), ""),
        )

    def _read_coded_domain(self, field_index: int) -> list[tuple[Any, str]]:
        """Return the (code, description) pairs of the field's coded domain."""
        definition = self._definitions[field_index]
        name = definition.GetDomainName() if definition else ""
        domain = self._dataset.GetFieldDomain(name) if name else None
        if domain is None or domain.GetDomainType() != ogr.OFDT_CODED:
            return []
        return [(code, text or code) for code, text in domain.GetEnumeration().items()]

    def get_stored_table(self) -> StoredTable | None:
        """Return the GeoPackage table that holds exactly these features and fields, if any."""
        is_filtered = self._selectors.get("subset") or "geometrytype" in self._selectors
        has_blobs = any(field.GetType() == ogr.OFTBinary for field in self._layer.schema)
        path = self._dataset.GetDescription()
        is_plain = self.driver == "GPKG" and self._key_column and self.feature_count > 0
        if is_plain and not (is_filtered or has_blobs) and Path(path).is_file():
            return StoredTable(path, self.layer_name, self._key_column)
        return None

    def _resolve_source(self, request: LayerRequest, open_options: dict[str, str]) -> VectorSource:
        layer_name = self._selectors.get("layername", "")
        title = layer_name or PurePath(self.path).name.partition(".")[0]
        is_file = self.path.startswith("/vsi") or os.path.exists(self.path)  # noqa: PTH110
        is_explicit = open_options or "layerid" in self._selectors
        resolved = (
            resolve_source(self.path, request, layer_name) if is_file and not is_explicit else None
        )
        return resolved or VectorSource(self.path, title, layer_name, open_options)

    def _open_layer(self, source: VectorSource) -> None:
        """Set `_dataset` and `_layer`, or raise `RuntimeError` or `ValueError`."""
        options = [f"{key}={value}" for key, value in source.open_options.items()]
        with collect_gdal_errors():
            self._dataset = gdal.OpenEx(source.dataset, gdal.OF_VECTOR, open_options=options)
            if self._dataset is None:
                raise RuntimeError(f"OGR cannot open {source.dataset!r}")
            self._layer = (
                self._dataset.GetLayerByName(source.layer_name)
                if source.layer_name
                else self._dataset.GetLayerByIndex(int(self._selectors.get("layerid", 0)))
            )
        if self._layer is None:
            raise RuntimeError(f"{source.dataset!r} has no layer {source.layer_name!r}")

    def _apply_subset(self) -> None:
        if not (subset := self._selectors.get("subset")):
            return
        with collect_gdal_errors() as errors:
            try:
                self._layer.SetAttributeFilter(subset)
                # A database checks the expression only when it first runs.
                self._layer.GetNextFeature()
            except RuntimeError as error:
                errors.append(str(error))
        if errors:
            cause = errors[0].partition("\n")[0].strip(". ")
            raise ThematicaError(f"{self.parameter}: the subset '{subset}' is not valid ({cause}).")

    def _find_geometry_type(self) -> int:
        wkb_type: int = self._layer.GetGeomType()
        if name := self._selectors.get("geometrytype"):
            return _parse_geometry_type(name, self.parameter)
        if ogr.GT_Flatten(wkb_type) == ogr.wkbUnknown:
            # Like QGIS, take the type of the first geometry.
            self._layer.ResetReading()
            with collect_gdal_errors(), suppress(RuntimeError):
                for feature in iter(self._layer.GetNextFeature, None):
                    if (geometry := feature.GetGeometryRef()) is not None:
                        return int(geometry.GetGeometryType())
        # A shapefile does not declare whether its lines and polygons are multipart.
        is_ambiguous = ogr.GT_Flatten(wkb_type) in (ogr.wkbLineString, ogr.wkbPolygon)
        if self.driver == "ESRI Shapefile" and is_ambiguous:
            return int(ogr.GT_GetCollection(wkb_type))
        return wkb_type

    def _describe_field(self, definition: ogr.FieldDefn | None) -> FieldInfo:
        if definition is None:
            return FieldInfo(self._key_column, "int", is_numeric=True, is_key=True)
        name, field_type = definition.GetName(), definition.GetType()
        column_type = (
            "float"
            if field_type == ogr.OFTReal
            else "int"
            if field_type in _INTEGER_TYPES
            else "str"
        )
        is_numeric = column_type != "str" and definition.GetSubType() != ogr.OFSTBoolean
        is_key = name == self._layer.GetFIDColumn()
        return FieldInfo(name, column_type, is_numeric, is_key, definition.GetAlternativeName())

    def _create_getter(self, field_index: int, *, is_lossless: bool) -> Callable[[Any], Any]:
        """Return a function from an `ogr.Feature` to a value for `read_records` or `read_rows`."""
        definition = self._definitions[field_index]
        if definition is None:
            return lambda feature: feature.GetFID()
        index, field = field_index - bool(self._key_column), Field.from_ogr(definition)
        if self.fields[field_index].is_numeric:
            # These take a fraction of the time of GetField, which counts in a table of samples.
            is_real = field.field_type == ogr.OFTReal
            read = ogr.Feature.GetFieldAsDouble if is_real else ogr.Feature.GetFieldAsInteger64
            return lambda feature: (
                read(feature, index) if feature.IsFieldSetAndNotNull(index) else None
            )

        def get_value(feature: ogr.Feature) -> Any:
            value = read_field_value(feature, index, field)
            if value is None:
                return None
            return _to_scalar(value, field.field_type, is_lossless=is_lossless)

        return get_value

    def _iter_features(self) -> Iterator[ogr.Feature]:
        dataset_name = self._dataset.GetDescription()
        if self.driver == "CSV" and (csv_path := find_csv_path(dataset_name, self.path)):
            validate_csv_quotes(csv_path, self.parameter)
        self._layer.ResetReading()
        features = iter_checked_features(
            iter(self._layer.GetNextFeature, None), self, partial(self._feedback.set_progress, 0)
        )
        if "geometrytype" not in self._selectors:
            return features
        return (feature for feature in features if _has_geometry_type(feature, self._wkb_type))

    def _read_saved_style(self) -> Element | None:
        """Return the default style in the layer's database, or else the file's ``.qml`` sidecar."""
        if self.driver in ("GPKG", "SQLite"):
            for row in self._dataset.GetLayerByName("layer_styles") or ():
                values = {name.lower(): value for name, value in row.items().items()}
                if values.get("f_table_name") == self.layer_name and values.get("useasdefault"):
                    return saved_styles.parse_style(values.get("styleqml") or "")
        return saved_styles.read_style_file(self.path)


def _parse_uri(uri: str, parameter: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """Return the path, the layer selectors by lower-case key, and the driver's open options."""
    # The subset is last, since SQL may contain a vertical bar.
    head, _, subset = uri.partition("|subset=")
    path, *items = head.split("|")
    selectors, open_options = {"subset": subset}, {}
    for key, _, value in (item.partition("=") for item in items):
        if key.startswith("option:"):
            open_options[key.removeprefix("option:")] = value
        elif key.lower() in _URI_KEYS:
            selectors[key.lower()] = value
        else:
            raise ThematicaError(
                f"{parameter}: '{key}' in '{uri}' is not layername, layerid, geometrytype, subset "
                "or option:KEY."
            )
    return path, selectors, open_options


def _create_spatial_reference(crs: str) -> osr.SpatialReference:
    reference = osr.SpatialReference()
    reference.SetFromUserInput(crs)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def _create_transformation(
    source_crs: osr.SpatialReference | None, target_crs: osr.SpatialReference | None
) -> osr.CoordinateTransformation | None:
    """Return ``None`` if a CRS is unknown, both are equal, or no operation connects them."""
    if source_crs is None or target_crs is None or source_crs.IsSame(target_crs):
        return None
    with collect_gdal_errors(), suppress(RuntimeError):
        return osr.CreateCoordinateTransformation(source_crs, target_crs)
    return None


def _export_wkb(
    geometry: ogr.Geometry | None, transformation: osr.CoordinateTransformation | None = None
) -> bytes:
    """Return ISO WKB, or empty bytes if there is no geometry or it cannot be transformed."""
    if geometry is None:
        return b""
    if transformation is not None:
        geometry, error_code = geometry.Clone(), ogr.OGRERR_FAILURE
        with collect_gdal_errors(), suppress(RuntimeError):
            error_code = geometry.Transform(transformation)
        if error_code != ogr.OGRERR_NONE:
            return b""
    return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))


def _format_geometry_type(wkb_type: int) -> str:
    if wkb_type == ogr.wkbNone:
        return NO_GEOMETRY
    if (name := _GEOMETRY_NAMES.get(ogr.GT_Flatten(wkb_type))) is None:
        return UNKNOWN_GEOMETRY
    return name + "Z" * ogr.GT_HasZ(wkb_type) + "M" * ogr.GT_HasM(wkb_type)


def _parse_geometry_type(text: str, parameter: str) -> int:
    for wkb_type, name in _GEOMETRY_NAMES.items():
        if match := re.fullmatch(f"{name}(25D|Z)?(M)?", text, re.IGNORECASE):
            return int(ogr.GT_SetModifier(wkb_type, bool(match[1]), bool(match[2])))
    raise ThematicaError(f"{parameter}: geometrytype={text} is not a type such as Polygon.")


def _has_geometry_type(feature: ogr.Feature, wkb_type: int) -> bool:
    """Return whether the geometry is of the family of `wkb_type`: points, lines or polygons."""
    if (geometry := feature.GetGeometryRef()) is None:
        return False
    return get_geometry_family(geometry.GetGeometryType()) == get_geometry_family(wkb_type)


def _to_scalar(value: Any, field_type: int, *, is_lossless: bool) -> Any:
    """Return a value as a number or text. Unless `is_lossless`, a timestamp becomes its date."""
    if field_type == ogr.OFTDateTime and not is_lossless:
        return value.partition("T")[0]
    if field_type in (ogr.OFTTime, ogr.OFTDateTime):
        return value.replace(".000", "").replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.hex()
    return json.dumps(value, ensure_ascii=False) if isinstance(value, (dict, list)) else value
