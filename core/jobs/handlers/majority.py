"""The `majority` job: filter and sieve a thematic map."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.majority import filter_map
from ...options.majority import MajorityOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    source, legend = job.get_map_source("INPUT")
    result = filter_map(
        source,
        output_path=job.outputs["OUTPUT"],
        legend=legend,
        options=parse_parameters(MajorityOptions, job.settings),
        feedback=feedback,
    )
    return Result({"CHANGED_SHARE": result.changed_fraction})
