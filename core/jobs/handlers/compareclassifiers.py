"""The `compareclassifiers` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.compare_classifiers import compare_classifiers
from ...options.common import TrainOptions
from ...options.model_selection import CompareOptions
from ...parameters import parse_parameters
from ..classification import decode_device, decode_training_inputs, encode_tables
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Rank several methods on the same folds."""
    result = compare_classifiers(
        decode_training_inputs(job),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=parse_parameters(CompareOptions, job.settings),
        train_options=parse_parameters(TrainOptions, job.settings),
        device=decode_device(job),
        feedback=feedback,
    )
    candidate = result.best_candidate
    values = {
        "METHOD": candidate.method,
        "CHOSEN_CONTEXT": candidate.context,
        "ACCURACY_SOURCE": result.metrics[candidate].matrix.source,
    }
    return Result(values, encode_tables(job, {"OUTPUT": result.build_ranking_table}))
