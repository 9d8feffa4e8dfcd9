"""The parts of a report that show an error matrix and its estimates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..accuracy.estimates import AccuracyEstimates
from ..accuracy.matrix import ErrorMatrix
from .intervals import Series, render_interval_plot
from .markup import (
    Markup,
    format_percent,
    join_markup,
    render_section,
    render_swatch,
    render_table,
    render_tag,
)


def render_cards(values: Mapping[str, str]) -> Markup:
    """Render a row of headline values, each with its caption."""
    return render_tag(
        "div",
        *(render_tag("div", render_tag("strong", text), name) for name, text in values.items()),
        class_="cards",
    )


def format_amount(value: float) -> str:
    """Format hectares or pixels, with decimals only for small amounts."""
    if math.isnan(value):
        return "–"
    return f"{value:,.{0 if abs(value) >= 100 or value % 1 == 0 else 2}f}"


def format_with_margin(
    value: float, margin: float, format_value: Callable[[float], str] = format_percent
) -> str:
    """Format "value ± margin", omitting a NaN margin."""
    return format_value(value) + ("" if math.isnan(margin) else f"\xa0±\xa0{format_value(margin)}")


def render_cross_table(
    row_names: Sequence[str],
    column_names: Sequence[str],
    cells: np.ndarray,
    format_value: Callable[[float], str],
) -> Markup:
    """Render a matrix with a highlighted diagonal and row and column totals."""
    rows: list[list[object]] = [
        [
            name,
            *(
                render_tag("mark", format_value(cell)) if row == column else format_value(cell)
                for column, cell in enumerate(values)
            ),
            format_value(sum(values)),
        ]
        for row, (name, values) in enumerate(zip(row_names, cells.tolist(), strict=False))
    ]
    rows.append(
        ["Total", *map(format_value, cells.sum(axis=0).tolist()), format_value(cells.sum().item())]
    )
    return render_table(["", *column_names, "Total"], rows)


def render_accuracy_summary(matrix: ErrorMatrix) -> Markup:
    """Render the overall accuracy, kappa and sample size."""
    if not matrix.total_count:
        return render_tag("p", f"Accuracy was {matrix.source}.")
    suffix = ", by cross-validation" if matrix.is_cross_validated else ""
    values = {
        f"Overall accuracy{suffix}": format_with_margin(
            matrix.overall_accuracy, matrix.overall_ci95
        ),
        f"Kappa{suffix}": "–" if math.isnan(matrix.kappa) else f"{matrix.kappa:.3f}",
        f"{'Points' if matrix.estimates else 'Pixels'} assessed": f"{matrix.total_count:,}",
    }
    margin_note = " Each ± is half of a 95% confidence interval." * bool(matrix.estimates)
    return join_markup(
        [render_cards(values), render_tag("p", f"Measured by {matrix.source}.{margin_note}")]
    )


def render_accuracy_sections(
    matrix: ErrorMatrix, mapped_hectares: np.ndarray | None = None
) -> list[Markup]:
    """Render the accuracy section and, for a probability sample, the area and strata sections.

    `mapped_hectares` is each class's area in the map, if known.
    """
    if not matrix.total_count:
        return []
    if not matrix.estimates:
        return [_render_accuracy_section(matrix)]
    return [
        _render_area_section(matrix, matrix.estimates, mapped_hectares),
        _render_accuracy_section(matrix),
        _render_strata_section(matrix.estimates),
    ]


def _render_accuracy_section(matrix: ErrorMatrix) -> Markup:
    estimate_columns, messages = (
        matrix.estimates.columns if matrix.estimates else {},
        matrix.class_messages,
    )
    measures = np.array([matrix.users_accuracy, matrix.producers_accuracy, matrix.f1])
    nan_margins = np.full(len(matrix.classes), np.nan)
    margins = np.array(
        [
            estimate_columns.get(f"{key}_ci95", nan_margins)
            for key in ("users_accuracy", "producers_accuracy", "f1")
        ]
    )
    titles = ["User's accuracy", "Producer's accuracy", "F1"]
    class_table = render_table(
        ["Class", "Code", *titles, *["Note"] * bool(messages)],
        (
            [
                render_swatch(map_class.name, map_class.color),
                "–" if map_class.code is None else map_class.code,
                *map(format_with_margin, measures[:, index], margins[:, index]),
                *[render_tag("span", messages.get(index, ""), class_="small")] * bool(messages),
            ]
            for index, map_class in enumerate(matrix.classes)
        ),
    )
    names, rows = (
        [map_class.name for map_class in matrix.classes],
        [name for _, name, _ in matrix.list_rows()],
    )
    series = [Series(titles[row], 100 * measures[row], 100 * margins[row]) for row in range(2)]
    layout_text = "Rows are the map's classes, and columns are the reference classes."
    area_matrix = [
        render_tag("h3", "Error matrix by area"),
        render_tag("p", "Estimated shares of the mapped area, from which the accuracies follow."),
        render_cross_table(rows, names, matrix.proportions, lambda fraction: f"{fraction:.2%}"),
    ] if matrix.estimates else []  # fmt: skip
    return render_section(
        "Accuracy",
        render_tag(
            "p",
            "User's accuracy is the share of the pixels mapped as a class that really are that "
            "class. Producer's accuracy is the share of a class's real pixels that the map finds.",
        ),
        class_table,
        render_interval_plot(names, series, "Accuracy (%)", 100),
        render_tag("h3", "Error matrix"),
        render_tag("p", f"{'Points' if matrix.estimates else 'Pixels'}. {layout_text}"),
        render_cross_table(rows, names, matrix.counts, format_amount),
        *area_matrix,
        ""
        if matrix.is_partial
        else render_tag(
            "p",
            f"The disagreement of {format_percent(1 - matrix.overall_accuracy)} is "
            f"{format_percent(matrix.quantity_disagreement)} of quantity (wrong amounts of the "
            f"classes) and {format_percent(matrix.allocation_disagreement)} of allocation (right "
            "amounts in the wrong places).",
        ),
    )


def _render_area_section(
    matrix: ErrorMatrix, estimates: AccuracyEstimates, mapped_hectares: np.ndarray | None
) -> Markup:
    if not estimates.estimator.is_complete:
        return render_section(
            "Areas", render_tag("p", "Not estimated, because a stratum has no labelled point.")
        )
    values, names = estimates.columns, [map_class.name for map_class in matrix.classes]
    fractions = values["area_share"], values["area_share_ci95"]
    areas = values["area_ha"], values["area_ha_ci95"]
    columns: dict[str, Sequence[str]] = {}
    series, axis_label = (
        [Series("Estimated", 100 * fractions[0], 100 * fractions[1])],
        "Share of the map (%)",
    )
    if not np.isnan(areas[0]).any():
        series, axis_label = [Series("Estimated", *areas)], "Area (ha)"
        if mapped_hectares is not None:
            columns["Mapped (ha)"] = list(map(format_amount, mapped_hectares))
            series.append(Series("Mapped", mapped_hectares))
        columns["Estimated (ha)"] = [
            format_with_margin(area, margin, format_amount)
            for area, margin in zip(*areas, strict=True)
        ]
    columns["Estimated share"] = [
        format_with_margin(value, margin, lambda fraction: f"{fraction:.2%}")
        for value, margin in zip(*fractions, strict=True)
    ]
    swatches = (render_swatch(map_class.name, map_class.color) for map_class in matrix.classes)
    return render_section(
        "Areas",
        render_tag(
            "p", "Counting a map's pixels repeats its errors. These estimates correct for them."
        ),
        render_table(["Class", *columns], zip(swatches, *columns.values(), strict=True)),
        render_interval_plot(names, series, axis_label),
    )


def _render_strata_section(estimates: AccuracyEstimates) -> Markup:
    header = ["Stratum", "Area (ha)", "Share", "Points assessed", "Unlabelled", "Off the map"]
    rows = (
        [name, "–" if area is None else format_amount(area), f"{fraction:.2%}", *counts]
        for name, area, fraction, *counts in estimates.estimator.build_strata_table().rows
    )
    return render_section("Sample", render_table(header, rows))
