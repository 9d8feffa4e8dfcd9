"""Plots as inline SVG and PNG, which cost far less to make than importing matplotlib."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..legend import MapClass
from ..raster.png import encode_png_uri
from .markup import Markup, format_number, join_markup, render_legend, render_tag

_WIDTH = 760
_LEFT_MARGIN, _RIGHT_MARGIN, _TOP_MARGIN, _BOTTOM_MARGIN = 70, 20, 12, 46


@dataclass(frozen=True)
class PlotAxes:
    """Axes that span `x_ticks` and `y_ticks`."""

    x_ticks: np.ndarray
    y_ticks: np.ndarray
    height: int = 340

    def scale_x(self, values: np.ndarray) -> np.ndarray:
        """Convert data values to horizontal SVG coordinates."""
        return np.interp(
            values, self.x_ticks[[0, -1]], [_LEFT_MARGIN, _WIDTH - _RIGHT_MARGIN]
        ).round(1)

    def scale_y(self, values: np.ndarray) -> np.ndarray:
        """Convert data values to vertical SVG coordinates."""
        return np.interp(
            values, self.y_ticks[[0, -1]], [self.height - _BOTTOM_MARGIN, _TOP_MARGIN]
        ).round(1)

    def render_line(self, xs: np.ndarray, ys: np.ndarray, name: str, color: str) -> Markup:
        """Render a polyline through data coordinates, with `name` as its tooltip."""
        points = [f"{x},{y}" for x, y in zip(self.scale_x(xs), self.scale_y(ys), strict=True)]
        path = " ".join(points * (1 + (len(points) == 1)))
        return render_tag("polyline", render_tag("title", name), points=path, stroke=color)

    def render_plot(
        self,
        content: Sequence[Markup],
        x_label: str,
        y_label: str,
        x_tick_labels: Mapping[Any, object] | None = None,
    ) -> Markup:
        """Render the axes around `content`; `x_tick_labels` maps positions to custom labels."""
        elements, label_y = [], self.height - 28
        for value, y in zip(self.y_ticks, self.scale_y(self.y_ticks), strict=True):
            elements.append(
                render_tag(
                    "line", x1=_LEFT_MARGIN, x2=_WIDTH - _RIGHT_MARGIN, y1=y, y2=y, class_="grid"
                )
            )
            label = format_number(value, self.y_ticks[1] - self.y_ticks[0])
            elements.append(
                render_tag("text", label, x=_LEFT_MARGIN - 6, y=y + 4, text_anchor="end")
            )
        labels = x_tick_labels or {
            value: format_number(value, self.x_ticks[1] - self.x_ticks[0]) for value in self.x_ticks
        }
        for x, text in zip(self.scale_x(np.array(list(labels))), labels.values(), strict=True):
            elements.append(render_tag("text", text, x=x, y=label_y, text_anchor="middle"))
        elements.append(
            render_tag(
                "text",
                x_label,
                x=(_LEFT_MARGIN + _WIDTH) // 2,
                y=label_y + 20,
                text_anchor="middle",
            )
        )
        rotation = f"translate(12 {self.height // 2}) rotate(-90)"
        elements.append(render_tag("text", y_label, transform=rotation, text_anchor="middle"))
        view_box, title = f"0 0 {_WIDTH} {self.height}", f"{y_label} against {x_label}"
        return render_tag(
            "svg", *elements, *content, viewBox=view_box, role="img", aria_label=title
        )


def render_signature_plot(
    classes: Sequence[MapClass], means: np.ndarray, band_numbers: Sequence[int], axis_label: str
) -> Markup:
    """Plot a line per class through its row of the (classes, bands) `means`."""
    positions = np.arange(len(band_numbers))
    axes = PlotAxes(np.array([-0.1, positions[-1] + 0.1]), compute_ticks(means))
    lines = [
        axes.render_line(positions, class_means, map_class.name, map_class.color)
        for map_class, class_means in zip(classes, means, strict=True)
    ]
    tick_labels = dict(list(enumerate(band_numbers))[:: 1 + len(band_numbers) // 20])
    return axes.render_plot(lines, "Band", axis_label, tick_labels)


def render_learning_curve(curve: np.ndarray) -> Markup:
    """Plot rows of epoch, training error and, optionally, held-out error."""
    epochs, errors = curve[:, 0], 100 * curve[:, 1:].T
    axes = PlotAxes(
        compute_ticks(np.append(epochs, [0, 5])), compute_ticks(np.append(errors, [0, 1])), 280
    )
    legend_entries = [("Training pixels", "#3d7ea6"), ("Held-out features", "#e07b1b")][
        : len(errors)
    ]
    lines = [
        axes.render_line(epochs, series_errors, *entry)
        for series_errors, entry in zip(errors, legend_entries, strict=True)
    ]
    return join_markup(
        [axes.render_plot(lines, "Pass", "Error (%)"), render_legend(legend_entries)]
    )


def render_correlation_heatmap(covariance: np.ndarray) -> Markup:
    """Render the correlations as an image, from -1 (blue) through 0 (white) to 1 (red)."""
    step = 1 + len(covariance) // 256
    covariance = covariance[::step, ::step]
    std = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    correlation = covariance / np.outer(std, std)
    stops = [(33, 255, 178), (102, 255, 24), (172, 255, 43), (255, 255, 255)]
    rgba = np.dstack([np.interp(correlation, [-1, 0, 1], channel) for channel in stops])
    return render_tag(
        "img", src=encode_png_uri(rgba.astype(np.uint8)), alt="Correlations", class_="heat"
    )


def render_bar(fraction: float) -> Markup:
    """Render a horizontal bar whose length is proportional to `fraction`."""
    return render_tag("span", class_="bar", style=f"width:{fraction * 16:.2f}em")


def compute_ticks(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced round numbers that span `values`."""
    low, high = float(values.min()), float(values.max())
    raw_step = (high - low) / 5 or abs(high) / 5 or 1
    power = 10 ** np.floor(np.log10(raw_step))
    step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= raw_step)
    first_index = np.floor(low / step)
    return np.arange(first_index, max(np.ceil(high / step), first_index + 1) + 1) * step + 0.0
