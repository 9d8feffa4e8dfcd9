"""The `update` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...model.serialization import load_model
from ...operations.update_model import update_model
from ...options.common import ApplyOptions
from ...options.mrf import SavedContextOptions
from ...parameters import parse_parameters
from ..classification import (
    decode_device,
    decode_map_paths,
    decode_training_inputs,
    encode_accuracy,
    validate_outputs,
)
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Add training data to the model file of the MODEL input."""
    options = parse_parameters(ApplyOptions, job.settings)
    validate_outputs(job)
    result = update_model(
        load_model(job.inputs["MODEL"]),
        decode_training_inputs(job),
        map_paths=decode_map_paths(job),
        model_path=job.outputs.get("OUTPUT_MODEL"),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=options,
        context=parse_parameters(SavedContextOptions, job.settings),
        device=decode_device(job),
        feedback=feedback,
    )
    return encode_accuracy(job, result.matrix)
