"""The `reduce` job: reduce imagery to a few components."""

from __future__ import annotations

from ...errors import ThematicaError
from ...feedback import Feedback
from ...operations.reduce import reduce_bands
from ...options.features import ReduceOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    options = parse_parameters(ReduceOptions, job.settings)
    if not job.outputs:
        raise ThematicaError("This run would produce nothing; set OUTPUT or OUTPUT_TRANSFORM.")
    result = reduce_bands(
        job.get_raster_sources("INPUT"),
        transform_path=job.inputs.get("TRANSFORM"),
        output_path=job.outputs.get("OUTPUT"),
        output_transform_path=job.outputs.get("OUTPUT_TRANSFORM"),
        options=options,
        feedback=feedback,
    )
    tables = {}
    if "OUTPUT_COMPONENTS" in job.outputs:
        tables["OUTPUT_COMPONENTS"] = result.build_component_table()
    return Result({"VARIANCE_SHARE": result.variance_fraction}, tables)
