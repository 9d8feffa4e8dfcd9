"""A regular, gap-free series, its smoothing, and the metrics that summarize it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from .. import limits
from ..bands import BandInfo
from ..errors import ThematicaError
from ..features.provenance import DEFAULT_PROVENANCE
from ..kernels import select_backend, temporal
from ..legend import get_name_key
from ..options.features import parse_choices
from ..options.series import TimeSeriesOptions
from .interpolation import Interpolator
from .source import Series, get_variable_rows
from .variables import attach_date, to_date

_DAYS_PER_YEAR = 365.25
_DEFAULT_WINDOW_STEPS = 5
_METRICS = ("min", "p10", "median", "p90", "max", "mean", "std", "amplitude", "peak", "harmonics")
_PERCENTILE = re.compile(r"\bp(100|\d\d?)\b", re.IGNORECASE)
_HARMONIC_BANDS = ("annual amplitude", "annual phase", "semiannual amplitude", "semiannual phase")
# Over a shorter time, a constant and an annual wave cannot be told apart.
_MIN_HARMONIC_DAYS = 180


def list_regular_days(
    days: np.ndarray, start: int | None, end: int | None, step: int | None
) -> np.ndarray:
    """Return every `step` days from `start` to `end`. The defaults come from the `days`."""
    step = step or round(float(np.median(np.diff(days))))
    return np.arange(start or days[0], (end or days[-1]) + 1, step)


def build_smoothing_matrix(
    method: str, days: np.ndarray, window_days: int | None
) -> np.ndarray | None:
    """Return the (days, days) matrix that smooths a regular series, or None for `none`."""
    if method == "none":
        return None
    if len(days) < _DEFAULT_WINDOW_STEPS:
        raise ThematicaError(f"SMOOTHING needs at least 5 dates, but STEP gives {len(days)}.")
    step = days[1] - days[0]
    window_steps, identity = (window_days or _DEFAULT_WINDOW_STEPS * step) / step, np.eye(len(days))
    if window_steps < 4:
        raise ThematicaError(f"WINDOW must be at least four steps, which is {4 * step} days.")
    if method == "whittaker":
        penalty = (2 * np.sin(np.pi / window_steps)) ** -4
        differences = np.diff(identity, 2, axis=0)
        return np.linalg.inv(identity + penalty * differences.T @ differences)
    from scipy.signal import savgol_filter

    length = min(int(window_steps) // 2, (len(days) - 1) // 2) * 2 + 1
    return np.asarray(savgol_filter(identity, length, 2, axis=0))


class RegularSeries:
    """A `SeriesReducer` with a band for each of `days` and each variable, or for each metric.

    Metrics are those of the filled and smoothed series, so that cloudy seasons weigh as much as
    clear ones.
    """

    count_dates = ("",)

    def __init__(self, series: Series, days: np.ndarray, options: TimeSeriesOptions) -> None:
        self._variables, self._days = series.variables, days
        if len(days) * len(self._variables) > limits.MAX_SERIES_BANDS:
            raise ThematicaError(
                f"The series would have {len(days) * len(self._variables):,} bands; the limit is "
                f"{limits.MAX_SERIES_BANDS:,}, so raise STEP."
            )
        self._interpolator = Interpolator(options.min_date_count, series.value_count)
        self._smoothing = build_smoothing_matrix(options.smoothing, days, options.window_days)
        self._metrics = _parse_metrics(options.metrics, days)
        infos = [variable.info for variable in self._variables]
        if self._metrics:
            names = [
                n for m in self._metrics for n in (_HARMONIC_BANDS if m == "harmonics" else [m])
            ]
            self.output_bands = [_describe_metric(info, name) for name in names for info in infos]
        else:
            self.output_bands = [
                attach_date(info, str(to_date(day))) for day in days for info in infos
            ]
        self._percentiles = [
            name for name in self._metrics if name == "median" or _PERCENTILE.match(name)
        ]
        self._days_of_year = np.array([to_date(day).timetuple().tm_yday for day in days])
        if "harmonics" in self._metrics:
            angles = 2 * np.pi * (days - days[0] + self._days_of_year[0] - 1) / _DAYS_PER_YEAR
            waves = [wave(order * angles) for order in (1, 2) for wave in (np.cos, np.sin)]
            self._harmonic_fit = np.linalg.pinv(np.column_stack([np.ones(len(days)), *waves]))[1:]

    def reduce_pixels(self, values: np.ndarray, out: np.ndarray, counts: np.ndarray | None) -> None:
        variable_counts = []
        for index, variable in enumerate(self._variables):
            rows = get_variable_rows(values, variable)
            is_direct = len(self._variables) == 1 and self._smoothing is None and not self._metrics
            filled, count = self._interpolator.fill_gaps(
                rows, variable.days, self._days, out if is_direct else None
            )
            variable_counts.append(count)
            if is_direct:
                break
            if self._smoothing is not None:
                filled = self._smoothing.astype(filled.dtype) @ filled
            bands = self._compute_metrics(filled) if self._metrics else filled
            for band, band_values in zip(out[index :: len(self._variables)], bands, strict=True):
                band[:] = band_values
        if counts is not None:
            counts[0] = reduce(np.minimum, variable_counts)

    def _compute_metrics(self, filled: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each output band of one variable's (days, pixels) series."""
        fractions = (
            np.array([50 if name == "median" else int(name[1:]) for name in self._percentiles])
            / 100
        )
        quantiles = np.empty((len(fractions), filled.shape[1]), filled.dtype)
        if self._percentiles:
            kernels = select_backend("temporal", self._interpolator.value_count) or temporal
            kernels.compute_quantiles(filled, fractions, quantiles)
        for name in self._metrics:
            if name in self._percentiles:
                yield quantiles[self._percentiles.index(name)]
            elif name == "amplitude":
                yield np.ptp(filled, axis=0)
            elif name == "peak":
                yield np.where(
                    np.isnan(filled[0]), np.nan, self._days_of_year[filled.argmax(axis=0)]
                )
            elif name == "harmonics":
                coefficients = self._harmonic_fit.astype(filled.dtype) @ filled
                for cosine, sine in coefficients.reshape(2, 2, -1):
                    yield np.hypot(cosine, sine)
                    yield np.degrees(np.arctan2(sine, cosine)) % 360
            else:
                yield getattr(filled, name)(axis=0)


def _parse_metrics(text: str | None, days: np.ndarray) -> list[str]:
    if not text:
        return []
    percentiles = [f"p{number}" for number in _PERCENTILE.findall(text)]
    names = parse_choices(text, list(dict.fromkeys([*_METRICS, *percentiles, "all"])), "METRICS")
    has_harmonics = len(days) > len(_HARMONIC_BANDS) and days[-1] - days[0] >= _MIN_HARMONIC_DAYS
    if "harmonics" in names and not has_harmonics:
        raise ThematicaError(
            f"METRICS: harmonics needs at least 5 dates over {_MIN_HARMONIC_DAYS} days, but the "
            f"series has {len(days)} over {days[-1] - days[0]}."
        )
    all_names: Sequence[str] = _METRICS if has_harmonics else _METRICS[:-1]
    return list(
        dict.fromkeys(n for name in names for n in (all_names if name == "all" else [name]))
    )


def _describe_metric(info: BandInfo, metric: str) -> BandInfo:
    label = f"{info.label} {metric}"
    return BandInfo(label, get_name_key(label), recipe=DEFAULT_PROVENANCE)
