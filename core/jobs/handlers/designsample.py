"""The `designsample` job: draw a reference sample of a map."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.design_sample import design_sample
from ...options.accuracy import DesignOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    source, legend = job.get_map_source("INPUT")
    result = design_sample(
        source,
        legend=legend,
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=parse_parameters(DesignOptions, job.settings),
        feedback=feedback,
    )
    return Result(
        {"SAMPLE_COUNT": len(result.x), "EXPECTED_STANDARD_ERROR": result.plan.standard_error},
        {"OUTPUT": result.build_table()},
    )
