"""The names and colors that a layer's style and field configuration give to its classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsExpression,
    QgsExpressionContext,
    QgsFeature,
    QgsProcessingContext,
    QgsVectorLayer,
)

from ....core.vector.feature_source import ClassStyle, format_category_key
from ..fields import to_json_value


def read_class_style(
    layer: QgsVectorLayer, field_index: int, context: QgsProcessingContext
) -> ClassStyle:
    """Return the names that the layer gives to a class field's values, and its features' colors."""
    _load_saved_style(layer, context)
    return ClassStyle(
        _read_value_map(layer, field_index),
        _read_category_labels(layer, field_index),
        _build_color_lookup(layer),
    )


def _load_saved_style(layer: QgsVectorLayer, context: QgsProcessingContext) -> None:
    """Load the default style of a layer that Processing opened, which it does without one."""
    renderer = layer.renderer()
    is_unstyled = renderer is None or renderer.type() == "singleSymbol"
    if is_unstyled and context.temporaryLayerStore().mapLayer(layer.id()) is not None:
        layer.loadDefaultStyle()


def _read_value_map(layer: QgsVectorLayer, field_index: int) -> list[tuple[Any, str]]:
    """Return (value, description) pairs. QGIS presents a coded domain as a value map too."""
    # A saved style may have replaced the widget that the provider derived from a domain.
    provider_fields = layer.dataProvider().fields()
    provider_index = provider_fields.indexOf(layer.fields()[field_index].name())
    setups = [layer.editorWidgetSetup(field_index)]
    if provider_index >= 0:
        setups.append(provider_fields[provider_index].editorWidgetSetup())
    for setup in setups:
        if setup.type() == "ValueMap":
            entries = setup.config().get("map") or []
            return [
                (to_json_value(value), description)
                for entry in ([entries] if isinstance(entries, dict) else entries)
                for description, value in entry.items()
            ]
    return []


def _read_category_labels(layer: QgsVectorLayer, field_index: int) -> list[tuple[Any, str]]:
    """Return (value, label) pairs, if the layer is categorized by this field."""
    renderer = layer.renderer()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer):
        return []
    if QgsExpression.expressionToLayerFieldIndex(renderer.classAttribute(), layer) != field_index:
        return []
    # The label of merged categories names none of their values.
    return [
        (to_json_value(category.value()), category.label())
        for category in renderer.categories()
        if not isinstance(category.value(), list)
    ]


def _build_color_lookup(layer: QgsVectorLayer) -> Callable[[QgsFeature], str] | None:
    """Return a function for each feature's color, if the layer is categorized by anything."""
    renderer = layer.renderer()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer):
        return None
    colors = {}
    for category in renderer.categories():
        values = category.value()
        for value in values if isinstance(values, list) else [values]:
            colors[format_category_key(to_json_value(value))] = category.symbol().color().name()
    text = QgsExpression.quoteFieldExpression(renderer.classAttribute(), layer)
    expression, context = QgsExpression(text), QgsExpressionContext()

    def get_color(feature: QgsFeature) -> str:
        context.setFeature(feature)
        return str(colors.get(format_category_key(to_json_value(expression.evaluate(context))), ""))

    return get_color
