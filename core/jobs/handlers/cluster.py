"""The `cluster` job."""

from __future__ import annotations

from ...errors import ThematicaError
from ...estimators.clusterers import CLUSTERERS
from ...feedback import Feedback
from ...operations.cluster import cluster_imagery
from ...options.clustering import ClusterOptions
from ...options.mrf import ContextOptions
from ...parameters import parse_parameters
from ..classification import decode_map_paths, encode_tables
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Cluster the imagery with the method that the METHOD setting names."""
    clusterer = parse_parameters(CLUSTERERS[job.settings["METHOD"]], job.settings)
    options = parse_parameters(ClusterOptions, job.settings)
    if not job.outputs:
        raise ThematicaError("This run would produce nothing; set OUTPUT for a map.")
    result = cluster_imagery(
        clusterer,
        job.get_series_sources(),
        mask_shapes=job.inputs.get("MASK"),
        map_paths=decode_map_paths(job),
        model_path=job.outputs.get("OUTPUT_MODEL"),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=options,
        context=parse_parameters(ContextOptions, job.settings),
        feedback=feedback,
    )
    return Result(
        {"CLUSTER_COUNT": result.cluster_count, "EXPLAINED_VARIANCE": result.explained_variance},
        encode_tables(job, {"OUTPUT_SIGNATURES": result.build_signature_table}),
    )
