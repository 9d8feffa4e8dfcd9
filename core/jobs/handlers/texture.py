"""The `texture` job: measure texture in a moving window."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.texture import compute_texture
from ...options.features import TextureOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    compute_texture(
        job.get_raster_sources("INPUT"),
        output_path=job.outputs["OUTPUT"],
        like=next(iter(job.get_raster_sources("LIKE")), None),
        options=parse_parameters(TextureOptions, job.settings),
        feedback=feedback,
    )
    return Result()
