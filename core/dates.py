"""Dates in the names of files and bands, and in lists that the user types."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cache

from .errors import ThematicaError, format_list

_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES, start=1)}
_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join([*_MONTH_NAMES, 'sept', *_MONTH_NUMBERS])})(?![a-z])"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[-_., ]{0,2}"
_TIME = r"(?P<time>t\d\d(?:[-:_]?\d\d){1,2}(?:\.\d+)?z?|[ _]\d\d:\d\d(?::\d\d)?|\d{6})?"
# In order of precedence. `first` and `second` are the day and the month, in an unknown order.
_PATTERNS = (
    rf"{_YEAR}(?P<separator>[-_./ ])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?){_TIME}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d){_TIME}",
    # MODIS, HLS and AppEEARS; then Landsat's scene identifiers.
    rf"(?:(?<=[._]a)|(?<=doy)|(?=\d{{7}}t\d{{6}})){_YEAR}(?P<day_of_year>\d{{3}}){_TIME}",
    rf"l[cotem]\d{{7}}{_YEAR}(?P<day_of_year>\d{{3}})[a-z]{{3}}\d\d",
    rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",
    rf"{_MONTH}{_GAP}{_DAY}[-_., ]+{_YEAR}",
    rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}",
    rf"(?P<first>\d\d?)(?P<separator>[-_./ ])(?P<second>\d\d?)(?P=separator){_YEAR}",
    rf"(?P<first>\d\d)(?P<second>\d\d){_YEAR}",
    rf"{_MONTH}{_GAP}{_YEAR}",
    rf"{_YEAR}{_GAP}{_MONTH}",
    rf"{_YEAR}-(?P<month>\d\d)(?!-\d)",
)
# Other numbers in names look like these, so they count only where a date is required. `2010.11` is
# never a month: it is a wavelength in the band names of hyperspectral imagery.
_LENIENT_PATTERNS = (
    rf"{_YEAR}_(?P<month>\d\d)(?![_.]\d\d?\b)",
    rf"{_YEAR}[-_]?(?P<day_of_year>\d{{3}})",
)
# These products' names have the date of processing after that of acquisition.
_PRODUCT_NAME = re.compile(r"l[cotem]0\d_\w{2,4}_\d{6}_\d{8}_\d{8}|m[ocy]d\d\d\w+\.a\d{7}")
_MID_MONTH_DAY = 15


def find_name_dates(name: str, *, is_lenient: bool = False) -> list[tuple[date | None, ...]]:
    """Return each distinct date in `name`, as its day-first and its month-first reading.

    A reading that is no valid date is None. A month without a day stands for its 15th.
    """
    matches = sorted(_match_dates(name, is_lenient), key=lambda pair: pair[0].start())
    if matches and (matches[0][0].groupdict().get("time") or _PRODUCT_NAME.search(name.lower())):
        matches = matches[:1]
    return list(dict.fromkeys(readings for _, readings in matches))


def parse_name_date(name: str) -> str:
    """Return the `YYYY-MM-DD` in `name`, or "" unless it has one date in an unambiguous format."""
    dates = find_name_dates(name)
    return str(dates[0][0]) if len(dates) == 1 and dates[0][0] == dates[0][1] else ""


def remove_dates(name: str) -> str:
    """Return `name` without its dates and times of day, and without the separators beside them."""
    spans = sorted((match.span() for match, _ in _match_dates(name, True)), reverse=True)
    for start, end in spans:
        name = f"{name[:start].rstrip('-_., ')} {name[end:].lstrip('-_., ')}"
    return name.strip()


def resolve_name_dates(names: Sequence[str], *, is_lenient: bool = False) -> list[str]:
    """Return each name's `YYYY-MM-DD`, or "". All the names order day and month in the same way.

    Raises:
        ThematicaError: A name has several dates, or both orders fit every name.
    """
    readings = []
    for name in names:
        dates = find_name_dates(name, is_lenient=is_lenient)
        if len(dates) > 1:
            listed = format_list(first or second for first, second in dates)
            raise ThematicaError(f"'{name}' has several dates ({listed}); set DATES.")
        readings.append(dates[0] if dates else ("", ""))
    valid_orders = {order for order in zip(*readings, strict=True) if None not in order}
    if names and len(valid_orders) != 1:
        name = next(name for name, pair in zip(names, readings, strict=True) if len({*pair}) > 1)
        raise ThematicaError(
            f"The date in '{name}' is ambiguous, since the day or the month may come first; give "
            "the dates as YYYY-MM-DD in DATES."
        )
    return [str(value) for order in valid_orders for value in order]


def parse_date_list(text: str, error_location: str) -> list[str]:
    """Return the `YYYY-MM-DD` of each date in a typed list, and "" for the word `none`."""
    text = re.sub("[\N{HYPHEN}-\N{EM DASH}\N{MINUS SIGN}]", "-", text)
    matches = [match for match, _ in _match_dates(text, False)]
    matches += re.finditer(r"(?i)\bnone\b", text)
    spans = sorted(match.span() for match in matches)
    for (_, start), (end, _) in zip([(0, 0), *spans], [*spans, (len(text), 0)], strict=True):
        if re.search(r"[^\W_]", text[start:end]):
            word = re.split("[,;\n]", text[start:end].strip(",;[]'\" \t\r\n"))[0]
            raise ThematicaError(f"{error_location}: '{word}' is not a date like 2023-05-31.")
    try:
        return resolve_name_dates([text[start:end] for start, end in spans])
    except ThematicaError as error:
        raise ThematicaError(
            f"{error_location}: {str(error).removesuffix(' in DATES.')}."
        ) from None


def add_years(day: date, year_count: int) -> date:
    """Return the same day `year_count` years later. 29 February becomes the 28th if it must."""
    year = day.year + year_count
    return date(year, day.month, min(day.day, calendar.monthrange(year, day.month)[1]))


@cache
def _compile_patterns(is_lenient: bool) -> list[re.Pattern[str]]:
    patterns = _PATTERNS + _LENIENT_PATTERNS * is_lenient
    return [re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE) for pattern in patterns]


def _match_dates(
    text: str, is_lenient: bool
) -> Iterator[tuple[re.Match[str], tuple[date | None, ...]]]:
    """Yield the matches that are valid dates and do not overlap, each with its two readings."""
    if not re.search(r"(19|20)\d\d", text):
        return
    for pattern in _compile_patterns(is_lenient):
        position = 0
        while match := pattern.search(text, position):
            fields, position = match.groupdict(), match.start() + 1
            orders = [(fields.get("month"), fields.get("day"))] * 2
            if "first" in fields:
                orders = [(fields["second"], fields["first"]), (fields["first"], fields["second"])]
            readings = tuple(_build_date(fields, month, day) for month, day in orders)
            if any(readings):
                yield match, readings
                text = text[: match.start()] + "#" * len(match[0]) + text[match.end() :]


def _build_date(fields: dict[str, str], month: str | None, day: str | None) -> date | None:
    year = int(fields["year"])
    if month is None:
        result = date(year, 1, 1) + timedelta(int(fields["day_of_year"]) - 1)
        return result if result.year == year else None
    with suppress(ValueError):
        month_number = _MONTH_NUMBERS.get(month[:3].lower()) or int(month)
        return date(year, month_number, int(day or _MID_MONTH_DAY))
    return None
