"""Writing tables to QGIS's feature sinks: temporary layers, and databases other than OGR's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeatureSink,
    QgsFields,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
)

from ....core.feedback import Feedback
from ....core.gdal_errors import collect_gdal_errors
from ....core.vector.feature_table import FeatureTable
from ....core.vector.table_layout import fit_table
from ....core.vector.table_writer import build_write_error
from ..context import ParameterValues
from .tables import build_schema, iter_features

# It returns a sink, and the id of its layer.
SinkFactory = Callable[
    [QgsFields, Qgis.WkbType, QgsCoordinateReferenceSystem], tuple[QgsFeatureSink, str]
]


def write_to_sink(
    table: FeatureTable,
    create_sink: SinkFactory,
    feedback: Feedback,
    check_canceled: Callable[[], None],
) -> str:
    """Write every row of `table`, and return the id of the sink's layer."""
    table = fit_table(table, "", feedback)
    fields, geometry_type, crs = build_schema(table)
    is_written = True
    with collect_gdal_errors() as errors:
        sink, layer_id = create_sink(fields, geometry_type, crs)
        try:
            for feature in iter_features(table, fields):
                check_canceled()
                if not (is_written := sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert)):
                    break
            is_written &= sink.flushBuffer()
            cause = sink.lastError()
        finally:
            # A traceback would keep the database open.
            del sink
    if errors or not is_written:
        raise build_write_error(layer_id, cause or next(iter(errors), ""))
    return layer_id


def create_database_sink(
    parameter_values: ParameterValues, name: str, destination: str, *schema: Any
) -> tuple[QgsFeatureSink, str]:
    """Return a sink that writes output `name` to a database table, and its name for messages."""
    options = getattr(parameter_values.parameters.get(name), "createOptions", {})
    try:
        sink, _ = QgsProcessingUtils.createFeatureSink(
            destination, parameter_values.context, *schema, options
        )
    except QgsProcessingException as error:
        # The destination may hold a password.
        raise build_write_error(name, str(error).replace(destination, "")) from None
    return sink, name


def load_on_completion(parameter_values: ParameterValues, name: str, source: str) -> None:
    """Have QGIS load the table at `source` if output `name` asks for that, as a sink would."""
    definition: Any = parameter_values.parameters.get(name)
    if isinstance(definition, QgsProcessingOutputLayerDefinition) and definition.destinationProject:
        title = (
            definition.destinationName
            or parameter_values.algorithm.parameterDefinition(name).description()
        )
        details = QgsProcessingContext.LayerDetails(
            title, definition.destinationProject, name, QgsProcessingUtils.LayerHint.Vector
        )
        parameter_values.context.addLayerToLoadOnCompletion(source, details)
