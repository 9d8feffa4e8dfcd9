"""Finding a model's variables, and its days of the season, in the series of another year."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..band_matching import match_bands
from ..bands import BandInfo
from ..dates import add_years
from ..errors import ThematicaError, format_list
from ..legend import get_name_key
from .variables import Variable, to_date

# A day of the season is covered by a date this near, or as near as the model's dates are apart.
_TOLERANCE_DAYS = 32
MIN_COVERED_FRACTION = 0.8


class SeasonMatch(NamedTuple):
    """A model's season, moved by `year_count` years to the `first_day` and `last_day` of a series.

    `covered_fraction` of its days lie within `tolerance` days of a date of that series.
    """

    year_count: int
    first_day: int
    last_day: int
    tolerance: float
    covered_fraction: float

    def shift_days(self, days: np.ndarray) -> np.ndarray:
        """Return the model's `days` in the series' years. A static band's day stays 0."""
        return _shift_days(days, self.year_count)

    def is_near(self, day: int) -> bool:
        """Return whether `day` is near enough to the season to fill its gaps."""
        return self.first_day - self.tolerance <= day <= self.last_day + self.tolerance

    def format_coverage(self, subject: str) -> str:
        """Return a clause on how much of the season the dates of `subject` cover."""
        return (
            f"The dates of {subject} cover {self.covered_fraction:.0%} of the model's season, "
            f"which would run from {to_date(self.first_day)} to {to_date(self.last_day)}"
        )


def find_variable(expected: BandInfo, candidates: Sequence[BandInfo]) -> int | None:
    """Return the index of the only candidate with the role, number or name of `expected`."""

    def is_match(candidate: BandInfo) -> bool:
        if expected.role and candidate.role:
            return expected.role == candidate.role
        if expected.token and candidate.token:
            return (
                expected.token == candidate.token
                and len({expected.sensor, candidate.sensor} - {""}) < 2
            )
        return get_name_key(expected.label) == get_name_key(candidate.label)

    matches = [index for index, candidate in enumerate(candidates) if is_match(candidate)]
    return matches[0] if len(matches) == 1 else None


def match_variables(
    expected: Sequence[BandInfo], actual: Sequence[BandInfo], required_indices: Sequence[int]
) -> list[int]:
    """Return the index in `actual` of each of the `expected` variables at `required_indices`."""
    matches = [find_variable(expected[index], actual) for index in required_indices]
    if len(set(matches) - {None}) == len(matches):
        return [match for match in matches if match is not None]
    if len(expected) == len(actual):
        order = match_bands(expected, actual, True)
        return [order[index] for index in required_indices]
    needed = format_list(expected[index].label for index in required_indices)
    raise ThematicaError(
        f"The model needs {needed}, but the series has "
        f"{format_list(info.label for info in actual)}. To train on only the bands that a series "
        "has, give it as INPUT together with SAMPLES."
    )


def match_season(pairs: Sequence[tuple[Variable, np.ndarray]], subject: str) -> SeasonMatch:
    """Return the shift by whole years at which a series best covers a model's season.

    Args:
        pairs: Each of the model's variables that has a season, and its days in the series.
        subject: The name of the series, for the error if it covers several other seasons.
    """
    model_days = np.unique(np.concatenate([variable.days for variable, _ in pairs]))
    actual_days = np.concatenate([days for _, days in pairs])
    actual_days = actual_days[actual_days > 0] if actual_days.any() else model_days
    tolerance = max(_TOLERANCE_DAYS, float(np.median(np.diff(model_days))) / 2)
    first_shift = to_date(actual_days.min()).year - to_date(model_days[-1]).year
    last_shift = to_date(actual_days.max()).year - to_date(model_days[0]).year
    matches = []
    for year_count in sorted(range(first_shift, last_shift + 1), key=abs):
        covered_fraction = min(
            np.mean(
                np.abs(_shift_days(variable.days, year_count)[:, None] - days).min(axis=1)
                <= tolerance
            )
            for variable, days in pairs
        )
        first_day, last_day = _shift_days(model_days[[0, -1]], year_count).tolist()
        matches.append(
            SeasonMatch(year_count, first_day, last_day, tolerance, float(covered_fraction))
        )
    best = max(matches, key=lambda match: match.covered_fraction)
    rivals = [
        match
        for match in matches
        if match.covered_fraction >= max(MIN_COVERED_FRACTION, best.covered_fraction - 0.1)
    ]
    if best.year_count and len(rivals) > 1:
        starts = format_list(sorted(to_date(match.first_day) for match in rivals))
        raise ThematicaError(
            f"{subject} covers the model's season in several years, from {starts}; give the scenes "
            "of one season."
        )
    return best


def _shift_days(days: np.ndarray, year_count: int) -> np.ndarray:
    return np.array([day and add_years(to_date(day), year_count).toordinal() for day in days])
