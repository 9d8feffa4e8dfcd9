"""The `indices` job: compute spectral indices."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.indices import compute_indices
from ...options.features import IndexOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    compute_indices(
        job.get_series_sources(),
        output_path=job.outputs["OUTPUT"],
        options=parse_parameters(IndexOptions, job.settings),
        feedback=feedback,
    )
    return Result()
