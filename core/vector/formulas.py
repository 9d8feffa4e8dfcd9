"""Escaping text that a spreadsheet would evaluate as a formula."""

from __future__ import annotations

import re
from typing import Any

# A formula in a CSV cell, or OpenDocument's prefix for one, after any earlier escapes.
_FORMULA_PATTERN = re.compile(r"'*([=@]|[+-](?!\d+$)|of:=)")


def escape_formula(value: Any) -> Any:
    """Return `value`, with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA_PATTERN.match(value) else value


def strip_formula_escape(value: Any) -> Any:
    """Return `value` without the apostrophe that `escape_formula` adds."""
    if isinstance(value, str) and _FORMULA_PATTERN.match(value):
        return value.removeprefix("'")
    return value
