"""The quality layers that prepareimagery masks with: which band of each, and in which coding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ThematicaError
from ..options.common import PrepareOptions
from ..raster.align import crop_to_coverage
from ..raster.quality_codings import (
    CODINGS,
    QualityCoding,
    format_fmask_error,
    identify_fmask_coding,
    parse_quality_rule,
)
from ..raster.source import Band, Raster, RasterSource
from ..raster.stack import BandStack
from ..raster.window_sampling import sample_windows
from ..sensors import identify_quality_kind


class QualityLayer(NamedTuple):
    """A band of `source`, numbered from 1, and the coding that says which values to mask."""

    source: RasterSource
    band_number: int
    coding: QualityCoding


def list_quality_layers(
    sources: Sequence[RasterSource], imagery: BandStack, options: PrepareOptions, thread_count: int
) -> list[QualityLayer]:
    """Return the layers in `sources` (QUALITY), then the other cloud masks among `imagery`."""
    values, bits = parse_quality_rule(
        options.quality_preset,
        options.quality_values,
        options.quality_bits,
        has_layers=bool(sources),
    )
    layers = []
    for source in sources:
        if source.is_product:
            raise ThematicaError("QUALITY takes masks, not products, which are masked as INPUT.")
        raster = Raster(source)
        if crop_to_coverage(imagery.grid, [raster]) is None:
            raise ThematicaError(f"The quality layer '{raster.name}' is off the imagery.")
        band = _select_band(raster, options.quality_band)
        kind = options.quality_preset
        if kind == "auto" and not (values or bits):
            kind = _detect_kind(raster, band, imagery, thread_count)
        elif kind == "fmask" and "pyfmask" in (
            band.info.quality,
            _detect_fmask_kind(raster, band, imagery, thread_count),
        ):
            raise ThematicaError(
                f"'{raster.name}' has the name or the codes of python-fmask's output, which are "
                "not Fmask's; set QUALITY_PRESET=pyfmask, or list the codes in QUALITY_VALUES."
            )
        coding = CODINGS.get(kind, QualityCoding()).extend_flags(values, bits)
        layers.append(QualityLayer(source, band.number, coding))

    listed_bands = {(layer.source.uri, layer.band_number) for layer in layers}
    for raster_index, band in imagery.bands:
        raster = imagery.rasters[raster_index]
        if band.info.quality in CODINGS and (raster.source.uri, band.number) not in listed_bands:
            coding = CODINGS[_detect_kind(raster, band, imagery, thread_count)]
            layers.append(QualityLayer(raster.source, band.number, coding))
    return layers


def _select_band(raster: Raster, position: int | None) -> Band:
    """Return the band at the 1-based `position`, or else the only cloud mask."""
    if len(raster.bands) == 1:
        return raster.bands[0]
    masks = [band for band in raster.bands if band.info.quality in CODINGS]
    if position is None and len(masks) == 1:
        return masks[0]
    if position is None or position > len(raster.bands):
        raise ThematicaError(
            f"The quality layer '{raster.name}' has {len(raster.bands)} bands; set QUALITY_BAND "
            "to the one that holds the quality values."
        )
    return raster.bands[position - 1]


def _detect_kind(raster: Raster, band: Band, imagery: BandStack, thread_count: int) -> str:
    """Return the key of `CODINGS` for a band, from its names and, for Fmask, its values."""
    names = (band.info.label, raster.source.stem, raster.name)
    kinds = (band.info.quality, *(identify_quality_kind(name.casefold()) for name in names))
    kind = next((kind for kind in kinds if kind in CODINGS), "")
    if not kind:
        raise ThematicaError(
            f"The name of '{raster.name}' does not tell what kind of quality layer it is; set "
            "QUALITY_PRESET, QUALITY_VALUES or QUALITY_BITS."
        )
    if kind != "fmask":
        return kind
    if kind := _detect_fmask_kind(raster, band, imagery, thread_count):
        return kind
    raise ThematicaError(format_fmask_error(raster.name))


def _detect_fmask_kind(raster: Raster, band: Band, imagery: BandStack, thread_count: int) -> str:
    """Return the key of `CODINGS` that an Fmask band's values show, or "" if they show none."""
    quality = BandStack([raster.source], imagery.grid).select_bands([raster.bands.index(band)])
    first_index = next(
        (index for index, info in enumerate(imagery.band_infos) if not info.quality), 0
    )
    codes, nodata_mask = sample_windows(quality, thread_count).values[0], None
    first_band = sample_windows(imagery.select_bands([first_index]), thread_count)
    if first_band.values.shape[1] == len(codes) and first_band.nodata_mask is not None:
        nodata_mask = first_band.nodata_mask[0]
    imagery_mask = np.ones(len(codes), bool) if nodata_mask is None else ~nodata_mask
    return identify_fmask_coding(codes, imagery_mask)
