"""The names, order and colors of the result layers that QGIS loads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterMinMaxOrigin,
    QgsSingleBandPseudoColorRenderer,
    QgsStyle,
)

# The maximum of each score's color ramp. It is fixed, so that two runs' colors are comparable.
_SCORE_RAMP_MAXIMA = {
    "OUTPUT_CONFIDENCE": 1.0,
    "OUTPUT_PROBABILITIES": 1.0,
    "OUTPUT_RELIABILITY": 1.0,
    "OUTPUT_UNFAMILIARITY": 2.0,
}


class _ColorRampPostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, max_value: float) -> None:
        super().__init__()
        self._max_value = max_value
        _pending_post_processors.add(self)

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1)
        renderer.setClassificationMin(0)
        renderer.setClassificationMax(self._max_value)
        renderer.createShader(QgsStyle.defaultStyle().colorRamp("Viridis"), classes=9)
        renderer.setMinMaxOrigin(QgsRasterMinMaxOrigin())
        layer.setRenderer(renderer)
        _pending_post_processors.discard(self)


# QGIS holds only a post-processor's C++ object, so the Python wrapper needs a reference.
_pending_post_processors: set[_ColorRampPostProcessor] = set()


def configure_result_layers(
    algorithm: QgsProcessingAlgorithm, results: Mapping[str, Any], context: QgsProcessingContext
) -> None:
    """Name, order and style the `results` that QGIS is about to load."""
    for parameter in algorithm.destinationParameterDefinitions():
        name = parameter.name()
        if not context.willLoadLayerOnCompletion(results.get(name, "")):
            continue
        details = context.layerToLoadOnCompletionDetails(results[name])
        # Any other name is the user's own, or a model's.
        if details.name == parameter.description() and details.name not in algorithm.displayName():
            details.name = f"{details.name} – {algorithm.displayName()}"
        # Scores lie under the map, and vectors over it.
        if name in _SCORE_RAMP_MAXIMA:
            details.layerSortKey = int(name == "OUTPUT_CONFIDENCE")
            details.setPostProcessor(_ColorRampPostProcessor(_SCORE_RAMP_MAXIMA[name]))
        else:
            details.layerSortKey = 2 if parameter.type() == "rasterDestination" else 3
