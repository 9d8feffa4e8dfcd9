"""The `composite` job: make cloud-free composites."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.composite import write_composite
from ...options.series import CompositeOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    write_composite(
        job.get_raster_sources("INPUT"),
        output_path=job.outputs["OUTPUT"],
        count_path=job.outputs.get("OUTPUT_COUNT"),
        quality_sources=job.get_raster_sources("QUALITY"),
        grid_source=next(iter(job.get_raster_sources("GRID")), None),
        options=parse_parameters(CompositeOptions, job.settings),
        feedback=feedback,
    )
    return Result()
