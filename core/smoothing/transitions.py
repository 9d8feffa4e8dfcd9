"""Class transition probabilities between two dates."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import ThematicaError, format_list
from ..legend import MapClass, find_class_index, get_name_key
from ..parameters import parse_number
from .probability_raster import compute_class_matches

_PARAMETER_NAME = "TRANSITIONS"
_WEIGHT_PATTERN = re.compile(r"[\d\s.,%eE+-]*")
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def build_persistence_matrix(
    previous_classes: list[MapClass], current_classes: list[MapClass], persistence: float
) -> np.ndarray:
    """Return (previous, current) transitions: `persistence` to stay, the rest divided equally."""
    match_mask = compute_class_matches(current_classes, previous_classes)
    if not match_mask.any():
        raise ThematicaError(
            f"PREVIOUS has none of INPUT's classes (it has "
            f"{format_list(entry.name for entry in previous_classes)}); give a table of "
            "TRANSITIONS."
        )
    return _normalize_rows(
        np.where(match_mask, persistence, (1 - persistence) / (len(current_classes) - 1)) + 1e-12
    )


def read_transitions(
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    previous_classes: list[MapClass],
    current_classes: list[MapClass],
) -> np.ndarray:
    """Return (previous, current) transition probabilities from a table.

    The table has rows of from, to and a weight, or is a matrix with a row for each previous class.
    Weights may be counts or percentages. Omitted pairs have probability 0.
    """
    cells = [[_format_cell(value) for value in row] for row in rows]
    used_columns = [index for index in range(len(columns)) if any(row[index] for row in cells)]
    cells = [[row[index] for index in used_columns] for row in cells if any(row)]
    columns = [columns[index] for index in used_columns]
    keys = [get_name_key(name) for name in columns]
    if "from" in keys and "to" in keys:
        weight_columns = [index for index, key in enumerate(keys) if key not in ("from", "to")]
        if len(weight_columns) > 1:
            weight_columns = [
                index
                for index in weight_columns
                if all(_WEIGHT_PATTERN.fullmatch(row[index]) for row in cells)
            ]
        if len(weight_columns) != 1:
            raise ThematicaError(
                f"{_PARAMETER_NAME} needs one field of weights beside from and to; it has "
                f"{format_list(columns)}."
            )
        entries = [
            (row[keys.index("from")], row[keys.index("to")], row[weight_columns[0]])
            for row in cells
        ]
    else:
        entries = [
            (row[0], *pair) for row in cells for pair in zip(columns[1:], row[1:], strict=True)
        ]

    table = np.full((len(previous_classes), len(current_classes)), np.nan)
    for from_text, to_text, text in entries:
        cell = (
            find_class_index(from_text, previous_classes, _PARAMETER_NAME),
            find_class_index(to_text, current_classes, _PARAMETER_NAME),
        )
        error_location = f"{_PARAMETER_NAME}, from '{from_text}' to '{to_text}'"
        if not np.isnan(table[cell]):
            raise ThematicaError(f"{error_location} is given twice.")
        # Rows are rescaled, so a per cent sign matters only beside plain fractions.
        table[cell] = parse_number(text.rstrip("% ") or "0", error_location) / (
            100 if "%" in text else 1
        )
        if table[cell] < 0:
            raise ThematicaError(f"{error_location} is negative.")
    table = np.nan_to_num(table)
    if missing_names := format_list(
        f"'{previous_classes[index].name}'" for index in np.flatnonzero(~table.any(axis=1))
    ):
        raise ThematicaError(f"{_PARAMETER_NAME} does not say what becomes of {missing_names}.")
    totals = table.sum(axis=1)
    if not (np.allclose(totals, 1, atol=0.005) or np.allclose(totals, 100, atol=0.5)):
        _check_thousands_separators([text for _, _, text in entries])
    return _normalize_rows(table)


def _check_thousands_separators(weights: list[str]) -> None:
    """Reject a weight such as 1.700 among integer counts, since it could be 1700 or 1.7."""
    unambiguous = [
        text for text in weights if text.strip("0.") and not _THOUSANDS_PATTERN.fullmatch(text)
    ]
    ambiguous = [text for text in weights if _THOUSANDS_PATTERN.fullmatch(text)]
    if ambiguous and unambiguous and all(text.isdecimal() for text in unambiguous):
        text = ambiguous[0]
        raise ThematicaError(
            f"{_PARAMETER_NAME}: '{text}' is ambiguous; write {text.replace('.', '')} or {text}0."
        )


def _format_cell(value: Any) -> str:
    return "" if value is None else str(value).strip().removesuffix(".0")


def _normalize_rows(table: np.ndarray) -> np.ndarray:
    return table / table.sum(axis=1, keepdims=True)
