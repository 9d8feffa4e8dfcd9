"""Stack, align and cloud-mask imagery into one raster."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..bands import BandInfo, parse_band_indices
from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import get_name_key, normalize_name
from ..options.common import PrepareOptions
from ..parsing import split_list
from ..pipeline.quality_layers import list_quality_layers
from ..raster.align import compute_common_grid, crop_to_coverage
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Grid, Window
from ..raster.imagery import inspect_imagery, list_feature_bands
from ..raster.quality import QualityRaster
from ..raster.source import Raster, RasterSource
from ..raster.stack import BandStack, open_source
from ..raster.writer import write_blocks
from ..runtime.parallel import resolve_thread_count


@dataclass(frozen=True)
class PrepareResult:
    """The raster that was written, and the fraction of valid pixels that quality layers masked."""

    output_path: str
    bands: tuple[BandInfo, ...]
    masked_fraction: float


def prepare_imagery(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    quality_sources: Sequence[RasterSource] = (),
    grid_source: RasterSource | None = None,
    options: PrepareOptions | None = None,
    feedback: Feedback | None = None,
) -> PrepareResult:
    """Write the bands of `sources` as one raster, on their common grid or that of `grid_source`.

    Pixels become nodata where `quality_sources`, or cloud masks among `sources`, flag them.
    """
    options, feedback = options or PrepareOptions(), feedback or Feedback()
    output_path = os.fspath(output_path)
    thread_count = resolve_thread_count(options.thread_count)
    stack, quality_stacks = _open_stacks(
        sources, quality_sources, grid_source, options, thread_count
    )
    stack.log_summary(feedback)
    output_bands = _resolve_band_names(stack, options.band_names)
    dtype, nodata = _select_output_encoding(stack)
    loop = BlockLoop(stack, thread_count, len(output_bands) * dtype.itemsize)
    # Each block's counts of valid and of masked pixels, in the order in which threads finish.
    block_counts: list[tuple[int, int]] = []

    def mask_block(block: Block) -> np.ndarray:
        window, (values, nodata_mask) = block
        with np.errstate(over="ignore", invalid="ignore"):
            values = values.astype(dtype, copy=False)
        if nodata_mask is None:
            valid_mask = np.ones(values.shape[1:], bool)
        else:
            np.copyto(values, dtype.type(nodata), where=nodata_mask)
            valid_mask = ~nodata_mask.all(axis=0)
        flagged_mask = np.zeros_like(valid_mask)
        for quality_stack in quality_stacks:
            flagged_mask |= _read_quality_mask(quality_stack, window, options.buffer)
        np.copyto(values, dtype.type(nodata), where=flagged_mask)
        block_counts.append((int(valid_mask.sum()), int((valid_mask & flagged_mask).sum())))
        return values

    write_blocks(
        output_path,
        loop,
        mask_block,
        feedback,
        bands=output_bands,
        dtype=dtype,
        nodata=nodata,
        compress=options.compress,
    )
    valid_total, masked_total = map(sum, zip(*block_counts, strict=True))
    if masked_total == valid_total:
        cause = (
            "the quality layers flag them all" if masked_total else "the imagery is all nodata here"
        )
        raise ThematicaError(f"No pixel would be left, because {cause}.")
    masked_fraction = masked_total / valid_total
    if quality_stacks:
        feedback.log_info(f"The quality layers masked {masked_fraction:.1%} of the pixels.")
    return PrepareResult(output_path, tuple(output_bands), masked_fraction)


def _open_stacks(
    sources: Sequence[RasterSource],
    quality_sources: Sequence[RasterSource],
    grid_source: RasterSource | None,
    options: PrepareOptions,
    thread_count: int,
) -> tuple[BandStack, list[BandStack]]:
    """Return the bands to write and a stack for each quality layer, all on the output's grid."""
    full_stack = inspect_imagery(BandStack(sources), thread_count)
    grid = _select_output_grid(grid_source, full_stack.rasters)
    full_stack = full_stack.replace_masks(quality_masks=())
    layers = list_quality_layers(quality_sources, full_stack, options, thread_count)
    if options.bands:
        indices = parse_band_indices(options.bands, full_stack.band_infos)
    else:
        mask_bands = {(layer.source.uri, layer.band_number) for layer in layers}
        indices = [
            index
            for index in list_feature_bands(full_stack)
            if (sources[full_stack.bands[index][0]].uri, full_stack.bands[index][1].number)
            not in mask_bands
        ]
    if not indices:
        raise ThematicaError("INPUT has only quality bands, or bands flagged as bad.")

    # An aggregated pixel is flagged if any of its source pixels is.
    quality_resampling = "max" if options.resampling in ("average", "mode") else options.resampling
    quality_stacks = [
        BandStack(
            [source],
            grid,
            quality_resampling,
            partial(QualityRaster, band_number=number, coding=coding),
        )
        for source, number, coding in layers
    ]
    stack = full_stack.select_bands(indices).resample_to_grid(grid, options.resampling)
    return stack, quality_stacks


