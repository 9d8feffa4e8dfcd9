"""The `extract` job."""

from __future__ import annotations

from ...errors import ThematicaError
from ...feedback import Feedback
from ...operations.extract_samples import extract_sample_table
from ...options.common import ExtractOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Extract the training pixels as a table."""
    options = parse_parameters(ExtractOptions, job.settings)
    geometries = job.get_geometries("TRAINING")
    if geometries is None:
        raise ThematicaError("TRAINING is needed.")
    result = extract_sample_table(
        job.get_series_sources(), geometries, options=options, feedback=feedback
    )
    return Result({"SAMPLE_COUNT": result.sample_count}, {"OUTPUT": result.table})
