"""The mean of each class against the date, for a model of a time series."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

import numpy as np

from ..bands import BandInfo
from ..legend import MapClass
from ..series.variables import list_variables, to_date
from .markup import Markup
from .plots import PlotAxes, compute_ticks

_MAX_PLOT_COUNT, _MAX_TICK_COUNT = 16, 9


def render_profile_plots(
    classes: Sequence[MapClass], means: np.ndarray, bands: Sequence[BandInfo]
) -> list[Markup]:
    """Plot the (classes, bands) `means` of each seasonal variable. Other bands give no plot."""
    plots = []
    for variable in [v for v in list_variables(bands) if v.is_seasonal][:_MAX_PLOT_COUNT]:
        profiles = means[:, variable.indices]
        axes = PlotAxes(variable.days[[0, -1]], compute_ticks(profiles), 280)
        lines = [
            axes.render_line(variable.days, profile, map_class.name, map_class.color)
            for map_class, profile in zip(classes, profiles, strict=True)
        ]
        label = f"Mean {variable.info.label}"
        plots.append(axes.render_plot(lines, "Date", label, _label_dates(variable.days)))
    return plots


def _label_dates(days: np.ndarray) -> dict[int, str]:
    """Return tick labels by day: the starts of months, or the dates of a short series."""
    first, last = to_date(days[0]), to_date(days[-1])
    months = range(first.year * 12 + first.month - (first.day == 1), last.year * 12 + last.month)
    labels = {
        (start := date(month // 12, month % 12 + 1, 1)).toordinal(): start.isoformat()[:7]
        for month in months[:: 1 + len(months) // _MAX_TICK_COUNT]
    }
    return labels if len(labels) > 1 else {days[0]: str(first), days[-1]: str(last)}
