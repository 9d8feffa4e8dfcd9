"""The `train` job."""

from __future__ import annotations

from ...estimators.classifiers import CLASSIFIERS
from ...feedback import Feedback
from ...operations.train import train_classifier
from ...options.common import TrainOptions
from ...options.mrf import get_context_class
from ...parameters import parse_parameters
from ..classification import (
    decode_device,
    decode_training_inputs,
    decode_training_paths,
    encode_accuracy,
    validate_outputs,
)
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Train the classifier that the METHOD setting names."""
    classifier = parse_parameters(CLASSIFIERS[job.settings["METHOD"]], job.settings)
    options = parse_parameters(TrainOptions, job.settings)
    context = parse_parameters(get_context_class(classifier.info), job.settings)
    validate_outputs(job, is_cross_validated=options.fold_count > 0)
    result = train_classifier(
        classifier,
        decode_training_inputs(job),
        paths=decode_training_paths(job),
        options=options,
        context=context,
        device=decode_device(job),
        feedback=feedback,
    )
    return encode_accuracy(job, result.matrix)
