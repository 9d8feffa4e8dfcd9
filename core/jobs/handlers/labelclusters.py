"""The `labelclusters` job."""

from __future__ import annotations

from ...errors import ThematicaError
from ...feedback import Feedback
from ...operations.label_clusters import label_clusters
from ...options.clustering import LabelOptions
from ...parameters import parse_parameters
from ..classification import decode_input_table, decode_map_paths, encode_accuracy, encode_tables
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Assign a class to each cluster of a map."""
    options = parse_parameters(LabelOptions, job.settings)
    is_cross_validated = "TRAINING" in job.inputs and options.fold_count > 0
    if not (job.outputs or "VALIDATION" in job.inputs or is_cross_validated):
        raise ThematicaError("This run would produce nothing; set OUTPUT for a map.")
    source, legend = job.get_map_source("INPUT")
    result = label_clusters(
        source,
        legend=legend,
        geometries=job.get_geometries("TRAINING"),
        class_table=decode_input_table(job, "TABLE"),
        validation=job.get_geometries("VALIDATION"),
        mask_shapes=job.inputs.get("MASK"),
        map_paths=decode_map_paths(job),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=options,
        feedback=feedback,
    )
    encoded = encode_accuracy(job, result.matrix)
    encoded.values["MIXED_CLUSTERS"] = result.mixed_count
    encoded.values["UNLABELLED_CLUSTERS"] = result.unlabeled_count
    encoded.tables |= encode_tables(job, {"OUTPUT_CLUSTERS": result.build_cluster_table})
    return encoded
