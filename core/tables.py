"""Tables that a job returns, for its caller to write as layers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass
class Table:
    """Rows of values, with optional geometry. `None` in a row is NULL.

    Attributes:
        columns: The type of each column, by name: ``int``, ``float`` or ``str``.
        crs: WKT, possibly empty. If given without `geometry`, each row is also a point, at its
            columns ``x`` and ``y``.
        geometry: The layer's geometry type, such as ``MultiPolygon``, or ``auto`` for the type that
            holds every row's. Each row then ends in one more value: its geometry as hexadecimal
            WKB, or an empty string for none.
    """

    columns: dict[str, str]
    rows: Iterable[list[Any]]
    crs: str | None = None
    geometry: str | None = None
