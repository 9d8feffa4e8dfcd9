"""Compute spectral indices."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..bands import BandInfo
from ..errors import format_list
from ..features.base import write_transformed_raster
from ..features.index_bands import list_band_candidates, resolve_role_bands
from ..features.index_transform import IndexTransform
from ..features.index_units import resolve_index_units
from ..features.indices import INDICES
from ..feedback import Feedback
from ..options.features import IndexOptions, parse_choices
from ..pipeline.series_detection import find_series
from ..raster.band_sampling import sample_bands_by_window
from ..raster.grid import Grid
from ..raster.imagery import inspect_imagery
from ..raster.pixel_size import measure_pixel_size
from ..raster.raster_cache import RasterCache
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..runtime.parallel import resolve_thread_count
from ..series.arguments import SeriesSources


@dataclass(frozen=True)
class IndicesResult:
    """The raster that `compute_indices` wrote, and the description of each of its bands."""

    output_path: str
    bands: tuple[BandInfo, ...]


def compute_indices(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    options: IndexOptions | None = None,
    feedback: Feedback | None = None,
) -> IndicesResult:
    """Write a float32 raster with one band for each index in `options.indices`.

    An index is nodata where a band that it reads is nodata, or where its value is not finite.
    Imagery of several dates gives the indices of each date in turn.
    """
    options, feedback = options or IndexOptions(), feedback or Feedback()
    output_path = os.fspath(output_path)
    thread_count = resolve_thread_count(options.thread_count)
    names = parse_choices(options.indices, INDICES, "INDICES")
    roles = list(dict.fromkeys(role for name in names for role in INDICES[name].roles))
    selections = {role: getattr(options, role) for role in roles}

    def build_transform(
        infos: Sequence[BandInfo], samples: Sequence[np.ndarray], grid: Grid
    ) -> IndexTransform:
        bands = dict(zip(roles, infos, strict=True))
        labels = (f"{role.upper()} ('{band.label}')" for role, band in bands.items())
        feedback.log_info(f"Using {format_list(labels)}.")
        units = resolve_index_units(
            names,
            bands,
            samples,
            feedback,
            scale=options.scale,
            offset=options.offset,
            sensor=options.sensor,
            pixel_size=measure_pixel_size(grid),
        )
        return IndexTransform(names, roles, units)

    opener, sources = RasterCache(), SeriesSources.from_sources(sources)
    if catalog := find_series(sources, opener, 2, feedback):
        # Imported here, so that undated jobs start sooner.
        from ..series.indices import select_role_bands, write_index_series

        if catalog := select_role_bands(catalog, selections, options.sensor, sources.is_explicit):
            bands = write_index_series(
                output_path, catalog, build_transform, thread_count, feedback
            )
            return IndicesResult(output_path, tuple(bands))

    full_stack = inspect_imagery(BandStack(sources, opener=opener), thread_count)
    full_stack.log_summary(feedback)
    stack = full_stack.select_bands(
        resolve_role_bands(selections, list_band_candidates(full_stack), options.sensor)
    )
    transform = build_transform(
        stack.band_infos, sample_bands_by_window(stack, thread_count), stack.grid
    )
    write_transformed_raster(
        output_path, stack, transform, thread_count=thread_count, feedback=feedback
    )
    return IndicesResult(output_path, tuple(transform.output_bands))
