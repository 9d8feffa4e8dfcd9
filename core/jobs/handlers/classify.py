"""The `classify` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.classify import classify_imagery
from ...options.common import TrainOptions
from ...options.model_selection import ClassifyOptions
from ...parameters import parse_parameters
from ..classification import (
    decode_device,
    decode_training_inputs,
    decode_training_paths,
    encode_accuracy,
    encode_tables,
)
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Select a method and a context, and map with them."""
    result = classify_imagery(
        decode_training_inputs(job),
        paths=decode_training_paths(job),
        options=parse_parameters(ClassifyOptions, job.settings),
        train_options=parse_parameters(TrainOptions, job.settings),
        device=decode_device(job),
        feedback=feedback,
    )
    encoded = encode_accuracy(job, result.classification.matrix)
    encoded.values |= {
        "METHOD": result.candidate.method,
        "CHOSEN_CONTEXT": result.candidate.context,
        "CHOSEN_FEATURES": result.classification.model.feature_set_name,
        "REASON": result.reason,
    }
    encoded.tables |= encode_tables(job, {"OUTPUT_RANKING": result.build_ranking_table})
    return encoded
