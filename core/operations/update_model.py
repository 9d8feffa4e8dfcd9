"""Add training geometries or samples to a trained model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..band_matching import match_bands
from ..errors import ThematicaError, format_list
from ..estimators.base import FitContext
from ..estimators.capabilities import SupportsPartialFit
from ..estimators.classifiers import CLASSIFIERS
from ..feedback import Feedback
from ..model import incremental
from ..model.model import Model
from ..model.serialization import save_model
from ..options.common import ApplyOptions
from ..options.mrf import SavedContextOptions
from ..pipeline.arguments import NO_MAP_PATHS, MapPaths, TrainingInputs
from ..pipeline.feature_fit import add_derived_features
from ..pipeline.inputs import Imagery, open_for_model
from ..pipeline.outputs import (
    NO_VALIDATION_REASON,
    ClassificationResult,
    PredictionArea,
    report_classification,
    require_prediction_support,
)
from ..pipeline.predictors import (
    apply_context_options,
    bind_features,
    build_block_predictor,
    move_model_to_device,
)
from ..pipeline.sample_transfer import check_samples
from ..pipeline.training_data import (
    TrainingData,
    load_sample_tables,
    load_training_geometries,
    validate_training_inputs,
)
from ..runtime.parallel import resolve_thread_count
from ..samples.sample_tables import convert_columns
from ..samples.training_set import TrainingSet
from ..series.tables import interpolate_columns
from ..series.variables import is_time_series


def update_model(
    model: Model,
    inputs: TrainingInputs,
    *,
    map_paths: MapPaths = NO_MAP_PATHS,
    model_path: str | None = None,
    report_path: str | None = None,
    options: ApplyOptions | None = None,
    context: SavedContextOptions | None = None,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> ClassificationResult:
    """Fit `model` further to the samples of `inputs` that it was not trained on, and map."""
    options, feedback = options or ApplyOptions(), feedback or Feedback()
    thread_count, stack = resolve_thread_count(options.thread_count), None
    validate_training_inputs(inputs, writes_maps=map_paths.has_outputs)
    require_prediction_support(model, map_paths)
    model = apply_context_options(model, context)
    _require_partial_fit(model)
    if inputs.sources:
        stack = open_for_model(inputs.sources, model, options, thread_count, feedback)
        model = bind_features(
            model, stack, encoder=options.encoder, thread_count=thread_count, device=device
        )
    features = model.predictor.derived_features
    if stack and inputs.geometries:
        imagery = Imagery(stack, model.bands, model.band_indices, np.empty(0))
        sampling_feedback = feedback.slice_progress(0, 0.1)
        data = load_training_geometries(
            inputs.geometries, imagery, 1, options.seed, thread_count, sampling_feedback
        )
        samples = data.samples
        if features:
            samples = add_derived_features(samples, features, stack, thread_count, Feedback())
    elif features:
        raise ThematicaError(
            f"The model has {features.name} features, so it needs TRAINING areas; samples have no "
            "neighbours."
        )
    else:
        data = load_sample_tables(
            inputs.sample_tables, options, seed=options.seed, feedback=feedback, min_class_count=1
        )
        samples = _align_samples_to_model(data, model, options, feedback)

    fit_context = FitContext(
        seed=options.seed, thread_count=thread_count, feedback=feedback.slice_progress(0.1, 0.3)
    )
    model = incremental.update_model(
        model, _select_new_samples(samples, model, feedback), data.has_numeric_classes, fit_context
    )
    priors = options.priors or model.predictor.prior_rule
    model = replace(
        model, predictor=model.predictor.replace_decision_rule(priors, options.reject_threshold)
    )
    if model_path is not None:
        save_model(model, model_path)

    classes, summary = model.predictor.classes, None
    if stack:
        area = PredictionArea.from_stack(
            stack,
            classes,
            mask_shapes=inputs.mask_shapes,
            validation=inputs.validation,
            thread_count=thread_count,
            feedback=feedback,
        )
        device_model = move_model_to_device(
            model, stack, device=device, thread_count=thread_count, feedback=feedback
        )
        block_predictor = build_block_predictor(
            device_model, stack, seed=options.seed, thread_count=thread_count
        )
        matrix = area.validate_predictor(
            block_predictor,
            feedback.slice_progress(0.3, 0.4),
            model=model,
            training_runs=data.training_runs,
        )
        summary = area.write_maps(
            block_predictor,
            map_paths,
            thread_count=thread_count,
            feedback=feedback.slice_progress(0.4, 0.99),
        )
    else:
        matrix = ErrorMatrix.create_unmeasured(classes, NO_VALIDATION_REASON)
    result = ClassificationResult(model, matrix, summary)
    report_classification(result, report_path, feedback)
    return result


def _require_partial_fit(model: Model) -> None:
    classifier = model.predictor.classifier
    if not isinstance(classifier, SupportsPartialFit):
        supported_ids = format_list(
            method_id
            for method_id, method_type in CLASSIFIERS.items()
            if issubclass(method_type, SupportsPartialFit)
        )
        raise ThematicaError(
            f"The {classifier.info.id} model cannot learn without its old training data; "
            f"train it again, or use one of {supported_ids}."
        )


def _align_samples_to_model(
    training_data: TrainingData, model: Model, options: ApplyOptions, feedback: Feedback
) -> TrainingSet:
    """Return the samples with the bands that `model` reads, in its order and its units."""
    if (
        options.match_bands == "auto"
        and is_time_series(model.bands)
        and is_time_series(training_data.bands)
    ):
        bands = [model.bands[index] for index in model.band_indices]
        sample_bands = [training_data.bands[index] for index in training_data.band_indices]
        values = interpolate_columns(training_data.samples.values, sample_bands, bands, "SAMPLES")
        samples = replace(training_data.samples, values=values)
        check_samples(model, samples, bands, options, feedback)
        return samples
    order = match_bands(
        model.bands, training_data.bands, options.match_bands == "auto", model.band_indices.tolist()
    )
    required_indices = np.array(order)[model.band_indices]
    if len(empty_indices := np.setdiff1d(required_indices, training_data.band_indices)):
        labels = format_list(training_data.bands[index].label for index in empty_indices)
        raise ThematicaError(f"The model needs bands that are empty in SAMPLES: {labels}.")
    sample_bands = [training_data.bands[index] for index in required_indices]
    columns = np.searchsorted(training_data.band_indices, required_indices)
    values = convert_columns(
        training_data.samples.values[:, columns],
        [model.bands[index] for index in model.band_indices],
        sample_bands,
    )
    samples = replace(training_data.samples, values=values)
    check_samples(model, samples, sample_bands, options, feedback)
    return samples


def _select_new_samples(samples: TrainingSet, model: Model, feedback: Feedback) -> TrainingSet:
    """Drop the samples that `model` was trained on, since users extend their original layer."""
    new_indices = np.flatnonzero(~model.match_training_hashes(samples.sample_hashes))
    if not len(new_indices):
        raise ThematicaError(
            "The model has already learnt every one of these pixels; to change their classes, "
            "train it again."
        )
    if skipped_count := len(samples.sample_hashes) - len(new_indices):
        feedback.log_warning(
            f"Pixels skipped because the model has learnt them: {skipped_count:,}. They keep the "
            "classes that they had then."
        )
    feedback.log_info(f"Adding {len(new_indices):,} pixels to the model.")
    return samples.select_subset(new_indices)
