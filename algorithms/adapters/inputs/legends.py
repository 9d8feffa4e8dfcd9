"""The legend that QGIS shows for a raster layer."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsRasterLayer,
    QgsSingleBandPseudoColorRenderer,
)

from ....core.jobs.inputs.rasters import build_legend
from ....core.jobs.inputs.reader import Legend


def read_layer_legend(layer: QgsRasterLayer, context: QgsProcessingContext) -> Legend:
    """Return the classes of a renderer that gives each value its own color; else an empty list."""
    if context.temporaryLayerStore().mapLayer(layer.id()):
        # Processing opens a path without its style file, and may generate random colors.
        layer = layer.clone()
        if not layer.loadDefaultStyle()[1]:
            return []
    renderer, entries = layer.renderer(), []
    if isinstance(renderer, QgsPalettedRasterRenderer):
        entries = renderer.classes()
    elif isinstance(renderer, QgsSingleBandPseudoColorRenderer) and renderer.shader():
        ramp = renderer.shader().rasterShaderFunction()
        if ramp and ramp.colorRampType() == Qgis.ShaderInterpolationMethod.Exact:
            entries = ramp.colorRampItemList()
    return build_legend((entry.value, entry.label, entry.color.name()) for entry in entries)
