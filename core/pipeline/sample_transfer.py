"""Checks that sample tables are compatible with the training imagery of a model.

A few new classes need not resemble a whole image, so the checks compare the model's own classes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..bands import BandInfo
from ..features.band_offsets import find_sentinel2_offset
from ..features.band_ranges import MIN_PIXEL_COUNT, BandRanges
from ..feedback import Feedback
from ..legend import get_name_key
from ..model.model import Model
from ..options.common import MatchOptions
from ..samples.training_set import TrainingSet
from .transfer import TrainingBands, check_band_order, check_band_provenance, report_mismatch

# Samples of any class count as being in other units if this fraction is outside the ranges.
_MAX_OUT_OF_RANGE_FRACTION = 0.25


def check_samples(
    model: Model,
    samples: TrainingSet,
    bands: Sequence[BandInfo],
    options: MatchOptions,
    feedback: Feedback,
) -> None:
    """Report `samples` that do not match `model`. `bands` has one for each that it reads."""
    training_bands, values = TrainingBands.from_model(model), samples.values.T
    check_band_provenance(training_bands, bands, options, feedback)
    class_indices = _match_classes(model, samples)[samples.labels]
    mismatched_bands = np.empty(0, int)
    actual = BandRanges.from_pixels(values)
    if (class_indices >= 0).any():
        shared_ranges = BandRanges.from_pixels(values[:, class_indices >= 0])
        check_band_order(training_bands, bands, shared_ranges, options, feedback)
        mismatched_bands = _find_offset_bands(
            model, values, class_indices, training_bands.list_measured_bands()
        )
    is_out_of_range = (
        model.count_out_of_range(values) > _MAX_OUT_OF_RANGE_FRACTION * values.shape[1]
    )
    if is_out_of_range and values.shape[1] >= MIN_PIXEL_COUNT:
        other_bands = training_bands.ranges.find_mismatch(
            actual, training_bands.used_columns, training_bands.used_columns[:0]
        )
        mismatched_bands = np.union1d(mismatched_bands, other_bands)
    if mismatch := training_bands.ranges.describe_bands(
        actual, mismatched_bands, model.band_labels
    ):
        message = "The samples seem to have other units or another offset than the model's"
        report_mismatch(f"{message}: {mismatch}; convert them", options, feedback)


def _match_classes(model: Model, samples: TrainingSet) -> np.ndarray:
    """Return the model's index of each class of `samples`, or -1 for a new class."""
    indices = {
        get_name_key(map_class.name): index
        for index, map_class in enumerate(model.predictor.classes)
    }
    return np.array(
        [indices.get(get_name_key(map_class.name), -1) for map_class in samples.classes]
    )


def _find_offset_bands(
    model: Model, values: np.ndarray, class_indices: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    """Return those of `bands` in which the model's classes are shifted by Sentinel-2's offset."""
    if not len(bands):
        return bands
    class_shifts = [
        np.median(values[:, class_indices == index], axis=1) - model.signatures.means[index]
        for index in np.unique(class_indices[class_indices >= 0])
    ]
    ranges = model.valid_ranges.select_bands(bands)
    shifted = BandRanges(ranges.quantiles + np.median(class_shifts, axis=0)[bands])
    return bands[find_sentinel2_offset(ranges.percentiles, shifted.percentiles)]
