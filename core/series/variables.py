"""Variables: what a series measures on each date, such as NDVI or the red band."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

import numpy as np

from ..bands import BandInfo
from ..dates import remove_dates
from ..legend import get_name_key

# With fewer dates, bands are a plain stack, as for detecting change.
MIN_SERIES_DATES = 3
# Satellites, tiles, orbits, baselines, tiers, times and Landsat's paths differ between scenes. A
# decimal number, such as the wavelength `0.419580`, is matched first so that it is kept whole.
_SCENE_IDENTIFIER = re.compile(
    r"(?i)(?P<decimal>(?<![\d.])\d{1,4}\.\d+(?![\d.]))"
    r"|(?<![a-z0-9])(s[123][a-d]|l[cotem]0\d|t?[0-6]\d[c-hj-np-x][a-hj-np-z][a-hj-np-v]|h\d\dv\d\d"
    r"|[nr]\d{3,4}(?=_[rt]\d)|0[12]_(t[12]|rt)|\d{6,})(?![a-z0-9])"
)


@dataclass(frozen=True, eq=False)
class Variable:
    """The bands that measure one quantity.

    Attributes:
        info: Their description, without a date.
        indices: Their indices in a list of bands, in order of date.
        days: Their dates, as proleptic Gregorian ordinals. A static band has the single day 0.
    """

    info: BandInfo
    indices: np.ndarray
    days: np.ndarray

    @property
    def is_seasonal(self) -> bool:
        """Whether it has enough dates for its gaps to be filled."""
        return len(set(self.days.tolist())) >= MIN_SERIES_DATES


def list_variables(bands: Sequence[BandInfo]) -> list[Variable]:
    """Group bands that `attach_date` described. Any other band is a static variable of its own."""
    groups: dict[object, list[int]] = {}
    for index, band in enumerate(bands):
        is_dated = has_attached_date(band)
        groups.setdefault(band.label[: -len(band.date) - 1] if is_dated else index, []).append(
            index
        )
    variables = []
    for label, indices in groups.items():
        info, days = bands[indices[0]], np.zeros(1, np.int64)
        if isinstance(label, str):
            info = replace(info, label=label, date="")
            days = np.array([to_day(bands[index].date) for index in indices])
        order = np.argsort(days, kind="stable")
        variables.append(Variable(info, np.array(indices)[order], days[order]))
    return variables


def list_date_pairs(bands: Sequence[BandInfo]) -> np.ndarray:
    """Return the (2, pairs) indices of the bands of a seasonal variable on consecutive dates."""
    variables = [variable for variable in list_variables(bands) if variable.is_seasonal]
    pairs = [pair for variable in variables for pair in pairwise(variable.indices)]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def is_time_series(bands: Sequence[BandInfo]) -> bool:
    """Return whether some variable of `bands` has enough dates for its gaps to be filled."""
    return any(variable.is_seasonal for variable in list_variables(bands))


def attach_date(info: BandInfo, iso_date: str) -> BandInfo:
    """Return the description of the variable `info` on a date, or of a static band for ""."""
    return replace(info, label=f"{info.label} {iso_date}", date=iso_date) if iso_date else info


def has_attached_date(info: BandInfo) -> bool:
    """Return whether `info` is a result of `attach_date`."""
    return bool(info.date) and info.label.endswith(f" {info.date}")


def strip_scene_names(info: BandInfo) -> BandInfo:
    """Return `info` without its date, and without the parts of its names that identify a scene."""
    label, name, stem = map(strip_scene_name, (info.label, info.name, info.stem))
    return replace(info, label=label, name=get_name_key(name), stem=stem, date="")


def strip_scene_name(name: str) -> str:
    """Return `name` without dates and the identifiers of satellites, tiles and orbits."""
    name = _SCENE_IDENTIFIER.sub(lambda match: match["decimal"] or " ", remove_dates(name))
    return re.sub(r"[-_., ]* [-_., ]*", " ", name).strip("-_., ").replace("()", "").strip()


def to_day(iso_date: str) -> int:
    """Return the ordinal of a `YYYY-MM-DD`, or 0 for ""."""
    return date.fromisoformat(iso_date).toordinal() if iso_date else 0


def to_date(day: float) -> date:
    """Return the date of an ordinal."""
    return date.fromordinal(int(day))
