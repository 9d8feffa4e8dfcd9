"""What a layer's attributes say about its features, and the classes that they define."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import limits
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import (
    MAX_CLASS_CODE,
    MapClass,
    get_collation_key,
    get_name_key,
    normalize_name,
    parse_coded_label,
)
from .numbers import MISSING_VALUE_TOKENS

_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?")
_COLOR = re.compile(r"#[0-9a-fA-F]{6}")
# The columns in which a probability sample carries its design: two of labels, then numbers.
DESIGN_FIELDS = ("stratum", "strat_name", "stratum_px", "stratum_ha", "pixel_ha", "total_px")


@dataclass
class LabelAttributes:
    """A layer's attributes, as lists with one entry per feature (None for NULL).

    Only `classes` is required. `parts` numbers the parts of a feature that was split, from 1.
    `value_names` and `category_labels` are instead (value, text) pairs: the class field's value
    map or coded domain, and the legend of a style categorized by it.
    """

    layer: str
    class_field: str
    classes: list[Any]
    names: list[Any] = field(default_factory=list)
    subclasses: list[Any] = field(default_factory=list)
    groups: list[Any] = field(default_factory=list)
    colours: list[str] = field(default_factory=list)
    parts: list[int | None] = field(default_factory=list)
    value_names: list[tuple[Any, str]] = field(default_factory=list)
    category_labels: list[tuple[Any, str]] = field(default_factory=list)


@dataclass
class LabeledGeometries:
    """Labelled features; `shapes` are hexadecimal WKB in the imagery's CRS.

    `design` has those of a reference layer's columns that describe how it was sampled.
    """

    labels: LabelAttributes
    shapes: list[str]
    ids: list[int] = field(default_factory=list)
    design: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def has_sampling_design(self) -> bool:
        """Whether the layer is a probability sample that knows the sizes of its strata."""
        return "stratum_px" in self.design or "stratum_ha" in self.design


@dataclass(frozen=True)
class FeatureClasses:
    """The classes of a layer. `class_indices` gives each feature's class, or -1 if it has none.

    For classes read from a field, `location` names the field in messages, `stored_keys` has each
    class's value in it, and `has_names` says whether anything else named the classes.
    """

    classes: list[MapClass]
    class_indices: np.ndarray
    has_numeric_classes: bool
    location: str = ""
    stored_keys: Sequence[str] = ()
    has_names: bool = False


def read_classes(labels: LabelAttributes, feedback: Feedback) -> FeatureClasses:
    """Return a layer's classes. Integers are their own codes; text is numbered alphabetically."""
    location = f"Field '{labels.class_field}' of '{labels.layer}'"
    keys = get_class_keys(labels.classes)
    distinct_keys = set(keys) - {""}
    if not distinct_keys:
        raise ThematicaError(
            f"{location} is blank in every feature."
            if keys
            else f"'{labels.layer}' has no features; check its filter and selection."
        )
    # Different names may have become the same one.
    if undecodable_keys := sorted(
        key for key in distinct_keys if "\N{REPLACEMENT CHARACTER}" in key
    ):
        raise ThematicaError(
            f"{location} has unreadable letters, as in '{undecodable_keys[0]}'; save the file as "
            "UTF-8, or set the layer's encoding."
        )
    is_numeric = all(_NUMBER.fullmatch(key) for key in distinct_keys)
    if is_numeric and (
        fractions := sorted(key for key in distinct_keys if not key.lstrip("-").isdigit())
    ):
        raise ThematicaError(
            f"{location} holds fractions such as {fractions[0]}, but classes are whole numbers or "
            "text; was the wrong field chosen?"
        )
    if len(distinct_keys) > limits.MAX_CLASSES:
        raise ThematicaError(
            f"{location} has {len(distinct_keys):,} different values, and the limit is "
            f"{limits.MAX_CLASSES} classes; was the wrong field chosen?"
        )
    if blank_count := keys.count(""):
        feedback.log_warning(
            f"Features of '{labels.layer}' skipped because they have no class: {blank_count}."
        )

    if is_numeric:
        order = sorted(distinct_keys, key=int)
        if max(abs(int(key)) for key in order) > MAX_CLASS_CODE:
            raise ThematicaError(
                f"{location} has class codes past the limit of ±{MAX_CLASS_CODE:,}."
            )
        codes = [int(key) for key in order]
        names = _read_code_names(labels) | _read_name_field(keys, labels, feedback)
        has_names = not distinct_keys.isdisjoint(names)
    else:
        order = sorted(distinct_keys, key=get_collation_key)
        codes = list(range(1, len(order) + 1))
        spellings = _select_canonical_names(keys, labels.classes, feedback)
        names = spellings | _index_names(labels.value_names)
        # Classes that differ must not get the same name.
        if len({get_name_key(names[key]) for key in order}) < len(order):
            names = spellings
        has_names = names != spellings
    colors = {
        key: _select_most_frequent(counts)
        for key, counts in _count_values_by_key(keys, labels.colours).items()
    }
    colors = {key: color for key, color in colors.items() if _COLOR.fullmatch(color)}
    index_by_key = {key: index for index, key in enumerate(order)}
    return FeatureClasses(
        [
            MapClass(
                code, names.get(key, key), colors.get(key, ""), has_generated_code=not is_numeric
            )
            for key, code in zip(order, codes, strict=True)
        ],
        np.array([index_by_key.get(key, -1) for key in keys]),
        is_numeric,
        location,
        order,
        has_names,
    )


