"""Reading the class names and colours that any program stored with a map."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from osgeo import gdal

from ..legend import MapClass, get_name_key, normalize_name, parse_coded_label
from .embedded_legend import read_embedded_legend

_CHANNELS = ((gdal.GFU_Red, "r|red"), (gdal.GFU_Green, "g|green"), (gdal.GFU_Blue, "b|blue"))


def read_stored_legends(band: gdal.Band) -> list[list[MapClass]]:
    """Return the band's legends in ascending order of precedence.

    These are the embedded legend, the colour table, the CF flags, the category names and the
    attribute table. An entry's name or colour may be blank.
    """
    palette = band.GetColorTable()
    colors = map(palette.GetColorEntry, range(palette.GetCount())) if palette else ()
    table = band.GetDefaultRAT()
    return [
        read_embedded_legend(band.GetDataset()),
        [MapClass(code, "", f"#{bytes(entry[:3]).hex()}") for code, entry in enumerate(colors)],
        _read_flag_legend(band),
        [MapClass(code, name) for code, name in enumerate(band.GetCategoryNames() or ()) if name],
        _read_table_legend(table) if table else [],
    ]


def strip_code_prefixes(legend: Sequence[MapClass]) -> list[MapClass]:
    """Remove each entry's own code from its label, as in `1 - water`.

    `1 water` and `water (1)` could be names, so every label must follow such a pattern.
    """
    labels = {
        entry.code: normalize_name(entry.name) for entry in legend if entry.name and entry.has_name
    }
    names = {
        code: coded_label[1]
        for code, label in labels.items()
        if (coded_label := parse_coded_label(label)) and coded_label[0] == code
    }
    for pattern in (
        r"(?P<code>-?\d{1,10}) (?P<name>[^\W\d].*)",
        r"(?P<name>.+) \((?P<code>-?\d{1,10})\)",
    ):
        matches = {
            code: match["name"]
            for code, label in labels.items()
            if (match := re.fullmatch(pattern, label)) and int(match["code"]) == code
        }
        if len(matches) == len(labels) > 1:
            names = matches | names
    # The code stays where it is all that tells two classes apart.
    name_counts = Counter(map(get_name_key, (labels | names).values()))
    names = {code: name for code, name in names.items() if name_counts[get_name_key(name)] == 1}
    return [
        replace(entry, name=names[entry.code]) if entry.code in names else entry for entry in legend
    ]


def is_style_outdated(band: gdal.Band, style_classes: Sequence[MapClass]) -> bool:
    """Return whether a layer's style gives the names of the file's generated codes to other codes.

    That happens when the map was trained again, on other classes, after the style was made.
    """
    codes = {
        get_name_key(entry.name): entry.code
        for entry in read_embedded_legend(band.GetDataset())
        if entry.has_generated_code
    }
    labels = {entry.code: get_name_key(entry.name) for entry in style_classes}
    # Giving a class the name of another, which keeps it, is a deliberate merge.
    return any(name in codes and labels.get(codes[name]) != name for name in labels.values())


def _read_flag_legend(band: gdal.Band) -> list[MapClass]:
    """Read the CF conventions' `flag_values` and `flag_meanings`, as NetCDF maps have them."""
    metadata = band.GetMetadata()
    names = re.findall(r"[^\s,{}]+", metadata.get("flag_meanings", ""))
    values = re.findall(r"(-?\d{1,10})(?:\.\d*)?", metadata.get("flag_values", ""))
    # With flag_masks the values are bit fields.
    if len(names) != len(values) or "flag_masks" in metadata:
        return []
    # NetCDF 3 has only signed bytes, so the attributes of unsigned data wrap around.
    is_unsigned_byte = band.DataType == gdal.GDT_Byte
    return [
        MapClass(int(value) % 256 if is_unsigned_byte else int(value), name)
        for value, name in zip(values, names, strict=True)
    ]


def _read_table_legend(table: gdal.RasterAttributeTable) -> list[MapClass]:
    value_column = _find_column(table, gdal.GFU_MinMax, "value|code")
    min_column, max_column = (
        _find_column(table, gdal.GFU_Min, "min"),
        _find_column(table, gdal.GFU_Max, "max"),
    )
    text_columns = [
        index
        for index in range(table.GetColumnCount())
        if table.GetTypeOfCol(index) == gdal.GFT_String
    ]
    name_column = _find_column(table, gdal.GFU_Name, r".*(name|class|label|cover).*", text_columns)
    name_column = text_columns[0] if name_column is None and text_columns else name_column
    channels = [_find_column(table, *channel) for channel in _CHANNELS]
    rows = range(table.GetRowCount())
    if name_column is None and None in channels:
        return []

    def read_numbers(column: int | None) -> list[float]:
        return [table.GetValueAsDouble(row, column) for row in rows]

    if value_column is not None:
        codes = read_numbers(value_column)
    elif min_column is not None and max_column is not None:
        # A row for a range of values names no one class.
        codes = [
            low_value if low_value == high_value else 0.5
            for low_value, high_value in zip(
                read_numbers(min_column), read_numbers(max_column), strict=True
            )
        ]
    else:
        is_binned, first, step = table.GetLinearBinning()
        codes = [first + row * step if is_binned else row for row in rows]
    colors = [""] * len(rows)
    if None not in channels:
        levels = [read_numbers(column) for column in channels]
        # Some programs store colours as fractions.
        scale = 255 if max(max(channel_levels, default=0) for channel_levels in levels) <= 1 else 1
        colors = [
            "#" + bytes(round(min(255, max(0, level * scale))) for level in rgb).hex()
            for rgb in zip(*levels, strict=True)
        ]
    return [
        MapClass(
            int(code),
            "" if name_column is None else table.GetValueAsString(row, name_column),
            color,
        )
        for row, code, color in zip(rows, codes, colors, strict=True)
        if code % 1 == 0 and abs(code) < 2**31
    ]


def _find_column(
    table: gdal.RasterAttributeTable,
    usage: int,
    name_pattern: str,
    candidate_indices: list[int] | None = None,
) -> int | None:
    """Return the index of the column with this usage or, since many programs set none, name."""
    columns = range(table.GetColumnCount()) if candidate_indices is None else candidate_indices
    by_usage = [index for index in columns if table.GetUsageOfCol(index) == usage]
    by_name = [
        index
        for index in columns
        if re.fullmatch(name_pattern, table.GetNameOfCol(index), re.IGNORECASE)
    ]
    return next(iter(by_usage + by_name), None)
