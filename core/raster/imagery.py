"""Opening rasters as imagery, in which fill and cloud are nodata and units have been checked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from .fill import detect_fill
from .grid import Window
from .masking import QualityMask
from .quality_codings import CODINGS, identify_fmask_coding
from .source import Pixels
from .stack import BandStack
from .window_sampling import sample_windows

# Snow and cloud can exceed a reflectance of 1.
MAX_REFLECTANCE = 2
_CORNER_LENGTH = 6


def inspect_imagery(
    stack: BandStack, thread_count: int, *, band_count: int | None = None
) -> BandStack:
    """Return the stack with its fill and its quality bands' flags as nodata.

    A name or metadata may predate a conversion of the values, so descriptions that a sample
    of the pixels contradicts are corrected. Quality bands stay in the stack, and each masks the
    others once a selection leaves it out.

    Args:
        stack: The rasters, by nearest neighbour.
        thread_count: The number of threads that read the sample.
        band_count: Only this many leading bands are imagery. The default is all.
    """
    if all(raster.source.is_product for raster in stack.rasters):
        # Their metadata declares all of this, and a sample would decode a fifth of the tiles.
        return stack
    count = len(stack.bands) if band_count is None else band_count
    values, nodata_mask = sample_windows(stack, thread_count)
    nodata_mask = np.zeros(values.shape, bool) if nodata_mask is None else nodata_mask
    sample = Pixels(values[:count], nodata_mask[:count])

    infos = stack.band_infos
    for index, info in enumerate(infos[:count]):
        if info.quality and not _is_quality_band(info, values[index][~nodata_mask[index]]):
            infos[index] = replace(info, quality="")
    stack = stack.replace_infos(infos)

    ignored_indices = [
        index
        for index, (raster_index, band) in enumerate(stack.bands[:count])
        if band.number in stack.rasters[raster_index].source.keep_nodata
    ]
    indices = np.delete(np.arange(count), ignored_indices).tolist()
    if ignored_indices:
        sample = Pixels(values[indices], nodata_mask[indices])
    rules = []
    if indices:
        rules = detect_fill(
            [stack.bands[index] for index in indices],
            sample,
            _read_corners(stack.select_bands(indices)),
        )
    if rules:
        stack = stack.replace_masks(fill_rules=rules)
        values, nodata_mask = sample_windows(stack, thread_count)
        nodata_mask = np.zeros(values.shape, bool) if nodata_mask is None else nodata_mask

    stack = stack.replace_infos(_verify_units(infos, values, nodata_mask))
    is_measurement = [not info.quality for info in infos]
    masks = []
    for index, info in enumerate(infos[:count]):
        kind = info.quality
        if kind == "fmask":
            imagery_mask = ~nodata_mask[is_measurement].any(axis=0)
            kind = identify_fmask_coding(values[index], imagery_mask)
        if info.quality in CODINGS:
            masks.append(QualityMask(*stack.bands[index], CODINGS.get(kind)))
    return stack.replace_masks(quality_masks=masks) if masks else stack


def list_feature_bands(stack: BandStack) -> list[int]:
    """Return the indices of the bands that are neither quality bands nor flagged as bad."""
    indices = [
        index
        for index, (_, band) in enumerate(stack.bands)
        if not (band.info.quality or band.is_flagged_bad)
    ]
    if not indices and all(band.is_flagged_bad for _, band in stack.bands):
        raise ThematicaError("Every band of INPUT is flagged as bad in its header (bbl).")
    if not indices:
        labels = format_list(f"'{info.label}'" for info in stack.band_infos)
        raise ThematicaError(
            f"INPUT has only quality bands, or bands flagged as bad ({labels}); add the imagery."
        )
    return indices


def _is_quality_band(info: BandInfo, values: np.ndarray) -> bool:
    """Return False if the band's valid values are not those of its kind of quality band."""
    # Of Fmask's three codings, that of HLS admits the most values.
    coding = CODINGS.get("hls" if info.quality == "fmask" else info.quality)
    if coding is None or not len(values) or info.quality == "cloud_probability":
        return True
    return bool(coding.classify_codes(values, None)[1].mean() < 0.5)


def _read_corners(stack: BandStack) -> np.ndarray:
    """Return (bands, 8, n) values: the first pixels along both edges at each corner."""
    width, height = stack.grid.width, stack.grid.height
    size = min(_CORNER_LENGTH, width, height)
    edges = []
    for row, edge_row in ((0, 0), (height - size, -1)):
        for column, edge_column in ((0, 0), (width - size, -1)):
            values, nodata_mask = stack.read_window(Window(column, row, size, size))
            if nodata_mask is not None:
                # An ordinary value, since what nodata holds is undefined.
                values = np.where(nodata_mask, values.dtype.type(1), values)
            edges += [values[:, edge_row], values[:, :, edge_column]]
    return np.stack(edges, axis=1)


def _verify_units(
    infos: Sequence[BandInfo], values: np.ndarray, nodata_mask: np.ndarray
) -> list[BandInfo]:
    """Return the descriptions, without the calibrations that their (bands, n) values refute."""
    infos = list(infos)
    groups, refuted = defaultdict(list), set()
    for index, info in enumerate(infos):
        if not info.units or (info.units != "counts" and (info.scale, info.offset) == (1, 0)):
            continue
        if not len(band_values := values[index][~nodata_mask[index]]):
            continue
        low, high = np.percentile(band_values[:: 1 + len(band_values) // 5000], (10, 98))
        if info.units == "kelvin":
            infos[index] = info if high > 1000 else info.clear_units()
        elif high <= MAX_REFLECTANCE and (info.scale < 0.5 or info.units == "counts"):
            # Dividing Sentinel-2's counts by 10,000 leaves their offset in.
            keeps_offset = info.sensor == "sentinel2" and info.offset
            infos[index] = replace(info.clear_units(), units="" if keeps_offset else "reflectance")
        else:
            key = info.units, info.sensor, info.scale, info.offset
            groups[key].append(index)
            if info.units == "counts":
                # Zero reflectance is a count of 5,000 on Landsat 8, and earlier sensors have bytes.
                is_refuted = low < 4000 if info.sensor == "oli" else high > 255
            else:
                is_refuted = info.offset < 0 and low * info.scale + info.offset < info.offset / 2
            if is_refuted:
                refuted.add(key)
    # A bright band looks plausible with or without the offset, so it follows the dark ones.
    for key in refuted:
        for index in groups[key]:
            infos[index] = infos[index].clear_units()
    return infos
