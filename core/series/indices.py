"""Spectral indices, date by date."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError
from ..features.band_roles import BandCandidate
from ..features.index_bands import resolve_role_bands
from ..features.index_transform import IndexTransform
from ..feedback import Feedback
from ..raster.grid import Grid
from ..raster.source import Pixels
from ..raster.window_sampling import sample_windows
from .catalog import Catalog
from .opening import open_series
from .source import get_variable_rows
from .variables import attach_date
from .writing import write_reduced_series


def select_role_bands(
    catalog: Catalog, selections: Mapping[str, str | None], sensor: str, is_required: bool
) -> Catalog | None:
    """Return the catalog of the variable for each role, in order, on the dates that have them all.

    Unless `is_required`, the result is None if `selections` are not among the bands of one date,
    since they may number those of the whole stack.
    """
    keys = list(catalog.variables)
    candidates = [BandCandidate(catalog.variables[key], 0) for key in keys]
    try:
        keys = [keys[index] for index in resolve_role_bands(selections, candidates, sensor)]
    except ThematicaError:
        if is_required or not all(selections.values()):
            raise
        return None
    dates = set.intersection(*({date for k, date in catalog.bands if k == key} for key in keys))
    if not dates:
        raise ThematicaError("No date has all the bands that INDICES need.")
    return catalog.select_bands([(key, date) for key in keys for date in dates])


def write_index_series(
    path: str,
    catalog: Catalog,
    build_transform: Callable[[Sequence[BandInfo], Sequence[np.ndarray], Grid], IndexTransform],
    thread_count: int,
    feedback: Feedback,
) -> list[BandInfo]:
    """Write the indices of each date of the result of `select_role_bands`, and describe them.

    `build_transform` takes each variable's description and a sample of its values on all dates.
    """
    series = open_series(catalog, thread_count, feedback)
    values = sample_windows(series, thread_count).values
    samples = [get_variable_rows(values, variable) for variable in series.variables]
    samples = [rows[~np.isnan(rows)] for rows in samples]
    transform = build_transform([v.info for v in series.variables], samples, series.grid)
    reducer = _IndexSeries(catalog.dates or [""], transform)
    write_reduced_series(
        series,
        reducer,
        output_path=path,
        count_path=None,
        thread_count=thread_count,
        feedback=feedback,
    )
    return reducer.output_bands


class _IndexSeries:
    """A `SeriesReducer` with a band for each date and index. Every variable has all the dates."""

    count_dates = ()

    def __init__(self, dates: Sequence[str], transform: IndexTransform) -> None:
        self._date_count, self._transform = len(dates), transform
        self.output_bands = [
            attach_date(band, date) for date in dates for band in transform.output_bands
        ]

    def reduce_pixels(self, values: np.ndarray, out: np.ndarray, counts: np.ndarray | None) -> None:
        for index, indices in enumerate(np.split(out, self._date_count)):
            pixels = Pixels(values[index :: self._date_count], None)
            indices[:] = self._transform.transform_block(pixels)
