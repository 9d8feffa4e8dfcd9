"""Make cloud-free composites from a time series."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..bands import BandInfo
from ..errors import ThematicaError
from ..feedback import Feedback
from ..options.series import CompositeOptions
from ..pipeline.series_inputs import build_dated_catalog, parse_date_range
from ..raster.source import RasterSource
from ..runtime.parallel import resolve_thread_count
from ..series.composites import Compositor
from ..series.opening import open_series
from ..series.writing import write_reduced_series


@dataclass(frozen=True)
class CompositeResult:
    """The raster that `write_composite` wrote, and the description of each of its bands."""

    output_path: str
    bands: tuple[BandInfo, ...]


def write_composite(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    count_path: str | os.PathLike[str] | None = None,
    quality_sources: Sequence[RasterSource] = (),
    grid_source: RasterSource | None = None,
    options: CompositeOptions | None = None,
    feedback: Feedback | None = None,
) -> CompositeResult:
    """Write a band for each period and each band of a scene, from the clear observations.

    The output covers all the scenes, on the first one's pixels, or has the grid of `grid_source`.
    `count_path` gets the number of clear dates in each period.
    """
    options, feedback = options or CompositeOptions(), feedback or Feedback()
    if (options.method == "percentile") != (options.percentile is not None):
        raise ThematicaError("METHOD=percentile and PERCENTILE go together; set both or neither.")
    thread_count = resolve_thread_count(options.thread_count)
    catalog = build_dated_catalog(sources, quality_sources, options, feedback)
    start, end = parse_date_range(options)
    catalog = catalog.select_bands(
        [(key, date) for key, date in catalog.bands if start <= date <= (end or date)]
    )
    grid = catalog.opener(grid_source).grid if grid_source else None
    series = replace(open_series(catalog, thread_count, feedback, grid=grid), buffer=options.buffer)
    compositor = Compositor(series, options)
    write_reduced_series(
        series,
        compositor,
        output_path=os.fspath(output_path),
        count_path=os.fspath(count_path) if count_path else None,
        thread_count=thread_count,
        feedback=feedback,
    )
    return CompositeResult(os.fspath(output_path), tuple(compositor.output_bands))
