"""The `prepare` job: stack, align and cloud-mask imagery."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.prepare_imagery import prepare_imagery
from ...options.common import PrepareOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    result = prepare_imagery(
        job.get_raster_sources("INPUT"),
        output_path=job.outputs["OUTPUT"],
        quality_sources=job.get_raster_sources("QUALITY"),
        grid_source=next(iter(job.get_raster_sources("GRID")), None),
        options=parse_parameters(PrepareOptions, job.settings),
        feedback=feedback,
    )
    return Result({"MASKED_SHARE": result.masked_fraction})
