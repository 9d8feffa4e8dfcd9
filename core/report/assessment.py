"""The report on an existing map's accuracy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..accuracy.maps import MapReader
from ..accuracy.matrix import ErrorMatrix
from ..raster.thumbnail import Preview
from .accuracy import render_accuracy_sections, render_accuracy_summary
from .markup import Markup, join_markup, render_legend, render_section, render_tag
from .page import render_page, render_warning_list

LogMessages = Sequence[tuple[str, str]]


def render_assessment_report(
    map_reader: MapReader, matrix: ErrorMatrix, preview: Preview, log_messages: LogMessages
) -> str:
    """Return the HTML page of an accuracy assessment."""
    mapped_hectares = None
    if matrix.estimates and map_reader.pixel_areas:
        mapped_hectares = np.pad(
            map_reader.hectares[:-1], (0, len(matrix.classes) - len(map_reader.classes))
        )
    sections = [
        render_accuracy_summary(matrix),
        render_warning_list(log_messages),
        *render_accuracy_sections(matrix, mapped_hectares),
        render_section("Map", render_map_preview(map_reader, preview)),
        render_log_section(log_messages),
    ]
    return render_page(f"Accuracy of '{map_reader.source.name}'", sections)


def render_map_preview(map_reader: MapReader, preview: Preview) -> Markup:
    """Render the map's preview image and its legend."""
    image = render_tag("img", src=preview.to_data_uri(), alt="Preview of the map", class_="map")
    return join_markup([image, render_map_legend(map_reader)])


def render_map_legend(map_reader: MapReader) -> Markup:
    """Render the map's legend and a summary of its grid."""
    entries = [(map_class.name, map_class.color) for map_class in map_reader.classes]
    entries += [(map_reader.strata[-1].name, "#000000")] * bool(map_reader.pixel_counts[-1])
    return join_markup(
        [
            render_legend(entries),
            render_tag("p", map_reader.source.grid.format_summary(), class_="small"),
        ]
    )


def render_log_section(log_messages: LogMessages) -> Markup:
    """Render the info-level messages."""
    return render_section(
        "Log",
        render_tag(
            "ul", *(render_tag("li", text) for level, text in log_messages if level == "info")
        ),
    )
