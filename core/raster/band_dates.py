"""The date of each band of a dataset, from its metadata, its time axis or its names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from osgeo import gdal

from ..bands import parse_iso_date
from ..dates import find_name_dates, parse_name_date

# Thematica's, Sentinel-2's, Landsat's, HLS's, ENVI's and MODIS's items for the time of acquisition.
DATE_KEYS = (
    "ACQUISITION_DATE", "PRODUCT_START_TIME", "DATE_ACQUIRED", "SENSING_TIME", "acquisition_time",
    "RANGEBEGINNINGDATE",
)  # fmt: skip
_TIME_UNITS = re.compile(
    r"((?:nano|micro|milli)?second|minute|hour|day)s? since (\d+)-(\d+)-(\d+)(?:[ t](\d+):(\d+))?"
)
_SECONDS_PER_UNIT = {
    "nanosecond": 1e-9, "microsecond": 1e-6, "millisecond": 1e-3,
    "second": 1, "minute": 60, "hour": 3600, "day": 86400,
}  # fmt: skip


def read_band_dates(
    bands: Sequence[gdal.Band], dataset_metadata: Mapping[str, str], stem: str
) -> list[str]:
    """Return each band's `YYYY-MM-DD`, or "" if it has no unambiguous date.

    A band's own date overrides the dataset's, which overrides that in the file's name `stem`.
    """
    shared_date = _read_date_item(dataset_metadata) or parse_name_date(stem)
    return [
        _read_date_item(metadata := band.GetMetadata())
        or _read_time_coordinate(metadata, dataset_metadata)
        or (parse_name_date(name) if find_name_dates(name) else shared_date)
        for band, name in ((band, band.GetDescription()) for band in bands)
    ]


def _read_date_item(metadata: Mapping[str, str]) -> str:
    dates = (parse_iso_date(metadata[key]) for key in DATE_KEYS if key in metadata)
    return next(filter(None, dates), "")


def _read_time_coordinate(metadata: Mapping[str, str], dataset_metadata: Mapping[str, str]) -> str:
    """Return the date of a band's coordinate on a CF time axis with the Gregorian calendar."""
    for key, value in metadata.items():
        axis = key.removeprefix("NETCDF_DIM_")
        units = _TIME_UNITS.match(dataset_metadata.get(f"{axis}#units", "").casefold())
        calendar = dataset_metadata.get(f"{axis}#calendar", "standard").casefold()
        if units and calendar.endswith(("standard", "gregorian")):
            with suppress(ValueError, OverflowError):
                year, month, day, hour, minute = map(int, units.groups("0")[1:])
                elapsed = timedelta(seconds=float(value) * _SECONDS_PER_UNIT[units[1]])
                return (datetime(year, month, day, hour, minute) + elapsed).date().isoformat()
    return ""
