"""Replacement of gross outliers in the samples that a model is fitted to.

An outlier is replaced by the value of a similar, nearby sample of its class (hot-deck imputation).
Deleting it would shift every later random draw, which alone changes several percent of the map
for the methods that shuffle or bootstrap their samples.
"""

from __future__ import annotations

import numpy as np

from ..feedback import Feedback
from ..outliers import (
    find_fill,
    find_outliers,
    get_max_outlier_count,
    has_extreme_fill,
    report_outliers,
)

# Samples are in row order, so those with adjacent indices are mostly adjacent pixels.
_DONOR_RADIUS = 32


def replace_outliers(values: np.ndarray, labels: np.ndarray, feedback: Feedback) -> np.ndarray:
    """Return (samples, bands) `values` with each outlier replaced, and log their count.

    `labels` gives each sample's class index. Extreme values that are frequent in a class
    describe that class, and are kept. Without outliers, `values` itself is returned.
    """
    band_values = np.ascontiguousarray(values.T)
    outlier_mask = find_outliers(band_values, max_fill_fraction=0)
    has_outliers = outlier_mask.any()
    screened, outlier_count = values, 0
    for label in np.flatnonzero(np.bincount(labels)):
        indices = np.flatnonzero(labels == label)
        class_values = band_values.take(indices, axis=1)
        # Another class's true values can hide a fill value from the test over all samples.
        fill_bands = np.flatnonzero(has_extreme_fill(class_values))
        if not has_outliers and not len(fill_bands):
            continue
        class_mask = outlier_mask[:, indices]
        class_mask[class_mask.sum(axis=1) > get_max_outlier_count(len(indices))] = False
        for band in fill_bands:
            class_mask[band] |= find_fill(class_values[band])
        is_outlier = class_mask.any(axis=0)
        donors = indices[~is_outlier]
        for position in np.flatnonzero(is_outlier) if len(donors) else ():
            index, invalid_bands = indices[position], np.flatnonzero(class_mask[:, position])
            donor = _select_donor(values, index, donors, invalid_bands)
            screened = screened if outlier_count else values.copy(order="K")
            screened[index, invalid_bands] = values[donor, invalid_bands]
            outlier_count += 1
    report_outliers(outlier_count, feedback)
    return screened


def replace_added_outliers(
    values: np.ndarray,
    labels: np.ndarray,
    class_means: np.ndarray,
    class_deviations: np.ndarray,
    feedback: Feedback,
) -> np.ndarray:
    """Like `replace_outliers`, for samples added to a model with these (classes, bands) statistics.

    A few added samples cannot show a class's range, so points along its signature are added.
    """
    # The mean comes first, so it is the donor for a sample without a valid band.
    steps = np.array([0, -1, 1, -2, 2, -3, 3])[:, None, None]
    reference = (class_means + steps * class_deviations).reshape(-1, values.shape[1])
    labels = np.append(labels, np.tile(np.arange(len(class_means)), len(steps)))
    combined = np.vstack([values, reference])
    screened = replace_outliers(combined, labels, feedback)
    return values if screened is combined else screened[: len(values)].astype(values.dtype)


def screen_band_samples(samples: list[np.ndarray], feedback: Feedback) -> list[np.ndarray]:
    """Return each band's (n,) values without outliers, and log the largest count in a band.

    A few are replaced by the preceding value, which disturbs the band's statistics least. A region
    of fill is deleted, since one value would otherwise replace all of it.
    """
    screened, outlier_count = [], 0
    for sample in samples:
        outlier_mask = find_outliers(sample[None])[0]
        indices = np.flatnonzero(outlier_mask)
        inliers = sample[~outlier_mask] if len(indices) else sample
        if 0 < len(indices) <= get_max_outlier_count(len(sample)):
            preceding = (indices - np.arange(len(indices)) - 1).clip(0)
            inliers = np.append(inliers, inliers[preceding])
        screened.append(inliers)
        outlier_count = max(outlier_count, len(indices))
    report_outliers(outlier_count, feedback)
    return screened


def _select_donor(
    values: np.ndarray, index: int, donors: np.ndarray, invalid_bands: np.ndarray
) -> int:
    """Return the donor near `index` that is closest outside `invalid_bands`, or else by index."""
    valid_bands = np.delete(np.arange(values.shape[1]), invalid_bands)
    position = int(np.searchsorted(donors, index))
    donors = donors[max(0, position - _DONOR_RADIUS) : position + _DONOR_RADIUS]
    differences = values[np.ix_(donors, valid_bands)].astype(float) - values[index, valid_bands]
    distances = np.abs(differences).sum(axis=1)
    return int(donors[np.lexsort((np.abs(donors - index), distances))[0]])
