"""Design-based estimates of area and accuracy.

Every measure is a ratio of two stratified totals (Stehman 2014). Where the strata are the map's
classes, the formulas reduce to those of Olofsson et al. (2014).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..tables import Table
from .design import SamplingDesign

Z95 = 1.96
# A normal interval based on fewer errors than this is often too narrow.
MIN_RELIABLE_ERROR_COUNT = 5


class StratifiedEstimator:
    """Ratio estimator for a stratified sample.

    `on_map_mask` selects the design's points that lie on the map, and `labeled_mask` those with a
    reference class; both are (points,). Points in both form `assessed_mask`, and also represent
    their stratum's unlabeled points. Points off the map represent the part of their stratum that
    the map does not cover.
    """

    def __init__(
        self, design: SamplingDesign, on_map_mask: np.ndarray, labeled_mask: np.ndarray
    ) -> None:
        self.design, stratum_count = design, len(design.stratum_names)
        member_mask = design.stratum_indices >= 0
        self.assessed_mask = member_mask & on_map_mask & labeled_mask
        status_masks = (
            self.assessed_mask,
            member_mask & on_map_mask & ~labeled_mask,
            member_mask & ~on_map_mask,
        )
        self.assessed_counts, self.unlabeled_counts, self.off_map_counts = (
            np.bincount(design.stratum_indices[mask], None, stratum_count) for mask in status_masks
        )
        assessed_areas, unlabeled_areas, off_map_areas = (
            np.bincount(design.stratum_indices[mask], design.point_areas[mask], stratum_count)
            for mask in status_masks
        )
        self.unsampled_mask = (assessed_areas == 0) & ((unlabeled_areas > 0) | (off_map_areas == 0))
        with np.errstate(divide="ignore", invalid="ignore"):
            weight_per_area = design.stratum_fractions / (
                assessed_areas + unlabeled_areas + off_map_areas
            )
            nonresponse_factors = 1 + unlabeled_areas / assessed_areas
        self._included_mask = self.assessed_mask | (
            status_masks[2] & ~self.unsampled_mask[design.stratum_indices]
        )
        self._stratum_indices = design.stratum_indices[self._included_mask]
        # The fraction of the sampled region that each point represents.
        self.weights = np.zeros(len(member_mask))
        self.weights[self._included_mask] = (
            design.point_areas[self._included_mask] * weight_per_area[self._stratum_indices]
        )
        self.weights[self.assessed_mask] *= nonresponse_factors[
            design.stratum_indices[self.assessed_mask]
        ]

        point_counts = np.bincount(self._stratum_indices, None, stratum_count)
        self.singleton_mask = (
            (self.assessed_counts == 1) & (point_counts == 1) & (design.pixel_counts != 1)
        )
        finite_correction = (
            np.nan_to_num(1 - point_counts / design.pixel_counts, nan=1).clip(0)
            if design.has_finite_correction
            else 1
        )
        self._variance_factors = np.where(
            self.singleton_mask,
            np.nan,
            finite_correction * point_counts / np.maximum(point_counts - 1, 1),
        )

    @property
    def is_complete(self) -> bool:
        """Whether every stratum is sampled, without which no area can be estimated."""
        return not (self.unsampled_mask.any() or self.design.missing_fraction)

    def estimate_ratio(
        self, numerator: np.ndarray, denominator: np.ndarray | None = None
    ) -> tuple[float, float]:
        """Return the ratio of the totals of two (points,) arrays, and its 95% half-width.

        Only the values in `assessed_mask` count. `denominator` defaults to the sampled region. Both
        results are NaN if its total is zero.
        """
        weights, strata = self.weights[self._included_mask], self._stratum_indices
        y = (numerator * self.assessed_mask)[self._included_mask]
        x = (
            np.ones(len(weights))
            if denominator is None
            else (denominator * self.assessed_mask)[self._included_mask]
        )
        if not (total := weights @ x):
            return np.nan, np.nan
        ratio = weights @ y / total
        residuals, stratum_count = y - ratio * x, len(self._variance_factors)
        means = np.bincount(strata, weights * residuals, stratum_count)[strata]
        means /= np.bincount(strata, weights, stratum_count)[strata]
        variance = self._variance_factors @ np.bincount(
            strata, (weights * (residuals - means)) ** 2, stratum_count
        )
        return float(ratio), float(Z95 * np.sqrt(variance) / total)

    def build_strata_table(self) -> Table:
        """Return a row per stratum, with its area and its point counts."""
        design = self.design
        columns = {"stratum": "str", "area_ha": "float", "share": "float"}
        columns |= dict.fromkeys(["assessed", "unlabelled", "off_map"], "int")
        hectares = [None if np.isnan(area) else area for area in design.hectares.tolist()]
        counts = (
            array.tolist()
            for array in (self.assessed_counts, self.unlabeled_counts, self.off_map_counts)
        )
        fractions = (design.stratum_fractions * (1 - design.missing_fraction)).tolist()
        return Table(
            columns,
            [*map(list, zip(design.stratum_names, hectares, fractions, *counts, strict=True))],
        )


@dataclass(frozen=True)
class AccuracyEstimates:
    """Design-based accuracy and area estimates.

    Attributes:
        weighted_matrix: (classes + 1, classes) error matrix of summed point weights.
        overall_ci95: 95% half-width of the overall accuracy.
        columns: (classes,) arrays, keyed by their column names in the accuracy table.
        warnings: Messages about unreliable intervals, keyed by class index.
    """

    estimator: StratifiedEstimator
    weighted_matrix: np.ndarray
    overall_ci95: float
    columns: dict[str, np.ndarray]
    warnings: dict[int, str]


def estimate_accuracy(
    estimator: StratifiedEstimator,
    predicted_labels: np.ndarray,
    reference_labels: np.ndarray,
    class_count: int,
) -> AccuracyEstimates:
    """Estimate accuracies and areas from (points,) class indices.

    A predicted label equal to `class_count` means "unclassified".
    """
    assessed_mask, correct_mask = estimator.assessed_mask, predicted_labels == reference_labels
    cells = np.bincount(
        predicted_labels[assessed_mask] * class_count + reference_labels[assessed_mask],
        estimator.weights[assessed_mask],
        (class_count + 1) * class_count,
    )
    measures, warnings = [], {}
    for label in range(class_count):
        predicted_mask, reference_mask = predicted_labels == label, reference_labels == label
        true_positives = predicted_mask & reference_mask
        pairs = [
            (true_positives, predicted_mask),
            (true_positives, reference_mask),
            (2 * true_positives, predicted_mask.astype(int) + reference_mask),
        ]
        measures.append(
            [
                estimator.estimate_ratio(*pair)
                for pair in [*pairs, (reference_mask, assessed_mask), (reference_mask, None)]
            ]
        )
        descriptions = [
            f"{error_count} {error_type} error{'s' * (error_count != 1)} ({measure})"
            for error_type, measure, class_mask in (
                ("commission", "user's", predicted_mask & assessed_mask),
                ("omission", "producer's and area", reference_mask & assessed_mask),
            )
            if (predicted_mask | reference_mask)[assessed_mask].any()
            and (error_count := int((class_mask & ~correct_mask).sum())) < MIN_RELIABLE_ERROR_COUNT
        ]
        if descriptions:
            warnings[label] = f"intervals rest on {' and '.join(descriptions)}"
    users, producers, f1, area_fraction, area = np.transpose(measures, (1, 2, 0))
    if not estimator.is_complete:
        area_fraction[:] = area[:] = np.nan
    area *= estimator.design.hectares.sum()
    columns = {
        "users_accuracy_ci95": users[1],
        "producers_accuracy_ci95": producers[1],
        "f1_ci95": f1[1],
        "area_ha": area[0],
        "area_ha_ci95": area[1],
        "area_share": area_fraction[0],
        "area_share_ci95": area_fraction[1],
    }
    overall_ci95 = estimator.estimate_ratio(correct_mask, assessed_mask)[1]
    return AccuracyEstimates(
        estimator, cells.reshape(class_count + 1, class_count), overall_ci95, columns, warnings
    )
