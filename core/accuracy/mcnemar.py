"""McNemar's test of whether two maps are equally accurate on the same reference."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .estimates import Z95


@dataclass(frozen=True)
class PairedTest:
    """The result of a paired test of two maps.

    Attributes:
        outcomes: (2, 2) pixel counts. Rows are the first map's correct and incorrect pixels, and
            columns the second's.
        difference: The second map's accuracy minus the first's.
    """

    outcomes: np.ndarray
    statistic: float
    p_value: float
    method: str
    accuracies: tuple[float, float]
    difference: float
    difference_ci95: float

    @property
    def conclusion(self) -> str:
        if not self.p_value < 0.05:
            return (
                "The reference does not show that either map is more accurate "
                f"({self._p_value_text})."
            )
        better = "second" if self.difference > 0 else "first"
        percentage_points = 100 * abs(self.difference)
        return (
            f"The {better} map is more accurate, by {percentage_points:.1f} percentage points "
            f"({self._p_value_text})."
        )

    @property
    def _p_value_text(self) -> str:
        if math.isnan(self.p_value):
            return "too few points for a test"
        return "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"


def run_mcnemar_test(outcomes: np.ndarray) -> PairedTest:
    """Test (features, 2, 2) pixel counts, each laid out as `PairedTest.outcomes`.

    A feature's pixels are not independent, so the feature is the sampling unit. For points, this is
    the exact binomial test.
    """
    from scipy.special import bdtr, stdtrit

    feature_sizes = outcomes.sum(axis=(1, 2))
    # Per feature: the second map's correct pixel count minus the first map's.
    count_differences, feature_sizes = (
        (outcomes[:, 1, 0] - outcomes[:, 0, 1])[feature_sizes > 0].astype(float),
        feature_sizes[feature_sizes > 0],
    )
    summed_outcomes, pixel_count, feature_count = (
        outcomes.sum(axis=0),
        int(feature_sizes.sum()),
        len(feature_sizes),
    )
    statistic = (
        count_differences.sum() ** 2 / (count_differences @ count_differences)
        if count_differences.any()
        else 0.0
    )
    if feature_sizes.max() == 1:
        discordant = int(summed_outcomes[0, 1]), int(summed_outcomes[1, 0])
        p_value = min(1.0, 2 * bdtr(min(discordant), sum(discordant), 0.5))
        method = "McNemar's exact test"
    else:
        p_value, method = (
            compute_normal_p_value(math.sqrt(statistic)),
            "McNemar's test with each feature as one unit",
        )
    difference, margin = count_differences.sum() / pixel_count, math.nan
    if feature_count > 1:
        variance = (
            ((count_differences - difference * feature_sizes) ** 2).sum()
            * feature_count
            / (feature_count - 1)
        )
        margin = stdtrit(feature_count - 1, 0.975) * math.sqrt(variance) / pixel_count
    accuracies = (
        float(summed_outcomes[0].sum() / pixel_count),
        float(summed_outcomes[:, 0].sum() / pixel_count),
    )
    return PairedTest(
        summed_outcomes,
        float(statistic),
        float(p_value),
        method,
        accuracies,
        float(difference),
        float(margin),
    )


def run_weighted_mcnemar_test(
    outcomes: np.ndarray, accuracies: tuple[float, float], margin: float
) -> PairedTest:
    """Test a stratified sample, whose points represent unequal areas.

    `margin` is the 95% half-width of the difference between the weighted `accuracies`.
    """
    difference = accuracies[1] - accuracies[0]
    z = abs(difference) / max(margin / Z95, 1e-12)
    method = "the design-weighted form of McNemar's test"
    return PairedTest(
        outcomes, z**2, compute_normal_p_value(z), method, accuracies, difference, margin
    )


def compute_normal_p_value(z: float) -> float:
    """Return the two-sided p-value of a non-negative standard normal score."""
    return math.erfc(z / math.sqrt(2))
