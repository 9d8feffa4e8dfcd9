"""Select a method and a spatial context by cross-validation, and map with them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..estimators.classifiers import CLASSIFIERS
from ..estimators.classifiers.base import Classifier
from ..feedback import Feedback
from ..kernels.subsampling import subsample_by_class
from ..model_selection.cross_validation import (
    UNTESTED,
    build_held_out_matrix,
    report_unmeasured_accuracy,
)
from ..model_selection.ranking import Candidate, Ranking
from ..options.common import TrainOptions
from ..options.model_selection import SEARCH_PRESETS, ClassifyOptions
from ..pipeline.arguments import NO_TRAINING_PATHS, TrainingInputs, TrainingPaths
from ..pipeline.candidate_evaluation import (
    CandidateEvaluations,
    evaluate_methods,
    list_available_methods,
    list_contexts,
    rank_candidates,
)
from ..pipeline.fold_scheme import DEFAULT_FOLD_COUNT
from ..pipeline.outputs import ClassificationResult
from ..pipeline.predictors import build_candidate_context
from ..pipeline.session import TrainingSession, append_caveat
from ..pipeline.training import train_and_map
from ..report.ranking import build_ranking_table, render_selection_section
from ..samples.splitting import Fold
from ..samples.training_set import TrainingSet
from ..tables import Table

# Smoothing reads the imagery around every tested feature, for every method.
_MAX_TEST_FEATURES, _MAX_TEST_PIXELS = 2_000, 20_000


@dataclass(frozen=True)
class SelectionResult:
    """The selected candidate and its classification. `ranking` is None if no fold was possible."""

    classification: ClassificationResult
    candidate: Candidate
    reason: str
    ranking: Ranking | None

    def build_ranking_table(self) -> Table:
        """Return a table with a row for each candidate, the most accurate first."""
        return build_ranking_table(self.ranking.ranked_candidates if self.ranking else [])


def classify_imagery(
    inputs: TrainingInputs,
    *,
    paths: TrainingPaths = NO_TRAINING_PATHS,
    options: ClassifyOptions | None = None,
    train_options: TrainOptions | None = None,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> SelectionResult:
    """Select the best candidate, train it on all the samples and write the files of `paths`.

    Accuracy is measured on `inputs.validation`, or else by cross-validation of the choice.
    """
    options, feedback = options or ClassifyOptions(), feedback or Feedback()
    preset = SEARCH_PRESETS[options.effort]
    train_options = train_options or TrainOptions()
    methods = list_available_methods(options, (*preset.methods, "ensemble"), feedback)
    session = TrainingSession.from_inputs(
        inputs,
        train_options,
        device=device,
        feedback=feedback.slice_progress(0, 0.02),
        writes_maps=paths.maps.has_outputs,
    ).derive_features(
        methods,
        options.context,
        feedback.slice_progress(0.02, 0.06),
        prefers_pretrained=options.effort == "thorough" and _can_use_encoder(train_options),
    )
    session = replace(session, max_search_samples=preset.max_search_samples)
    samples = session.training_data.samples
    if not session.cv_split.uses_derived_features and train_options.features == "auto":
        feedback.log_info("The training areas are too close together for a fair comparison.")
        methods = [method for method in methods if method.info.is_ensemble]
    split = replace(session.cv_split, fold_count=session.cv_split.fold_count or DEFAULT_FOLD_COUNT)
    full_folds = split.build_folds(samples.labels)
    folds = _subsample_folds(full_folds, samples, preset.max_samples, train_options.seed)
    ranking, evaluations = None, CandidateEvaluations()
    if folds:
        trials = [_limit_trees(method, preset.max_trees) for method in methods]
        trial_feedback = feedback.slice_progress(0.06, 0.4)
        evaluations = evaluate_methods(session, trials, options, folds, trial_feedback)
        ranking = rank_candidates(session, evaluations, feedback)
        candidate, reason = ranking.selected.candidate, ranking.explain_selection(split.unit_name)
        feedback.log_info(reason)
    else:
        method_ids = [method.info.id for method in methods]
        candidate = _get_default_candidate(method_ids, list_contexts(session, options))
        no_folds_reason = split.explain_missing_folds(samples.labels)
        reason = f"{candidate.title} was used without a comparison: {no_folds_reason}."
        feedback.log_warning(reason)

    def run_cross_validation(step_feedback: Feedback) -> ErrorMatrix:
        if not folds:
            return report_unmeasured_accuracy(samples, no_folds_reason, step_feedback)
        labels = _predict_with_fold_choices(evaluations, folds, samples, split.unit_indices)
        matrix = build_held_out_matrix(labels, samples, split, len(folds), step_feedback)
        matrix = append_caveat(
            matrix, "each fold chose its method anew, without the areas that test it"
        )
        if evaluations.has_window_overlap:
            matrix = append_caveat(
                matrix, "tested pixels lie near training pixels, as most of the map does"
            )
        if _count_fold_samples(folds) < _count_fold_samples(full_folds):
            matrix = append_caveat(matrix, "the folds use a sample of the pixels")
        return matrix

    classification = train_and_map(
        session,
        CLASSIFIERS[candidate.method](),
        context=build_candidate_context(options, candidate),
        paths=paths,
        run_cross_validation=run_cross_validation,
        feedback=feedback.slice_progress(0.4, 1),
        selection_section=render_selection_section(reason, ranking, split.unit_name),
    )
    return SelectionResult(classification, candidate, reason, ranking)


def _count_fold_samples(folds: list[Fold]) -> int:
    return sum(len(train) + len(test) for train, test in folds)


def _can_use_encoder(options: TrainOptions) -> bool:
    """Return whether an encoder is installed or named. A wrong name must not pass unnoticed."""
    from ..features.pretrained.files import is_encoder_available

    return bool(options.encoder) or is_encoder_available()


def _limit_trees(method: Classifier, max_trees: int) -> Classifier:
    tree_count = method.get_params().get("tree_count", 0)
    return method.clone(tree_count=max_trees) if tree_count > max_trees else method


def _get_default_candidate(method_ids: list[str], context_names: list[str]) -> Candidate:
    """Return the candidate to use when no sample can be held out."""
    if "ensemble" in method_ids:
        return Candidate("ensemble", context_names[-1])
    method_id = "maximumlikelihood" if "maximumlikelihood" in method_ids else method_ids[0]
    return Candidate(method_id, context_names[0])


def _subsample_folds(
    folds: list[Fold], samples: TrainingSet, max_training_samples: int, seed: int
) -> list[Fold]:
    """Limit the size of `folds`. Test samples are drawn uniformly, so scores are unbiased."""
    rng, subsampled_folds = np.random.default_rng(seed), []
    test_count = sum(len(test) for _, test in folds)
    for train, test in folds:
        fraction = len(test) / test_count
        feature_ids = rng.permutation(np.unique(samples.feature_ids[test]))
        feature_ids = feature_ids[: 1 + int(fraction * _MAX_TEST_FEATURES)]
        test_subset = rng.permutation(test[np.isin(samples.feature_ids[test], feature_ids)])
        test_subset = np.sort(test_subset[: 1 + int(fraction * _MAX_TEST_PIXELS)])
        selected_indices = subsample_by_class(
            samples.subclass_labels[train], samples.feature_ids[train], max_training_samples, seed
        )
        subsampled_folds.append((train[selected_indices], test_subset))
    return subsampled_folds


def _predict_with_fold_choices(
    evaluations: CandidateEvaluations, folds: list[Fold], samples: TrainingSet, units: np.ndarray
) -> np.ndarray:
    """Return (samples,) held-out labels, each fold's from the candidate that the others select.

    A fold's own results have no say, so the luck of a winner does not enter the accuracy.
    """
    predictions = evaluations.predicted_labels
    is_tested = np.all([labels != UNTESTED for labels in predictions.values()], axis=0)
    pooled = np.full(len(is_tested), UNTESTED, np.uint16)
    for _, test in folds:
        other_indices = np.setdiff1d(np.flatnonzero(is_tested), test)
        if len(other_indices):
            others = {candidate: labels[other_indices] for candidate, labels in predictions.items()}
            ranking = Ranking.from_predictions(
                others, samples.labels[other_indices], units[other_indices]
            )
            candidate = ranking.selected.candidate
        else:
            candidate = max(predictions, key=lambda candidate: candidate.is_ensemble)
        pooled[test] = predictions[candidate][test]
    return np.where(is_tested, pooled, UNTESTED)
