"""The `shapes` job: recognize the shapes of polygons."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.classify_shapes import classify_shapes
from ...options.objects import ShapeOptions
from ...parameters import parse_parameters
from ...vector.layer import Layer
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    result = classify_shapes(
        Layer(**job.inputs["INPUT"]),
        Layer(**job.inputs["TRAINING"]),
        class_field=job.inputs["CLASS_FIELD"],
        output_path=job.outputs["OUTPUT"],
        spool_path=job.inputs.get("SPOOL", ""),
        options=parse_parameters(ShapeOptions, job.settings),
        feedback=feedback,
    )
    tables = {"OUTPUT": result.table} if result.table else {}
    return Result({"RECOGNISED_SHARE": result.recognized_fraction}, tables)
