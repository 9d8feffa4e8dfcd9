"""Checks that imagery is compatible with the training imagery of a model or transform."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..features.band_order import find_better_order, find_numbering_shift, find_unidentified_bands
from ..features.band_ranges import MIN_PIXEL_COUNT, BandRanges
from ..features.provenance import describe_provenance_conflict, is_texture
from ..feedback import Feedback
from ..model.model import Model
from ..model.range_recovery import recover_ranges
from ..options.common import MatchOptions
from ..raster.pixel_size import has_size_mismatch, measure_pixel_size
from ..raster.stack import BandStack
from ..raster.window_sampling import find_empty_bands, sample_windows, select_valid_pixels


@dataclass(frozen=True)
class TrainingBands:
    """The bands that a model or transform was fitted to.

    Attributes:
        bands: Every input band. Only those at `band_indices` are read.
        ranges: The value ranges of the bands that are read.
        used_columns: The indices, among the bands that are read, of those that the fit uses.
        pixel_size: In meters. Set only if the method uses a pixel's neighbors.
    """

    bands: list[BandInfo]
    band_indices: np.ndarray
    ranges: BandRanges
    used_columns: np.ndarray
    pixel_size: float | None = None

    @classmethod
    def from_model(cls, model: Model) -> TrainingBands:
        """Describe the training bands of `model`."""
        columns = model.predictor.band_columns
        return cls(model.bands, model.band_indices, model.valid_ranges, columns, model.pixel_size)

    def list_measured_bands(self) -> np.ndarray:
        """Return the `used_columns` that are not derived from other bands."""
        return self.used_columns[
            [not self.bands[index].recipe for index in self.band_indices[self.used_columns]]
        ]


def record_pixel_sizes(model: Model, stack: BandStack | None) -> Model:
    """Return `model` with the pixel sizes that it depends on. `stack` has the bands read."""
    if stack is None:
        return model
    bands = list(model.bands)
    for index, band in zip(model.band_indices, _describe_bands(stack), strict=True):
        bands[index] = replace(bands[index], pixel_size=band.pixel_size)
    is_spatial = model.predictor.radius or model.predictor.derived_features
    pixel_size = measure_pixel_size(stack.grid) if is_spatial else None
    return replace(model, bands=bands, pixel_size=pixel_size)


def _describe_bands(stack: BandStack) -> list[BandInfo]:
    """Return the bands' descriptions. Texture that records no pixel size takes its raster's."""
    return [
        replace(info, pixel_size=measure_pixel_size(stack.rasters[raster_index].grid))
        if is_texture(info) and not info.pixel_size
        else info
        for (raster_index, _), info in zip(stack.bands, stack.band_infos, strict=True)
    ]


def check_band_compatibility(
    stack: BandStack,
    training_bands: TrainingBands,
    options: MatchOptions,
    thread_count: int,
    feedback: Feedback,
) -> BandStack:
    """Return `stack`, which has a band for each that is read, if it is compatible."""
    check_band_provenance(training_bands, _describe_bands(stack), options, feedback)
    _check_pixel_size(training_bands, stack, options, feedback)

    window_sample, labels = (
        sample_windows(stack, thread_count),
        [info.label for info in stack.band_infos],
    )
    if empty_indices := find_empty_bands(stack, window_sample, thread_count):
        empty_labels = format_list(f"'{labels[band]}'" for band in empty_indices)
        raise ThematicaError(
            f"The model needs bands that are nodata everywhere here: {empty_labels}."
        )
    pixel_sample = select_valid_pixels(window_sample, np.arange(len(labels)))
    if pixel_sample.shape[1] < MIN_PIXEL_COUNT:
        return stack
    expected, actual = recover_ranges(training_bands.ranges), BandRanges.from_pixels(pixel_sample)
    check_band_order(training_bands, stack.band_infos, actual, options, feedback)
    bands = expected.find_mismatch(
        actual, training_bands.used_columns, training_bands.list_measured_bands()
    )
    if mismatch := expected.describe_bands(actual, bands, labels):
        message = (
            f"The imagery seems to have other units or another offset than the model's: {mismatch}"
        )
        report_mismatch(f"{message}; convert it", options, feedback)
    return stack


def check_band_order(
    training_bands: TrainingBands,
    bands: Sequence[BandInfo],
    ranges: BandRanges,
    options: MatchOptions,
    feedback: Feedback,
) -> None:
    """Report `bands`, one for each that is read, if their values suggest another order."""
    expected = [training_bands.bands[index] for index in training_bands.band_indices]
    training_ranges = recover_ranges(training_bands.ranges)
    if shift := find_numbering_shift(expected, bands, training_ranges, ranges):
        message = (
            f"The bands seem to be numbered as on another Landsat: B3 has the values of the "
            f"model's B{3 + shift}, and so on; give the bands of the model's colours with "
            "MATCH_BANDS=position"
        )
        report_mismatch(message, options, feedback)
    unidentified = find_unidentified_bands(expected, bands)
    movable_indices = np.intersect1d(unidentified, training_bands.used_columns)
    order = find_better_order(training_ranges, ranges, movable_indices)
    if order is not None:
        labels = format_list((f"'{bands[index].label}'" for index in order), 13)
        message = f"The bands seem to be in another order than the model's, and fit it as {labels}"
        report_band_order(message, options, feedback)


def report_band_order(message: str, options: MatchOptions, feedback: Feedback) -> None:
    """Like `report_mismatch`, but only warn if `options.match_bands` is `position`."""
    message += "; reorder them (BANDS in prepareimagery)"
    if options.match_bands == "position":
        feedback.log_warning(f"{message}.")
    else:
        report_mismatch(
            f"{message}, set MATCH_BANDS=position if the order is right", options, feedback
        )


def _check_pixel_size(
    training_bands: TrainingBands, stack: BandStack, options: MatchOptions, feedback: Feedback
) -> None:
    actual_size = measure_pixel_size(stack.grid) if training_bands.pixel_size else None
    if has_size_mismatch(training_bands.pixel_size, actual_size):
        message = (
            f"The model classifies a pixel from its neighbours, and was trained on pixels of "
            f"{training_bands.pixel_size:g} m, but INPUT has {actual_size:g} m; resample it to "
            f"{training_bands.pixel_size:g} m (GRID in prepareimagery)"
        )
        report_mismatch(message, options, feedback)


def check_band_provenance(
    training_bands: TrainingBands,
    actual_bands: Sequence[BandInfo],
    options: MatchOptions,
    feedback: Feedback,
) -> None:
    """Report `actual_bands`, one for each that is read, that were derived differently."""
    for column in training_bands.used_columns:
        if message := describe_provenance_conflict(
            training_bands.bands[training_bands.band_indices[column]], actual_bands[column]
        ):
            report_mismatch(message, options, feedback)


def report_mismatch(message: str, options: MatchOptions, feedback: Feedback) -> None:
    """Raise `ThematicaError`, or warn if `options.allow_mismatch`. `message` ends in a hint."""
    if not options.allow_mismatch:
        raise ThematicaError(f"{message}, or set ALLOW_MISMATCH to go ahead.")
    feedback.log_warning(f"{message}.")
