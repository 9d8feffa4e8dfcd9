"""Read class names and colors from a style that QGIS saved, without QGIS."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

# The parser resolves no external entities, and expat limits entity expansion.
from xml.etree.ElementTree import Element, ParseError, fromstring  # nosec B405

_NULL_TYPES = ("NULL", "invalid")
_COLOR_OPTIONS = ("color", "line_color")


class Category(NamedTuple):
    """A class of a categorized renderer. `value` is a list if several were merged."""

    value: Any
    label: str
    color: str


def parse_style(document: str | bytes) -> Element | None:
    """Return the root of a QML document, or ``None`` if it is malformed."""
    with suppress(ParseError, ValueError):
        return fromstring(document)  # nosec B314
    return None


def read_style_file(dataset_path: str) -> Element | None:
    """Return the root of the ``.qml`` file beside a dataset, or ``None`` if it has none."""
    with suppress(OSError, ValueError):
        return parse_style(Path(dataset_path).with_suffix(".qml").read_bytes())
    return None


def read_categories(style: Element) -> tuple[str, list[Category]]:
    """Return a categorized renderer's field or expression, and its categories; else empty ones."""
    renderer = style.find("renderer-v2[@type='categorizedSymbol']")
    if renderer is None:
        return "", []
    colors = {
        symbol.get("name"): _read_symbol_color(symbol)
        for symbol in renderer.iterfind("symbols/symbol")
    }
    categories = []
    for category in renderer.iterfind("categories/category"):
        value = [_read_category_value(member) for member in category.iterfind("val")]
        categories.append(
            Category(
                value if len(value) > 1 else value[0] if value else _read_category_value(category),
                category.get("label", ""),
                colors.get(category.get("symbol"), ""),
            )
        )
    return renderer.get("attr", "").strip().strip('"'), categories


def read_value_map(style: Element, field_name: str) -> list[tuple[Any, str]]:
    """Return the (value, description) pairs of a field's value map widget."""
    return [
        (option.get("value"), option.get("name", ""))
        for field in style.iterfind("fieldConfiguration/field")
        if field.get("name") == field_name
        for option in field.iterfind(
            "editWidget[@type='ValueMap']/config/Option/Option[@name='map']//Option[@value]"
        )
    ]


def read_raster_legend(style: Element) -> list[tuple[float, str, str]]:
    """Return (value, label, color) from the renderers that give each value its own color."""
    entries = [
        *style.iterfind(".//rasterrenderer[@type='paletted']/colorPalette/paletteEntry"),
        *style.iterfind(
            ".//rasterrenderer[@type='singlebandpseudocolor']/rastershader"
            "/colorrampshader[@colorRampType='EXACT']/item"
        ),
    ]
    return [
        (
            _parse_float(entry.get("value", "")),
            entry.get("label", ""),
            entry.get("color", "").lower(),
        )
        for entry in entries
    ]


def _parse_float(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    return math.nan


def _read_category_value(element: Element) -> str | None:
    return None if element.get("type") in _NULL_TYPES else element.get("value", "")


def _read_symbol_color(symbol: Element) -> str:
    """Return the color of the first symbol layer whose color is not locked, as QGIS does."""
    for layer in symbol.iterfind("layer"):
        # QGIS before 3.26 wrote <prop k= v=> elements.
        options = {prop.get("k"): prop.get("v") for prop in layer.iterfind("prop")}
        options |= {item.get("name"): item.get("value") for item in layer.iterfind("Option/Option")}
        channels = next(filter(None, map(options.get, _COLOR_OPTIONS)), "").split(",")[:3]
        if len(channels) == 3 and layer.get("locked") != "1":
            with suppress(ValueError):
                return "#" + bytes(map(int, channels)).hex()
    return ""
