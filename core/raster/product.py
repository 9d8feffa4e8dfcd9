"""A satellite product read as one raster of calibrated, cloud-masked bands, without a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..products.catalog import open_product
from ..products.description import CloudMask, Product, ProductBand
from ..products.options import ProductOptions
from ..products.selection import list_counterparts, select_bands
from .align import AlignedRaster
from .grid import Grid, PixelTransformer, Window
from .product_members import MemberRaster, open_cloud_mask
from .source import Band, Raster, RasterSource

# A finer grid only repeats pixels, and usually comes from a RESOLUTION typed in degrees.
_MAX_UPSAMPLING = 10


class _MemberBand(NamedTuple):
    """A band of one of the product's files, and that file on the product's grid."""

    reader: AlignedRaster
    band: Band


class ProductRaster(Raster):
    """The bands that `source.options` select, as float32 on one north-up grid.

    Fill, saturated and flagged pixels are nodata, so it has no quality band.
    """

    def __init__(self, source: RasterSource) -> None:
        self.source, self.product = source, open_product(source.uri)
        self.name = source.name or self.product.name
        self.alpha_band_number, self.has_palette, self.palette = None, False, None
        options = ProductOptions.from_open_options(source.options)
        bands = [
            replace(band, file=file) if file and file.path else band
            for band in select_bands(self.product, options.bands)
            for file in [band.coarser_files.get(options.resolution or 0)]
        ]
        masks = self.product.masks if options.mask_clouds else []
        _require_files(self.product, bands, masks)

        members = {
            path: MemberRaster(RasterSource(path))
            for path in dict.fromkeys(band.file.path for band in bands)
        }
        finest = min(members.values(), key=lambda member: abs(member.grid.transform[1]))
        self.grid, self.decoder = _build_grid(finest.grid, options.resolution), finest.decoder
        readers = {path: self._align_member(member, "average") for path, member in members.items()}
        self._bands = [
            _MemberBand(readers[band.file.path], members[band.file.path].calibrate_band(band))
            for band in bands
        ]
        # A coarser pixel is flagged if any pixel in it is.
        self._masks = [
            self._align_member(open_cloud_mask(mask, finest.grid), "max")
            for mask in masks
            if mask.file.path
        ]
        self._missing_masks = [mask.file.name for mask in masks if not mask.file.path]
        infos = [replace(band.info, date=self.product.date) for band in bands]
        self.bands = [
            Band(number, info, np.dtype(np.float32), 1.0, 0.0, None, [], False, False)
            for number, info in enumerate(infos, start=1)
        ]

    def open_dataset(self) -> gdal.Dataset:
        """Return an empty dataset with as many bands, since no one file stands for the product."""
        return gdal.GetDriverByName("MEM").Create("", 1, 1, len(self.bands))

    def enable_halo_caching(self) -> None:
        for reader in (*self._masks, *(reader for reader, _ in self._bands)):
            reader.raster.enable_halo_caching()

    def log_summary(self, feedback: Feedback) -> None:
        masks = format_list(dict.fromkeys(f"'{reader.raster.name}'" for reader in self._masks))
        facts = (self.product.kind, self.product.date, masks and f"masked by {masks}")
        feedback.log_info(f"Product '{self.name}': {', '.join(filter(None, facts))}.")
        if self._missing_masks:
            feedback.log_warning(
                f"'{self.name}' lacks {format_list(self._missing_masks)}, so cloud may be unmasked."
            )

    def read_window(
        self, window: Window, bands: Sequence[Band], out: np.ndarray
    ) -> np.ndarray | None:
        nodata_mask = np.empty(out.shape, bool)
        nodata_mask[:] = is_flagged = self._read_flags(window)
        if is_flagged.all():
            out[:] = 0
            return nodata_mask
        start = 0
        entries = (self._bands[band.number - 1] for band in bands)
        for reader, group in groupby(entries, key=lambda entry: entry.reader):
            member_bands = [entry.band for entry in group]
            band_slice = slice(start, start := start + len(member_bands))
            if (mask := reader.read_window(window, member_bands, out[band_slice])) is not None:
                nodata_mask[band_slice] |= mask
        for band, values in zip(bands, out, strict=True):
            band.apply_scale(values)
        return nodata_mask if nodata_mask.any() else None

    def _read_flags(self, window: Window) -> np.ndarray:
        """Return where any cloud mask flags a pixel or does not cover it."""
        is_flagged = np.zeros((window.height, window.width), bool)
        for reader in self._masks:
            (band,) = reader.raster.bands
            dtype = band.dtype if reader.resampling == "nearest" else np.float32
            flags = np.empty((1, *is_flagged.shape), dtype)
            outside_mask = reader.read_window(window, [band], flags)
            is_flagged |= flags[0] != 0
            if outside_mask is not None:
                is_flagged |= outside_mask[0]
        return is_flagged

    def _align_member(self, member: Raster, aggregation: str) -> AlignedRaster:
        # Without a reprojection, one reader serves all threads.
        if PixelTransformer(self.grid, member.grid).reprojection:
            raise ThematicaError(f"'{member.name}' has another CRS than the rest of '{self.name}'.")
        is_finer = 1.001 * abs(member.grid.transform[1]) < self.grid.transform[1]
        return AlignedRaster(member, self.grid, aggregation if is_finer else "nearest")


def select_model_bands(
    sources: Sequence[RasterSource], expected: Sequence[BandInfo]
) -> list[RasterSource]:
    """Return `sources`, with each product narrowed to the bands that a model was trained on."""
    # Among other rasters, one of those may be the model's thermal band.
    include_optional = all(source.is_product for source in sources)
    selected_sources = list(sources)
    for index, source in enumerate(sources):
        if source.is_product and not ProductOptions.from_open_options(source.options).bands:
            product = open_product(source.uri)
            labels = list_counterparts(product, expected, include_optional=include_optional)
            options = [*source.options, f"BANDS={','.join(labels)}"]
            selected_sources[index] = replace(source, options=options)
    return selected_sources


def _require_files(
    product: Product, bands: Sequence[ProductBand], masks: Sequence[CloudMask]
) -> None:
    prefix = f"The product '{product.name}' is incomplete:"
    if missing_bands := [band for band in bands if not band.file.path]:
        raise ThematicaError(
            f"{prefix} band {format_list(band.info.label for band in missing_bands)} is missing "
            f"(no file '{missing_bands[0].file.name}'); download it again, or choose the other "
            "BANDS in openproduct."
        )
    for mask in masks:
        if not (mask.file.path or mask.is_optional):
            raise ThematicaError(
                f"{prefix} its cloud mask is missing (no file '{mask.file.name}'); download it "
                "again, or set MASK_CLOUDS=false in openproduct."
            )


def _build_grid(grid: Grid, resolution: float | None) -> Grid:
    """Return `grid` north-up, with pixels of `resolution` from its upper-left corner."""
    left, pixel_width, row_rotation, top, column_rotation, pixel_height = grid.transform
    if row_rotation or column_rotation:
        return grid
    top += max(0, pixel_height * grid.height)
    if resolution and resolution * _MAX_UPSAMPLING < pixel_width:
        raise ThematicaError(
            f"RESOLUTION must be at least {pixel_width / _MAX_UPSAMPLING:g} for pixels of "
            f"{pixel_width:g}, not {resolution:g}."
        )
    x_size, y_size = resolution or pixel_width, resolution or abs(pixel_height)
    width, height = (
        max(1, math.floor(length / size + 0.5))
        for length, size in (
            (grid.width * pixel_width, x_size),
            (grid.height * abs(pixel_height), y_size),
        )
    )
    return Grid(width, height, (left, x_size, 0.0, top, 0.0, -y_size), grid.crs)
