"""The `mrf` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.mrf import smooth_probabilities
from ...options.mrf import MrfOptions
from ...parameters import parse_parameters
from ..classification import decode_input_table, decode_map_paths, encode_accuracy, validate_outputs
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Smooth a raster of class probabilities into a map."""
    options = parse_parameters(MrfOptions, job.settings)
    validate_outputs(job)
    result = smooth_probabilities(
        job.get_raster_sources("INPUT"),
        imagery_sources=job.get_raster_sources("IMAGERY"),
        previous_sources=job.get_raster_sources("PREVIOUS"),
        transitions=decode_input_table(job, "TRANSITIONS"),
        validation=job.get_geometries("VALIDATION"),
        mask_shapes=job.inputs.get("MASK"),
        map_paths=decode_map_paths(job),
        options=options,
        feedback=feedback,
    )
    return encode_accuracy(job, result.matrix)
