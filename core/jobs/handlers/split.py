"""The `split` job: divide features into training and validation."""

from __future__ import annotations

from ...errors import ThematicaError
from ...feedback import Feedback
from ...operations.split_samples import split_samples
from ...options.common import SplitOptions
from ...parameters import parse_parameters
from ...tables import Table
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    options, geometries = parse_parameters(SplitOptions, job.settings), job.get_geometries("INPUT")
    if geometries is None:
        raise ThematicaError("INPUT is needed.")
    result = split_samples(
        geometries, crs=job.inputs.get("CRS", ""), options=options, feedback=feedback
    )
    columns = {"feature": "int", "shape": "str"}
    return Result(
        {
            "TRAINING_COUNT": len(result.training),
            "VALIDATION_COUNT": len(result.validation),
            "EXCLUDED_COUNT": result.excluded_count,
        },
        {
            "OUTPUT_TRAINING": Table(columns, map(list, result.training)),
            "OUTPUT_VALIDATION": Table(columns, map(list, result.validation)),
        },
    )
