"""Open and read the value of any parameter that takes a vector layer or a table."""

from __future__ import annotations

import os.path
from typing import Any

from qgis.core import (
    Qgis,
    QgsMapLayer,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from ....core.jobs.inputs.reader import OpenVector
from ....core.vector.data_source import Source
from ....core.vector.feature_source import UnreadableVectorError
from ....core.vector.sources import LayerRequest, VectorSource, resolve_source
from ..context import ParameterValues, unpack_parameter_value
from .feature_source import QgisFeatureSource
from .layer_sources import list_layer_sources


def open_vector(
    parameter_values: ParameterValues,
    request: LayerRequest,
    value: Any,
    feedback: QgsProcessingFeedback,
) -> OpenVector:
    """Open the parameter's value, or `value` if that is one entry of its list."""
    name = request.parameter
    value = parameter_values.get_value(name) if value is None else value
    definition = value if isinstance(value, QgsProcessingFeatureSourceDefinition) else None
    reference = unpack_parameter_value(
        definition.source if definition else value, parameter_values.context
    )
    layer, files = reference, []
    if isinstance(reference, str):
        path, layer_name = _parse_file_uri(reference)
        is_selection = definition is not None and definition.selectedFeaturesOnly
        resolved = resolve_source(path, request, layer_name) if path and not is_selection else None
        layer = _load_layer(parameter_values, resolved or reference)
        if resolved and resolved.dataset != path:
            files = [Source(path)]
    if not isinstance(layer, QgsVectorLayer) or not layer.isValid():
        source_name = reference.name() if isinstance(reference, QgsMapLayer) else reference
        raise UnreadableVectorError.from_source(name, source_name)
    is_filtered = False
    if definition is not None:
        is_filtered = bool(
            definition.selectedFeaturesOnly
            or definition.filterExpression
            or definition.featureLimit >= 0
        )
        definition = QgsProcessingFeatureSourceDefinition(definition)
        definition.source = QgsProcessingFeatureSourceDefinition(layer.id()).source
    context, files = parameter_values.context, files or list_layer_sources(layer)
    source = parameter_values.algorithm.parameterAsSource(
        {name: layer if definition is None else definition}, name, context
    )
    feature_source = QgisFeatureSource(
        name, source, layer, files, is_filtered=is_filtered, context=context, feedback=feedback
    )
    return OpenVector(feature_source, files)


def build_vector_placeholders(parameter_values: ParameterValues) -> dict[str, Any]:
    """Return a valid value for each vector parameter that is set.

    QGIS's parameter check rejects files that only `open_vector` reads, such as nested archives.
    """
    placeholders: dict[str, Any] = {}
    for definition in parameter_values.algorithm.parameterDefinitions():
        is_list = definition.type() == "multilayer"
        is_vector = definition.type() == "source" or (
            is_list and definition.layerType() == Qgis.ProcessingSourceType.Vector
        )
        if is_vector and parameter_values.get_value(definition.name()) is not None:
            layer = QgsVectorLayer("None", "", "memory")
            placeholders[definition.name()] = [layer] if is_list else layer
    return placeholders


def _parse_file_uri(uri: str) -> tuple[str, str]:
    """Return the path and layer name; both are empty unless `uri` gives a file and no more."""
    parts = QgsProviderRegistry.instance().decodeUri("ogr", uri)
    path, layer_name = parts.pop("path", ""), parts.pop("layerName", None) or ""
    path = (parts.pop("vsiPrefix", None) or "") + path + (parts.pop("vsiSuffix", None) or "")
    has_options = uri.count("|") > bool(layer_name)
    # Unlike Path.exists, this returns False for text that is too long to be a path.
    is_file = path.startswith("/vsi") or os.path.exists(path)  # noqa: PTH110
    return (path, layer_name) if is_file and not has_options else ("", "")


def _load_layer(
    parameter_values: ParameterValues, source: VectorSource | str
) -> QgsVectorLayer | None:
    if isinstance(source, str):
        hint = QgsProcessingUtils.LayerHint.Vector
        return QgsProcessingUtils.mapLayerFromString(source, parameter_values.context, True, hint)
    uri = source.dataset + (f"|layername={source.layer_name}" if source.layer_name else "")
    if source.layer_name and not source.open_options:
        # This finds the layer in the project, with its unsaved edits, if it is loaded there.
        return _load_layer(parameter_values, uri)
    uri += "".join(f"|option:{key}={value}" for key, value in source.open_options.items())
    options = QgsVectorLayer.LayerOptions(parameter_values.context.transformContext(), False)
    options.skipCrsValidation = True
    layer = QgsVectorLayer(uri, source.title, "ogr", options)
    return parameter_values.context.temporaryLayerStore().addMapLayer(layer)
