"""Opening of a time series with its gaps filled, for training or for prediction with a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..band_matching import compute_conversion
from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..options.common import MatchOptions
from ..raster.imagery import MAX_REFLECTANCE
from ..raster.stack import BandStack
from ..raster.window_sampling import list_valid_values, sample_windows
from ..series.catalog import Catalog
from ..series.filled import FilledBand, FilledRaster
from ..series.interpolation import Interpolator
from ..series.opening import open_series
from ..series.season import MIN_COVERED_FRACTION, match_season, match_variables
from ..series.source import Series
from ..series.variables import attach_date, list_variables, to_date, to_day
from .transfer import TrainingBands, report_mismatch

# A date with more gaps than this, where the clearest date has none, is no feature of its own.
_MAX_GAP_FRACTION = 0.9
_CLOUDIER_RATIO, _NEGLIGIBLE_GAP = 1.5, 0.01
_HALF_SEASON_YEARS = 1 / 8
# A longer series is one of several years.
_MAX_SEASON_DAYS = 540
# Indices and reflectance are stored either as fractions or multiplied by this.
_STORAGE_FACTOR = 10_000
_MAX_MAGNITUDE_RATIO = 3
_MAX_UNCACHED_VALUES = 16_000_000


class FilledSeries(NamedTuple):
    """A series with its gaps filled.

    Attributes:
        feature_indices: The bands of `stack` that are clear enough to be features.
        cloudy_indices: The bands with clearly more gaps than the typical feature of their variable.
    """

    stack: BandStack
    feature_indices: np.ndarray
    cloudy_indices: np.ndarray


def open_filled_series(
    catalog: Catalog, min_date_count: int | None, thread_count: int, feedback: Feedback
) -> FilledSeries:
    """Return the catalog's bands with their gaps filled, in the order of INPUT."""
    series = _open_cached_series(catalog, thread_count, feedback)
    keys = list(catalog.variables)
    bands = [
        FilledBand(attach_date(series.variables[index].info, date), index, to_day(date))
        for key, date in catalog.bands
        for index in [keys.index(key)]
    ]
    clear_counts = (~np.isnan(sample_windows(series, thread_count).values)).sum(axis=1)
    series.pixel_sample = None
    ratings = {
        (index, day): rating
        for index, variable in enumerate(series.variables)
        for day, rating in zip(
            variable.days.tolist(),
            _rate_dates(variable.days, clear_counts[variable.indices]),
            strict=True,
        )
    }
    is_feature, is_cloudy = np.transpose([ratings[band.variable_index, band.day] for band in bands])
    if dates := sorted({bands[index].info.date for index in np.flatnonzero(~is_feature)}):
        feedback.log_info(f"Cloudy dates that only serve to fill gaps: {format_list(dates)}.")
    stack = _stack_bands(series, bands, min_date_count, feedback)
    return FilledSeries(stack, np.flatnonzero(is_feature), np.flatnonzero(is_cloudy))


def _rate_dates(days: np.ndarray, clear_counts: np.ndarray) -> np.ndarray:
    """Return (days, 2) flags: whether a date is a feature, and is cloudier than a typical one.

    Masks miss haze and shadow near clouds. So in a series of several years, a cloudier date is no
    feature if its season has a clear one. In a single crop year, every date may matter.
    """
    gap_fractions = 1 - (clear_counts + 1) / (clear_counts.max() + 1)
    is_feature = gap_fractions <= _MAX_GAP_FRACTION
    is_cloudy = (
        gap_fractions > _CLOUDIER_RATIO * np.median(gap_fractions[is_feature]) + _NEGLIGIBLE_GAP
    )
    years = (days[:, None] - days[~is_cloudy]) / 365.25
    is_same_season = np.abs(years - years.round()) <= _HALF_SEASON_YEARS
    is_redundant = is_cloudy & is_same_season.any(axis=1) & (np.ptp(days) > _MAX_SEASON_DAYS)
    return np.column_stack([is_feature & ~is_redundant, is_cloudy])


