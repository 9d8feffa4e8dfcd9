"""Train a classifier, measure its accuracy and map with it."""

from __future__ import annotations

from functools import partial

from ..errors import ThematicaError
from ..estimators.classifiers.base import Classifier
from ..feedback import Feedback
from ..options.common import TrainOptions
from ..options.mrf import ContextOptions, get_context_class
from ..pipeline.arguments import NO_TRAINING_PATHS, TrainingInputs, TrainingPaths
from ..pipeline.outputs import ClassificationResult
from ..pipeline.session import TrainingSession
from ..pipeline.training import train_and_map
from ..runtime.dependencies import require_packages


def train_classifier(
    classifier: Classifier,
    inputs: TrainingInputs,
    *,
    paths: TrainingPaths = NO_TRAINING_PATHS,
    options: TrainOptions | None = None,
    context: ContextOptions | None = None,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> ClassificationResult:
    """Train a clone of `classifier`, and write the files of `paths`.

    Accuracy is measured on `inputs.validation`, or else by cross-validation.
    """
    options, context = options or TrainOptions(), context or get_context_class(classifier.info)()
    classifier, feedback = classifier.clone(), feedback or Feedback()
    require_packages(classifier.info.required_packages, classifier.info.title, "train")
    if options.decision_region_bands and classifier.info.is_spatial:
        raise ThematicaError("REGIONS is for methods that classify each pixel by itself.")
    if paths.rules is not None and options.features in ("spatial", "pretrained"):
        raise ThematicaError("OUTPUT_RULES needs FEATURES=spectral, since rules test only bands.")
    session = TrainingSession.from_inputs(
        inputs,
        options,
        device=device,
        feedback=feedback.slice_progress(0, 0.05),
        writes_maps=paths.maps.has_outputs,
    ).derive_features([classifier], context.context, feedback.slice_progress(0.05, 0.08))
    return train_and_map(
        session,
        classifier,
        context=context,
        paths=paths,
        run_cross_validation=partial(session.cross_validate, classifier, context),
        feedback=feedback.slice_progress(0.08, 1),
    )
