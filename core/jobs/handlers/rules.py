"""The `rules` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.rules import apply_rules
from ...options.rules import RuleOptions
from ...parameters import parse_parameters
from ..classification import encode_accuracy, validate_outputs
from ..job import Job, Result, decode_legend


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Map the imagery with the rules of the RULES input."""
    options = parse_parameters(RuleOptions, job.settings)
    validate_outputs(job)
    result = apply_rules(
        job.inputs["RULES"],
        job.get_raster_sources("INPUT"),
        ancillary_sources=job.get_raster_sources("LAYERS"),
        legends=[decode_legend(entries) for entries in job.inputs.get("LEGENDS", [])],
        validation=job.get_geometries("VALIDATION"),
        mask_shapes=job.inputs.get("MASK"),
        output_path=job.outputs.get("OUTPUT"),
        options=options,
        feedback=feedback,
    )
    return encode_accuracy(job, result.matrix)
