"""Opening a catalog's scenes as a series: on one grid, in the same units, with their masks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..band_matching import compute_conversion
from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..raster.grid import Grid, Window
from ..raster.imagery import inspect_imagery
from ..raster.quality_codings import CODINGS, QualityCoding
from ..raster.source import Raster
from ..raster.stack import BandStack
from ..raster.window_sampling import list_valid_values, sample_windows
from .catalog import Catalog
from .dating import Layer
from .footprints import compute_union_grid, find_covered_window
from .masks import parse_typed_coding, reconcile_fmask_codings
from .scenes import Scene
from .source import SceneMask, SceneStack, Series
from .variables import attach_date

# No change of season or weather multiplies the high values of a band by this.
_MAX_MAGNITUDE_RATIO = 500
# The tiles that are sampled at once must fit in GDAL's cache.
_MAX_INSPECTION_THREADS = 4


class _InspectedScenes(NamedTuple):
    """Scenes in the same rasters, with the coding of each mask and a high value of each band."""

    scenes: list[Scene]
    window: Window
    stack: BandStack
    codings: list[QualityCoding | None]
    magnitudes: list[float]


def open_series(
    catalog: Catalog, thread_count: int, feedback: Feedback, *, grid: Grid | None = None
) -> Series:
    """Return the series on `grid`, or else on the first raster's pixels over all the scenes.

    A variable has the units of its first scene, to which those of the others are converted.
    """
    if len(catalog.bands) > limits.MAX_SERIES_BANDS:
        raise ThematicaError(
            f"INPUT has {len(catalog.bands):,} bands over all its dates; the limit is "
            f"{limits.MAX_SERIES_BANDS:,}."
        )
    groups: dict[tuple[Any, ...], list[Scene]] = {}
    for scene in catalog.scenes:
        rasters = dict.fromkeys(layer.raster for layer in scene.layers.values())
        groups.setdefault((bool(scene.date), *rasters), []).append(scene)
    series_grid = grid or _select_grid(catalog, list(groups))
    windows = [find_covered_window(series_grid, key[1:], series_grid.window) for key in groups]
    if not any(windows):
        raise ThematicaError("GRID is off the imagery.")
    tasks = [pair for pair in zip(groups.values(), windows, strict=True) if pair[1]]
    inspected: list[_InspectedScenes] = []
    # A thread's files close when it ends, so each batch finds the budget of open files unused.
    for start in range(0, len(tasks), batch_size := min(thread_count, _MAX_INSPECTION_THREADS)):
        with ThreadPoolExecutor(batch_size) as executor:
            batch = zip(*tasks[start : start + batch_size], strict=True)
            inspected += executor.map(partial(_inspect_scenes, catalog, series_grid), *batch)
        feedback.set_progress(0)
    variables = _select_units(catalog, inspected)
    masks = [mask for entry in inspected for scene in entry.scenes for mask in scene.masks]
    codings = iter(
        reconcile_fmask_codings(masks, [c for entry in inspected for c in entry.codings])
    )
    key_order = {key: index for index, key in enumerate(catalog.variables)}
    bands = sorted(catalog.bands, key=lambda band: (key_order[band[0]], band[1]))
    rows = {band: row for row, band in enumerate(bands)}

    scene_stacks = []
    for scenes, window, stack, _, _ in inspected:
        keys = [(key, scene.date) for scene in scenes for key in scene.layers]
        pairs = zip(keys, stack.band_infos, strict=True)
        stack = stack.rescale_bands(
            [compute_conversion(variables[key], info) for (key, _), info in pairs]
        )
        scene_masks, start = [], 0
        for scene in scenes:
            indices = list(range(start, start := start + len(scene.layers)))
            for mask in scene.masks:
                mask_window = find_covered_window(series_grid, [mask.raster], window)
                if mask_window is None:
                    raise ThematicaError(
                        f"The quality layer '{mask.raster.name}' is off its scene, "
                        f"'{scene.first_layer.raster.name}'."
                    )
                mask_stack = _stack_layers(catalog, [mask], series_grid.crop_to_window(mask_window))
                scene_masks.append(SceneMask(mask_stack, mask_window, next(codings), indices))
        scene_stacks.append(SceneStack(stack, window, [rows[key] for key in keys], scene_masks))
    _log_summary(catalog, series_grid, scene_stacks, feedback)
    dtype = np.result_type(np.float32, *{entry.stack.dtype for entry in scene_stacks})
    infos = [attach_date(variables[key], date) for key, date in bands]
    return Series(series_grid, infos, scene_stacks, dtype)


def _select_grid(catalog: Catalog, groups: Sequence[tuple[Any, ...]]) -> Grid:
    """Return the grid that spans the dated scenes, within the extent of any static rasters."""
    dated_groups = [rasters for is_dated, *rasters in groups if is_dated]
    static_rasters = [raster for is_dated, *rasters in groups if not is_dated for raster in rasters]
    scenes = [[*rasters, *static_rasters] for rasters in dated_groups or [[]]]
    return compute_union_grid(catalog.first_raster.grid, scenes)


def _stack_layers(catalog: Catalog, layers: Sequence[Layer], grid: Grid) -> BandStack:
    offsets: dict[Raster, int] = {}
    for layer in layers:
        offsets.setdefault(layer.raster, sum(len(raster.bands) for raster in offsets))
    stack = BandStack([raster.source for raster in offsets], grid, opener=catalog.opener)
    stack = stack.select_bands([offsets[layer.raster] + layer.band_index for layer in layers])
    return stack.replace_infos([layer.band.info for layer in layers])


def _inspect_scenes(
    catalog: Catalog, grid: Grid, scenes: list[Scene], window: Window
) -> _InspectedScenes:
    """Find the scenes' untagged fill and their masks' codings, and verify their units."""
    layers = [layer for scene in scenes for layer in scene.layers.values()]
    masks = [mask for scene in scenes for mask in scene.masks]
    # Only Fmask's coding depends on its values.
    fmasks = [mask for mask in masks if mask.band.info.quality == "fmask"]
    stack = _stack_layers(catalog, [*layers, *fmasks], grid.crop_to_window(window))
    stack = inspect_imagery(stack, 1)
    fmask_codings = {
        (stack.rasters[index], band.number): coding for index, band, coding in stack.quality_masks
    }
    codings = [
        parse_typed_coding(catalog.options)
        if mask.band.info.quality == "auxiliary"
        else fmask_codings.get((mask.raster, mask.band.number), CODINGS[mask.band.info.quality])
        for mask in masks
    ]
    stack = stack.replace_masks(quality_masks=()) if fmasks else stack
    samples = list_valid_values(sample_windows(stack, 1))[: len(layers)]
    magnitudes = [
        float(np.percentile(np.abs(sample[:: 1 + len(sample) // 1000].astype(float)), 90))
        if len(sample)
        else 0.0
        for sample in samples
    ]
    # The samples of all the scenes would not fit in memory.
    stack.pixel_sample = None
    return _InspectedScenes(
        scenes, window, stack.select_bands(range(len(layers))), codings, magnitudes
    )


def _select_units(catalog: Catalog, inspected: Sequence[_InspectedScenes]) -> dict[str, BandInfo]:
    """Return the variables with their first scene's units. Refuse scenes in unrelated units."""
    variables = dict(catalog.variables)
    observations: dict[str, list[tuple[float, str]]] = {}
    for scenes, _, stack, _, magnitudes in inspected:
        layers = [pair for scene in scenes for pair in scene.layers.items()]
        for (key, layer), info, magnitude in zip(layers, stack.band_infos, magnitudes, strict=True):
            if key not in observations:
                variables[key] = replace(
                    variables[key], units=info.units, scale=info.scale, offset=info.offset
                )
            scale, offset = compute_conversion(variables[key], info) or (1, 0)
            observations.setdefault(key, [])
            if magnitude:
                observations[key].append((abs(magnitude * scale + offset), layer.raster.name))
    for key, entries in observations.items():
        for (low, low_name), (high, high_name) in pairwise(sorted(entries)):
            if high > _MAX_MAGNITUDE_RATIO * low and high > _MAX_MAGNITUDE_RATIO:
                raise ThematicaError(
                    f"The scenes seem to differ in their units: '{variables[key].label}' reaches "
                    f"{low:.4g} in '{low_name}' but {high:.4g} in '{high_name}'; convert one."
                )
    return variables


