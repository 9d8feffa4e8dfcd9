"""Refuse a class field that holds measurements or mistyped codes."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from osgeo import ogr

from ..errors import ThematicaError, format_list
from ..legend import MapClass, get_name_key
from ..vector.labels import FeatureClasses

# A field with no more values than this is always taken for a legend.
_MAX_SMALL_LEGEND = 20
# Legends with a single polygon for each class exist, but not beyond this many classes.
_MAX_SINGLE_FEATURE_LEGEND = 100
# Within a narrower range of values, a measurement looks the same as consecutive codes.
_MIN_MEASUREMENT_RANGE = 50
_MIN_SINGLETON_FRACTION = 0.05
# Pairs of features by which the two sides of the smoothness test may differ by chance.
_PAIR_TOLERANCE = 6


def validate_class_field(
    classes: FeatureClasses, shapes: Sequence[str] = (), map_classes: Sequence[MapClass] = ()
) -> None:
    """Raise `ThematicaError` if the field is continuous, or has a mistyped code.

    Args:
        classes: The result of `read_classes`.
        shapes: The features' hexadecimal WKB, if known.
        map_classes: For a reference, the map's classes, which are always valid values.
    """
    if not classes.has_numeric_classes:
        validate_codes(classes, map_classes)
        return
    if len(classes.classes) <= _MAX_SMALL_LEGEND or classes.has_names:
        return
    codes = np.array([map_class.code for map_class in classes.classes])
    if np.isin(codes, np.array([map_class.code for map_class in map_classes], float)).mean() > 0.5:
        return
    counts = _count_features(classes)
    if _is_identifier(counts, shapes) or _is_measurement(codes, counts):
        hint = "" if map_classes else " If they are classes, name them, as with NAME_FIELD."
        raise ThematicaError(
            f"{classes.location} has {len(codes)} different numbers, from {codes[0]} to "
            f"{codes[-1]}, in {counts.sum():,} features, like a measurement or an identifier; "
            f"choose the field of classes, or group the values into classes.{hint}"
        )


def validate_codes(classes: FeatureClasses, map_classes: Sequence[MapClass] = ()) -> None:
    """Raise `ThematicaError` for a rare text value among codes, which would renumber them all."""
    names = [map_class.name for map_class in classes.classes]
    is_code = np.array([bool(re.fullmatch(r"[+-]?\d+([.,]0*)?", name)) for name in names])
    if classes.has_numeric_classes or not is_code.any():
        return
    counts = _count_features(classes)
    if counts[is_code].sum() <= counts[~is_code].sum():
        return
    max_count = max(1, np.median(counts[is_code]) / 2)
    mapped_keys = {get_name_key(map_class.name) for map_class in map_classes}
    mistyped = [
        f"'{names[index]}'"
        for index in np.flatnonzero(~is_code).tolist()
        if (counts[index] <= max_count or "?" in names[index])
        and get_name_key(names[index]) not in mapped_keys
    ]
    if mistyped:
        raise ThematicaError(
            f"{classes.location} holds class codes, except for {format_list(mistyped)}; correct or "
            "clear each such value, or give every class a name."
        )


def _count_features(classes: FeatureClasses) -> np.ndarray:
    return np.bincount(
        classes.class_indices[classes.class_indices >= 0], minlength=len(classes.classes)
    )


def _is_identifier(counts: np.ndarray, shapes: Sequence[str]) -> bool:
    """Return whether no value repeats, among points or among too many features for a legend."""
    if counts.max() > 1:
        return False
    geometries = (ogr.CreateGeometryFromWkb(bytes.fromhex(shape)) for shape in shapes if shape)
    geometry_names = {geometry.GetGeometryName() for geometry in geometries}
    return len(counts) > _MAX_SINGLE_FEATURE_LEGEND or geometry_names == {"POINT"}


def _is_measurement(codes: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether sorted `codes` with these feature `counts` sample a smooth distribution.

    Two measurements are equal about as often as they differ by any one small step. Class codes
    repeat more often than that, or cluster in hierarchical groups, or are consecutive.
    """
    steps = (codes - codes[0]) // np.gcd.reduce(np.diff(codes))
    is_consecutive = steps[-1] + 1 == len(steps)
    has_singletons = np.mean(counts == 1) >= _MIN_SINGLETON_FRACTION
    if is_consecutive or steps[-1] < _MIN_MEASUREMENT_RANGE or not has_singletons:
        return False
    # A measurement may have one frequent value, such as zero or a fill value.
    histogram = dict(zip(steps.tolist(), counts.tolist(), strict=True))
    del histogram[int(steps[counts.argmax()])]
    equal_pairs = sum(count * (count - 1) for count in histogram.values())
    near_pairs = [
        sum(count * histogram.get(step + lag, 0) for step, count in histogram.items())
        for lag in range(1, 6)
    ]
    pairs, baseline = np.array([equal_pairs, near_pairs[0]]), np.mean(near_pairs[1:])
    return bool((pairs <= 2 * baseline + _PAIR_TOLERANCE).all())
