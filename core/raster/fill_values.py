"""Finding the untagged values that fill the outside of a thematic map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from ..legend import FILL_CODES, MapClass, get_loose_name_key
from .grid import Window
from .source import RasterSource
from .stack import BandStack

_NODATA_NAMES = frozenset({"no data", "nodata"})
# Negative codes down to this one are in use for classes.
_MIN_PLAUSIBLE_CODE = -98
# The fraction of the raster's edge above which a value surrounds the map.
_SURROUNDING_FRACTION = 0.5


def find_fill_values(
    source: RasterSource,
    values: Collection[int],
    entries: Mapping[int, MapClass],
    listed_codes: Collection[int],
) -> list[int]:
    """Return those of a map's pixel `values` that mean nodata.

    Args:
        source: The map. Its edge is read only if a value is ambiguous.
        values: The distinct values of its valid pixels.
        entries: Names and colours by code, including a colour table's padding.
        listed_codes: The codes that the legend defines as classes.
    """
    fill_values = {
        value
        for value in values
        if value in entries
        and get_loose_name_key(entries[value].name) in _NODATA_NAMES
        and not entries[value].has_generated_code
    }
    unlisted = set(values) - set(listed_codes) - fill_values
    # The legend of a binary mask often names only the foreground.
    if len(listed_codes) > 1 and len(unlisted) < len(values):
        fill_values |= unlisted & FILL_CODES - {0}
        min_fractions = {
            value: _SURROUNDING_FRACTION if value else 0 for value in unlisted - fill_values
        }
    else:
        fill_values |= {value for value in unlisted & FILL_CODES if value < _MIN_PLAUSIBLE_CODE}
        is_binary = len(values) - len(fill_values) <= 2
        min_fractions = {
            value: _SURROUNDING_FRACTION
            for value in unlisted & FILL_CODES
            # Black is the colour of a colour table's undefined entries.
            if not is_binary
            and (entries[value].color == "#000000" if value in entries else value > 0)
        }
    if min_fractions:
        fractions = _measure_edge_fractions(source)
        fill_values |= {
            value for value, minimum in min_fractions.items() if fractions.get(value, 0) > minimum
        }
    return sorted(fill_values)


def _measure_edge_fractions(source: RasterSource) -> dict[int, float]:
    """Return the fraction of the raster's outermost pixels that has each value."""
    stack = BandStack([source])
    width, height = stack.grid.width, stack.grid.height
    counts: Counter[int] = Counter()
    for window in (
        *(Window(0, row, width, 1) for row in (0, height - 1)),
        *(Window(column, 0, 1, height) for column in (0, width - 1)),
    ):
        values, nodata_mask = stack.read_window(window)
        counts.update(np.ravel(values if nodata_mask is None else values[~nodata_mask]).tolist())
    return {value: count / (2 * (width + height)) for value, count in counts.items()}
