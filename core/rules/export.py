"""A decision tree in the rule language, in the bands' own units."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..estimators.capabilities import SupportsRuleExport
from ..estimators.scaling import Scaler
from ..legend import get_name_key
from ..model.model import Model
from .levels import BandQuantization
from .lexer import quote_name
from .parser import RESERVED_CLASS_NAMES

if TYPE_CHECKING:
    from ..raster.stack import BandStack


def format_rounded_rules(model: Model) -> str:
    """Format only the tree, with thresholds rounded to five digits of each band's range."""
    band_ranges = np.ptp(model.ranges.quantiles, axis=0)
    decimals = (
        np.clip(5 - np.log10(np.where(band_ranges, band_ranges, 1)), 1, 30).astype(int).tolist()
    )
    return _format_tree(
        model,
        lambda band, threshold: np.format_float_positional(threshold, decimals[band], trim="-"),
    )


def save_rules(model: Model, stack: BandStack | None, path: str) -> None:
    """Write rules that reproduce the model's map. `stack` has the bands that the model reads."""
    quantizations = [BandQuantization()] * len(model.band_indices)
    if stack:
        quantizations = [
            BandQuantization(band.stored_dtype, band.scale, band.offset) for _, band in stack.bands
        ]
    names = _build_band_names(model)
    lines = [
        "# A decision tree, to edit and to apply with Expert rules (thematica:rules).",
        *(
            f"class {quote_name(map_class.name)} = {map_class.code} {map_class.color}"
            for map_class in model.predictor.classes
        ),
        "",
        "# A pixel is nodata where any of these is, even one that the tree never tests.",
        *(
            f"needs {name}" + f"  # {' '.join(label.split())}" * (name != quote_name(label))
            for name, label in zip(names, model.band_labels, strict=True)
        ),
        "",
        _format_tree(
            model, lambda band, threshold: quantizations[band].format_threshold(threshold)
        ),
    ]
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _format_tree(model: Model, format_threshold: Callable[[int, float], str]) -> str:
    predictor, names = model.predictor, _build_band_names(model)
    if not isinstance(predictor.classifier, SupportsRuleExport):
        raise TypeError(f"model's classifier {predictor.classifier.info.id!r} cannot export rules")
    name_counts = Counter(get_name_key(map_class.name) for map_class in predictor.classes)
    is_name_usable = [
        map_class.has_name
        and name_counts[get_name_key(map_class.name)] == 1
        and get_name_key(map_class.name) not in RESERVED_CLASS_NAMES
        for map_class in predictor.classes
    ]
    class_texts = [
        quote_name(map_class.name) if by_name else str(map_class.code)
        for map_class, by_name in zip(predictor.classes, is_name_usable, strict=True)
    ] + ["unclassified"]

    def format_condition(feature_index: int, threshold: float) -> str:
        band = int(predictor.scaler.columns[feature_index])
        band_threshold = _find_band_threshold(predictor.scaler, feature_index, threshold)
        return f"{names[band]} <= {format_threshold(band, band_threshold)}"

    leaf_texts = [class_texts[label] for label in predictor.compute_leaf_labels()]
    return predictor.classifier.export_rules(format_condition, leaf_texts)


def _build_band_names(model: Model) -> list[str]:
    """Return a name per input band that resolves in this imagery and in similar scenes."""
    label_counts = Counter(get_name_key(band.label) for band in model.bands)
    token_counts = Counter(band.token for band in model.bands)

    def build_band_name(index: int) -> str:
        band = model.bands[index]
        is_unique = label_counts[get_name_key(band.label)] == 1
        if band.token and token_counts[band.token] == 1 and not (band.name and is_unique):
            return band.token
        has_explicit_label = band.name or not re.search(r" band \d+$", band.label)
        return quote_name(band.label) if is_unique and has_explicit_label else f"@{index + 1}"

    return [build_band_name(index) for index in model.band_indices.tolist()]


def _find_band_threshold(scaler: Scaler, feature_index: int, threshold: float) -> float:
    """Bisect for the greatest band value whose float32 feature is at most `threshold`."""
    origin, gain, shift = (
        float(array[feature_index]) for array in (scaler.origin, scaler.gain, scaler.shift)
    )
    gain32, shift32 = np.float32(gain), np.float32(shift)
    middle = (threshold + shift) / gain + origin
    radius = 1e-6 * (abs(threshold) + abs(shift)) / gain + 1e-14 * abs(middle) + 1e-37
    low, high = middle - radius, middle + radius
    while low < (middle := (low + high) / 2) < high and high - low > 1e-60:
        if np.float32(middle - origin) * gain32 - shift32 <= np.float32(threshold):
            low = middle
        else:
            high = middle
    return low
