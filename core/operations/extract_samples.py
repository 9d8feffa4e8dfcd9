"""Extract the training pixels as a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..bands import BandInfo
from ..feedback import Feedback
from ..options.common import ExtractOptions
from ..pipeline.inputs import open_for_training
from ..pipeline.training_data import sample_labeled_pixels
from ..raster.source import RasterSource
from ..runtime.parallel import resolve_thread_count
from ..samples.sample_tables import format_band_column, format_band_notes
from ..samples.sampling import check_classes
from ..tables import Table
from ..vector.labels import FeatureClasses, LabeledGeometries


@dataclass(frozen=True)
class ExtractionResult:
    """A point table with a row for each sample. Its rows can be iterated only once."""

    table: Table
    sample_count: int


def extract_sample_table(
    sources: Sequence[RasterSource],
    geometries: LabeledGeometries,
    *,
    options: ExtractOptions | None = None,
    feedback: Feedback | None = None,
) -> ExtractionResult:
    """Sample the valid pixels under `geometries`. The column of a dropped band is NULL."""
    options, feedback = options or ExtractOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    imagery = open_for_training(sources, thread_count, feedback, geometries)
    sampling_feedback = feedback.slice_progress(0, 0.5)
    labeled_pixels, batch, weights = sample_labeled_pixels(
        geometries, imagery, options.max_samples, options.seed, thread_count, sampling_feedback
    )
    check_classes(labeled_pixels, 1, feedback)

    grid, scene = imagery.stack.grid, options.scene or imagery.stack.rasters[0].name
    attributes = _build_feature_columns(geometries, labeled_pixels.classes, imagery.bands, scene)
    columns = {name: column_type for name, (column_type, _) in attributes.items()}
    columns |= dict.fromkeys(["x", "y", "weight"], "float")
    for number, band in enumerate(imagery.bands, start=1):
        columns[format_band_column(number, band)] = "float"

    def iterate_rows() -> Iterator[list[Any]]:
        band_values = np.full(len(imagery.bands), None, object)
        samples = zip(
            *grid.get_pixel_centers(batch.pixel_indices),
            batch.feature_indices,
            weights,
            batch.values.T,
            strict=True,
        )
        for x, y, feature_index, weight, pixel in samples:
            band_values[imagery.band_indices] = pixel.tolist()
            feature_values = (column[feature_index] for _, column in attributes.values())
            yield [*feature_values, x, y, weight, *band_values]

    feedback.log_info(f"Extracted {len(weights):,} samples of scene '{scene}'.")
    return ExtractionResult(Table(columns, iterate_rows(), grid.crs), len(weights))


def _build_feature_columns(
    geometries: LabeledGeometries,
    feature_classes: FeatureClasses,
    bands: list[BandInfo],
    scene: str,
) -> dict[str, tuple[str, list[Any]]]:
    """Return the type of each attribute column and its value for each feature, unless all NULL."""
    labels, is_numeric = geometries.labels, feature_classes.has_numeric_classes
    classes = [feature_classes.classes[label] for label in feature_classes.class_indices]
    codes, names = [entry.code for entry in classes], [entry.name for entry in classes]
    explicit_names = [entry.name if entry.has_name else None for entry in classes]
    columns: dict[str, tuple[str, list[Any]]] = {
        "class": ("int", codes) if is_numeric else ("str", names),
        "name": ("str", explicit_names if is_numeric else []),
        "subclass": ("str", labels.subclasses),
        "group": ("str", labels.groups),
        "colour": ("str", [entry.color or None for entry in classes]),
        "feature": ("int", geometries.ids),
        "part": ("int", labels.parts),
        "scene": ("str", [scene] * len(classes)),
        "recipes": ("str", [format_band_notes(bands) or None] * len(classes)),
    }
    return {
        name: (
            column_type,
            [value if value is None or column_type == "int" else str(value) for value in values],
        )
        for name, (column_type, values) in columns.items()
        if any(value is not None for value in values)
    }
