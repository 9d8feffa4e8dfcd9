"""A dot plot with a row of values and confidence intervals per class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .markup import Markup, join_markup, render_legend, render_tag
from .plots import compute_ticks

_WIDTH, _LEFT_MARGIN, _RIGHT_MARGIN, _ROW_HEIGHT = 760, 170, 36, 28
_SERIES_COLORS = ("#2a6f9b", "#e07b1b")
_MAX_ROWS, _MAX_NAME_LENGTH = 40, 24


class Series(NamedTuple):
    """A value per row of the plot, and optionally the half-widths of their intervals."""

    name: str
    values: np.ndarray
    margins: np.ndarray | None = None


def render_interval_plot(
    names: Sequence[str], series: Sequence[Series], axis_label: str, axis_max: float | None = None
) -> Markup:
    """Plot one or two series on an axis from 0 to `axis_max`; empty if there are too many rows."""
    if len(names) > _MAX_ROWS:
        return Markup()
    values = np.array([item.values for item in series], float)
    margins = np.nan_to_num(
        [item.values * 0 if item.margins is None else item.margins for item in series]
    )
    ticks = compute_ticks(np.array([0, axis_max or np.nan_to_num(values + margins).max()]))
    bottom = _ROW_HEIGHT * len(names)

    def scale_x(value: float) -> float:
        return round(
            float(np.interp(value, ticks[[0, -1]], [_LEFT_MARGIN, _WIDTH - _RIGHT_MARGIN])), 1
        )

    elements = [
        render_tag(
            "text",
            axis_label,
            x=(_LEFT_MARGIN + _WIDTH - _RIGHT_MARGIN) // 2,
            y=bottom + 36,
            text_anchor="middle",
        )
    ]
    for tick in ticks:
        elements.append(
            render_tag("line", x1=scale_x(tick), x2=scale_x(tick), y1=0, y2=bottom, class_="grid")
        )
        elements.append(
            render_tag(
                "text", f"{tick:,.10g}", x=scale_x(tick), y=bottom + 16, text_anchor="middle"
            )
        )
    for row, name in enumerate(names):
        center_y = _ROW_HEIGHT * (row + 0.5)
        label = name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + "…"
        elements.append(
            render_tag("text", label, x=_LEFT_MARGIN - 10, y=center_y + 4, text_anchor="end")
        )
        elements.append(
            render_tag(
                "line",
                x1=_LEFT_MARGIN,
                x2=_WIDTH - _RIGHT_MARGIN,
                y1=_ROW_HEIGHT * (row + 1),
                y2=_ROW_HEIGHT * (row + 1),
                class_="grid",
            )
        )
        for index in np.flatnonzero(~np.isnan(values[:, row])).tolist():
            value, margin, color = values[index, row], margins[index, row], _SERIES_COLORS[index]
            y = center_y + 10 * index - 5 * (len(series) - 1)
            endpoints = f"{scale_x(value - margin)},{y} {scale_x(value + margin)},{y}"
            elements.append(render_tag("polyline", points=endpoints, stroke=color))
            # Square markers distinguish the second series in grayscale.
            elements.append(
                render_tag(
                    "rect",
                    x=scale_x(value) - 4,
                    y=y - 4,
                    width=8,
                    height=8,
                    rx=4 * (1 - index),
                    fill=color,
                )
            )
    view_box = f"0 0 {_WIDTH} {bottom + 42}"
    legend = render_legend(
        (item.name, color) for item, color in zip(series, _SERIES_COLORS, strict=False)
    )
    return join_markup(
        [
            render_tag(
                "svg", *elements, viewBox=view_box, role="img", aria_label=f"{axis_label} by class"
            ),
            legend,
        ]
    )
