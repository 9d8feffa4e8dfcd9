"""Recognize the shapes of polygons from examples."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels import select_backend, shape_descriptors
from ..objects.polygon_encoder import PolygonEncoder
from ..objects.silhouettes import ShapeMemory
from ..options.objects import ShapeOptions
from ..runtime.parallel import map_lazily, resolve_thread_count
from ..tables import Table
from ..vector.geopackage import MAX_THREADS
from ..vector.labels import LabelAttributes, read_classes
from ..vector.layer import Layer


@dataclass(frozen=True)
class ShapeResult:
    """`table` holds the output layer if it was not written to a GeoPackage."""

    recognized_fraction: float
    table: Table | None


def classify_shapes(
    layer: Layer,
    examples: Layer,
    *,
    class_field: str,
    output_path: str | os.PathLike[str] = "",
    spool_path: str | os.PathLike[str] = "",
    options: ShapeOptions | None = None,
    feedback: Feedback | None = None,
) -> ShapeResult:
    """Copy `layer`, adding the `shape_class` and `likeness` of the example that each recalls.

    Both fields are NULL for a feature without area. The copy is written if `output_path` is a
    GeoPackage, and is otherwise returned. `spool_path` is a new SQLite file to hold the returned
    rows; by default a temporary one.
    """
    options, feedback = options or ShapeOptions(), feedback or Feedback()
    backend = select_backend("shape_descriptors", layer.count) or shape_descriptors
    example_patterns, names = _load_examples(examples, class_field, backend, feedback)
    memory = ShapeMemory(example_patterns, options.mirror, backend)
    recalled_indices, _ = memory.match_shapes(example_patterns)
    pairs = zip(names, recalled_indices, strict=True)
    if confused_names := {name for name, index in pairs if names[index] != name}:
        feedback.log_warning(
            f"Examples that look like another class's: {format_list(sorted(confused_names))}."
        )

    encoder, min_score = PolygonEncoder(layer.crs, backend), options.min_score
    thread_count = min(resolve_thread_count(options.thread_count), MAX_THREADS)
    labels, counts = np.array([*names, None], object), Counter[Any]()

    def classify_batch(batch: list[Any]) -> list[Any]:
        keys, blobs = batch
        patterns = encoder.compute_patterns(blobs)
        (example_indices, scores), has_area = memory.match_shapes(patterns), patterns.any(axis=1)
        example_indices[~has_area | (scores < min_score)] = -1
        return [keys, labels[example_indices].tolist(), np.where(has_area, scores, np.nan)]

    def iter_batches() -> Iterator[list[Any]]:
        input_batches = layer.iter_batches([], include_geometry=True)
        for batch in map_lazily(classify_batch, input_batches, thread_count):
            counts.update(batch[1])
            feedback.set_progress(0.9 * counts.total() / layer.count)
            yield batch

    columns = {"shape_class": "str", "likeness": "float"}
    table = layer.write_with_columns(
        os.fspath(output_path), os.fspath(spool_path), columns, iter_batches(), feedback
    )
    total_count = counts.total()
    del counts[None]
    count_texts = (f"{name} {count:,}" for name, count in counts.most_common())
    feedback.log_info(f"Shapes: {format_list(count_texts)}.")
    return ShapeResult(counts.total() / total_count, table)


def _load_examples(
    layer: Layer, class_field: str, backend: Any, feedback: Feedback
) -> tuple[np.ndarray, list[str]]:
    """Return the pattern and class name of each example that has both an area and a class."""
    if class_field not in layer.columns:
        raise ThematicaError(
            f"CLASS_FIELD: '{class_field}' numbers the features; choose another field."
        )
    columns = zip(*layer.iter_batches([class_field], include_geometry=True), strict=True)
    _, blobs, labels = (sum(column, ()) for column in columns)
    classes = read_classes(LabelAttributes(layer.name, class_field, list(labels)), feedback)
    patterns = PolygonEncoder(layer.crs, backend).compute_patterns(blobs)
    has_area = patterns.any(axis=1)
    if not has_area.all():
        feedback.log_warning(f"Examples skipped because they have no area: {(~has_area).sum()}.")
    example_indices = np.flatnonzero(has_area & (classes.class_indices >= 0))
    names = [classes.classes[label].name for label in classes.class_indices[example_indices]]
    if len(set(names)) < 2:
        raise ThematicaError(f"'{layer.name}' must have examples of at least two shapes.")
    if not (patterns[example_indices] != patterns[example_indices[0]]).any():
        raise ThematicaError(f"All examples in '{layer.name}' have the same shape.")
    return patterns[example_indices], names
