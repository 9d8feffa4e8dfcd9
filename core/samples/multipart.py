"""Treat the parts of a class's only feature as features, so that some can be held out."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import Any

from ..vector.labels import LabeledGeometries, get_class_keys, normalize_values
from ..vector.parts import split_disjoint_parts


def split_single_features(areas: LabeledGeometries) -> LabeledGeometries:
    """Replace each class's only feature by its disjoint parts, which keep its id and attributes.

    A feature with a group stays whole, since the group says what must be in one fold. So does a
    probability sample's, whose design counts features.
    """
    labels = areas.labels
    value_counts = Counter(compress(labels.classes, areas.shapes))
    keys = get_class_keys(list(value_counts))
    key_counts = Counter(keys)
    single_values = {
        value
        for (value, count), key in zip(value_counts.items(), keys, strict=True)
        if key and count == key_counts[key] == 1
    }
    if not single_values or areas.design:
        return areas
    groups = normalize_values(labels.groups) or [""] * len(areas.shapes)
    feature_parts = [
        split_disjoint_parts(shape) if value in single_values and shape and not group else [shape]
        for value, shape, group in zip(labels.classes, areas.shapes, groups, strict=True)
    ]
    feature_indices = [index for index, shapes in enumerate(feature_parts) for _ in shapes]
    if len(feature_indices) == len(feature_parts):
        return areas

    def repeat_values(values: list[Any]) -> list[Any]:
        return [values[index] for index in feature_indices] if values else []

    attribute_names = ("classes", "names", "subclasses", "groups", "colours")
    repeated: dict[str, Any] = {
        name: repeat_values(getattr(labels, name)) for name in attribute_names
    }
    parts = [
        number if len(shapes) > 1 else None
        for shapes in feature_parts
        for number in range(1, len(shapes) + 1)
    ]
    return LabeledGeometries(
        replace(labels, parts=parts, **repeated),
        [shape for shapes in feature_parts for shape in shapes],
        repeat_values(areas.ids or list(range(len(feature_parts)))),
    )


def format_feature_id(feature_id: Any, part_number: Any) -> str:
    """Name a feature, or one of its parts if `part_number` is not blank."""
    return f"{feature_id} (part {part_number})" if part_number else str(feature_id)
