"""Fitting principal components or minimum noise fractions to every valid pixel of imagery."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import ThematicaError, format_list
from ..features.band_ranges import MIN_PIXEL_COUNT, QUANTILE_LEVELS, BandRanges
from ..features.decomposition import Decomposition
from ..feedback import Feedback
from ..kernels.decomposition import compute_principal_axes
from ..kernels.moments import Moments
from ..options.features import ReduceOptions
from ..outliers import mask_block_outliers, remove_outliers, report_outliers
from ..raster.band_sampling import sample_bands_by_window
from ..raster.blocks import Block, BlockLoop
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from .inputs import open_for_training

_DEFAULT_COMPONENT_COUNT = 30
# Ratios of standard deviations that indicate different units. Within one hyperspectral image, an
# absorption band can have a few hundred times less variation than the other bands.
_MAX_RASTER_STD_RATIO, _MAX_BAND_STD_RATIO = 50, 1000


def fit_decomposition(
    sources: Sequence[RasterSource], options: ReduceOptions, thread_count: int, feedback: Feedback
) -> tuple[BandStack, Decomposition]:
    """Return the stack of usable, non-constant bands and the decomposition fitted to it."""
    imagery = open_for_training(sources, thread_count, feedback)
    stack = imagery.stack
    check_component_count(options, len(stack.bands))
    samples = list(imagery.pixel_sample)
    if imagery.pixel_sample.shape[1] < MIN_PIXEL_COUNT:
        samples = sample_bands_by_window(stack, thread_count)
    if not all(map(len, samples)):
        raise ThematicaError("INPUT is nodata everywhere.")
    samples = [np.sort(remove_outliers(sample)) for sample in samples]
    origin = np.array([[sample[len(sample) // 2]] for sample in samples], np.float64)
    value_range = np.array([sample[[0, -1]] for sample in samples], np.float64).T
    include_noise = options.method == "mnf"
    signal, differences = _accumulate_moments(
        stack, origin, value_range, include_noise, thread_count, feedback
    )
    if signal.count < 2:
        raise ThematicaError("Fewer than two pixels have data in every band of INPUT.")

    std = np.sqrt(signal.covariance.diagonal().clip(0))
    varying_indices = np.flatnonzero(std)
    if not len(varying_indices):
        raise ThematicaError("Every band of INPUT is constant, so it has no components.")
    if constant_labels := [
        f"'{stack.band_infos[band].label}'" for band in np.flatnonzero(std == 0)
    ]:
        feedback.log_warning(
            f"Bands dropped because they are constant: {format_list(constant_labels, 50)}."
        )
    stack = stack.select_bands(varying_indices.tolist())
    std, submatrix = std[varying_indices], np.ix_(varying_indices, varying_indices)
    covariance = signal.covariance[submatrix]
    if options.method == "mnf":
        if differences.count <= len(varying_indices):
            raise ThematicaError("Too few valid pixels have a valid neighbour to measure noise.")
        # A difference holds the noise of two pixels.
        variances, axes = compute_principal_axes(covariance, differences.covariance[submatrix] / 2)
    elif _should_standardize(options.scaling, std, stack, feedback):
        variances, axes = compute_principal_axes(covariance / np.outer(std, std))
        axes /= std
    else:
        variances, axes = compute_principal_axes(covariance)

    if imagery.pixel_sample.shape[1] >= MIN_PIXEL_COUNT:
        ranges = BandRanges.from_pixels(imagery.pixel_sample[varying_indices])
    else:
        ranges = BandRanges(
            np.transpose([np.quantile(samples[band], QUANTILE_LEVELS) for band in varying_indices])
        )
    return stack, Decomposition(
        options.method,
        imagery.bands,
        imagery.band_indices[varying_indices],
        ranges,
        (origin[:, 0] + signal.mean)[varying_indices],
        axes,
        variances,
        min(len(axes), _DEFAULT_COMPONENT_COUNT),
    )


def _accumulate_moments(
    stack: BandStack,
    origin: np.ndarray,
    value_range: np.ndarray,
    include_noise: bool,
    thread_count: int,
    feedback: Feedback,
) -> tuple[Moments, Moments]:
    """Return the moments of the valid pixels, and of their differences from their neighbors.

    The difference moments are empty unless `include_noise`. Outliers far outside the (2, bands)
    `value_range` are excluded, and their count is logged.
    """
    signal = differences = empty_moments = Moments.create_empty(len(origin))
    interior = slice(1, -1) if include_noise else slice(None)
    outlier_count = 0

    def compute_block_moments(block: Block) -> tuple[Moments, Moments, int]:
        values, band_nodata_mask = block.pixels
        nodata_mask = (
            np.zeros(values.shape[1:], bool)
            if band_nodata_mask is None
            else band_nodata_mask.any(axis=0)
        )
        excluded_mask = mask_block_outliers(values, nodata_mask, value_range)
        valid_mask = ~excluded_mask if excluded_mask.any() else None
        block_signal = Moments.from_pixels(
            values[:, interior, interior].reshape(len(values), -1),
            origin,
            None if valid_mask is None else valid_mask[interior, interior].ravel(),
        )
        block_outlier_count = int(
            np.count_nonzero((excluded_mask != nodata_mask)[interior, interior])
        )
        return (
            block_signal,
            Moments.from_neighbor_differences(values, valid_mask)
            if include_noise
            else empty_moments,
            block_outlier_count,
        )

    for block_signal, block_differences, block_outlier_count in BlockLoop(
        stack, thread_count, halo=int(include_noise)
    ).map_blocks(compute_block_moments, feedback):
        signal, differences = signal + block_signal, differences + block_differences
        outlier_count += block_outlier_count
    report_outliers(outlier_count, feedback)
    return signal, differences


def _should_standardize(
    scaling: str, std: np.ndarray, stack: BandStack, feedback: Feedback
) -> bool:
    if scaling != "auto":
        return scaling == "standard"
    raster_max_stds = [
        std[band_indices].max() for band_indices in stack.group_bands_by_raster().values()
    ]
    units_differ = std.max() > min(
        _MAX_RASTER_STD_RATIO * min(raster_max_stds), _MAX_BAND_STD_RATIO * std.min()
    )
    if units_differ:
        feedback.log_info("The bands' units plainly differ, so each was scaled to a variance of 1.")
    return bool(units_differ)


def check_component_count(options: ReduceOptions, available_count: int) -> None:
    """Reject an `options.component_count` that exceeds `available_count`."""
    if (options.component_count or 0) > available_count:
        raise ThematicaError(
            f"COMPONENTS is {options.component_count}, but the usable bands give "
            f"only {available_count}."
        )
