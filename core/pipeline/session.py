"""The samples of a training job, and the fits and folds of classifiers on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import limits
from ..accuracy.matrix import ErrorMatrix
from ..bands import parse_band_indices
from ..errors import ThematicaError, format_list
from ..estimators.base import FitContext
from ..estimators.capabilities import get_fitted_radius
from ..estimators.classifiers.base import Classifier
from ..features.band_ranges import BandRanges
from ..feedback import Feedback
from ..model.model import Model
from ..model.predictor import Predictor, fit_predictor
from ..model.priors import parse_priors
from ..model.signatures import Signatures
from ..model_selection.cross_validation import (
    FoldPredictor,
    build_spatial_fold_predictor,
    cross_validate,
    predict_samples,
)
from ..options.common import TrainOptions
from ..options.mrf import ContextOptions
from ..parameters import get_params
from ..runtime.devices import DeviceOptions
from ..runtime.parallel import resolve_thread_count
from ..samples.splitting import CrossValidationSplit
from ..samples.training_set import TrainingSet
from ..series.variables import list_date_pairs
from .arguments import TrainingInputs
from .feature_fit import add_derived_features, fit_derived_features
from .fold_scheme import build_cv_split, separate_windows, validate_fold_options
from .outputs import PredictionArea
from .predictors import build_predictor_factory
from .training_data import TrainingData, load_training_data, validate_training_inputs
from .transfer import record_pixel_sizes


@dataclass(frozen=True)
class TrainingSession:
    """The training samples, and the state that does not depend on the classifier.

    Attributes:
        options: The training options, with `thread_count` resolved to at least 1.
        prediction_area: The training imagery. None if the samples came from sample tables.
        band_pair: The two sample columns over which the report plots decision regions.
        max_search_samples: The maximum number of samples in a fold's hyperparameter search.
    """

    inputs: TrainingInputs
    options: TrainOptions
    device: str
    training_data: TrainingData
    cv_split: CrossValidationSplit
    prediction_area: PredictionArea | None
    band_pair: list[int] | None
    max_search_samples: int = limits.MAX_SAMPLES

    @classmethod
    def from_inputs(
        cls,
        inputs: TrainingInputs,
        options: TrainOptions,
        *,
        device: str,
        feedback: Feedback,
        writes_maps: bool = False,
        training_data: TrainingData | None = None,
    ) -> TrainingSession:
        """Validate `inputs` and load their samples, unless `training_data` already holds them."""
        validate_training_inputs(inputs, writes_maps=writes_maps)
        validate_fold_options(inputs, options)
        device = DeviceOptions(device=device).device
        thread_count = resolve_thread_count(options.thread_count)
        options = replace(options, thread_count=min(thread_count, limits.MAX_THREADS))
        data = training_data or load_training_data(
            inputs,
            options,
            seed=options.seed,
            thread_count=thread_count,
            feedback=feedback,
            group_by_scene=options.hold_out == "scene",
        )
        classes = data.samples.classes
        feedback.log_info(
            f"Training on {len(data.samples.values):,} pixels in {len(classes)} classes."
        )
        # Errors in the other inputs must be reported before training, which may be slow.
        if options.priors:
            parse_priors(options.priors, classes, np.ones(len(classes)))
        band_pair = area = None
        if options.decision_region_bands:
            band_pair = _parse_region_bands(options.decision_region_bands, data)
        if data.stack:
            area = PredictionArea.from_stack(
                data.stack,
                classes,
                mask_shapes=inputs.mask_shapes,
                validation=inputs.validation,
                thread_count=thread_count,
                feedback=feedback,
            )
        return cls(inputs, options, device, data, build_cv_split(data, options), area, band_pair)

    def derive_features(
        self,
        methods: Sequence[Classifier],
        context_name: str,
        feedback: Feedback,
        prefers_pretrained: bool = False,
    ) -> TrainingSession:
        """Return the session with the features that any of `methods` takes, fitted and sampled.

        FEATURES=auto derives none if `context_name`, the value of CONTEXT, is "none". Otherwise it
        includes the pretrained ones if `prefers_pretrained`.
        """
        data, options = self.training_data, self.options
        is_per_pixel = options.features == "auto" and (context_name == "none" or not data.stack)
        if is_per_pixel or not any(map(self._takes_derived_features, methods)):
            feedback.set_progress(1)
            return self
        if not (data.stack and data.samples.patch_source):
            raise ThematicaError(
                f"FEATURES={options.features} needs TRAINING areas; samples have no neighbours."
            )
        features = fit_derived_features(
            data.stack,
            data.samples,
            cloudy_columns=data.cloudy_columns,
            is_pretrained=options.features == "pretrained"
            or (options.features == "auto" and prefers_pretrained),
            encoder=options.encoder,
            seed=options.seed,
            thread_count=options.thread_count,
            device=self.device,
            feedback=feedback.slice_progress(0, 0.5),
        )
        feedback.log_info(f"Using {len(features.describe_features())} {features.name} features.")
        samples = add_derived_features(
            data.samples,
            features,
            data.stack,
            options.thread_count,
            feedback.slice_progress(0.5, 1),
        )
        coordinates = data.samples.patch_source.coordinates
        cv_split = separate_windows(
            self.cv_split, samples.labels, coordinates, data.stack.grid, features.halo
        )
        return replace(self, training_data=replace(data, samples=samples), cv_split=cv_split)

    def get_prior_rule(self, classifier: Classifier) -> str:
        """Return the requested priors, or else the default priors of `classifier`."""
        return self.options.priors or classifier.info.default_priors

    def build_fit_context(
        self, classifier: Classifier, *, needs_probabilities: bool, feedback: Feedback
    ) -> FitContext:
        """Return the context of a fit. Priors and a reject threshold also need probabilities."""
        has_decision_rule = bool(self.get_prior_rule(classifier) or self.options.reject_threshold)
        data = self.training_data
        return FitContext(
            seed=self.options.seed,
            thread_count=self.options.thread_count,
            needs_probabilities=needs_probabilities or has_decision_rule,
            device=self.device,
            feedback=feedback,
            date_pairs=list_date_pairs([data.bands[index] for index in data.band_indices]),
        )

    def fit_fold(
        self, classifier: Classifier, samples: TrainingSet, is_smoothed: bool, thread_count: int
    ) -> Predictor:
        """Fit `classifier`, in place, to the training samples of one fold."""
        fit_context = replace(
            self.build_fit_context(
                classifier, needs_probabilities=is_smoothed, feedback=Feedback()
            ),
            thread_count=thread_count,
            max_search_samples=self.max_search_samples,
        )
        if not self.cv_split.uses_derived_features:
            samples = samples.drop_derived_features()
        return self._fit_predictor(classifier, samples, fit_context)

    def fit_model(
        self, classifier: Classifier, context: ContextOptions, fit_context: FitContext
    ) -> Model:
        """Fit `classifier`, in place, to all the samples."""
        data, options, feedback = self.training_data, self.options, fit_context.feedback
        samples = data.samples
        predictor = self._fit_predictor(classifier, samples, fit_context)
        model = Model(
            predictor=predictor,
            bands=data.bands,
            band_indices=data.band_indices,
            ranges=BandRanges.from_training_data(data.pixel_sample, samples.values.T),
            signatures=Signatures.from_samples(samples.values, samples.labels),
            sample_hashes=np.unique(samples.sample_hashes),
            class_field=data.class_field,
            has_numeric_classes=data.has_numeric_classes,
            scaling=options.scaling,
            seed=options.seed,
            context=context,
        )
        if constant_bands := np.delete(model.band_labels, predictor.band_columns).tolist():
            labels = format_list((f"'{label}'" for label in constant_bands), 50)
            feedback.log_warning(
                f"Bands dropped because they are constant in the training pixels: {labels}."
            )
        if options.scaling == "auto" and predictor.scaler.is_standardizing:
            feedback.log_info(
                "The bands were scaled to equal spread, so that their units do not matter."
            )
        return record_pixel_sizes(model, data.stack)

    def build_fold_predictor(
        self, context: ContextOptions, predictor_count: int = 1
    ) -> FoldPredictor:
        """Return a function that labels held-out samples as a map with `context` would."""
        if self.prediction_area is None:
            return predict_samples
        stack = self.prediction_area.stack
        wrap_predictor = build_predictor_factory(
            context,
            stack,
            seed=self.options.seed,
            thread_count=self.options.thread_count,
            predictor_count=predictor_count,
        )
        return build_spatial_fold_predictor(stack, wrap_predictor)

    def cross_validate(
        self, classifier: Classifier, context: ContextOptions, feedback: Feedback
    ) -> ErrorMatrix:
        """Cross-validate the fitted `classifier`. The folds reuse its tuned hyperparameters."""

        def fit_fold(samples: TrainingSet, thread_count: int) -> Predictor:
            return self.fit_fold(
                classifier.clone_with_best_params(), samples, context.context == "mrf", thread_count
            )

        matrix = cross_validate(
            fit_fold,
            self.training_data.samples,
            self.cv_split,
            self.options.thread_count,
            feedback,
            self.build_fold_predictor(context),
            get_fitted_radius(classifier),
        )
        if get_params(classifier.clone_with_best_params()) == get_params(classifier):
            return matrix
        return append_caveat(
            matrix, "the folds reuse settings that were searched on all the training areas"
        )

    def _takes_derived_features(self, classifier: Classifier) -> bool:
        features = self.options.features
        return classifier.info.is_ensemble if features == "auto" else features != "spectral"

    def _fit_predictor(
        self, classifier: Classifier, samples: TrainingSet, fit_context: FitContext
    ) -> Predictor:
        if not self._takes_derived_features(classifier):
            samples = samples.drop_derived_features()
        predictor = fit_predictor(classifier, samples, self.options.scaling, fit_context)
        return predictor.replace_decision_rule(
            self.get_prior_rule(classifier), self.options.reject_threshold
        )


def append_caveat(matrix: ErrorMatrix, caveat: str) -> ErrorMatrix:
    """Return `matrix` with `caveat` appended to its source, if it was measured."""
    return replace(matrix, source=f"{matrix.source}; {caveat}") if matrix.total_count else matrix


def _parse_region_bands(text: str, training_data: TrainingData) -> list[int]:
    """Return the sample columns of the two bands that `text` names."""
    band_indices = parse_band_indices(text, training_data.bands, "REGIONS")
    sample_bands, values = training_data.band_indices.tolist(), training_data.samples.values
    if len(band_indices) != 2:
        raise ThematicaError(f"REGIONS takes two bands, such as 3,4; it is '{text}'.")
    for index in band_indices:
        if index not in sample_bands or len(np.unique(values[:, sample_bands.index(index)])) < 2:
            label = training_data.bands[index].label
            raise ThematicaError(f"REGIONS: '{label}' does not vary over the training pixels.")
    return [sample_bands.index(index) for index in band_indices]
