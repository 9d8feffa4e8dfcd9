"""The `describe` job: describe the objects of a segmentation or a map."""

from __future__ import annotations

from ...errors import ThematicaError
from ...feedback import Feedback
from ...operations.describe_objects import describe_objects
from ...options.common import RunOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    if not job.outputs:
        raise ThematicaError("This run would produce nothing; set OUTPUT or OUTPUT_MAP.")
    source, legend = job.get_map_source("INPUT")
    vote_source, vote_legend = job.get_map_source("MAP") if "MAP" in job.inputs else (None, [])
    result = describe_objects(
        source,
        legend=legend,
        imagery_sources=job.get_raster_sources("IMAGERY"),
        vote_source=vote_source,
        vote_legend=vote_legend,
        include_polygons="OUTPUT" in job.outputs,
        output_path=job.outputs.get("OUTPUT", ""),
        output_map_path=job.outputs.get("OUTPUT_MAP"),
        spool_path=job.inputs.get("SPOOL", ""),
        options=parse_parameters(RunOptions, job.settings),
        feedback=feedback,
    )
    return Result(
        {"OBJECTS": result.object_count}, {"OUTPUT": result.table} if result.table else {}
    )
