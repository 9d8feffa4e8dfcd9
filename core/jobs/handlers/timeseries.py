"""The `timeseries` job: make a regular series, or its metrics."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.time_series import write_time_series
from ...options.series import TimeSeriesOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    write_time_series(
        job.get_raster_sources("INPUT"),
        output_path=job.outputs["OUTPUT"],
        count_path=job.outputs.get("OUTPUT_COUNT"),
        quality_sources=job.get_raster_sources("QUALITY"),
        grid_source=next(iter(job.get_raster_sources("GRID")), None),
        options=parse_parameters(TimeSeriesOptions, job.settings),
        feedback=feedback,
    )
    return Result()
