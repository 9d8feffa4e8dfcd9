"""How each band is stored: its type, its scaling and which of its values are nodata."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from osgeo import gdal, gdal_array

from ..bands import BandInfo
from ..errors import ThematicaError
from ..products import is_quantized_embedding
from .transparency import has_shared_nodata

# Float rasters often mark nodata with the type's extreme value and no nodata tag.
_MAX_VALID_MAGNITUDE = 1e30
_ZERO = re.compile(r"0(\.0*)?(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Band:
    """How one band is stored. Its value is the stored value × `scale` + `offset`.

    `number` is the 1-based stored band. `channel` indexes red, green and blue if it is paletted.
    `nodata` is a stored value, and `nodata_ranges` are [band number, low, high] in scaled values.
    If it `is_embedding`, a stored v stands for sign(v) × (v / 127.5)², to which the scale applies.
    """

    number: int
    info: BandInfo
    stored_dtype: np.dtype[Any]
    scale: float
    offset: float
    nodata: float | None
    nodata_ranges: list[list[float]]
    has_band_mask: bool
    is_flagged_bad: bool
    channel: int = 0
    is_embedding: bool = False

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.is_scaled:
            return np.dtype(np.float64)
        return np.dtype(np.float32) if self.is_embedding else self.stored_dtype

    @property
    def fits_float32(self) -> bool:
        """Whether float32 keeps all the distinct scaled values apart."""
        is_offset_small = abs(self.offset) <= 1e5 * abs(self.scale)
        return np.can_cast(self.stored_dtype, np.float32) and is_offset_small

    def apply_scale(self, values: np.ndarray) -> None:
        """Convert stored `values` to scaled values, in place."""
        if self.is_scaled:
            with np.errstate(over="ignore", invalid="ignore"):
                values *= self.scale
                values += self.offset

    def decode_values(self, values: np.ndarray) -> list[np.ndarray]:
        """Scale stored `values` in place, and return a mask for each kind of nodata value."""
        masks = []
        if self.nodata is not None:
            masks.append(values == self.nodata)
        if self.stored_dtype.kind == "f" and not (
            values.min() > -_MAX_VALID_MAGNITUDE and values.max() < _MAX_VALID_MAGNITUDE
        ):
            masks.append(~(np.abs(values) < _MAX_VALID_MAGNITUDE))
        if self.is_embedding:
            if self.stored_dtype == np.uint8:
                # Before 3.7, GDAL reads signed bytes as unsigned.
                values[values > 127] -= 256
            masks.append(values == -128)
            values *= np.abs(values) / 127.5**2
        self.apply_scale(values)
        for _, low, high in self.nodata_ranges:
            # The user typed a decimal, which a stored or scaled float only approximates.
            tolerance = 1e-7 if self.stored_dtype == np.float32 else 1e-12 if self.is_scaled else 0
            low, high = (
                low - tolerance * min(abs(low), 1e38),
                high + tolerance * min(abs(high), 1e38),
            )
            float_values = values.astype(np.float64, copy=False)
            masks.append((float_values >= low) & (float_values <= high))
        return masks

    def clear_nodata(self) -> Band:
        """Return the band without nodata values, for a raster that tests whole pixels instead."""
        return replace(self, nodata=None, nodata_ranges=[])


def read_stored_bands(
    dataset: gdal.Dataset,
    infos_by_number: dict[int, BandInfo],
    *,
    raster_name: str,
    nodata_ranges: list[list[float]],
    keep_nodata: list[int],
) -> list[Band]:
    """Describe the bands with these 1-based numbers. The keywords are as in `RasterSource`."""
    flags = dataset.GetMetadata("ENVI").get("bbl", "").strip("{} ").split(",")
    flags_by_number, bands = dict(enumerate(flags, start=1)), []
    is_embedding = is_quantized_embedding(dataset)
    for number, info in infos_by_number.items():
        band = dataset.GetRasterBand(number)
        if gdal.DataTypeIsComplex(band.DataType):
            raise ThematicaError(
                f"'{raster_name}' holds complex numbers; convert them to amplitude first."
            )
        stored_dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType))
        if stored_dtype.kind == "f":
            stored_dtype = np.promote_types(stored_dtype, np.float32)
        nodata = info.fill if band.GetNoDataValue() is None else band.GetNoDataValue()
        flag = band.GetMetadata().get("bbl", flags_by_number.get(number, ""))
        bands.append(
            Band(
                number,
                info,
                stored_dtype,
                band.GetScale() or 1.0,
                band.GetOffset() or 0.0,
                None if number in keep_nodata else _convert_nodata(nodata, stored_dtype),
                [entry for entry in nodata_ranges if entry[0] == number],
                has_band_mask=band.GetMaskFlags() == 0,
                is_flagged_bad=bool(_ZERO.fullmatch(flag.strip())),
                is_embedding=is_embedding,
            )
        )
    return bands


def get_shared_nodata(dataset: gdal.Dataset, bands: Sequence[Band]) -> int | None:
    """Return 0 or 255 if that value is nodata only where every channel of a picture has it."""
    if len(bands) not in (3, 4):
        return None
    nodata_values: set[float] = set()
    for band in bands:
        # Product bands and Thematica's own outputs have separate nodata in each band.
        metadata = dataset.GetRasterBand(band.number).GetMetadata()
        is_stack = band.info.token or any(key.startswith("THEMATICA_") for key in metadata)
        band_values = {bound for _, *bounds in band.nodata_ranges for bound in bounds}
        band_values |= set() if band.nodata is None else {band.nodata}
        if is_stack or band.dtype != np.uint8 or not band_values:
            return None
        nodata_values |= band_values
    if nodata_values not in ({0}, {255}):
        return None
    nodata = int(nodata_values.pop())
    return nodata if has_shared_nodata(dataset, [band.number for band in bands], nodata) else None


def _convert_nodata(nodata: float | None, dtype: np.dtype[Any]) -> float | None:
    """Return `nodata` as `dtype` holds it, or None if it needs no separate test."""
    if nodata is None or not abs(nodata) < _MAX_VALID_MAGNITUDE:
        return None
    if dtype.kind == "f":
        return float(dtype.type(nodata))
    is_representable = nodata % 1 == 0 and np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max
    return int(nodata) if is_representable else None
