"""Tables of labeled series: the dates of their columns, and the filling of their gaps."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..band_matching import compute_conversion
from ..bands import BandInfo
from ..dates import add_years, remove_dates, resolve_name_dates
from ..errors import ThematicaError
from .interpolation import Interpolator
from .season import MIN_COVERED_FRACTION, match_season, match_variables
from .variables import MIN_SERIES_DATES, list_variables, to_date, to_day

_NUMBERED_COLUMN = re.compile(r"(.*?[^\W\d_].*?)[-_. ]*(?<!\d)t?(\d{1,3})", re.IGNORECASE)


class SeriesColumn(NamedTuple):
    """A field that holds `variable` on `date`, or on the 0-based `step` if its name has no date."""

    field: str
    variable: str
    date: str = ""
    step: int = 0


def list_series_columns(field_names: Sequence[str]) -> list[SeriesColumn]:
    """Return the fields named like `NDVI_2023-05-31`, or else those named like `NDVI_01`."""
    dates = resolve_name_dates(field_names)
    columns = [
        # R puts an X before a name that starts with a digit.
        SeriesColumn(name, re.sub("^X?$", "value", remove_dates(name)), date)
        for name, date in zip(field_names, dates, strict=True)
        if date
    ]
    if len({column.date for column in columns}) >= MIN_SERIES_DATES:
        return columns
    numbered: dict[str, dict[int, str]] = {}
    for name in field_names:
        if match := _NUMBERED_COLUMN.fullmatch(name.strip()):
            numbered.setdefault(match[1], {})[int(match[2])] = name
    first_number = min(
        (min(fields) for fields in numbered.values() if len(fields) >= MIN_SERIES_DATES), default=0
    )
    return [
        SeriesColumn(fields[number], variable, step=number - first_number)
        for variable, fields in numbered.items()
        if len(fields) >= MIN_SERIES_DATES
        for number in sorted(fields)
    ]


def compute_step_dates(
    starts: Sequence[str], ends: Sequence[str], step_count: int, subject: str
) -> list[str]:
    """Return evenly spaced dates over the commonest season among the rows' `starts` and `ends`.

    Raises:
        ThematicaError: A row's season differs from that by more than whole years and one step.
    """
    seasons = Counter(zip(map(to_day, starts), map(to_day, ends), strict=True))
    start, end = max(seasons, key=lambda season: (seasons[season], season))
    step_days = (end - start) / (step_count - 1)
    if step_days < 1:
        raise ThematicaError(
            f"{subject} has {step_count} dates, but from {to_date(start)} to {to_date(end)}."
        )
    for season in seasons:
        year_count = round((start - season[0]) / 365.25)
        shifted = [add_years(to_date(day), year_count).toordinal() for day in season]
        if max(abs(shifted[0] - start), abs(shifted[1] - end)) > step_days:
            raise ThematicaError(
                f"{subject} mixes seasons: most rows run from {to_date(start)} to {to_date(end)}, "
                f"but one from {to_date(season[0])} to {to_date(season[1])}; train on one season."
            )
    return [str(to_date(round(start + step * step_days))) for step in range(step_count)]


def interpolate_columns(
    values: np.ndarray, actual: Sequence[BandInfo], expected: Sequence[BandInfo], subject: str
) -> np.ndarray:
    """Return (rows, `actual` bands) `values` as the `expected` bands, by day of the season.

    NaN values are filled, unless a row has too few others. `subject` names the table in errors.
    """
    expected_variables, actual_variables = list_variables(expected), list_variables(actual)
    order = match_variables(
        [variable.info for variable in expected_variables],
        [variable.info for variable in actual_variables],
        range(len(expected_variables)),
    )
    pairs = list(zip(expected_variables, (actual_variables[index] for index in order), strict=True))
    season = match_season([(v, source.days) for v, source in pairs if v.is_seasonal], subject)
    if season.covered_fraction < MIN_COVERED_FRACTION:
        raise ThematicaError(f"{season.format_coverage(subject)}; give samples of that season.")
    result = np.empty((len(values), len(expected)), values.dtype)
    for variable, source in pairs:
        rows = np.ascontiguousarray(values[:, source.indices].T)
        rows[~(np.abs(rows) < 1e30)] = np.nan
        filled, _ = Interpolator().fill_gaps(rows, source.days, season.shift_days(variable.days))
        scale, offset = compute_conversion(variable.info, source.info) or (1, 0)
        result[:, variable.indices] = filled.T * scale + offset
    return result
