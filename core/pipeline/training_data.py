"""Loading of training samples, from labeled geometries on imagery or from sample tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels.subsampling import hash_samples, subsample_by_class
from ..options.common import MatchOptions
from ..patches import PatchSource
from ..raster.blocks import BlockLoop
from ..raster.local_projection import LocalProjection
from ..raster.stack import BandStack
from ..samples.class_fields import validate_class_field
from ..samples.labeled_pixels import LabeledPixels, SampleBatch
from ..samples.patch_reader import PatchReader
from ..samples.sample_tables import SampleTable, factorize_feature_ids, join_sample_tables
from ..samples.sampling import check_classes, draw_samples
from ..samples.scenes import describe_band_order, describe_scene_mismatch
from ..samples.screening import replace_outliers
from ..samples.training_set import (
    TrainingSet,
    build_training_set,
    factorize_subclasses,
    get_max_samples,
)
from ..series.variables import is_time_series
from ..vector.labels import LabeledGeometries, read_classes
from ..vector.pixel_runs import PixelRuns
from .arguments import TrainingInputs
from .inputs import Imagery, open_for_training
from .series_detection import find_unmapped_bands
from .source_features import SourceFeatures
from .transfer import report_band_order, report_mismatch


@dataclass(frozen=True)
class TrainingData:
    """Training samples and their provenance.

    Attributes:
        bands: Every input band. `samples` has a column for each of `band_indices`.
        pixel_sample: (bands, n) valid pixels that represent the training imagery.
        has_groups: Whether folds hold out groups instead of single features.
        compute_coordinates: Returns the (samples, 2) ground coordinates, in meters.
        get_source_features: Returns the features that the samples came from.
        stack: The imagery. None for sample tables.
        training_runs: The pixels that the training features cover. None for sample tables.
        cloudy_columns: The columns of `samples` that are the cloudier dates of a series.
    """

    samples: TrainingSet
    class_field: str
    has_numeric_classes: bool
    bands: list[BandInfo]
    band_indices: np.ndarray
    pixel_sample: np.ndarray
    has_groups: bool
    compute_coordinates: Callable[[], np.ndarray]
    get_source_features: Callable[[], SourceFeatures]
    stack: BandStack | None = None
    training_runs: PixelRuns | None = None
    cloudy_columns: Sequence[int] = ()


def validate_training_inputs(inputs: TrainingInputs, *, writes_maps: bool = False) -> None:
    """Require one kind of training data, and imagery if an input or output depends on it."""
    if inputs.geometries is None and not inputs.sample_tables:
        raise ThematicaError("Choose the training areas (TRAINING), or else SAMPLES layers.")
    if inputs.geometries is not None and inputs.sample_tables:
        raise ThematicaError("Give either TRAINING areas or SAMPLES layers, and not both.")
    vector_inputs = inputs.geometries, inputs.validation, inputs.mask_shapes
    needs_imagery = writes_maps or any(value is not None for value in vector_inputs)
    if needs_imagery and not inputs.sources:
        raise ThematicaError("INPUT is empty; choose at least one raster.")


def load_training_data(
    inputs: TrainingInputs,
    options: MatchOptions,
    *,
    seed: int,
    thread_count: int,
    feedback: Feedback,
    group_by_scene: bool = False,
) -> TrainingData:
    """Load samples of at least two classes from the geometries or sample tables of `inputs`."""
    if inputs.geometries is None:
        data = load_sample_tables(
            inputs.sample_tables,
            options,
            seed=seed,
            feedback=feedback,
            group_by_scene=group_by_scene,
        )
        if inputs.sources and options.match_bands == "auto" and is_time_series(data.bands):
            return _drop_bands(data, find_unmapped_bands(data.bands, inputs.sources, feedback))
        return data
    imagery = open_for_training(inputs.sources, thread_count, feedback, inputs.geometries)
    return load_training_geometries(inputs.geometries, imagery, 2, seed, thread_count, feedback)


def _drop_bands(data: TrainingData, band_indices: Sequence[int]) -> TrainingData:
    is_kept = ~np.isin(data.band_indices, band_indices)
    samples = replace(data.samples, values=data.samples.values[:, is_kept])
    return replace(
        data,
        samples=samples,
        band_indices=data.band_indices[is_kept],
        pixel_sample=samples.values.T,
    )


def sample_labeled_pixels(
    geometries: LabeledGeometries,
    imagery: Imagery,
    max_samples: int,
    seed: int,
    thread_count: int,
    feedback: Feedback,
) -> tuple[LabeledPixels, SampleBatch, np.ndarray]:
    """Return the rasterized geometries, at most `max_samples` of their pixels, and the weights."""
    labeled_pixels = LabeledPixels(geometries, BlockLoop(imagery.stack, thread_count), feedback)
    strata = factorize_subclasses(geometries.labels, labeled_pixels.classes)
    max_samples = min(max_samples, get_max_samples(len(imagery.band_indices)))
    return labeled_pixels, *draw_samples(labeled_pixels, strata, max_samples, seed, feedback)


def load_training_geometries(
    geometries: LabeledGeometries,
    imagery: Imagery,
    min_class_count: int,
    seed: int,
    thread_count: int,
    feedback: Feedback,
) -> TrainingData:
    """Sample the valid pixels under `geometries`. `min_class_count` classes must have some."""
    labeled_pixels, batch, weights = sample_labeled_pixels(
        geometries, imagery, get_max_samples(1), seed, thread_count, feedback
    )
    check_classes(labeled_pixels, min_class_count, feedback)
    grid = imagery.stack.grid
    crs, centers = grid.crs, np.column_stack(grid.get_pixel_centers(batch.pixel_indices))
    samples = build_training_set(
        geometries.labels,
        labeled_pixels.classes,
        np.arange(len(geometries.shapes)),
        batch.feature_indices,
        batch.values.T,
        weights,
        hash_samples(batch.values, *centers.T),
    )
    pixel_coordinates = np.column_stack(np.divmod(batch.pixel_indices, grid.width))
    samples = replace(
        samples,
        values=replace_outliers(samples.values, samples.subclass_labels, feedback),
        patch_source=PatchSource(pixel_coordinates, PatchReader(imagery.stack, thread_count)),
    )
    return TrainingData(
        samples=samples,
        class_field=geometries.labels.class_field,
        has_numeric_classes=labeled_pixels.classes.has_numeric_classes,
        bands=imagery.bands,
        band_indices=imagery.band_indices,
        pixel_sample=imagery.pixel_sample,
        has_groups=bool(geometries.labels.groups),
        compute_coordinates=lambda: LocalProjection.from_points(crs, centers).to_meters(
            crs, centers
        ),
        get_source_features=lambda: SourceFeatures.from_geometries(geometries, crs),
        stack=imagery.stack,
        training_runs=labeled_pixels.covered_runs.merge_overlaps(),
        cloudy_columns=imagery.cloudy_columns,
    )


def load_sample_tables(
    sample_tables: Sequence[SampleTable],
    options: MatchOptions,
    *,
    seed: int,
    feedback: Feedback,
    min_class_count: int = 2,
    group_by_scene: bool = False,
) -> TrainingData:
    """Join `sample_tables`, and drop the rows that lack a class or a band value."""
    sample_tables = list(sample_tables)
    joined = join_sample_tables(sample_tables, options.match_bands == "auto", feedback)
    labels = joined.labels
    if group_by_scene:
        labels.groups = list(joined.scenes)
    classes = read_classes(labels, feedback)
    validate_class_field(classes)
    rows = np.flatnonzero(joined.complete_mask & (classes.class_indices >= 0))
    sampled_labels = np.unique(classes.class_indices[rows])
    for label in np.setdiff1d(np.arange(len(classes.classes)), sampled_labels):
        name = classes.classes[label].name
        feedback.log_warning(
            f"Class '{name}' has no sample with a value in every band; it is left out."
        )
    if len(sampled_labels) < min_class_count:
        actual = format_list(f"'{classes.classes[label].name}'" for label in sampled_labels)
        expected = "two classes" if min_class_count > 1 else "one class"
        raise ThematicaError(f"SAMPLES needs at least {expected}, but has only {actual or 'none'}.")

    scenes = sorted({joined.scenes[row] for row in rows.tolist()})
    feedback.log_info(f"Scenes in the samples: {format_list(scenes)}.")
    if group_by_scene and len(scenes) < 2:
        raise ThematicaError(
            f"HOLD_OUT=scene needs several scenes, but every sample is from '{scenes[0]}'; give "
            "each scene its own SCENE name in extractsamples."
        )
    if joined.provenance_conflict:
        report_mismatch(joined.provenance_conflict, options, feedback)
    if message := describe_band_order(joined, classes.class_indices, rows):
        report_band_order(message, options, feedback)
    if difference := describe_scene_mismatch(joined, classes.class_indices, rows):
        message = f"The samples seem to differ in their units or offset: {difference}"
        report_mismatch(f"{message}; convert one", options, feedback)

    feature_indices = factorize_feature_ids(joined.feature_ids, classes.class_indices)
    strata, weights = factorize_subclasses(labels, classes), joined.weights
    stratum_weights = np.bincount(strata[rows], weights[rows])
    max_samples = get_max_samples(len(joined.band_indices))
    rows = rows[subsample_by_class(strata[rows], feature_indices[rows], max_samples, seed)]
    # Subsampling must preserve the total weight of each stratum.
    sampled_weights = np.bincount(strata[rows], weights[rows])
    weights = weights[rows] * stratum_weights[strata[rows]] / sampled_weights[strata[rows]]
    values, coordinates = joined.values[rows], joined.coordinates[rows]
    sample_hashes = hash_samples(values.T, *coordinates.T)
    samples = build_training_set(
        labels, classes, feature_indices, rows, values, weights, sample_hashes
    )
    samples = replace(
        samples, values=replace_outliers(samples.values, samples.subclass_labels, feedback)
    )
    # The callbacks must not reference `joined`, whose values may be most of the job's memory.
    return TrainingData(
        samples=samples,
        class_field=labels.class_field,
        has_numeric_classes=classes.has_numeric_classes,
        bands=joined.bands,
        band_indices=joined.band_indices,
        pixel_sample=samples.values.T,
        has_groups=bool(labels.groups),
        compute_coordinates=partial(
            _project_sample_coordinates, sample_tables, joined.layer_indices[rows], coordinates
        ),
        get_source_features=partial(
            SourceFeatures.from_sample_tables,
            sample_tables,
            joined.layer_indices,
            joined.coordinates,
            joined.feature_ids,
            feature_indices,
        ),
    )


def _project_sample_coordinates(
    sample_tables: list[SampleTable], layer_indices: np.ndarray, coordinates: np.ndarray
) -> np.ndarray:
    """Convert (samples, 2) `coordinates`, each in its layer's CRS, to meters on one plane."""
    if not np.isfinite(coordinates).all() or not coordinates.any():
        raise ThematicaError("BLOCK_SIZE and BUFFER need the fields x and y in every sample.")
    projection = LocalProjection.from_points(
        sample_tables[layer_indices[0]].crs, coordinates[layer_indices == layer_indices[0]]
    )
    projected = coordinates.copy()
    for layer_index in np.unique(layer_indices):
        table, layer_mask = sample_tables[layer_index], layer_indices == layer_index
        points = coordinates[layer_mask]
        if not table.crs and np.abs(points).max() <= 180 and points.std(0).max() < 1:
            raise ThematicaError(
                f"'{table.labels.layer}' seems to be in degrees but has no CRS, which "
                "BLOCK_SIZE and BUFFER need; save the samples as a GeoPackage."
            )
        projected[layer_mask] = projection.to_meters(table.crs, points)
    return projected
