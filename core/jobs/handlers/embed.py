"""The `embed` job: write the features of a pretrained encoder."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.embed import embed_imagery
from ...options.pretrained import EmbedOptions
from ...parameters import parse_parameters
from ...runtime.devices import DeviceOptions
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    embed_imagery(
        job.get_raster_sources("INPUT"),
        output_path=job.outputs["OUTPUT"],
        transform_path=job.inputs.get("TRANSFORM"),
        output_transform_path=job.outputs.get("OUTPUT_TRANSFORM"),
        options=parse_parameters(EmbedOptions, job.settings),
        device=parse_parameters(DeviceOptions, job.settings).device,
        feedback=feedback,
    )
    return Result()
