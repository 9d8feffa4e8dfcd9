"""Composites: one value of each variable from the clear observations of a period."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..errors import ThematicaError
from ..features.band_roles import BandCandidate
from ..features.index_bands import resolve_role_bands
from ..kernels import select_backend, temporal
from ..options.series import CompositeOptions
from .source import Series, count_clear_dates, get_variable_rows
from .variables import Variable, attach_date, to_date

_MONTHS_PER_PERIOD = {"month": 1, "season": 3, "year": 12}


class Period(NamedTuple):
    """The days from `start` up to but not including `stop`, and the date that stands for them."""

    start: int
    stop: int
    date: str


def list_periods(days: np.ndarray, period: str) -> list[Period]:
    """Return the periods that hold any of the ascending `days`. Each is dated by its middle."""
    if period == "all":
        return [Period(days[0], days[-1] + 1, "")]
    length = _MONTHS_PER_PERIOD[period]
    # December begins the season that January and February complete.
    shift = int(period == "season")
    months = {
        (day.year * 12 + day.month - 1 + shift) // length * length - shift
        for day in map(to_date, days)
    }
    periods = []
    for first_month in sorted(months):
        start, stop = (
            date(month // 12, month % 12 + 1, 1) for month in (first_month, first_month + length)
        )
        middle = (start + timedelta((stop - start).days // 2)).replace(day=15 if length < 12 else 1)
        periods.append(Period(start.toordinal(), stop.toordinal(), middle.isoformat()))
    return periods


class Compositor:
    """A `SeriesReducer` with a band for each period and variable, and a count for each period.

    A percentile is that of each variable's clear values. The medoid is the date with the least sum
    of Euclidean distances to the other dates; it and the greenest date must be clear
    in every variable, and the earliest wins a tie.
    """

    def __init__(self, series: Series, options: CompositeOptions) -> None:
        periods, method = list_periods(series.days, options.period), options.method
        self._variables, self._periods, self._method = series.variables, periods, method
        self._fractions = np.array(
            [0.5 if options.percentile is None else options.percentile / 100]
        )
        self._kernels = select_backend("temporal", series.value_count) or temporal
        self.output_bands = [
            attach_date(variable.info, period.date)
            for period in periods
            for variable in series.variables
        ]
        self.count_dates = [period.date for period in periods]
        self._common_days = reduce(np.intersect1d, (variable.days for variable in self._variables))
        if method in ("medoid", "greenest") and not len(self._common_days):
            raise ThematicaError(f"METHOD={method} needs dates that have every band, but none has.")
        if method == "greenest":
            self._greenness_indices = _find_greenness_variables(self._variables, options)

    def reduce_pixels(self, values: np.ndarray, out: np.ndarray, counts: np.ndarray | None) -> None:
        outputs = out.reshape(len(self._periods), len(self._variables), -1)
        for index, (period, composite) in enumerate(zip(self._periods, outputs, strict=True)):
            observations = [self._select_observations(values, v, period) for v in self._variables]
            if self._method in ("medoid", "greenest"):
                count = self._select_date(observations, composite)
                if counts is not None:
                    counts[index] = count
                continue
            for rows, band in zip(observations, composite, strict=True):
                if len(rows):
                    self._kernels.compute_quantiles(rows, self._fractions, band[None])
                else:
                    band[:] = np.nan
            if counts is not None:
                counts[index] = count_clear_dates(observations)

    def _select_observations(
        self, values: np.ndarray, variable: Variable, period: Period
    ) -> np.ndarray:
        rows, days = get_variable_rows(values, variable), variable.days
        if self._method in ("medoid", "greenest") and len(days) > len(self._common_days):
            rows, days = rows[np.isin(days, self._common_days)], self._common_days
        return rows[slice(*np.searchsorted(days, period[:2]))]

    def _select_date(self, observations: Sequence[np.ndarray], out: np.ndarray) -> np.ndarray:
        """Fill the (variables, pixels) `out` from the best date, and count the clear dates."""
        gap_mask = reduce(np.logical_or, map(np.isnan, observations))
        if not len(gap_mask):
            out[:] = np.nan
            return np.zeros(out.shape[1], np.uint16)
        if self._method == "medoid":
            costs = np.empty(gap_mask.shape, out.dtype)
            self._kernels.sum_distances(np.stack(observations), costs)
        else:
            costs = -self._compute_greenness(observations)
        # A clear date whose NDVI is undefined still beats a gap.
        costs = np.fmin(costs, np.finfo(costs.dtype).max)
        best_dates = np.where(gap_mask, np.inf, costs).argmin(axis=0)[None]
        for rows, band in zip(observations, out, strict=True):
            band[:] = np.take_along_axis(rows, best_dates, axis=0)[0]
        counts: np.ndarray = len(gap_mask) - gap_mask.sum(axis=0, dtype=np.uint16)
        out[:, counts == 0] = np.nan
        return counts

    def _compute_greenness(self, observations: Sequence[np.ndarray]) -> np.ndarray:
        if len(self._greenness_indices) == 1:
            return observations[self._greenness_indices[0]]
        red, nir = (
            observations[index] * self._variables[index].info.scale
            + self._variables[index].info.offset
            for index in self._greenness_indices
        )
        with np.errstate(all="ignore"):
            ndvi: np.ndarray = (nir - red) / (nir + red)
        # Over-corrected dark pixels have a negative band, and a ratio that means nothing.
        temporal.set_gaps(ndvi, ~(np.abs(ndvi) <= 1) | (nir < 0))
        return ndvi


def _find_greenness_variables(
    variables: Sequence[Variable], options: CompositeOptions
) -> list[int]:
    """Return the index of an NDVI variable, or else those of red and near infrared."""
    for index, variable in enumerate(variables):
        if "ndvi" in variable.info.label.casefold() and not (options.red or options.nir):
            return [index]
    candidates = [BandCandidate(variable.info, 0) for variable in variables]
    return resolve_role_bands({"red": options.red, "nir": options.nir}, candidates, options.sensor)
