"""Telling a time series from a plain stack of bands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..bands import BandInfo
from ..dates import find_name_dates
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..raster.raster_cache import RasterCache
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..raster.window_sampling import sample_windows
from ..series.arguments import SeriesSources
from ..series.variables import MIN_SERIES_DATES, attach_date, list_variables

if TYPE_CHECKING:
    from ..series.catalog import Catalog

_YEAR = re.compile(r"19[7-9]\d|20\d\d")


def find_series(
    sources: SeriesSources, opener: RasterCache, min_date_count: int, feedback: Feedback
) -> Catalog | None:
    """Return the scenes of `sources`, or None if they are a plain stack of bands.

    They are a series if a variable has `min_date_count` dates, or if they have quality layers or
    typed dates. Names with ambiguous dates are refused only if the stack has gaps to fill.
    """
    if not sources.is_explicit and _count_possible_dates(sources, opener) < min_date_count:
        return None
    # Imported here, so that undated jobs start sooner.
    from ..series.catalog import build_catalog

    is_requested, silent_feedback = sources.is_explicit, Feedback()
    try:
        catalog = build_catalog(
            sources,
            sources.quality_sources,
            sources.options,
            silent_feedback,
            opener=opener,
            is_lenient=is_requested,
        )
    except ThematicaError:
        if is_requested or _has_gaps(sources, opener, min_date_count):
            raise
        return None
    date_counts = Counter(key for key, _ in catalog.bands)
    if not is_requested and max(date_counts.values()) < min_date_count:
        return None
    for _, warning in silent_feedback.messages:
        feedback.log_warning(warning)
    return catalog


def apply_series_labels(stack: BandStack, sources: Sequence[RasterSource], text: str) -> BandStack:
    """Return the plain `stack` of `sources` with the series' labels that `text` quotes."""
    is_dated = re.search(r'\d{4}-\d\d-\d\d"', text)
    catalog = is_dated and find_series(
        SeriesSources(sources), RasterCache(), MIN_SERIES_DATES, Feedback()
    )
    if not catalog:
        return stack
    labels = {
        (layer.raster.source.uri, layer.band.number): label
        for scene in catalog.scenes
        for key, layer in scene.layers.items()
        if f'"{(label := attach_date(catalog.variables[key], scene.date).label)}"' in text
    }
    return stack.replace_infos(
        [
            replace(
                band.info,
                label=labels.get((stack.rasters[index].source.uri, band.number), band.info.label),
            )
            for index, band in stack.bands
        ]
    )


def find_unmapped_bands(
    bands: Sequence[BandInfo], sources: Sequence[RasterSource], feedback: Feedback
) -> list[int]:
    """Return the indices of a series' `bands` whose variables the series in `sources` lacks."""
    from ..series.season import find_variable

    series_sources, variables = SeriesSources.from_sources(sources), list_variables(bands)
    catalog = find_series(series_sources, RasterCache(), MIN_SERIES_DATES, Feedback())
    if not catalog or len(catalog.variables) >= len(variables):
        return []
    missing = [v for v in variables if find_variable(v.info, [*catalog.variables.values()]) is None]
    if all(variable in missing for variable in variables if variable.is_seasonal):
        return []
    labels = format_list(variable.info.label for variable in missing)
    feedback.log_warning(f"Bands dropped because INPUT lacks them: {labels}.")
    return [index for variable in missing for index in variable.indices.tolist()]


def _has_gaps(sources: Sequence[RasterSource], opener: RasterCache, min_date_count: int) -> bool:
    """Return whether names hold enough dates for a series, and some pixels lack only some bands."""
    stack = BandStack(sources, opener=opener)
    dates = {
        tuple(find_name_dates(f"{stack.rasters[i].name} {band.info.name}"))
        for i, band in stack.bands
    }
    if len(dates - {()}) < min_date_count:
        return False
    nodata_mask = sample_windows(stack, 1).nodata_mask
    return nodata_mask is not None and bool(
        (nodata_mask.any(axis=0) & ~nodata_mask.all(axis=0)).any()
    )


def _count_possible_dates(sources: Sequence[RasterSource], opener: RasterCache) -> int:
    """Return an upper bound on the number of distinct dates in `sources`."""
    names = {
        band.info.date or f"{source.uri} {band.info.name}"
        for source in sources
        for band in opener(source).bands
    }
    return sum(bool(_YEAR.search(name)) for name in names)
