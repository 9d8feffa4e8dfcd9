"""The `assess` job."""

from __future__ import annotations

from functools import partial

from ...accuracy.matrix import convert_nan_to_none
from ...feedback import Feedback
from ...operations.assess_accuracy import assess_accuracy
from ...options.accuracy import AssessOptions
from ...parameters import parse_parameters
from ..classification import encode_accuracy, encode_tables
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Assess a thematic map against reference data."""
    source, legend = job.get_map_source("INPUT")
    reference_map, strata_map = (
        job.get_map_source(name) if name in job.inputs else None
        for name in ("REFERENCE_RASTER", "STRATA")
    )
    result = assess_accuracy(
        source,
        legend=legend,
        reference=job.get_geometries("REFERENCE"),
        reference_map=reference_map,
        strata_map=strata_map,
        collect_errors="OUTPUT_ERRORS" in job.outputs,
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=parse_parameters(AssessOptions, job.settings),
        feedback=feedback,
    )
    matrix = result.matrix
    encoded = encode_accuracy(job, matrix)
    encoded.values["QUANTITY_DISAGREEMENT"] = convert_nan_to_none(matrix.quantity_disagreement)
    encoded.values["ALLOCATION_DISAGREEMENT"] = convert_nan_to_none(matrix.allocation_disagreement)
    encoded.tables |= encode_tables(
        job,
        {
            "OUTPUT_PROPORTIONS": partial(matrix.build_matrix_table, as_proportions=True),
            "OUTPUT_STRATA": result.build_strata_table,
        },
    )
    if result.error_table is not None:
        encoded.tables["OUTPUT_ERRORS"] = result.error_table
    return encoded
