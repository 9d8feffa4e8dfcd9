"""A `FeatureSource` on a QGIS layer, with its filter, selection, joins and unsaved edits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsRectangle,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType

from ....core.vector.csv_quotes import find_csv_path, validate_csv_quotes
from ....core.vector.data_source import Source
from ....core.vector.feature_source import (
    ClassStyle,
    Row,
    SpatialFrame,
    StoredTable,
    iter_checked_features,
)
from ....core.vector.feature_table import FeatureTable
from ....core.vector.geopackage import build_geometry_header
from ..context import raise_if_canceled
from ..fields import describe_field, to_json_value, to_sqlite_value
from ..outputs.tables import read_feature_table
from .class_names import read_class_style
from .layer_sources import list_layer_sources

_JSON_TYPES = frozenset({int, float, str, bool, type(None)})
_SQLITE_NUMBER_TYPES = (int, float, type(None))


class QgisFrame:
    """A `SpatialFrame` whose CRS and datum transformations are QGIS's."""

    def __init__(
        self,
        crs: QgsCoordinateReferenceSystem,
        extent: QgsRectangle,
        transform_context: QgsCoordinateTransformContext,
    ) -> None:
        self.crs = crs if crs.isValid() else None
        self.extent = extent.xMinimum(), extent.xMaximum(), extent.yMinimum(), extent.yMaximum()
        self._transform_context = transform_context

    @cached_property
    def _wgs84_transform(self) -> QgsCoordinateTransform:
        wgs84 = QgsCoordinateReferenceSystem("EPSG:4326")
        return QgsCoordinateTransform(wgs84, self.crs, self._transform_context)

    def reproject_from_wgs84(self, wkb: bytes) -> bytes:
        """Return the geometry in `crs`, or empty bytes if it cannot be transformed."""
        geometry = QgsGeometry()
        geometry.fromWkb(wkb)
        try:
            geometry.transform(self._wgs84_transform)
        except QgsCsException:
            return b""
        return bytes(geometry.asWkb().data())


class QgisFeatureSource:
    """The features of `source`, which Processing derived from `layer`.

    Args:
        files: What the layer reads.
        is_filtered: Whether the parameter has a selection, filter expression or feature limit.
        feedback: Checked for cancellation during reading.
    """

    def __init__(
        self,
        parameter: str,
        source: QgsProcessingFeatureSource,
        layer: QgsVectorLayer,
        files: Sequence[Source],
        *,
        is_filtered: bool,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> None:
        self._source, self._layer, self._is_filtered = source, layer, is_filtered
        self._context, self._feedback = context, feedback
        self._transform_context = context.transformContext()
        self._csv_path = _find_layer_csv_path(layer, files)
        self.parameter, self.name, self.driver = parameter, source.sourceName(), layer.storageType()
        key_indices = layer.primaryKeyAttributes()
        self.fields = [
            describe_field(field, is_key=index in key_indices)
            for index, field in enumerate(source.fields())
        ]
        self.geometry_type = QgsWkbTypes.displayString(source.wkbType()).replace("25D", "Z")
        self.crs = source.sourceCrs().toWkt(Qgis.CrsWktVariant.PreferredGdal)
        self.feature_count = source.featureCount()

    def read_rows(
        self,
        field_indices: Sequence[int] | None = None,
        *,
        frame: SpatialFrame | None = None,
        include_geometry: bool = True,
    ) -> Iterator[Row]:
        """Yield the features, as `FeatureSource.read_rows` describes."""
        request = QgsFeatureRequest()
        if frame and frame.crs is not None and self._source.sourceCrs().isValid():
            request.setDestinationCrs(frame.crs, self._transform_context)
        for feature in self._iter_features(request):
            values = (
                feature.attributes()
                if field_indices is None
                else list(map(feature.attribute, field_indices))
            )
            if not _JSON_TYPES.issuperset(map(type, values)):
                values = [
                    value if type(value) in _JSON_TYPES else to_json_value(value)
                    for value in values
                ]
            wkb = feature.geometry().asWkb().data() if include_geometry else b""
            yield feature.id(), wkb, values, feature

    def read_records(self, field_indices: Sequence[int]) -> Iterator[list[Any]]:
        """Yield the features, as `FeatureSource.read_records` describes."""
        wkb_type = self._source.wkbType()
        for feature in self._iter_features(QgsFeatureRequest()):
            geometry, values = _coerce_geometry(feature.geometry(), wkb_type), feature.attributes()
            blob = None
            if not geometry.isNull():
                blob = (
                    build_geometry_header(0, is_empty=geometry.isEmpty()) + geometry.asWkb().data()
                )
            cells = (
                value
                if isinstance(value := values[index], _SQLITE_NUMBER_TYPES)
                else to_sqlite_value(value)
                for index in field_indices
            )
            yield [None, blob, *cells]

    def create_feature_table(self, features: Sequence[Any], class_field: str) -> FeatureTable:
        """Return a `FeatureTable` with every attribute of `features`."""
        schema = self._source.fields(), self._source.wkbType(), self._source.sourceCrs()
        return read_feature_table(*schema, features=features, class_field=class_field)

    def read_class_style(self, field_index: int) -> ClassStyle:
        """Return the class names and colors of the layer's style and field configuration."""
        return read_class_style(self._layer, field_index, self._context)

    def get_stored_table(self) -> StoredTable | None:
        """Return the GeoPackage table that holds exactly what QGIS shows, if any."""
        layer = self._layer
        files, key_indices = list_layer_sources(layer), layer.primaryKeyAttributes()
        if (
            self._is_filtered
            or (self.driver, len(key_indices)) != ("GPKG", 1)
            or not (files and Path(files[0].path).is_file())
            # The count that a file records can be out of date.
            or self.feature_count <= 0
            or layer.isEditable()
            or layer.subsetString()
            or "|geometrytype=" in layer.source()
            or len(self.fields) != layer.dataProvider().fields().count()
            or any(field.type() == QMetaType.Type.QByteArray for field in layer.fields())
        ):
            return None
        return StoredTable(files[0].path, files[0].layer, self.fields[key_indices[0]].name)

    def _iter_features(self, request: QgsFeatureRequest) -> Iterator[QgsFeature]:
        if self._csv_path:
            validate_csv_quotes(self._csv_path, self.parameter)
        # QGIS's own validity check raises from inside the iterator, which can crash the next run.
        skip_checks = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        features = self._source.getFeatures(request, skip_checks)
        return iter_checked_features(features, self, partial(raise_if_canceled, self._feedback))


def _coerce_geometry(geometry: QgsGeometry, wkb_type: Qgis.WkbType) -> QgsGeometry:
    """Return `geometry` as `wkb_type`, unless that would divide it into several."""
    if geometry.isNull() or wkb_type in (geometry.wkbType(), Qgis.WkbType.Unknown):
        return geometry
    parts = geometry.coerceToType(wkb_type)
    return parts[0] if len(parts) == 1 else geometry


def _find_layer_csv_path(layer: QgsVectorLayer, files: Sequence[Source]) -> str:
    uri = layer.source()
    is_delimited = layer.storageType() == "CSV" or (
        layer.providerType() == "delimitedtext" and "quote=" not in uri and "=regexp" not in uri
    )
    return find_csv_path(uri.partition("|")[0], files[0].path) if is_delimited and files else ""
