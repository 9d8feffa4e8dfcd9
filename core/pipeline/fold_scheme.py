"""The cross-validation scheme of a training job: what is held out, and how far from training."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ThematicaError
from ..kernels.subsampling import subsample_by_class
from ..model_selection.cross_validation import is_partial_test
from ..options.common import TrainOptions
from ..raster.grid import Grid
from ..samples.splitting import (
    CrossValidationSplit,
    Fold,
    assign_spatial_blocks,
    compute_map_distances,
    compute_nearest_distances,
    merge_nearby_units,
)
from .arguments import TrainingInputs
from .training_data import TrainingData

DEFAULT_FOLD_COUNT = 5
_MAX_DISTANCE_SAMPLES = 3_000
# Overlap is 1 at a training pixel, and falls to 0 at a window's radius from it.
_MAX_EXCESS_OVERLAP = 0.1


def validate_fold_options(inputs: TrainingInputs, options: TrainOptions) -> None:
    """Raise `ThematicaError` if the options of cross-validation conflict."""
    if options.fold_count == 1:
        raise ThematicaError("FOLDS must be at least 2, or 0 to skip cross-validation.")
    if options.hold_out == "scene" and not inputs.sample_tables:
        raise ThematicaError("HOLD_OUT=scene needs SAMPLES from several scenes.")
    if options.hold_out == "scene" and options.block_size:
        raise ThematicaError("Hold out either scenes or blocks: HOLD_OUT=scene needs BLOCK_SIZE=0.")


def build_cv_split(training_data: TrainingData, options: TrainOptions) -> CrossValidationSplit:
    """Return the scheme that `options` ask for."""
    samples = training_data.samples
    unit_name = "group" if training_data.has_groups else samples.unit_name
    split = CrossValidationSplit(options.fold_count, unit_name, samples.groups)
    if options.hold_out == "scene":
        split = replace(split, fold_count=len(np.unique(samples.groups)), unit_name="scene")
    if options.block_size or options.buffer:
        split = replace(
            split, buffer_distance=options.buffer, coordinates=training_data.compute_coordinates()
        )
    if options.block_size:
        block_indices = assign_spatial_blocks(
            split.coordinates, samples.feature_ids, samples.groups, options.block_size
        )
        split = replace(
            split, unit_name=f"{options.block_size:,.10g} m block", unit_indices=block_indices
        )
    return split


def separate_windows(
    split: CrossValidationSplit,
    labels: np.ndarray,
    coordinates: np.ndarray,
    grid: Grid,
    radius: int,
) -> CrossValidationSplit:
    """Return `split` for features whose windows have `radius`, and samples at pixel `coordinates`.

    A held-out pixel that shares its window with a training pixel is too easy, unless the map's
    pixels do so as much (Milà et al. 2022). So the folds get the least buffer at which the two
    overlap with training pixels about equally. If that would leave too many classes untested, the
    folds do without the features.
    """
    indices = subsample_by_class(labels, split.unit_indices, _MAX_DISTANCE_SAMPLES, 0)
    fold_count = split.fold_count or DEFAULT_FOLD_COUNT

    def build_folds(scheme: CrossValidationSplit) -> list[Fold]:
        return replace(scheme, fold_count=fold_count).build_folds(labels, indices)

    def is_partial(folds: list[Fold]) -> bool:
        tested_labels = np.concatenate([labels[:0], *(labels[test] for _, test in folds)])
        class_sizes = np.bincount(labels)
        return is_partial_test(class_sizes, np.isin(range(len(class_sizes)), tested_labels))

    if not (folds := build_folds(split)):
        return split
    test_distances = np.concatenate(
        [
            compute_nearest_distances(coordinates[test], coordinates[train], np.inf)
            for train, test in folds
        ]
    )
    map_distances = compute_map_distances(coordinates[indices], (grid.height, grid.width))

    def compute_overlap(distances: np.ndarray) -> np.ndarray:
        return np.asarray((1 - distances / radius).clip(0).mean(axis=-1))

    overlaps = compute_overlap(np.maximum(test_distances, np.arange(1, radius + 1)[:, None]))
    window_buffer = int(np.argmax(overlaps <= compute_overlap(map_distances) + _MAX_EXCESS_OVERLAP))
    if not window_buffer:
        return split
    buffered = replace(split, window_buffer=window_buffer, pixel_coordinates=coordinates)
    # Units that are held out together cost no training pixels, but may chain into too few.
    clusters = merge_nearby_units(split.unit_indices, indices, coordinates, window_buffer)
    for scheme in (
        replace(buffered, unit_indices=clusters, unit_name=f"{split.unit_name} cluster"),
        buffered,
    ):
        scheme_folds = build_folds(scheme)
        if len(scheme_folds) == len(folds) and (is_partial(folds) or not is_partial(scheme_folds)):
            return scheme
    return replace(split, uses_derived_features=False)