def _log_summary(
    catalog: Catalog, grid: Grid, scene_stacks: Sequence[SceneStack], feedback: Feedback
) -> None:
    dates = catalog.dates
    labels = format_list((info.label for info in catalog.variables.values()), 24)
    feedback.log_info(f"Bands: {labels}.")
    if dates:
        feedback.log_info(f"Dates: {len(dates)}, from {dates[0]} to {dates[-1]}.")
    feedback.log_info(f"Grid: {grid.format_summary()}.")
    observations = Counter((key, scene.date) for scene in catalog.scenes for key in scene.layers)
    if merged_dates := sorted({date for (_, date), count in observations.items() if count > 1}):
        feedback.log_info(f"Scenes of the same day were merged on {format_list(merged_dates)}.")
    for key, info in catalog.variables.items():
        missing_dates = [date for date in dates if (key, date) not in observations]
        if missing_dates and (key, "") not in observations:
            feedback.log_warning(f"'{info.label}' has no band on {format_list(missing_dates, 6)}.")
    if names := Counter(
        mask.coding.name or "custom" for entry in scene_stacks for mask in entry.masks
    ):
        counts = format_list(f"{count} {name}" for name, count in names.items())
        feedback.log_info(
            f"Each scene's cloud, shadow and fill are gaps, from its mask ({counts})."
        )
    if values := sorted({rule.value for entry in scene_stacks for rule in entry.stack.fill_rules}):
        feedback.log_info(f"Untagged fill is nodata: {format_list(values)}.")
