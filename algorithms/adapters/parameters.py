"""Processing's definitions of declared parameters, settings and result values."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ...core.jobs.declarations.base import Parameter, ValueOutput
from ...core.parameters import ParameterSpec
from ...core.products import is_product_candidate
from .translation import tr

_SOURCE_TYPES = {
    "table": Qgis.ProcessingSourceType.Vector,
    "any": Qgis.ProcessingSourceType.VectorAnyGeometry,
    "point": Qgis.ProcessingSourceType.VectorPoint,
    "polygon": Qgis.ProcessingSourceType.VectorPolygon,
}


class _RasterListParameter(QgsProcessingParameterMultipleLayers):
    """QGIS's own list of layers, which leaves the paths of products to the algorithm's check.

    qgis_process would try them with every provider, one of which reads a whole archive into memory.
    """

    def checkValueIsAcceptable(
        self, value: Any, context: QgsProcessingContext | None = None
    ) -> bool:
        entries = value if isinstance(value, list) else [value]
        if any(
            isinstance(entry, str) and is_product_candidate(entry.partition("|")[0])
            for entry in entries
        ):
            return True
        return bool(super().checkValueIsAcceptable(value, context))


def create_parameter_definition(parameter: Parameter) -> QgsProcessingParameterDefinition:
    """Return the translated definition of an input or a destination."""
    source_type = _SOURCE_TYPES[parameter.geometry]
    default = {"createByDefault": parameter.is_created_by_default}
    definition_class, arguments = {
        "raster": (QgsProcessingParameterRasterLayer, {}),
        "raster_list": (_RasterListParameter, {"layerType": Qgis.ProcessingSourceType.Raster}),
        "vector": (QgsProcessingParameterFeatureSource, {"types": [source_type]}),
        "vector_list": (QgsProcessingParameterMultipleLayers, {"layerType": source_type}),
        "field": (QgsProcessingParameterField, {"parentLayerParameterName": parameter.parent}),
        "file": (QgsProcessingParameterFile, {"fileFilter": parameter.file_filter}),
        "directory": (
            QgsProcessingParameterFile,
            {"behavior": Qgis.ProcessingFileParameterBehavior.Folder},
        ),
        "extent": (QgsProcessingParameterExtent, {}),
        "text": (QgsProcessingParameterString, {"multiLine": True}),
        "raster_output": (QgsProcessingParameterRasterDestination, default),
        "layer_output": (QgsProcessingParameterFeatureSink, {"type": source_type, **default}),
        "file_output": (
            QgsProcessingParameterFileDestination,
            {"fileFilter": parameter.file_filter, **default},
        ),
    }[parameter.kind]
    definition = definition_class(
        parameter.name, tr(parameter.label), optional=parameter.is_optional, **arguments
    )
    return _set_help(definition, parameter.help_text, parameter.is_advanced)


def create_setting_definition(name: str, spec: ParameterSpec) -> QgsProcessingParameterDefinition:
    """Return the translated definition of a setting."""
    label, common = tr(spec.label), {"defaultValue": spec.default, "optional": spec.default is None}
    if spec.options:
        definition = QgsProcessingParameterEnum(
            name, label, list(spec.options), usesStaticStrings=True, **common
        )
    elif spec.value_type is bool:
        definition = QgsProcessingParameterBoolean(name, label, **common)
    elif spec.value_type is str:
        definition = QgsProcessingParameterString(name, label, **common)
    else:
        number_types = Qgis.ProcessingNumberParameterType
        number_type = number_types.Integer if spec.value_type is int else number_types.Double
        definition = QgsProcessingParameterNumber(
            name, label, number_type, minValue=spec.min_value, maxValue=spec.max_value, **common
        )
    return _set_help(definition, spec.help, spec.advanced)


def create_output_definition(output: ValueOutput) -> QgsProcessingOutputDefinition:
    """Return the translated definition of a result value."""
    output_class = (
        QgsProcessingOutputString if output.value_type is str else QgsProcessingOutputNumber
    )
    return output_class(output.name, tr(output.label))


def _set_help(
    definition: QgsProcessingParameterDefinition, help_text: str, is_advanced: bool
) -> QgsProcessingParameterDefinition:
    definition.setHelp(tr(help_text))
    if is_advanced:
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return definition