def _select_output_grid(grid_source: RasterSource | None, rasters: Sequence[Raster]) -> Grid:
    if grid_source is None:
        return compute_common_grid(rasters)
    grid = open_source(grid_source).grid
    if crop_to_coverage(grid, rasters) is None:
        raise ThematicaError(f"The grid of '{grid_source.name}' is off the imagery.")
    return grid


def _resolve_band_names(stack: BandStack, names_text: str | None) -> list[BandInfo]:
    if not names_text:
        return stack.band_infos
    names = [normalize_name(name) for name in split_list(names_text)]
    if len(names) == 1 < len(stack.bands):
        names = names[0].split()
    if len(names) != len(stack.bands):
        raise ThematicaError(f"NAMES has {len(names)} names for {len(stack.bands)} bands.")
    keys = [get_name_key(name) for name in names]
    for name, key in zip(names, keys, strict=True):
        if keys.count(key) > 1:
            raise ThematicaError(f"NAMES has '{name}' twice; each band needs its own name.")
    return [
        _rename_band(info, name, key)
        for name, key, info in zip(names, keys, stack.band_infos, strict=True)
    ]


def _rename_band(info: BandInfo, label: str, key: str) -> BandInfo:
    """Return `info` under a new name, which may add a role or a quality kind to it."""
    parsed_info = BandInfo.from_names(label, "")
    token = "" if info.recipe else parsed_info.token
    info = replace(info, label=label, name=key, token=token, stem="")
    return replace(
        info, role=info.role or parsed_info.role, quality=info.quality or parsed_info.quality
    )


def _select_output_encoding(stack: BandStack) -> tuple[np.dtype[Any], float]:
    """Return the dtype and nodata value. An integer dtype needs one nodata value for all bands."""
    bands = [band for _, band in stack.bands]
    nodata_values = {band.nodata for band in bands}
    if (
        stack.dtype.kind != "f"
        and len(nodata_values) == 1
        and (value := nodata_values.pop()) is not None
    ):
        return stack.dtype, value
    fits_float32 = all(band.fits_float32 for band in bands)
    return np.dtype(np.float32 if fits_float32 else np.float64), np.nan


def _read_quality_mask(quality_stack: BandStack, window: Window, buffer_pixels: int) -> np.ndarray:
    """Return a (height, width) mask of the pixels that the layer flags or does not cover."""
    values, nodata_mask = quality_stack.read_window(window, buffer_pixels)
    flagged_mask = (values != 0 if nodata_mask is None else (values != 0) & ~nodata_mask).any(
        axis=0
    )
    if buffer_pixels:
        from scipy.ndimage import maximum_filter

        flagged_mask = maximum_filter(flagged_mask, 2 * buffer_pixels + 1)
    interior = window.to_slices(window.pad(buffer_pixels))
    return (
        flagged_mask[interior]
        if nodata_mask is None
        else flagged_mask[interior] | nodata_mask.any(axis=0)[interior]
    )
