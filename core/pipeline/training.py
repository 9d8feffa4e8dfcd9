"""The steps of supervised classification: train, measure accuracy and map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..accuracy.matrix import ErrorMatrix
from ..errors import format_list
from ..estimators.classifiers.base import Classifier
from ..feedback import Feedback
from ..model.serialization import save_model
from ..options.mrf import ContextOptions
from ..report.markup import Markup
from ..report.regions import render_decision_regions
from ..rules.export import save_rules
from ..samples.training_set import TrainingSet
from .arguments import TrainingPaths
from .inputs import open_for_model
from .outputs import NO_FOLDS_REASON, ClassificationResult, PredictionArea, report_classification
from .predictors import build_predictor_factory, move_model_to_device
from .session import TrainingSession, append_caveat


def train_and_map(
    session: TrainingSession,
    classifier: Classifier,
    *,
    context: ContextOptions,
    paths: TrainingPaths,
    run_cross_validation: Callable[[Feedback], ErrorMatrix],
    feedback: Feedback,
    selection_section: Markup | None = None,
) -> ClassificationResult:
    """Fit `classifier` in place, measure its accuracy and write the files of `paths`.

    `run_cross_validation` is called after the fit, if there are folds and no validation layer.
    `selection_section` is added to the report.
    """
    inputs, options, data = session.inputs, session.options, session.training_data
    samples, thread_count, area = data.samples, options.thread_count, session.prediction_area
    build_factory = partial(
        build_predictor_factory, context, seed=options.seed, thread_count=thread_count
    )
    # Invalid smoothing options must be reported before training.
    wrap_predictor = build_factory(area.stack) if area else None
    # A saved model may be asked for probabilities later.
    needs_probabilities = (
        context.context == "mrf" or paths.maps.needs_probabilities or paths.model is not None
    )
    fit_context = session.build_fit_context(
        classifier,
        needs_probabilities=needs_probabilities,
        feedback=feedback.slice_progress(0, 0.2),
    )
    model = session.fit_model(classifier, context, fit_context)
    if paths.model is not None:
        save_model(model, paths.model)
    if area is None and inputs.sources:
        area = PredictionArea.from_stack(
            open_for_model(inputs.sources, model, options, thread_count, feedback),
            samples.classes,
            mask_shapes=inputs.mask_shapes,
            validation=inputs.validation,
            thread_count=thread_count,
            feedback=feedback,
        )
        wrap_predictor = build_factory(area.stack)
    if paths.rules is not None:
        save_rules(model, area.stack if area else None, paths.rules)

    accuracy_feedback = feedback.slice_progress(0.2, 0.4)
    if area and area.reference is not None and wrap_predictor:
        matrix = area.validate_predictor(
            wrap_predictor(model.predictor),
            accuracy_feedback,
            model=model,
            training_runs=data.training_runs,
        )
    elif options.fold_count:
        matrix = append_sampling_caveats(run_cross_validation(accuracy_feedback), samples, context)
    else:
        matrix = ErrorMatrix.create_unmeasured(samples.classes, NO_FOLDS_REASON)

    summary = regions_section = None
    if area and wrap_predictor and paths.maps.has_outputs:
        device_model = move_model_to_device(
            model, area.stack, device=session.device, thread_count=thread_count, feedback=feedback
        )
        summary = area.write_maps(
            wrap_predictor(device_model.predictor),
            paths.maps,
            thread_count=thread_count,
            feedback=feedback.slice_progress(0.4, 0.99),
        )
    if summary and summary.unmapped_classes and inputs.mask_shapes is None:
        names = format_list(f"'{map_class.name}'" for map_class in summary.unmapped_classes)
        feedback.log_warning(
            f"No pixel was mapped as {names}. Add training areas for a rare class, set "
            "PRIORS=equal, or use another method."
        )
    if session.band_pair and paths.report is not None and not classifier.info.is_spatial:
        silent_context = replace(fit_context, feedback=Feedback(), date_pairs=None)
        regions_section = render_decision_regions(model, samples, session.band_pair, silent_context)
    result = ClassificationResult(model, matrix, summary)
    report_classification(
        result,
        paths.report,
        feedback,
        regions_section=regions_section,
        selection_section=selection_section,
    )
    return result


def append_sampling_caveats(
    matrix: ErrorMatrix, samples: TrainingSet, context: ContextOptions
) -> ErrorMatrix:
    """Append the ways in which cross-validation on `samples` differs from assessing the map."""
    if samples.weights.max() > 1:
        matrix = append_caveat(
            matrix, "large classes were sampled, so they count for less than their area"
        )
    if context.context == "mrf" and not samples.patch_source:
        matrix = append_caveat(
            matrix, "samples have no neighbours, so this is the accuracy before smoothing"
        )
    return matrix
