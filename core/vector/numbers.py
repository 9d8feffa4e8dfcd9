"""Numbers in a table's cells, which a CSV file holds as text."""

from __future__ import annotations

import math
import re
from typing import Any

from ..errors import ThematicaError
from ..parameters import parse_number

# What spreadsheets, R and pandas write instead of a number.
MISSING_VALUE_TOKENS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class NumberReader:
    """Parses one table's numbers. Call `validate_separators` after the last.

    ``1,234`` and ``1.234`` are read as decimals, which only the table's other numbers can confirm.
    `is_below_thousand` says that no number reaches a thousand.
    """

    def __init__(self, table_name: str, is_below_thousand: bool = False) -> None:
        self._table_name, self._is_below_thousand = table_name, is_below_thousand
        self._decimal_marks: set[str] = set()
        self._ambiguous_examples: dict[str, str] = {}

    def parse_value(self, value: Any, field: str, feature_id: int) -> float:
        """Return a cell's number; NaN if it is blank. `field` and `feature_id` are for messages."""
        if not isinstance(value, str):
            return math.nan if value is None else float(value)
        text = value.strip()
        if text.isdecimal():
            return float(text)
        if text.casefold() in MISSING_VALUE_TOKENS:
            return math.nan
        error_location = f"{self._table_name}, field '{field}', feature {feature_id}"
        if _THOUSANDS.fullmatch(text):
            self._ambiguous_examples.setdefault(text[-4], f"{error_location}: '{text}'")
            return float(text.replace(",", "."))
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
            self._decimal_marks.update({".": ",", ",": "."}.get(grouped[1], ""))
        self._decimal_marks.update(mark for mark in ".," if mark in text)
        return parse_number(text, error_location)

    def validate_separators(self) -> None:
        """Raise `ThematicaError` if a value read as a decimal may have had a thousands mark."""
        decimal_marks = self._decimal_marks or {"."}
        for mark, example in self._ambiguous_examples.items():
            if mark not in decimal_marks and not self._is_below_thousand:
                raise ThematicaError(
                    f"{example} is ambiguous; save the table with decimal points and no "
                    "thousands separators."
                )
