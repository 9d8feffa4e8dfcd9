"""Options of the algorithms that read a time series."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

from .. import limits
from ..parameters import define_parameter, validate_fields
from .common import PrepareOptions, RunOptions
from .features import IndexOptions


def _reuse_parameter(field_name: str, option_class: type = PrepareOptions) -> Any:
    """Return a field with an advanced copy of the parameter that `option_class` has."""
    original = next(entry for entry in fields(option_class) if entry.name == field_name)
    spec = replace(original.metadata["spec"], advanced=True)
    return field(default=original.default, metadata={**original.metadata, "spec": spec})


@dataclass
class SeriesOptions:
    """The dates of the imagery, and the meaning of its quality layers."""

    dates: str | None = define_parameter(
        "DATES",
        str,
        "Dates",
        None,
        "A date such as 2023-05-31 for each raster, band or scene, in order, or none for a raster "
        "without one. Left blank, dates come from metadata and names.",
    )
    quality_preset: str = _reuse_parameter("quality_preset")
    quality_values: str | None = _reuse_parameter("quality_values")
    quality_bits: str | None = _reuse_parameter("quality_bits")
    quality_band: int | None = _reuse_parameter("quality_band")

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class GapOptions(SeriesOptions):
    """Options for filling the gaps of a series."""

    min_date_count: int | None = define_parameter(
        "MIN_DATES",
        int,
        "Fewest clear dates",
        None,
        "In a time series, a pixel with fewer clear dates is nodata. Left blank, it is 3, or a "
        "tenth of the dates if that is more.",
        min_value=1,
        max_value=limits.MAX_SERIES_BANDS,
    )


@dataclass
class RangeOptions(RunOptions):
    """The dates to summarize, and the margin around clouds."""

    start: str | None = define_parameter(
        "START", str, "First date", None, "Such as 2023-04-01. Left blank, it is the imagery's."
    )
    end: str | None = define_parameter(
        "END", str, "Last date", None, "Such as 2023-10-31. Left blank, it is the imagery's."
    )
    buffer: int = _reuse_parameter("buffer")


@dataclass
class CompositeOptions(SeriesOptions, RangeOptions):
    """Options of `write_composite`."""

    method: str = define_parameter(
        "METHOD",
        str,
        "Method",
        "median",
        "median and percentile take each band by itself. medoid takes all bands from the date "
        "that is nearest to the others in spectral space, and greenest from that of the highest "
        "NDVI.",
        options=("median", "percentile", "medoid", "greenest"),
        advanced=False,
    )
    percentile: float | None = define_parameter(
        "PERCENTILE",
        float,
        "Percentile",
        None,
        "For the method percentile: 0 is the minimum and 100 the maximum.",
        min_value=0,
        max_value=100,
        advanced=False,
    )
    period: str = define_parameter(
        "PERIOD",
        str,
        "One composite for",
        "all",
        "All the dates, or each month, season or year that has a scene. Seasons start in "
        "December, March, June and September.",
        options=("all", "month", "season", "year"),
        advanced=False,
    )
    red: str | None = _reuse_parameter("red", IndexOptions)
    nir: str | None = _reuse_parameter("nir", IndexOptions)
    sensor: str = _reuse_parameter("sensor", IndexOptions)


@dataclass
class TimeSeriesOptions(GapOptions, RangeOptions):
    """Options of `write_time_series`."""

    step_days: int | None = define_parameter(
        "STEP",
        int,
        "Days between dates",
        None,
        "Left blank, it is the median interval between the imagery's dates.",
        min_value=1,
        max_value=3660,
        advanced=False,
    )
    smoothing: str = define_parameter(
        "SMOOTHING",
        str,
        "Smoothing",
        "none",
        "savgol is a quadratic Savitzky-Golay filter. whittaker penalizes second differences.",
        options=("none", "savgol", "whittaker"),
        advanced=False,
    )
    window_days: int | None = define_parameter(
        "WINDOW",
        int,
        "Smoothing window (days)",
        None,
        "The length of savgol's window, or the period of the wave whose amplitude whittaker "
        "halves. Left blank, it is five steps.",
        min_value=3,
        max_value=36600,
    )
    metrics: str | None = define_parameter(
        "METRICS",
        str,
        "Metrics",
        None,
        "Written instead of the series: any of min, max, mean, median, std, a percentile such as "
        "p10, amplitude, peak (the day of the year of the maximum) and harmonics (the amplitude "
        "and phase of the annual and semiannual waves), or all.",
        advanced=False,
    )
