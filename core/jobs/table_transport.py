"""Passing a table from the worker to its parent, as a JSON entry and a file of rows.

Rows that an operation has already put in a SQLite file stay there. Others become JSON lines, since
SQLite holds neither NaN nor more than 2,000 columns.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..tables import Table
from ..vector.geopackage import SpooledRows

# Encoding or parsing each row by itself takes up to three times as long.
_ROWS_PER_LINE = 64


@dataclass(frozen=True)
class _JsonRows:
    """The rows of a file that has a JSON array of rows on each line. It is re-iterable."""

    path: str

    def __iter__(self) -> Iterator[list[Any]]:
        with Path(self.path).open(encoding="utf-8") as file:
            for line in file:
                yield from json.loads(line)


def encode_table(table: Table, json_path: Path) -> dict[str, Any]:
    """Return the entry for `table`, writing its rows to `json_path` unless they are in a file."""
    if isinstance(table.rows, SpooledRows):
        return vars(table) | {"rows": ["sqlite", table.rows.path]}
    rows = iter(table.rows)
    with json_path.open("w", encoding="utf-8") as file:
        while batch := list(islice(rows, _ROWS_PER_LINE)):
            file.write(json.dumps(batch) + "\n")
    return vars(table) | {"rows": ["json", str(json_path)]}


def decode_table(entry: Mapping[str, Any]) -> Table:
    """Return the table for an entry from `encode_table`. Its rows are read lazily."""
    file_format, path = entry["rows"]
    rows = SpooledRows(path) if file_format == "sqlite" else _JsonRows(path)
    return Table(entry["columns"], rows, entry["crs"], entry["geometry"])
