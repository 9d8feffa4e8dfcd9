"""Evaluation of several classifiers, with and without spatial context, on the same folds."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

from ..errors import ThematicaError, format_list
from ..estimators.classifiers import CLASSIFIERS
from ..estimators.classifiers.base import Classifier
from ..feedback import Feedback
from ..model.predictor import Predictor
from ..model_selection.cnn_candidate import get_window_radius, has_dense_coverage
from ..model_selection.cross_validation import (
    FoldPredictor,
    exclude_samples_near_training,
    pool_fold_predictions,
)
from ..model_selection.ranking import Candidate, Ranking
from ..options.model_selection import (
    ClassifyOptions,
    CompareOptions,
    parse_method_ids,
    select_methods,
)
from ..options.mrf import ContextOptions
from ..runtime.dependencies import require_packages
from ..runtime.parallel import map_ordered
from ..samples.splitting import Fold
from .predictors import build_candidate_context
from .session import TrainingSession

# A spatial method is tested only away from its training pixels, and the other methods then on the
# same pixels. It is excluded if less than this fraction of the test samples would remain, unless
# most of the map is near training pixels too.
_MIN_TESTED_FRACTION = 0.2
# Approximately methods × folds.
_EXPECTED_FIT_COUNT = 30


@dataclass
class CandidateEvaluations:
    """The cross-validation results. Every dictionary but the first is keyed by method id.

    Attributes:
        predicted_labels: The (samples,) held-out labels of each candidate.
        training_seconds: The training time of each fold.
        failures: The reason for which a method was excluded.
        has_window_overlap: Whether a method was tested on pixels whose window has training pixels.
    """

    predicted_labels: dict[Candidate, np.ndarray] = field(default_factory=dict)
    training_seconds: dict[str, list[float]] = field(default_factory=dict)
    first_fold_predictors: dict[str, Predictor] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    has_window_overlap: bool = False


def list_available_methods(
    options: ClassifyOptions | CompareOptions, default_methods: tuple[str, ...], feedback: Feedback
) -> list[Classifier]:
    """Return the methods to evaluate. A missing package is an error only for a named method."""
    requested_ids, methods = parse_method_ids(options.methods), []
    for method_id in select_methods(options.methods, default_methods):
        method_type = CLASSIFIERS[method_id]
        try:
            require_packages(method_type.info.required_packages, method_type.info.title, "train")
        except ThematicaError as error:
            if method_id in requested_ids:
                raise
            feedback.log_info(f"Not tried: {error}")
        else:
            methods.append(method_type())
    return methods


def evaluate_methods(
    session: TrainingSession,
    methods: Sequence[Classifier],
    options: ContextOptions,
    folds: list[Fold],
    feedback: Feedback,
) -> CandidateEvaluations:
    """Cross-validate each of `methods` with each context that `options` ask for."""
    evaluations, fold_predictors = CandidateEvaluations(), {}
    context_names = list_contexts(session, options)
    if context_names == ["none"] and options.context != "none":
        feedback.log_info("Smoothing was not tried, because sample layers have no neighbours.")
    for index, method in enumerate(methods):
        # Without smoothing the ensemble has other features, so it would need fits of its own.
        is_ensemble, method_predictors = method.info.is_ensemble, {}
        for name in context_names[-1:] if is_ensemble else context_names:
            if (name, is_ensemble) not in fold_predictors:
                context = build_candidate_context(options, Candidate(method.info.id, name))
                fold_predictors[name, is_ensemble] = session.build_fold_predictor(
                    context, _EXPECTED_FIT_COUNT
                )
            method_predictors[name] = fold_predictors[name, is_ensemble]
        method_feedback = feedback.slice_progress(index / len(methods), (index + 1) / len(methods))
        try:
            _evaluate_method(
                evaluations, session, method, method_predictors, folds, method_feedback
            )
        except _UnsuitableMethodError as error:
            evaluations.failures[method.info.id] = f"{method.info.title} was left out: {error}"
    return evaluations


def list_contexts(session: TrainingSession, options: ContextOptions) -> list[str]:
    """Return the values of CONTEXT to evaluate, the simplest first."""
    if options.context in ("none", "mrf"):
        return [options.context]
    return ["none", "mrf"] if session.prediction_area else ["none"]


def rank_candidates(
    session: TrainingSession, evaluations: CandidateEvaluations, feedback: Feedback
) -> Ranking:
    """Rank the evaluated candidates, and log the excluded methods. At least one must remain."""
    if not evaluations.predicted_labels:
        raise ThematicaError(next(iter(evaluations.failures.values())))
    for failure in evaluations.failures.values():
        feedback.log_warning(failure)
    if evaluations.has_window_overlap:
        feedback.log_info(
            "Most of the image has a training pixel in the network's window, so such pixels are "
            "scored too. The scores do not hold for other images."
        )
    elif spatial_titles := [
        predictor.classifier.info.title
        for predictor in evaluations.first_fold_predictors.values()
        if predictor.radius
    ]:
        feedback.log_info(
            f"All methods are scored only on pixels with no training pixel in the window of: "
            f"{format_list(spatial_titles)}."
        )
    return Ranking.from_predictions(
        evaluations.predicted_labels,
        session.training_data.samples.labels,
        session.cv_split.unit_indices,
    )


class _UnsuitableMethodError(Exception):
    """One method cannot be evaluated on these samples; the others still can."""


def _select_test_samples(
    evaluations: CandidateEvaluations,
    session: TrainingSession,
    method: Classifier,
    folds: list[Fold],
) -> list[np.ndarray]:
    """Return, for each fold, the indices of the samples on which to score `method`."""
    samples, radius, test_indices = session.training_data.samples, get_window_radius(method), []
    for fold in folds:
        separated_folds = exclude_samples_near_training([fold], samples, radius)
        test_indices.append(separated_folds[0][1] if separated_folds else fold[1][:0])
    if sum(map(len, test_indices)) >= _MIN_TESTED_FRACTION * sum(len(test) for _, test in folds):
        return test_indices
    if session.prediction_area and samples.patch_source:
        grid = session.prediction_area.stack.grid
        if has_dense_coverage(samples.patch_source.coordinates, (grid.height, grid.width), radius):
            evaluations.has_window_overlap = True
            return [test for _, test in folds]
    raise _UnsuitableMethodError("most held-out pixels have a training pixel in their window.")


def _evaluate_method(
    evaluations: CandidateEvaluations,
    session: TrainingSession,
    method: Classifier,
    fold_predictors: Mapping[str, FoldPredictor],
    folds: list[Fold],
    feedback: Feedback,
) -> None:
    samples, thread_count = session.training_data.samples, session.options.thread_count
    threads_per_fold, method_id = max(1, thread_count // len(folds)), method.info.id
    test_indices = _select_test_samples(evaluations, session, method, folds)
    # Import time must not count as training time.
    for module in method.info.required_packages:
        import_module(module)

    def evaluate_fold(fold_index: int) -> tuple[float, list[np.ndarray]]:
        start_time = time.perf_counter()
        train, test = folds[fold_index][0], test_indices[fold_index]
        # Calibration would triple the ensemble's time, and hardly changes its labels.
        classifier = method.clone(temperature=1.0) if method.info.is_ensemble else method.clone()
        try:
            predictor = session.fit_fold(
                classifier, samples.select_subset(train), "mrf" in fold_predictors, threads_per_fold
            )
        except ThematicaError as error:
            raise _UnsuitableMethodError(error) from None
        seconds = time.perf_counter() - start_time
        if fold_index == 0:
            evaluations.first_fold_predictors[method_id] = predictor
        context_labels = [
            predict(predictor, samples.select_rows(test), threads_per_fold) if len(test) else test
            for predict in fold_predictors.values()
        ]
        return seconds, context_labels

    results = map_ordered(evaluate_fold, range(len(folds)), thread_count, feedback)
    training_seconds, fold_labels = map(list, zip(*results, strict=True))
    scored_folds = [(train, test) for (train, _), test in zip(folds, test_indices, strict=True)]
    for context, labels in zip(fold_predictors, zip(*fold_labels, strict=True), strict=True):
        evaluations.predicted_labels[Candidate(method_id, context)] = pool_fold_predictions(
            samples, scored_folds, labels
        )
    evaluations.training_seconds[method_id] = training_seconds
