"""Parameter search and probability calibration on held-out samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..kernels.folds import build_folds
from ..kernels.scores import apply_softmax
from ..kernels.subsampling import subsample_by_class
from ..runtime.parallel import map_ordered
from .base import FitContext

Candidate = TypeVar("Candidate")


def make_inner_splits(
    y: np.ndarray, fit_context: FitContext, max_samples: int, fold_count: int = 5
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the (train, test) indices of folds over at most `max_samples` samples.

    Groups are not split, unless no class has two groups.
    """
    groups = fit_context.get_groups(y)
    sample_indices = subsample_by_class(y, groups, max_samples, fit_context.seed)
    folds = build_folds(y[sample_indices], groups[sample_indices], fold_count) or build_folds(
        y[sample_indices], np.arange(len(sample_indices)), fold_count
    )
    return [(sample_indices[train], sample_indices[test]) for train, test in folds]


def select_best_candidate(
    candidates: Sequence[Candidate],
    loss: Callable[[Candidate, np.ndarray, np.ndarray], float],
    y: np.ndarray,
    fit_context: FitContext,
    max_samples: int,
    min_gain: float = 0,
) -> Candidate:
    """Return the first candidate that minimizes `loss(candidate, train, test)` over the folds.

    `candidates[0]` is kept unless another saves more than the fraction `min_gain` of its loss.
    """
    folds = make_inner_splits(y, fit_context, min(max_samples, fit_context.max_search_samples))

    def compute_total_loss(candidate: Candidate) -> float:
        return sum(loss(candidate, train, test) for train, test in folds)

    losses = list(
        map_ordered(compute_total_loss, candidates, fit_context.thread_count, fit_context.feedback)
    )
    losses[0] *= 1 - min_gain
    return candidates[int(np.argmin(losses))]


def compute_brier_score(probabilities: np.ndarray, y: np.ndarray) -> float:
    """Return the summed squared error of (classes, samples) `probabilities` for the labels `y`.

    It ranks parameters with less variance than the error count and, unlike the log-likelihood, is
    not dominated by a few outlying polygons.
    """
    return float((probabilities**2).sum() - 2 * probabilities[y, np.arange(len(y))].sum() + len(y))


def fit_inverse_temperature(scores: np.ndarray, y: np.ndarray) -> float:
    """Return the maximum-likelihood a in P = softmax(a · scores), for (classes, samples) `scores`.

    The targets are smoothed by one pseudo-sample per class, so that a is finite for separable
    classes.
    """
    scores = scores.astype(np.float64) - scores.max(axis=0)
    score_scale = -float(scores.mean()) or 1.0
    smoothing = len(scores) / (len(y) + len(scores))
    target_score = (1 - smoothing) * scores[y, np.arange(len(y))].sum() + smoothing * scores.mean(
        axis=0
    ).sum()
    # The log-likelihood is concave, so bisect on the sign of its derivative.
    low, high = 1e-2, 1e4
    for _ in range(16):
        middle = float(np.sqrt(low * high))
        is_increasing = (
            target_score > (apply_softmax(scores * (middle / score_scale)) * scores).sum()
        )
        low, high = (middle, high) if is_increasing else (low, middle)
    return middle / score_scale
