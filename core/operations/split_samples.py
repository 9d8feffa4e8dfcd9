"""Divide labeled features into training and validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..options.common import SplitOptions
from ..samples.class_fields import validate_class_field
from ..samples.separation import Footprints
from ..samples.splitting import assign_spatial_blocks, select_validation_features
from ..samples.training_set import factorize_keys
from ..vector.labels import LabeledGeometries, normalize_values, read_classes

# A feature's index in the input, and its hexadecimal WKB, or None if the geometry is unchanged.
SplitFeature = tuple[int, str | None]


@dataclass(frozen=True)
class SplitResult:
    """The two subsets. `excluded_count` features are unlabeled, empty or within the buffer."""

    training: tuple[SplitFeature, ...]
    validation: tuple[SplitFeature, ...]
    excluded_count: int


def split_samples(
    geometries: LabeledGeometries,
    *,
    crs: str = "",
    options: SplitOptions | None = None,
    feedback: Feedback | None = None,
) -> SplitResult:
    """Hold out a fraction of each class's features, keeping groups and spatial blocks together.

    `crs` is the geometries' WKT, with which `block_size` and `buffer` are measured in meters.
    """
    options, feedback = options or SplitOptions(), feedback or Feedback()
    labels = geometries.labels
    layer_name, classes = labels.layer, read_classes(labels, feedback)
    validate_class_field(classes, geometries.shapes)
    usable_mask = classes.class_indices >= 0
    if options.block_size or options.buffer:
        footprints = Footprints(geometries.shapes, crs)
        if not (usable_mask & footprints.nonempty_mask).any():
            raise ThematicaError(
                f"BLOCK_SIZE and BUFFER need geometry, and '{layer_name}' has none."
            )
        if empty_count := np.count_nonzero(usable_mask & ~footprints.nonempty_mask):
            feedback.log_warning(
                f"Features of '{layer_name}' skipped because they are empty: {empty_count}."
            )
        usable_mask &= footprints.nonempty_mask

    rows = np.flatnonzero(usable_mask)
    groups = normalize_values(labels.groups) or [""] * len(usable_mask)
    unit_indices = factorize_keys([groups[index] or index for index in rows.tolist()])
    unit_name = "group" if labels.groups else "feature part" if labels.parts else "feature"
    if options.block_size:
        unit_indices = assign_spatial_blocks(
            footprints.centroids[rows], rows, unit_indices, options.block_size
        )
        unit_name = "block"
    held_out_mask = select_validation_features(
        classes.class_indices[rows], unit_indices, options.validation_fraction, options.seed
    )
    if not held_out_mask.any():
        hint = "lower BLOCK_SIZE" if options.block_size else f"add {unit_name}s"
        raise ThematicaError(
            f"No {unit_name} of '{layer_name}' can be held out without taking all of a "
            f"class; {hint}."
        )
    validation = rows[held_out_mask]
    training: dict[int, str | None] = dict.fromkeys(rows[~held_out_mask].tolist())
    if options.buffer:
        training = dict(
            footprints.subtract_buffers(rows[~held_out_mask], validation, options.buffer)
        )
        feedback.log_info(
            "Training features that the buffer removed: "
            f"{np.sum(~held_out_mask) - len(training):,}; that it trimmed: "
            f"{sum(map(bool, training.values())):,}."
        )

    counts = (
        np.bincount(classes.class_indices[np.array(indices, int)], None, len(classes.classes))
        for indices in (list(training), validation)
    )
    for map_class, training_count, validation_count in zip(classes.classes, *counts, strict=True):
        feedback.log_info(
            f"Class '{map_class.name}': {training_count:,} for training, "
            f"{validation_count:,} for validation."
        )
        if validation_count and not training_count:
            raise ThematicaError(
                f"BUFFER leaves class '{map_class.name}' nothing to train on; lower it, "
                "set BLOCK_SIZE or try another SEED."
            )
        if training_count and not validation_count:
            feedback.log_warning(
                f"Class '{map_class.name}' cannot be validated: it has no {unit_name} to spare."
            )
    ids = geometries.ids or range(len(usable_mask))
    parts = labels.parts or [None] * len(usable_mask)

    def build_feature(index: int) -> SplitFeature:
        part_geometry = geometries.shapes[index] if parts[index] else None
        return ids[index], training.get(index) or part_geometry

    return SplitResult(
        tuple(map(build_feature, training)),
        tuple(map(build_feature, validation.tolist())),
        len(usable_mask) - len(training) - len(validation),
    )
