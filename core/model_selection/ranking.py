"""Ranking candidates by their accuracy on the same samples.

The pixels of a polygon have correlated errors, so they are one cluster in a ratio estimator
(Cochran, Sampling Techniques, chapter 9). For the mean m of n pixels' scores in k units, where
unit i has n_i pixels whose scores add up to s_i,

    se² = k / (k - 1) · Σ (s_i - m n_i)² / n²

and an interval takes Student's t with k - 1 degrees of freedom.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..estimators.classifiers import CLASSIFIERS
from .cross_validation import UNTESTED, is_partial_test

# With few polygons the standard error is large, which must not make a large difference a tie.
_MAX_TIE_DIFFERENCE = 0.01
# Held-out polygons are purer than the map and favor heavy smoothing, and the best of many rivals is
# partly lucky. So a rival must lead the ensemble by this much at the low end of its interval.
_MIN_CLEAR_LEAD = 0.02


class Candidate(NamedTuple):
    """A classifier id, and the value of CONTEXT that smooths its map."""

    method: str
    context: str

    @property
    def is_ensemble(self) -> bool:
        return CLASSIFIERS[self.method].info.is_ensemble

    @property
    def title(self) -> str:
        return CLASSIFIERS[self.method].info.title + " with smoothing" * (self.context == "mrf")


class Estimate(NamedTuple):
    """A mean with its standard error and 95% half-width `margin`; both are NaN for one unit."""

    value: float
    standard_error: float
    margin: float

    @classmethod
    def from_scores(cls, scores: np.ndarray, unit_indices: np.ndarray) -> Estimate:
        """Estimate the mean of (pixels,) `scores` that are clustered by `unit_indices`."""
        from scipy.special import stdtrit

        mean, unit_count = float(scores.mean()), np.count_nonzero(np.bincount(unit_indices))
        if unit_count < 2:
            return cls(mean, math.nan, math.nan)
        squares = (np.bincount(unit_indices, scores - mean) ** 2).sum()
        error = math.sqrt(unit_count / (unit_count - 1) * squares) / len(scores)
        return cls(mean, error, error * float(stdtrit(unit_count - 1, 0.975)))


class RankedCandidate(NamedTuple):
    """`difference` is `accuracy` minus the best one. `accuracy` is NaN after a partial test."""

    candidate: Candidate
    accuracy: Estimate
    difference: Estimate

    @property
    def is_significantly_worse(self) -> bool:
        return self.difference.value + self.difference.margin < 0


@dataclass(frozen=True)
class Ranking:
    """Candidates by decreasing accuracy on the samples in `tested_mask`.

    `selected` is the ensemble, unless it is absent or clearly behind. It is then the simplest
    candidate that ties with the first.
    """

    ranked_candidates: list[RankedCandidate]
    selected: RankedCandidate
    tested_mask: np.ndarray
    unit_count: int

    @classmethod
    def from_predictions(
        cls,
        predictions: Mapping[Candidate, np.ndarray],
        labels: np.ndarray,
        unit_indices: np.ndarray,
    ) -> Ranking:
        """Rank candidates by their held-out labels. `predictions` lists the simplest first."""
        tested = np.all([predicted != UNTESTED for predicted in predictions.values()], axis=0)
        hits = {
            candidate: (predicted == labels)[tested].astype(float)
            for candidate, predicted in predictions.items()
        }
        best, unit_indices = (
            max(hits.values(), key=lambda scores: scores.sum()),
            unit_indices[tested],
        )
        is_partial = is_partial_test(np.bincount(labels), np.bincount(labels, tested) > 0)
        unknown = Estimate(math.nan, math.nan, math.nan)
        ranked = [
            RankedCandidate(
                candidate,
                unknown if is_partial else Estimate.from_scores(scores, unit_indices),
                Estimate.from_scores(scores - best, unit_indices),
            )
            for candidate, scores in hits.items()
        ]
        # Breiman's one-standard-error rule.
        selected = next(
            entry
            for entry in ranked
            if -entry.difference.value
            <= np.fmin(entry.difference.standard_error, _MAX_TIE_DIFFERENCE)
        )
        for entry in ranked:
            is_behind = entry.difference.value + entry.difference.margin < -_MIN_CLEAR_LEAD
            if entry.candidate.is_ensemble and not is_behind:
                selected = entry
        ranked.sort(key=lambda entry: -hits[entry.candidate].sum())
        return cls(ranked, selected, tested, len(np.unique(unit_indices)))

    def explain_selection(self, unit_name: str) -> str:
        """Return a sentence that gives the reason for `selected`; `unit_name` names the units."""
        selected, best = self.selected, self.ranked_candidates[0]
        candidate_count = len(self.ranked_candidates)
        comparison = f"of {candidate_count} candidates on {self.unit_count:,} held-out {unit_name}s"
        title = selected.candidate.title
        if candidate_count == 1:
            return f"{title} was the only candidate."
        if selected is not best and selected.candidate.is_ensemble:
            return (
                f"{title} usually gives the best map, and none {comparison} is clearly better: "
                f"'{best.candidate.title}' leads by {abs(100 * selected.difference.value):.2f} "
                "points."
            )
        if selected is not best:
            return (
                f"{title} was chosen as the simplest that ties with the best "
                f"{comparison}: it is {-100 * selected.difference.value:.2f} points behind "
                f"'{best.candidate.title}'."
            )
        second = self.ranked_candidates[1]
        if not second.difference.value:
            return f"{title} was chosen as the simplest of the equal best {comparison}."
        significance = "a clear lead" if second.is_significantly_worse else "which may be chance"
        return (
            f"{title} was chosen as the most accurate {comparison}: it is "
            f"{-100 * second.difference.value:.2f} points ahead of '{second.candidate.title}', "
            f"{significance}."
        )
