"""Parsing of PRIORS and other parameters that give a number per class."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ..errors import ThematicaError, format_list
from ..legend import MapClass, find_class_index, get_name_key
from ..parameters import parse_number

_VALUE = r"[+-]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[+-]?\d+)?"
_ENTRY = re.compile(rf"\s*(.+?)\s*[=:]\s*({_VALUE})\s*%?\s*(?:[;,\n]|(?<=\s)|$)", re.IGNORECASE)


def parse_priors(text: str, classes: Sequence[MapClass], class_counts: np.ndarray) -> np.ndarray:
    """Parse "equal", "samples", name=weight pairs or listed weights into priors that sum to 1."""
    keyword = get_name_key(text)
    if keyword in ("equal", "samples"):
        weights = np.ones(len(classes)) if keyword == "equal" else class_counts.astype(float)
    else:
        weights = parse_class_values(text, classes, "PRIORS", "equal, samples", "weight")
    if weights.min() <= 0:
        raise ThematicaError(
            f"PRIORS: the prior of '{classes[int(weights.argmin())].name}' must be above 0."
        )
    weights /= weights.max()
    return np.maximum(weights / weights.sum(), 1e-12)


def parse_class_values(
    text: str, classes: Sequence[MapClass], error_location: str, alternatives: str, value_name: str
) -> np.ndarray:
    """Parse a number per class, from name=value pairs or a list in class order.

    In error messages, `error_location` names the parameter, `alternatives` its other valid values,
    and `value_name` what the numbers are.
    """
    if re.search("[=:]", text):
        return _parse_named_values(text, classes, error_location, value_name)
    return _parse_positional_values(text, classes, error_location, alternatives, value_name)


def _parse_named_values(
    text: str, classes: Sequence[MapClass], error_location: str, value_name: str
) -> np.ndarray:
    weights, position = np.full(len(classes), np.nan), 0
    while text[position:].strip(" \t\r\n;,"):
        entry = _ENTRY.match(text, position)
        if entry is None:
            raise ThematicaError(
                f"{error_location}: '{text[position:].strip()}' is not of the form "
                f"class={value_name}; separate entries with semicolons."
            )
        label, position = (
            find_class_index(entry[1].strip("'\";, "), classes, error_location),
            entry.end(),
        )
        if not np.isnan(weights[label]):
            raise ThematicaError(f"{error_location} gives '{classes[label].name}' twice.")
        weights[label] = parse_number(entry[2], f"{error_location}, '{entry[1]}'")
    if np.isnan(weights).any():
        missing_names = format_list(
            f"'{classes[label].name}'" for label in np.flatnonzero(np.isnan(weights)).tolist()
        )
        raise ThematicaError(f"{error_location} gives no {value_name} for {missing_names}.")
    return weights


def _parse_positional_values(
    text: str, classes: Sequence[MapClass], error_location: str, alternatives: str, value_name: str
) -> np.ndarray:
    """Parse a list. Commas are decimal if other separators give one value per class."""
    stripped = text.replace("%", " ").strip(" \t\r\n[]();,")
    for separator in (r"\s*;\s*|,?\s+", r"\s*[;,]\s*|\s+"):
        tokens = re.split(separator, stripped)
        if len(tokens) == len(classes):
            return np.array([parse_number(token, error_location) for token in tokens])
    raise ThematicaError(
        f"{error_location} must be {alternatives}, class={value_name} pairs, or {len(classes)} "
        f"{value_name}s separated by semicolons for {_format_class_names(classes)}; it is '{text}'."
    )


def _format_class_names(classes: Sequence[MapClass]) -> str:
    return format_list(f"'{map_class.name}'" for map_class in classes)
