"""The `segment` job: divide imagery into segments."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.segment import segment_imagery
from ...options.objects import SegmentOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    result = segment_imagery(
        job.get_raster_sources("INPUT"),
        output_path=job.outputs["OUTPUT"],
        options=parse_parameters(SegmentOptions, job.settings),
        feedback=feedback,
    )
    return Result({"SEGMENTS": result.segment_count})
