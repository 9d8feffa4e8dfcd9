"""Opening of imagery, for training or for prediction with a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..band_matching import compute_conversion, match_bands
from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..model.model import Model
from ..options.common import MatchOptions
from ..raster.imagery import inspect_imagery, list_feature_bands
from ..raster.raster_cache import RasterCache
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..raster.window_sampling import find_empty_bands, sample_windows, select_valid_pixels
from ..samples.trained_fill import restore_labeled_fill, restore_trained_fill
from ..series.arguments import SeriesSources
from ..series.variables import MIN_SERIES_DATES, is_time_series
from ..vector.labels import LabeledGeometries
from .palettes import open_with_band_count
from .series_detection import find_series
from .transfer import TrainingBands, check_band_compatibility


@dataclass(frozen=True)
class Imagery:
    """Imagery opened for training.

    Attributes:
        stack: The bands at `band_indices` in `bands`, which lists every input band.
        pixel_sample: (bands, n) valid pixels from the whole extent of `stack`.
        cloudy_columns: The bands of `stack` that are the cloudier dates of a series.
    """

    stack: BandStack
    bands: list[BandInfo]
    band_indices: np.ndarray
    pixel_sample: np.ndarray
    cloudy_columns: Sequence[int] = ()


def open_for_training(
    sources: Sequence[RasterSource],
    thread_count: int,
    feedback: Feedback,
    geometries: LabeledGeometries | None = None,
) -> Imagery:
    """Open `sources` without quality bands, bands flagged as bad and bands of only nodata.

    A time series has its gaps filled. Values detected as fill stay valid if a class of
    `geometries` consists of them.
    """
    opener, sources = RasterCache(), SeriesSources.from_sources(sources)
    if catalog := find_series(sources, opener, MIN_SERIES_DATES, feedback):
        from .series_imagery import open_filled_series

        full_stack, feature_indices, cloudy_indices = open_filled_series(
            catalog, sources.options.min_date_count, thread_count, feedback
        )
        stack = full_stack.select_bands(feature_indices.tolist())
    else:
        full_stack = inspect_imagery(BandStack(sources, opener=opener), thread_count)
        feature_indices, cloudy_indices = np.array(list_feature_bands(full_stack)), np.empty(0)
        stack = full_stack.select_bands(feature_indices.tolist())
        if geometries:
            stack = restore_labeled_fill(stack, geometries, thread_count)
        full_stack.replace_masks(fill_rules=stack.fill_rules).log_summary(feedback)
    band_infos = full_stack.band_infos

    def report_dropped_bands(indices: Sequence[int], reason: str) -> None:
        if len(indices):
            labels = format_list((f"'{band_infos[index].label}'" for index in indices), 50)
            feedback.log_warning(f"Bands dropped because they are {reason}: {labels}.")

    bad_indices = [index for index, (_, band) in enumerate(full_stack.bands) if band.is_flagged_bad]
    report_dropped_bands(bad_indices, "flagged as bad")
    sample = sample_windows(stack, thread_count)
    empty_indices = find_empty_bands(stack, sample, thread_count)
    report_dropped_bands(feature_indices[empty_indices].tolist(), "nodata everywhere")
    indices = np.delete(np.arange(len(feature_indices)), empty_indices)
    pixels = select_valid_pixels(sample, indices)
    band_indices = feature_indices[indices]
    cloudy_columns = np.flatnonzero(np.isin(band_indices, cloudy_indices)).tolist()
    return Imagery(
        stack.select_bands(indices.tolist()), band_infos, band_indices, pixels, cloudy_columns
    )


def open_for_model(
    sources: Sequence[RasterSource],
    model: Model,
    options: MatchOptions,
    thread_count: int,
    feedback: Feedback,
) -> BandStack:
    """Return the bands that `model` reads, in its order, if they match its training bands."""
    return open_matching_bands(
        sources, TrainingBands.from_model(model), options, thread_count, feedback, model
    )


def open_matching_bands(
    sources: Sequence[RasterSource],
    training_bands: TrainingBands,
    options: MatchOptions,
    thread_count: int,
    feedback: Feedback,
    model: Model | None = None,
) -> BandStack:
    """Return the bands of `sources` that match `training_bands`, in their order and units."""
    series_sources, is_series = (
        SeriesSources.from_sources(sources),
        is_time_series(training_bands.bands),
    )
    by_name, catalog = options.match_bands == "auto", None
    if by_name and not is_series and any(source.is_product for source in sources):
        from ..raster.product import select_model_bands

        sources = select_model_bands(sources, training_bands.bands)
    if is_series or series_sources.is_explicit:
        catalog = find_series(
            replace(series_sources, sources=sources), RasterCache(), MIN_SERIES_DATES, feedback
        )
    if catalog:
        from .series_imagery import open_filled_series, open_season

        min_count = series_sources.options.min_date_count
        if is_series and by_name and catalog.dates:
            stack = open_season(catalog, training_bands, options, min_count, thread_count, feedback)
            return check_band_compatibility(stack, training_bands, options, thread_count, feedback)
        full_stack = open_filled_series(catalog, min_count, thread_count, feedback).stack
    else:
        full_stack = open_with_band_count(sources, len(training_bands.bands))
        if is_series and len(full_stack.bands) < len(training_bands.bands):
            raise ThematicaError(
                f"The model needs a time series, but no band of INPUT has {MIN_SERIES_DATES} "
                "dates; add scenes, or set DATES."
            )
        full_stack = inspect_imagery(full_stack, thread_count)
    read_indices = training_bands.band_indices.tolist()
    order = match_bands(training_bands.bands, full_stack.band_infos, by_name, read_indices)
    indices = [order[index] for index in read_indices]
    stack = full_stack.select_bands(indices)
    conversions = [
        compute_conversion(training_bands.bands[index], info)
        for index, info in zip(read_indices, stack.band_infos, strict=True)
    ]
    stack = stack.rescale_bands(conversions)
    if model:
        stack = restore_trained_fill(stack, model.signatures.means, model.ranges.quantiles)
    full_stack.replace_masks(fill_rules=stack.fill_rules).log_summary(feedback)
    if indices != sorted(indices):
        labels = format_list((info.label for info in stack.band_infos), 24)
        feedback.log_info(f"Bands were matched to the model's by name, in the order {labels}.")
    for scale, offset in sorted(set(filter(None, conversions))):
        feedback.log_info(f"Values were converted to the model's units: × {scale:g} {offset:+g}.")
    return check_band_compatibility(stack, training_bands, options, thread_count, feedback)
