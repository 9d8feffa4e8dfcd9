"""Rank several methods on the same folds."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..model.block_predictor import ModelPredictor
from ..model.predictor import Predictor
from ..model_selection.cross_validation import UNTESTED, build_held_out_matrix
from ..model_selection.ranking import Candidate, Ranking
from ..options.common import TrainOptions
from ..options.model_selection import DEFAULT_COMPARED_METHODS, CompareOptions
from ..pipeline.arguments import TrainingInputs
from ..pipeline.candidate_evaluation import (
    evaluate_methods,
    list_available_methods,
    rank_candidates,
)
from ..pipeline.session import TrainingSession
from ..raster.blocks import Block
from ..raster.grid import Window
from ..raster.source import Pixels
from ..report.ranking import (
    CandidateMetrics,
    build_ranking_table,
    render_classifier_comparison_report,
)
from ..tables import Table

_BENCHMARK_WINDOW = Window(0, 0, 128, 128)


@dataclass(frozen=True)
class ClassifierComparisonResult:
    """The ranked candidates, with the error matrix and timings of each."""

    ranking: Ranking
    metrics: dict[Candidate, CandidateMetrics]

    @property
    def best_candidate(self) -> Candidate:
        return self.ranking.ranked_candidates[0].candidate

    def build_ranking_table(self) -> Table:
        """Return a table with a row for each candidate, the most accurate first."""
        return build_ranking_table(self.ranking.ranked_candidates, self.metrics)


def compare_classifiers(
    inputs: TrainingInputs,
    *,
    report_path: str | None = None,
    options: CompareOptions | None = None,
    train_options: TrainOptions | None = None,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> ClassifierComparisonResult:
    """Cross-validate and time the methods of `options`, and rank them by accuracy."""
    options, train_options = options or CompareOptions(), train_options or TrainOptions()
    feedback = feedback or Feedback()
    if train_options.fold_count < 2:
        raise ThematicaError("FOLDS must be at least 2 to compare classifiers.")
    if options.context == "mrf" and inputs.sample_tables:
        raise ThematicaError("CONTEXT=mrf needs TRAINING areas; samples have no neighbours.")
    methods = list_available_methods(options, DEFAULT_COMPARED_METHODS, feedback)
    session = TrainingSession.from_inputs(
        inputs, train_options, device=device, feedback=feedback.slice_progress(0, 0.02)
    ).derive_features(methods, options.context, feedback.slice_progress(0.02, 0.04))
    samples, split = session.training_data.samples, session.cv_split
    if not (folds := split.build_folds(samples.labels)):
        raise ThematicaError(
            f"Nothing can be compared: {split.explain_missing_folds(samples.labels)}."
        )
    evaluations = evaluate_methods(
        session, methods, options, folds, feedback.slice_progress(0.04, 0.98)
    )
    ranking, metrics = rank_candidates(session, evaluations, feedback), {}
    speeds = {
        method_id: _measure_prediction_speed(
            evaluations.first_fold_predictors[method_id], samples.values
        )
        for method_id in evaluations.first_fold_predictors
    }
    for rank, (candidate, accuracy, _) in enumerate(ranking.ranked_candidates, start=1):
        labels = np.where(ranking.tested_mask, evaluations.predicted_labels[candidate], UNTESTED)
        # Every candidate would warn about the same classes.
        matrix_feedback = feedback if rank == 1 else Feedback()
        metrics[candidate] = CandidateMetrics(
            build_held_out_matrix(labels, samples, split, len(folds), matrix_feedback),
            float(np.median(evaluations.training_seconds[candidate.method])),
            speeds[candidate.method],
        )
        score = "" if np.isnan(accuracy.value) else f": {accuracy.value:.1%}"
        feedback.log_info(f"{rank}. {candidate.title}{score}.")

    if report_path is not None:
        page = render_classifier_comparison_report(
            ranking, metrics, split.unit_name, feedback.messages
        )
        Path(report_path).write_text(page, encoding="utf-8")
    return ClassifierComparisonResult(ranking, metrics)


def _measure_prediction_speed(predictor: Predictor, samples: np.ndarray) -> float:
    """Return megapixels per second on one core, on an image drawn from (n, bands) `samples`."""
    block_predictor = ModelPredictor(predictor)
    padded = _BENCHMARK_WINDOW.pad(block_predictor.halo)
    indices = np.random.default_rng(0).integers(0, len(samples), (padded.height, padded.width))
    block = Block(_BENCHMARK_WINDOW, Pixels(samples.T.take(indices, axis=1), None))
    seconds = []
    # The first call may have to compile.
    for _ in range(2):
        start_time = time.perf_counter()
        block_predictor.predict_block(block, None, False)
        seconds.append(time.perf_counter() - start_time)
    return _BENCHMARK_WINDOW.size / 1e6 / min(seconds)
