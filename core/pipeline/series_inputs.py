"""Opening of a time series, for the algorithms that summarize one."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..dates import parse_date_list
from ..errors import ThematicaError
from ..feedback import Feedback
from ..options.series import CompositeOptions, RangeOptions, TimeSeriesOptions
from ..raster.source import RasterSource
from ..series.catalog import Catalog, build_catalog


def parse_date_range(options: RangeOptions) -> tuple[str, str]:
    """Return START and END as `YYYY-MM-DD`, or "" for one that is unset."""
    bounds = []
    for name, text in (("START", options.start), ("END", options.end)):
        dates = parse_date_list(text or "none", name)
        if len(dates) != 1 or (text and len(re.findall(r"\d+|[a-zA-Z]+", text)) == 2):
            raise ThematicaError(f"{name} must be one day, such as 2023-05-31; it is '{text}'.")
        bounds.append(dates[0])
    start, end = bounds
    if start and end and start > end:
        raise ThematicaError(f"START ({start}) is after END ({end}).")
    return start, end


def build_dated_catalog(
    sources: Sequence[RasterSource],
    quality_sources: Sequence[RasterSource],
    options: CompositeOptions | TimeSeriesOptions,
    feedback: Feedback,
) -> Catalog:
    """Return the scenes of `sources`, all of which have a date, and some from START to END."""
    start, end = parse_date_range(options)
    catalog = build_catalog(sources, quality_sources, options, feedback)
    catalog.require_dates()
    dates = catalog.dates
    if not any(start <= date <= (end or date) for date in dates):
        raise ThematicaError(
            f"No scene lies between START and END; the dates are from {dates[0]} to {dates[-1]}."
        )
    return catalog
