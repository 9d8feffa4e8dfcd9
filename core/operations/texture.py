"""Measure texture in a moving window."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from .. import limits
from ..bands import BandInfo, parse_band_indices
from ..errors import ThematicaError, format_list
from ..features.base import write_transformed_raster
from ..features.gray_levels import check_quantization_range, resolve_gray_levels
from ..features.texture import TextureTransform
from ..feedback import Feedback
from ..kernels import select_backend
from ..kernels.focal import STATISTICS
from ..kernels.glcm import MEASURES
from ..options.features import TextureOptions, parse_choices
from ..outliers import remove_outliers
from ..raster.band_sampling import sample_bands_by_window
from ..raster.drivers import get_raster_driver
from ..raster.imagery import inspect_imagery, list_feature_bands
from ..raster.pixel_size import measure_pixel_size
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..runtime.parallel import resolve_thread_count


@dataclass(frozen=True)
class TextureResult:
    """The raster that `compute_texture` wrote, and the description of each of its bands."""

    output_path: str
    bands: tuple[BandInfo, ...]


def compute_texture(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    like: RasterSource | None = None,
    options: TextureOptions | None = None,
    feedback: Feedback | None = None,
) -> TextureResult:
    """Write a raster with one band for each pair of an input band and a measure.

    `like` is an earlier output, whose gray levels are reused so that one model suits both. A
    pixel that is nodata in an input band is nodata in that band's measures.
    """
    options, feedback = options or TextureOptions(), feedback or Feedback()
    output_path = os.fspath(output_path)
    thread_count = resolve_thread_count(options.thread_count)
    window_size = options.window_size
    names = parse_choices(options.measures, (*MEASURES, *STATISTICS), "MEASURES")
    if window_size % 2 == 0:
        raise ThematicaError(
            f"WINDOW must be odd, to have a centre; try {window_size - 1} or {window_size + 1}."
        )
    if options.distance >= window_size:
        raise ThematicaError(f"DISTANCE must be less than WINDOW, which is {window_size}.")
    stack, titles = _open_texture_bands(sources, options, thread_count, feedback)
    if len(titles) * len(names) > limits.MAX_BANDS:
        raise ThematicaError(
            f"{len(names)} measures of {len(titles)} bands are past the limit of "
            f"{limits.MAX_BANDS:,} bands; choose fewer BANDS or MEASURES."
        )
    get_raster_driver(output_path, len(titles) * len(names) > 1)

    samples = [remove_outliers(sample) for sample in sample_bands_by_window(stack, thread_count)]
    if not any(map(len, samples)):
        raise ThematicaError("The chosen bands of INPUT are nodata everywhere.")
    quantizers, backend = [], None
    if any(name in MEASURES for name in names):
        quantizers = resolve_gray_levels(
            stack,
            titles,
            thread_count,
            feedback.slice_progress(0, 0.1),
            level_count=options.level_count,
            value_range=options.value_range,
            like=like,
        )
        check_quantization_range(quantizers, samples, titles)
        ranges = (f"{title}: {levels}" for title, levels in zip(titles, quantizers, strict=True))
        feedback.log_info(f"{format_list(ranges, 24)}.")
        work = stack.grid.window.size * len(titles) * (4 if options.direction == "all" else 1)
        backend = select_backend("glcm", work)

    transform = TextureTransform(
        titles,
        samples,
        measures=names,
        window_size=window_size,
        quantizers=quantizers,
        direction=options.direction,
        distance=options.distance,
        pixel_size=measure_pixel_size(stack.grid),
        backend=backend,
    )
    write_transformed_raster(
        output_path,
        stack,
        transform,
        thread_count=thread_count,
        feedback=feedback.slice_progress(0.1, 1),
    )
    return TextureResult(output_path, tuple(transform.output_bands))


def _open_texture_bands(
    sources: Sequence[RasterSource], options: TextureOptions, thread_count: int, feedback: Feedback
) -> tuple[BandStack, list[str]]:
    """Return the bands to measure, and titles for them that do not depend on the scene."""
    full_stack = inspect_imagery(BandStack(sources), thread_count)
    full_stack.log_summary(feedback)
    infos = full_stack.band_infos
    band_indices = (
        parse_band_indices(options.bands, infos)
        if options.bands
        else list_feature_bands(full_stack)
    )
    names = [info.token.upper() or (info.label if info.name else "") for info in infos]
    titles = [
        names[index] if names[index] and names.count(names[index]) == 1 else f"band {index + 1}"
        for index in band_indices
    ]
    return full_stack.select_bands(band_indices), titles