def get_class_keys(values: Sequence[Any]) -> list[str]:
    """Return `normalize_values(values)`, with tokens such as `NA` blank unless classes are text.

    Labels such as `1 - water` count as their codes, if every value has a code with one name.
    """
    keys = normalize_values(values)
    codes = dict.fromkeys(MISSING_VALUE_TOKENS, "")
    names: dict[int, str] = {}
    for key in set(keys) - MISSING_VALUE_TOKENS:
        if _NUMBER.fullmatch(key):
            continue
        label = parse_coded_label(key)
        if label is None or names.setdefault(*label) != label[1]:
            return keys
        codes[key] = str(label[0])
    return [codes.get(key, key) for key in keys]


def normalize_values(values: Sequence[Any]) -> list[str]:
    """Return keys that are equal for 3, 3.0 and " 03", or for "Forest" and "forest "."""
    keys = {value: _normalize_value(value) for value in set(values)}
    return [keys[value] for value in values]


def _normalize_value(value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if not isinstance(value, str):
        return np.format_float_positional(value) if value % 1 else str(int(value))
    key = get_name_key(value).replace("\N{MINUS SIGN}", "-")
    # "1,000" may be one or a thousand, so only shorter runs of zeros count as a whole number.
    integer_match = re.fullmatch(r"([+-]?\d{1,30})(\.0*|,0{0,2})?", key)
    return str(int(integer_match[1])) if integer_match else key


def _count_values_by_key(keys: Sequence[str], values: Sequence[Any]) -> dict[str, Counter[str]]:
    """Return, for each key, the counts of the non-blank values that occur with it."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (key, value), count in Counter(zip(keys, values, strict=False)).items():
        if key and value is not None and normalize_name(str(value)):
            counts[key][str(value)] += count
    return counts


def _select_most_frequent(counts: Counter[str]) -> str:
    return min(
        counts, key=lambda text: (-counts[text], text != normalize_name(text), text.isupper(), text)
    )


def _select_canonical_names(
    keys: Sequence[str], values: Sequence[Any], feedback: Feedback
) -> dict[str, str]:
    names = {}
    for key, counts in _count_values_by_key(keys, values).items():
        names[key] = normalize_name(_select_most_frequent(counts))
        if len(counts) > 1:
            spellings = format_list(f"'{text}'" for text in sorted(counts))
            feedback.log_info(f"The spellings {spellings} are one class, '{names[key]}'.")
    return names


def _read_code_names(labels: LabelAttributes) -> dict[str, str]:
    """Return names by code: from the class field's own text, its value map, or else its style."""
    texts = sorted(value for value in set(labels.classes) if isinstance(value, str))
    coded_labels = list(filter(None, map(parse_coded_label, texts)))
    return _index_names([*labels.category_labels, *labels.value_names, *coded_labels])


def _index_names(pairs: Sequence[tuple[Any, str]]) -> dict[str, str]:
    """Key (value, label) pairs by value, omitting a label that only repeats its value."""
    names = {}
    for value, label in pairs:
        key, name = _normalize_value(value), normalize_name(label)
        if (coded_label := parse_coded_label(name)) and str(coded_label[0]) == key:
            name = coded_label[1]
        # QGIS formats a category's number for the locale, as in "1,000".
        is_number = re.fullmatch(r"[+-]?[\d.,'\s]+", name)
        if key and name and not is_number and _normalize_value(name) != key:
            names[key] = name
    return names


def _read_name_field(
    keys: Sequence[str], labels: LabelAttributes, feedback: Feedback
) -> dict[str, str]:
    for key, counts in _count_values_by_key(keys, labels.names).items():
        distinct_names = {get_name_key(text): normalize_name(text) for text in counts}
        if len(distinct_names) > 1:
            names = format_list(f"'{name}'" for name in sorted(distinct_names.values()))
            raise ThematicaError(
                f"Class {key} has more than one name in '{labels.layer}': {names}; correct the "
                "layer, or use the names as the class field."
            )
    return _select_canonical_names(keys, labels.names, feedback)
