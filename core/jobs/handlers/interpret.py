"""The `interpret` job: apply a semantic network to objects."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.interpret_objects import interpret_objects
from ...options.objects import InterpretOptions
from ...parameters import parse_parameters
from ...vector.layer import Layer
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    result = interpret_objects(
        Layer(**job.inputs["INPUT"]),
        job.inputs["NETWORK"],
        output_path=job.outputs["OUTPUT"],
        spool_path=job.inputs.get("SPOOL", ""),
        options=parse_parameters(InterpretOptions, job.settings),
        feedback=feedback,
    )
    tables = {"OUTPUT": result.table} if result.table else {}
    return Result({"INTERPRETED_SHARE": result.interpreted_fraction}, tables)
