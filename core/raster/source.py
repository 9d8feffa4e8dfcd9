"""One raster file, read as QGIS shows it: scaled, georeferenced and with its nodata."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple, cast

import numpy as np
from osgeo import gdal, ogr, osr

from ..bands import BandInfo
from ..errors import ThematicaError
from ..feedback import Feedback
from ..runtime.descriptors import require_free_descriptors
from .band_metadata import read_band_infos
from .georeferencing import build_geolocation_lookup, warp_to_map
from .grid import Grid, Window
from .handles import Handle, HandleCache, LazyDataset
from .palette import CHANNEL_NAMES, Palette, PaletteMode, read_palette
from .reader import Decoder
from .stored_bands import Band, get_shared_nodata, read_stored_bands
from .transparency import find_alpha_band

__all__ = ["Band", "Pixels", "Raster", "RasterSource", "configure_gdal"]


def configure_gdal() -> None:
    """Set GDAL up for the engine. This is process-wide, so it must never run inside QGIS."""
    gdal.UseExceptions()
    ogr.UseExceptions()
    osr.UseExceptions()
    # Blocks are read once, so the cache need only hold those in flight, and uncompressed
    # GeoTIFFs can skip it.
    gdal.SetCacheMax(96 << 20)
    gdal.SetConfigOption("GTIFF_DIRECT_IO", "YES")
    # Warped by its own blocks, a virtual raster has the same values in every window.
    gdal.SetConfigOption("GDAL_VRT_WARP_USE_DATASET_RASTERIO", "NO")
    # Class names are kept in a sidecar file.
    gdal.SetConfigOption("GDAL_PAM_ENABLED", "YES")


@dataclass
class RasterSource:
    """What GDAL needs to open a raster, and what the user changed in its QGIS layer.

    Attributes:
        uri: A path, or any other name that GDAL opens.
        name: The name in messages. The default is the file's stem.
        stem: The name of the file or sublayer, which takes precedence over `name` for band tokens.
        crs: WKT that overrides the file's CRS.
        options: GDAL open options.
        nodata: Additional [band number, low, high] ranges of scaled values that are nodata.
        keep_nodata: The 1-based numbers of the bands that ignore the file's nodata value.
        palette: Whether a paletted band is read as indices or expanded to colors.
        is_product: Whether `uri` stands for the whole product, even if it is one of its rasters.
    """

    uri: str
    name: str = ""
    stem: str = ""
    crs: str | None = None
    options: list[str] = field(default_factory=list)
    nodata: list[list[float]] = field(default_factory=list)
    keep_nodata: list[int] = field(default_factory=list)
    palette: PaletteMode = "indices"
    is_product: bool = False

    def to_absolute(self) -> RasterSource:
        """Return the source with an absolute path, for a process in another working directory."""
        exists = os.path.exists(self.uri)  # noqa: PTH110 (Path raises for some GDAL URIs)
        return replace(self, uri=str(Path(self.uri).absolute())) if exists else self


class Pixels(NamedTuple):
    """(bands, ...) `values`, and a `nodata_mask` of the same shape, or None if all are valid."""

    values: np.ndarray
    nodata_mask: np.ndarray | None


class Raster:
    """A `RasterSource` with its grid and bands. Any thread may call `read_window`.

    It keeps no file open. Threads that read it keep handles within a process-wide budget.
    """

    def __init__(self, source: RasterSource) -> None:
        self.source = source
        self.name = source.name or PurePath(source.uri).stem
        self._handles = HandleCache()
        handle = self._open_handle()
        dataset = handle.original
        if dataset.GetDriver().ShortName == "ENVI":
            self._require_complete_file(dataset)
        with self._translate_errors("cannot be georeferenced"):
            self._geolocation = build_geolocation_lookup(dataset)
        self.grid = self._geolocation.grid if self._geolocation else self._read_grid(handle.pixels)
        with self._translate_errors("is damaged or incomplete"):
            self.decoder = Decoder(handle.pixels)
            # A row of the north-up grid crosses many rows of the swath.
            self.decoder.is_striped &= not self._geolocation
            self._read_bands(dataset)
        self._alpha_numbers = [self.alpha_band_number] if self.alpha_band_number else []
        self._is_warped = handle.pixels is not dataset
        if self._is_warped:
            self._alpha_numbers.append(handle.pixels.RasterCount)
        mask = handle.pixels.GetRasterBand(1).GetMaskFlags()
        self._has_dataset_mask = (
            mask & (gdal.GMF_PER_DATASET | gdal.GMF_ALPHA) == gdal.GMF_PER_DATASET
        )

    @cached_property
    def dataset(self) -> gdal.Dataset:
        """The file, for its metadata. It stays open; over many rasters, use `open_dataset`."""
        return self.open_dataset()

    def open_dataset(self) -> gdal.Dataset:
        """Return a new handle to the file as it is stored, without any warp."""
        with self._translate_errors("cannot be opened"):
            flags = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR
            dataset = gdal.OpenEx(self.source.uri, flags, open_options=self.source.options)
        if not dataset.RasterCount:
            raise ThematicaError(f"'{self.name}' has no bands; choose one of its sublayers.")
        return dataset

    def enable_halo_caching(self) -> None:
        """Prepare for windows that overlap."""
        self.decoder.enable_halo_caching()

    def log_summary(self, feedback: Feedback) -> None:
        """Log how the file is masked."""
        if self.alpha_band_number:
            feedback.log_info(
                f"Band {self.alpha_band_number} of '{self.name}' is alpha, used as a mask."
            )

    def read_window(
        self, window: Window, bands: Sequence[Band], out: np.ndarray
    ) -> np.ndarray | None:
        """Fill `out` (bands, height, width) with scaled values; return its nodata mask, or None."""
        dataset = LazyDataset(
            lambda: self._handles.get_handle(self._open_handle, self.decoder.buffer_bytes)
        )

        def read_stored(stored_window: Window, values: np.ndarray) -> np.ndarray | None:
            read_function = self._read_colors if self.palette else self._read_values
            return read_function(dataset, stored_window, bands, values)

        with self._translate_errors("is damaged or incomplete"):
            if self._geolocation:
                return self._geolocation.read_window(window, out, read_stored)
            return read_stored(window, out)

    def _read_values(
        self, dataset: gdal.Dataset, window: Window, bands: Sequence[Band], out: np.ndarray
    ) -> np.ndarray | None:
        self.decoder.read_window(dataset, [band.number for band in bands], window, out)
        shared_mask = self._read_transparency_mask(dataset, window)
        if self._shared_nodata is not None:
            border_mask = self._find_shared_nodata(dataset, window, bands, out)
            shared_mask = border_mask if shared_mask is None else shared_mask | border_mask
        nodata_mask = None
        for index, band in enumerate(bands):
            masks = [shared_mask, *band.decode_values(out[index])]
            if band.has_band_mask:
                mask_band = (
                    dataset.GetRasterBand(dataset.RasterCount // 2 + band.number)
                    if self._is_warped
                    else dataset.GetRasterBand(band.number).GetMaskBand()
                )
                masks.append(self.decoder.read_mask(mask_band, window))
            for mask in masks:
                if mask is not None and mask.any():
                    if nodata_mask is None:
                        nodata_mask = np.zeros(out.shape, bool)
                    nodata_mask[index] |= mask
        return nodata_mask

    def _read_colors(
        self, dataset: gdal.Dataset, window: Window, bands: Sequence[Band], out: np.ndarray
    ) -> np.ndarray | None:
        (index_band,) = self._stored_bands
        indices = np.empty((1, window.height, window.width), index_band.stored_dtype)
        index_mask = self._read_values(dataset, window, [index_band], indices)
        channels = [band.channel for band in bands]
        nodata_mask = cast(Palette, self.palette).expand_indices(indices[0], channels, out)
        for band, values in zip(bands, out, strict=True):
            band.apply_scale(values)
        if index_mask is not None:
            nodata_mask |= index_mask[0]
        return np.repeat(nodata_mask[None], len(bands), axis=0) if nodata_mask.any() else None

    def _find_shared_nodata(
        self, dataset: gdal.Dataset, window: Window, bands: Sequence[Band], values: np.ndarray
    ) -> np.ndarray:
        """Return where every channel is nodata. `values` are the stored values of `bands`."""
        mask: np.ndarray = (values == self._shared_nodata).all(axis=0)
        numbers = {band.number for band in self._stored_bands} - {band.number for band in bands}
        if numbers and mask.any():
            other_values = np.empty((len(numbers), *mask.shape), np.uint8)
            self.decoder.read_window(dataset, sorted(numbers), window, other_values)
            mask &= (other_values == self._shared_nodata).all(axis=0)
        return mask

    def _open_handle(self) -> Handle:
        dataset = self.open_dataset()
        with self._translate_errors("cannot be georeferenced"):
            warped = warp_to_map(dataset, has_crs_override=self.source.crs is not None)
        return Handle(warped or dataset, dataset)

    @contextmanager
    def _translate_errors(self, problem: str) -> Iterator[None]:
        """Raise GDAL's errors as `ThematicaError`, naming the raster and `problem`."""
        try:
            yield
        except RuntimeError as error:
            require_free_descriptors(self.name)
            cause = str(error).partition("\n")[0] or "it ends too soon."
            raise ThematicaError(f"'{self.name}' {problem}: {cause}") from None

    def _read_grid(self, dataset: gdal.Dataset) -> Grid:
        transform = dataset.GetGeoTransform(can_return_null=True)
        if transform and gdal.InvGeoTransform(transform) is None:
            raise ThematicaError(f"'{self.name}' has a pixel size of zero; georeference it again.")
        crs = dataset.GetProjection() if self.source.crs is None else self.source.crs
        # Without a geotransform, QGIS draws a raster downwards from y = 0.
        transform = transform or (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)
        return Grid(dataset.RasterXSize, dataset.RasterYSize, tuple(transform), crs)

    def _read_bands(self, dataset: gdal.Dataset) -> None:
        """Set `bands`, `alpha_band_number`, `palette` and the nodata value that the bands share."""
        self.alpha_band_number = find_alpha_band(dataset)
        numbers = [
            number
            for number in range(1, dataset.RasterCount + 1)
            if number != self.alpha_band_number
        ]
        infos = read_band_infos(dataset, numbers, layer_name=self.name, stem=self.source.stem)
        bands = read_stored_bands(
            dataset,
            dict(zip(numbers, infos, strict=True)),
            raster_name=self.name,
            nodata_ranges=self.source.nodata,
            keep_nodata=self.source.keep_nodata,
        )
        self._shared_nodata = get_shared_nodata(dataset, bands)
        if self._shared_nodata is not None:
            bands = [band.clear_nodata() for band in bands]
        self.bands = self._stored_bands = bands
        color_table = dataset.GetRasterBand(numbers[0]).GetColorTable()
        self.has_palette = len(bands) == 1 and color_table is not None and not infos[0].quality
        self.palette = None
        if self.has_palette:
            self.palette = read_palette(dataset, numbers[0], self.source.palette)
        if self.palette:
            color_band = replace(bands[0].clear_nodata(), stored_dtype=np.dtype(np.uint8))
            self.bands = [
                replace(color_band, info=BandInfo(name, name, role=name), channel=channel)
                for channel, name in enumerate(CHANNEL_NAMES)
            ]

    def _require_complete_file(self, dataset: gdal.Dataset) -> None:
        """Refuse a truncated ENVI file, whose missing end GDAL reads as zeros without an error."""
        header = dataset.GetMetadata("ENVI")
        value_count = dataset.RasterXSize * dataset.RasterYSize * dataset.RasterCount
        bits = gdal.GetDataTypeSize(dataset.GetRasterBand(1).DataType)
        expected_size = int(header.get("header_offset", 0)) + value_count * bits // 8
        size = gdal.VSIStatL(dataset.GetFileList()[0]).size
        if size < expected_size and header.get("file_compression", "0") == "0":
            raise ThematicaError(
                f"'{self.name}' is incomplete: it has {size:,} of {expected_size:,} bytes."
            )

    def _read_transparency_mask(self, dataset: gdal.Dataset, window: Window) -> np.ndarray | None:
        """Return the mask of pixels that the alpha band or the file's mask hides in every band."""
        mask_bands = [dataset.GetRasterBand(number) for number in self._alpha_numbers]
        mask_bands += [dataset.GetRasterBand(1).GetMaskBand()] if self._has_dataset_mask else []
        if not mask_bands:
            return None
        return np.logical_or.reduce([self.decoder.read_mask(band, window) for band in mask_bands])
