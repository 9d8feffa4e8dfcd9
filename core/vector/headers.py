"""Locate a table's header row where OGR does not: below a title, or among rows of text."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from osgeo import gdal, ogr

from ..legend import get_name_key

# The separators that OGR's CSV driver accepts, with their names in its SEPARATOR option.
CSV_SEPARATORS = {",": "COMMA", ";": "SEMICOLON", "\t": "TAB", "|": "PIPE"}
_MAX_PREAMBLE_ROWS = 50
_MAX_PREAMBLE_BYTES = 1 << 16
_SEPARATOR_LINE = re.compile(r"\W*sep=([,;\t|])[\W_]*", re.IGNORECASE)


class CsvHeader(NamedTuple):
    """A CSV file's header line.

    Attributes:
        line_index: Number of lines above it.
        byte_offset: Number of bytes above it.
        separator: The separator that a ``sep=`` line declares, or else its most frequent one.
        names: Its cells.
    """

    line_index: int
    byte_offset: int
    separator: str
    names: list[str]


def has_any_field(names: Sequence[str], expected_fields: Collection[str]) -> bool:
    """Return whether `names` includes one of `expected_fields`, ignoring case and spacing."""
    return not set(map(get_name_key, names)).isdisjoint(map(get_name_key, expected_fields))


def find_header_index(rows: Sequence[Sequence[str]], expected_fields: Collection[str]) -> int:
    """Return the index of the widest row that names one of `expected_fields`.

    Without such a row, return the first that has several cells, since a title has one.
    """
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    matches = [index for index, row in enumerate(rows) if has_any_field(row, expected_fields)]
    if matches:
        return max(matches, key=widths.__getitem__)
    return next((index for index, width in enumerate(widths) if width > 1), 0)


def read_bytes(path: str, max_byte_count: int) -> bytes:
    """Return the start of the file at a GDAL path, or nothing if it cannot be opened."""
    handle = gdal.VSIFOpenL(path, "rb")
    if not handle:
        return b""
    content = bytes(gdal.VSIFReadL(1, max_byte_count, handle) or b"")
    gdal.VSIFCloseL(handle)
    return content


def find_csv_header(path: str, expected_fields: Collection[str]) -> CsvHeader:
    """Locate the header of the CSV file at a GDAL path."""
    head = read_bytes(path, _MAX_PREAMBLE_BYTES)
    raw_lines = head.splitlines(keepends=True)[:_MAX_PREAMBLE_ROWS] or [b""]
    lines = [line.decode("utf-8-sig", "replace") for line in raw_lines]
    declared = _SEPARATOR_LINE.fullmatch(lines[0])
    separators = [
        declared[1] if declared else max(CSV_SEPARATORS, key=line.count) for line in lines
    ]
    rows = [
        [cell.strip('"\r\n ') for cell in line.split(separator)]
        for line, separator in zip(lines, separators, strict=True)
    ]
    index = find_header_index(rows, expected_fields)
    return CsvHeader(index, sum(map(len, raw_lines[:index])), separators[index], rows[index])


def find_worksheet_header(
    layer: ogr.Layer, expected_fields: Collection[str]
) -> tuple[int, list[str]] | None:
    """Return the feature id and cells of a worksheet's header, if OGR read it as a feature."""
    names = list_field_names(layer)
    features = list(islice(layer, _MAX_PREAMBLE_ROWS))
    rows = [list(map(feature.GetFieldAsString, range(len(names)))) for feature in features]
    index = find_header_index([[] if has_generated_names(names) else names, *rows], expected_fields)
    return (features[index - 1].GetFID(), rows[index - 1]) if index else None


def list_field_names(layer: ogr.Layer) -> list[str]:
    """Return the names of the layer's attribute fields."""
    # The first call reports "Cannot find table" for a GeoPackage table with a non-ASCII name.
    with suppress(RuntimeError):
        layer.GetLayerDefn()
    return [field.GetName() for field in layer.schema]


def has_generated_names(names: Sequence[str]) -> bool:
    """Return whether these are the names that OGR gives to a table without a header."""
    return all(re.fullmatch(r"Field\d+|field_\d+", name) for name in names)
