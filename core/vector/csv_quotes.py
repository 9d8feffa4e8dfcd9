"""Detect stray quotation marks, with which CSV readers merge rows and report nothing."""

from __future__ import annotations

import io
import re
from pathlib import Path

from osgeo import gdal

from ..errors import ThematicaError
from .headers import CSV_SEPARATORS, read_bytes

_NUMBER = re.compile(r"\s*[+-]?\d[\d.,]*\s*")
_OPENING_QUOTE = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*$')
_CLOSING_QUOTE = re.compile(r'(?:[^"]|"")*" *(?:[,;\t|]|$)')
# Before GDAL 3.10.2, a quotation mark inside a value, as in 5" pipe, also opens a quoted value.
_LITERAL_QUOTES_VERSION = 3100200


def find_csv_path(dataset_name: str, file_path: str) -> str:
    """Return the GDAL path of a CSV layer's text, or an empty string if it is not plain text.

    For an archive's member, `file_path` may name only the archive, so `dataset_name` is used.
    """
    _, archive_prefix, member = dataset_name.partition("/vsizip/")
    path = archive_prefix + member or file_path
    is_text = path.lower().endswith((".csv", ".tsv", ".txt"))
    return path if is_text and gdal.VSIStatL(path) else ""


def validate_csv_quotes(path: str, parameter: str) -> None:
    """Raise `ThematicaError` if a quoted value extends over other rows. Line breaks are valid."""
    has_literal_quotes = int(gdal.VersionInfo()) >= _LITERAL_QUOTES_VERSION
    opening_number, opening_line = 0, ""
    content = read_bytes(path, gdal.VSIStatL(path).size)
    with io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, start=1):
            is_unbalanced = line.count('"') % 2
            if not opening_number:
                if is_unbalanced and (_OPENING_QUOTE.search(line) or not has_literal_quotes):
                    opening_number, opening_line = line_number, line
            elif _is_another_row(line, opening_line):
                break
            elif is_unbalanced:
                if not _CLOSING_QUOTE.match(line):
                    break
                opening_number = 0
    if opening_number:
        raise ThematicaError(
            f"{parameter}: line {opening_number} of '{Path(path).name}' has a quotation mark that "
            "is not closed, so the rows after it would be lost; close or delete it."
        )


def _is_another_row(line: str, opening_line: str) -> bool:
    """Return whether `line` has the cell count and the numeric cells of `opening_line`."""
    separator = max(CSV_SEPARATORS, key=opening_line.count)
    expected, actual = (
        [bool(_NUMBER.fullmatch(cell)) for cell in text.split(separator)]
        for text in (opening_line, line)
    )
    return len(expected) > 1 and any(expected) and actual == expected
