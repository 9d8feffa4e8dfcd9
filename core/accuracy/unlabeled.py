"""Reference values that mean "unlabelled" instead of a class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import FILL_CODES, MapClass, get_name_key
from ..vector.labels import LabeledGeometries, normalize_values, read_classes

_UNLABELED_KEYS = frozenset({*map(str, FILL_CODES), "unlabelled", "unlabeled"})


def find_unlabeled_classes(
    reference_classes: Sequence[MapClass], map_classes: Sequence[MapClass], layer_name: str
) -> list[MapClass]:
    """Return the `reference_classes` that are an unnamed fill code missing from `map_classes`."""
    map_keys = {key for entry in map_classes for key in (str(entry.code), get_name_key(entry.name))}
    unlabeled_keys = _UNLABELED_KEYS - map_keys
    unlabeled = [entry for entry in reference_classes if get_name_key(entry.name) in unlabeled_keys]
    labeled = [entry for entry in reference_classes if entry not in unlabeled]
    if unlabeled and not labeled:
        raise ThematicaError(
            f"'{layer_name}' holds only {format_list(entry.name for entry in unlabeled)}, which "
            "the map lacks, so nothing in it is labelled."
        )
    # Dropping the absences of a presence/absence reference would hide every commission error.
    if [entry.name for entry in labeled] == ["1"] and len(unlabeled) == 1:
        value = unlabeled[0].name
        if value in ("0", "-1"):
            raise ThematicaError(
                f"'{layer_name}' holds only {value} and 1, and the map has no class {value}. If "
                f"{value} means unlabelled, set it to NULL or nodata; if it is a class, use the "
                "map's code."
            )
    return unlabeled


def clear_unlabeled_features(
    areas: LabeledGeometries, map_classes: Sequence[MapClass], feedback: Feedback
) -> LabeledGeometries:
    """Return `areas` with a NULL class wherever the value means "unlabelled"."""
    labels = areas.labels
    if _UNLABELED_KEYS.isdisjoint(normalize_values(list(set(labels.classes)))):
        return areas
    reference = read_classes(labels, Feedback())
    unlabeled = find_unlabeled_classes(reference.classes, map_classes, labels.layer)
    if not unlabeled:
        return areas
    class_indices = {reference.classes.index(entry) for entry in unlabeled}
    is_unlabeled = [index in class_indices for index in reference.class_indices.tolist()]
    warn_unlabeled("Features", labels.layer, unlabeled, sum(is_unlabeled), feedback)
    values = [
        None if is_cleared else value
        for value, is_cleared in zip(labels.classes, is_unlabeled, strict=True)
    ]
    return replace(areas, labels=replace(labels, classes=values))


def warn_unlabeled(
    unit_name: str,
    layer_name: str,
    unlabeled_classes: Sequence[MapClass],
    excluded_count: int,
    feedback: Feedback,
) -> None:
    """Report how many features or pixels (`unit_name`) were excluded."""
    feedback.log_warning(
        f"{unit_name} of '{layer_name}' left out as unlabelled, because the map has no class "
        f"{format_list(entry.name for entry in unlabeled_classes)}: {excluded_count:,}."
    )
