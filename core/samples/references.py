"""Check a reference layer's classes against the map that it assesses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..legend import MapClass, get_name_key
from ..vector.labels import FeatureClasses
from .class_fields import validate_class_field


def prepare_reference(reference: FeatureClasses, map_classes: Sequence[MapClass]) -> FeatureClasses:
    """Validate a layer's class field, and undo its value map where the map has the stored text.

    Classes that are not from a layer's field are returned unchanged.
    """
    if not reference.location:
        return reference
    validate_class_field(reference, map_classes=map_classes)
    if reference.has_numeric_classes or not reference.has_names:
        return reference
    mapped_keys = {get_name_key(map_class.name) for map_class in map_classes}
    classes = [
        replace(map_class, name=stored_key)
        if stored_key in mapped_keys and get_name_key(map_class.name) not in mapped_keys
        else map_class
        for map_class, stored_key in zip(reference.classes, reference.stored_keys, strict=True)
    ]
    return replace(reference, classes=classes)
