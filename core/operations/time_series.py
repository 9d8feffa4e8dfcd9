"""Make a regular, gap-filled time series, or its temporal metrics."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError
from ..feedback import Feedback
from ..options.series import TimeSeriesOptions
from ..pipeline.series_inputs import build_dated_catalog, parse_date_range
from ..raster.source import RasterSource
from ..runtime.parallel import resolve_thread_count
from ..series.opening import open_series
from ..series.regular import RegularSeries, list_regular_days
from ..series.variables import to_date, to_day
from ..series.writing import write_reduced_series


@dataclass(frozen=True)
class TimeSeriesResult:
    """The raster that `write_time_series` wrote, and the description of each of its bands."""

    output_path: str
    bands: tuple[BandInfo, ...]


def write_time_series(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    count_path: str | os.PathLike[str] | None = None,
    quality_sources: Sequence[RasterSource] = (),
    grid_source: RasterSource | None = None,
    options: TimeSeriesOptions | None = None,
    feedback: Feedback | None = None,
) -> TimeSeriesResult:
    """Write each band of a scene at regular dates, or `options.metrics` of that series.

    The output covers all the scenes, on the first one's pixels, or has the grid of `grid_source`.
    `count_path` gets the number of clear dates. Scenes outside START to END still fill gaps.
    """
    options, feedback = options or TimeSeriesOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    catalog = build_dated_catalog(sources, quality_sources, options, feedback)
    if len(catalog.dates) < 2:
        raise ThematicaError(
            f"A series needs several dates, but INPUT has only {catalog.dates[0]}."
        )
    if options.window_days and options.smoothing == "none":
        raise ThematicaError("WINDOW needs SMOOTHING=savgol or SMOOTHING=whittaker.")
    grid = catalog.opener(grid_source).grid if grid_source else None
    series = replace(open_series(catalog, thread_count, feedback, grid=grid), buffer=options.buffer)
    start, end = (to_day(date) if date else None for date in parse_date_range(options))
    days = list_regular_days(series.days, start, end, options.step_days)
    feedback.log_info(
        f"Regular dates: {len(days)}, from {to_date(days[0])} to {to_date(days[-1])}."
    )
    margin = 2 * max(np.median(np.diff(series.days)), options.step_days or 0)
    if days[0] < series.days[0] - margin or days[-1] > series.days[-1] + margin:
        feedback.log_warning(
            f"The imagery runs only from {catalog.dates[0]} to {catalog.dates[-1]}; other dates "
            "repeat its first or last values."
        )
    regular_series = RegularSeries(series, days, options)
    write_reduced_series(
        series,
        regular_series,
        output_path=os.fspath(output_path),
        count_path=os.fspath(count_path) if count_path else None,
        thread_count=thread_count,
        feedback=feedback,
    )
    return TimeSeriesResult(os.fspath(output_path), tuple(regular_series.output_bands))
