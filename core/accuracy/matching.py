"""Matching the classes of a reference to those of a map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import MapClass, find_named_classes
from ..samples.references import prepare_reference
from ..vector.labels import FeatureClasses
from .transitions import TransitionNameNormalizer


class ReferenceRole(NamedTuple):
    """For messages: the parameter that supplied a reference, and a hint if it does not match."""

    parameter_name: str
    hint: str


VALIDATION_ROLE = ReferenceRole("VALIDATION", "check VALIDATION_FIELD")
REFERENCE_ROLE = ReferenceRole("REFERENCE", "check CLASS_FIELD")


def is_matched_by_code(map_classes: Sequence[MapClass], reference: FeatureClasses) -> bool:
    """Return whether `reference` is numeric, without names that identify its classes better."""
    named_classes = [entry for entry in reference.classes if entry.has_name]
    if not reference.has_numeric_classes or 2 * len(named_classes) < len(reference.classes):
        return reference.has_numeric_classes
    if any(entry.has_generated_code for entry in map_classes):
        return False
    agreements = [
        entry.code in (map_classes[index].code for index in matches)
        for entry in named_classes
        if (matches := find_named_classes(entry.name, map_classes))
    ]
    return all(agreements) or 2 * len(agreements) < len(named_classes)


def match_classes(
    map_classes: list[MapClass],
    reference: FeatureClasses,
    layer_name: str,
    role: ReferenceRole = VALIDATION_ROLE,
    by_code: bool | None = None,
) -> tuple[list[MapClass], np.ndarray]:
    """Return the union of both class lists, the map's first, and each reference class's index.

    `by_code` defaults to `is_matched_by_code`. If it is false, classes are matched by name, or by
    code where a name is a number.
    """
    reference = prepare_reference(reference, map_classes)
    by_code = is_matched_by_code(map_classes, reference) if by_code is None else by_code
    union, union_indices = list(map_classes), []
    code_to_index = {str(map_class.code): index for index, map_class in enumerate(map_classes)}
    normalizer = TransitionNameNormalizer(map_classes)
    normalized = [
        replace(entry, name=normalizer.normalize_name(entry.name)) for entry in map_classes
    ]
    for reference_class in reference.classes:
        name = reference_class.name
        if by_code:
            matches = [
                index for index, entry in enumerate(union) if entry.code == reference_class.code
            ]
        elif not (matches := find_named_classes(name, union)):
            name = normalizer.normalize_name(name)
            matches = find_named_classes(name, [*normalized, *union[len(map_classes) :]])
            if not matches and name in code_to_index:
                matches = [code_to_index[name]]
        if len(matches) > 1:
            raise ThematicaError(
                f"Several of the map's classes are named '{reference_class.name}', so "
                f"'{layer_name}' must give class codes; {role.hint}."
            )
        if not matches:
            matches = [len(union)]
            union.append(MapClass(reference_class.code if by_code else None, name))
        union_indices.append(matches[0])
    if min(union_indices) >= len(map_classes):
        raise ThematicaError(
            f"No class of '{layer_name}' "
            f"({format_list(entry.name for entry in reference.classes)}) is one of the map's "
            f"({format_list(entry.name for entry in map_classes)}); {role.hint}."
        )
    return union, np.array(union_indices)


def warn_unmapped_classes(
    extra_classes: Sequence[MapClass],
    assessed_mask: np.ndarray,
    layer_name: str,
    feedback: Feedback,
) -> None:
    """Warn about the reference-only `extra_classes` that `assessed_mask` selects."""
    if names := format_list(
        f"'{extra_classes[index].name}'" for index in np.flatnonzero(assessed_mask).tolist()
    ):
        feedback.log_warning(
            f"Classes of '{layer_name}' that the map does not have count as errors: {names}."
        )
