"""The `apply` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...model.serialization import load_model
from ...operations.apply_model import apply_model
from ...options.common import ApplyOptions, SchedulerOptions
from ...options.mrf import SavedContextOptions
from ...parameters import parse_parameters
from ..classification import decode_device, decode_map_paths, encode_accuracy, validate_outputs
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Apply the model file of the MODEL input."""
    options = parse_parameters(ApplyOptions, job.settings)
    validate_outputs(job)
    result = apply_model(
        load_model(job.inputs["MODEL"]),
        job.get_series_sources(),
        validation=job.get_geometries("VALIDATION"),
        mask_shapes=job.inputs.get("MASK"),
        map_paths=decode_map_paths(job),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=options,
        context=parse_parameters(SavedContextOptions, job.settings),
        device=decode_device(job),
        scheduler=parse_parameters(SchedulerOptions, job.settings).scheduler,
        feedback=feedback,
    )
    encoded = encode_accuracy(job, result.matrix)
    encoded.values["UNFAMILIAR_SHARE"] = result.out_of_range_fraction
    return encoded