def open_season(
    catalog: Catalog,
    training_bands: TrainingBands,
    options: MatchOptions,
    min_date_count: int | None,
    thread_count: int,
    feedback: Feedback,
) -> BandStack:
    """Return the bands that a series model reads, on its days of the season, in its units."""
    read_indices = training_bands.band_indices.tolist()
    variables = list_variables(training_bands.bands)
    required = [
        i for i, variable in enumerate(variables) if np.isin(variable.indices, read_indices).any()
    ]
    matches = match_variables(
        [v.info for v in variables], list(catalog.variables.values()), required
    )
    keys = [list(catalog.variables)[index] for index in matches]
    variables = [variables[index] for index in required]

    seasonal = {key: v for key, v in zip(keys, variables, strict=True) if v.is_seasonal}
    season = match_season(
        [
            (v, np.array([to_day(date) for k, date in catalog.bands if k == key]))
            for key, v in seasonal.items()
        ],
        "INPUT",
    )
    if not season.covered_fraction:
        raise ThematicaError(f"{season.format_coverage('INPUT')}; give scenes of that season.")
    if season.covered_fraction < MIN_COVERED_FRACTION:
        report_mismatch(f"{season.format_coverage('INPUT')}; add scenes", options, feedback)
    elif season.covered_fraction < 1:
        feedback.log_warning(f"{season.format_coverage('INPUT')}.")
    catalog = catalog.select_bands(
        [
            (key, date)
            for key in keys
            for k, date in catalog.bands
            if k == key and (key not in seasonal or season.is_near(to_day(date)))
        ]
    )
    series = _open_cached_series(catalog, thread_count, feedback)
    feedback.log_info(
        f"The series is interpolated to the model's days of the season, from "
        f"{to_date(season.first_day)} to {to_date(season.last_day)}."
    )
    bands = {
        index: FilledBand(attach_date(actual.info, str(to_date(day)) if day else ""), number, day)
        for number, (expected, actual) in enumerate(zip(variables, series.variables, strict=True))
        for index, day in zip(
            expected.indices.tolist(), season.shift_days(expected.days).tolist(), strict=True
        )
    }
    stack = _stack_bands(series, [bands[index] for index in read_indices], min_date_count, feedback)
    return _convert_units(stack, training_bands, thread_count, feedback)


def _open_cached_series(catalog: Catalog, thread_count: int, feedback: Feedback) -> Series:
    """Open the series. Where a tile of every date exceeds a block, blocks share it on disk."""
    series = open_series(catalog, thread_count, feedback)
    if math.prod(series.storage_layout.tile_shape) * len(series.band_infos) > _MAX_UNCACHED_VALUES:
        series.enable_tile_caching()
    return series


def _stack_bands(
    series: Series, bands: Sequence[FilledBand], min_date_count: int | None, feedback: Feedback
) -> BandStack:
    interpolator = Interpolator(min_date_count, series.value_count)
    date_count = max(len(variable.days) for variable in series.variables)
    if (min_count := interpolator.get_min_count(date_count)) < date_count:
        feedback.log_info(
            f"Gaps are filled by linear interpolation. A pixel with fewer than {min_count} clear "
            "dates is nodata."
        )
    return FilledRaster(series, bands, interpolator).to_stack()


def _convert_units(
    stack: BandStack, training_bands: TrainingBands, thread_count: int, feedback: Feedback
) -> BandStack:
    """Return the stack in the model's units, where they are declared or differ only in storage."""
    expected_bands = [training_bands.bands[index] for index in training_bands.band_indices]
    conversions = list(map(compute_conversion, expected_bands, stack.band_infos))
    samples = list_valid_values(sample_windows(stack, thread_count))
    # The outermost quantiles are the extremes, which may be outliers.
    expected_highs = np.abs(training_bands.ranges.quantiles[1:-1]).max(axis=0)
    for variable in list_variables(expected_bands):
        sample = np.concatenate([samples[index] for index in variable.indices])
        info = stack.band_infos[variable.indices[0]]
        if len(sample) and len(variable.days) > 1 and not (variable.info.units and info.units):
            expected_high = expected_highs[variable.indices].max()
            conversion = _infer_conversion(expected_high, np.percentile(np.abs(sample), 99), info)
            for index in variable.indices:
                conversions[index] = conversion
    for scale, offset in sorted(set(filter(None, conversions))):
        feedback.log_info(f"Values were converted to the model's units: × {scale:g} {offset:+g}.")
    return stack.rescale_bands(conversions)


def _infer_conversion(
    expected_high: float, actual_high: float, actual: BandInfo
) -> tuple[float, float] | None:
    """Return the conversion between fractions and their stored counts, if one side has each."""
    if min(expected_high, actual_high) > MAX_REFLECTANCE:
        return None
    candidates = [(1 / _STORAGE_FACTOR, 0.0), (_STORAGE_FACTOR, 0.0)]
    if actual.units == "reflectance" and actual.scale != 1:
        candidates = [(actual.scale, actual.offset)]
    for scale, offset in candidates:
        converted_high = actual_high * scale + offset
        if (
            expected_high / _MAX_MAGNITUDE_RATIO
            < converted_high
            < expected_high * _MAX_MAGNITUDE_RATIO
        ):
            return scale, offset
    return None
