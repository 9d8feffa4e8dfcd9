"""The report on a sample's design."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..accuracy.estimates import Z95
from ..accuracy.maps import MapReader
from ..legend import MapClass
from ..raster.thumbnail import Preview
from .accuracy import format_amount, render_cards
from .assessment import LogMessages, render_log_section, render_map_legend
from .markup import Markup, format_percent, render_section, render_swatch, render_table, render_tag
from .page import render_page, render_warning_list

_MAX_POINTS = 3000


@dataclass(frozen=True)
class SamplePlan:
    """(strata,) arrays, and the expected `standard_error` of the overall accuracy."""

    strata: list[MapClass]
    pixel_counts: np.ndarray
    hectares: np.ndarray
    stratum_fractions: np.ndarray
    expected_accuracy: np.ndarray
    point_counts: np.ndarray
    standard_error: float


def render_sample_report(
    map_reader: MapReader,
    plan: SamplePlan,
    preview: Preview,
    pixel_indices: np.ndarray,
    log_messages: LogMessages,
) -> str:
    """Return the HTML page of a sample design."""
    values = {
        "Points": f"{len(pixel_indices):,}",
        "Strata": str(len(plan.strata)),
        "Expected 95% interval of the overall accuracy": (
            f"± {format_percent(Z95 * plan.standard_error)}"
        ),
    }
    margins = Z95 * np.sqrt(
        plan.expected_accuracy
        * (1 - plan.expected_accuracy)
        * (1 / plan.point_counts - 1 / plan.pixel_counts)
    )
    header = [
        "Stratum",
        "Area (ha)",
        "Share",
        "Points",
        "Pixels a point",
        "Expected user's accuracy",
    ]
    rows = (
        [
            render_swatch(stratum.name, stratum.color),
            format_amount(plan.hectares[index]),
            f"{plan.stratum_fractions[index]:.2%}",
            f"{plan.point_counts[index]:,}",
            format_amount(plan.pixel_counts[index] / plan.point_counts[index]),
            f"{format_percent(plan.expected_accuracy[index])} ± {format_percent(margins[index])}",
        ]
        for index, stratum in enumerate(plan.strata)
    )
    steps = (
        "Type each point's true class, as a name or code, in the field class. Judge it from better "
        "evidence than the map, and without looking at the map or the stratum.",
        "Leave a point blank if you cannot tell. Do not move or add points, or train on them.",
        "Give the layer to Assess accuracy, or to a classifier as its validation layer.",
    )
    sections = [
        render_cards(values),
        render_warning_list(log_messages),
        render_section("Strata", render_table(header, rows)),
        render_section(
            "Points", _render_sample_points(preview, pixel_indices), render_map_legend(map_reader)
        ),
        render_section("Next steps", render_tag("ol", *(render_tag("li", step) for step in steps))),
        render_log_section(log_messages),
    ]
    return render_page(f"Sample of '{map_reader.source.name}'", sections)


def _render_sample_points(preview: Preview, pixel_indices: np.ndarray) -> Markup:
    grid = preview.grid
    rows, columns = np.divmod(pixel_indices[:_MAX_POINTS], grid.width)
    rows = grid.height - 1 - rows if grid.transform[5] > 0 else rows
    scale = 760 / max(grid.width, grid.height)
    width, height = grid.width * scale, grid.height * scale
    image = render_tag(
        "image", href=preview.to_data_uri(), width=width, height=height, preserveAspectRatio="none"
    )
    markers = (
        render_tag("circle", cx=x, cy=y, r=2.5, fill="#fff")
        for x, y in zip(*((np.array([columns, rows]) + 0.5) * scale).round(1), strict=True)
    )
    return render_tag(
        "svg", image, *markers, viewBox=f"0 0 {width} {height}", class_="map", role="img",
        aria_label="The points on the map", preserveAspectRatio="xMinYMin",
    )  # fmt: skip
