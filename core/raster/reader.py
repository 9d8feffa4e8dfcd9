"""Reading a dataset's stored values in the way that is cheapest for its layout."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from osgeo import gdal, gdal_array

from ..kernels import select_backend
from .grid import Window
from .tile_cache import MAX_DECODING_BYTES, TileCache
from .virtual import has_window_dependent_values

# JPEG 2000's usual tile, for a virtual raster that hides those of its files.
_JPEG2000_TILE_SIZE = 1024
# Its codec has threads of its own, and needs several times a tile's size.
_MAX_JPEG2000_DECODERS = 4
_RESAMPLED_TILE_SIZE = 256
# A smaller tile is decoded about as fast as it is read from a `TileCache`.
_MIN_CACHED_TILE_BYTES = 1 << 18
# Above these, the compiled loop is no faster than GDAL's.
_MAX_DEINTERLEAVE_BANDS, _MAX_DEINTERLEAVE_ITEMSIZE = 8, 2


class Decoder:
    """Reads one raster's stored values, through any thread's handle.

    A virtual raster that resamples its files is read in whole tiles, so that a pixel's value does
    not depend on the window.

    Attributes:
        tile_shape: The width and height of the stored blocks.
        is_striped: Whether the blocks span the raster's width.
        is_compressed: Whether the blocks can only be decoded whole.
        uses_tile_cache: Whether decoded blocks are kept in a `TileCache`.
        buffer_bytes: About how much memory an open handle keeps after a read.
    """

    def __init__(self, dataset: gdal.Dataset) -> None:
        structure, driver = dataset.GetMetadata("IMAGE_STRUCTURE"), dataset.GetDriver().ShortName
        file_names = dataset.GetFileList() if driver in ("VRT", "SENTINEL2") else None
        has_jpeg2000_files = any(name.lower().endswith(".jp2") for name in file_names or ())
        self._is_jpeg2000 = has_jpeg2000_files or driver.startswith("JP2")
        self._extent = Window(0, 0, dataset.RasterXSize, dataset.RasterYSize)
        self._needs_full_tiles = has_window_dependent_values(dataset)
        width, height = (
            (_JPEG2000_TILE_SIZE,) * 2
            if has_jpeg2000_files
            else dataset.GetRasterBand(1).GetBlockSize()
        )
        if self._needs_full_tiles and not has_jpeg2000_files:
            width = height = _RESAMPLED_TILE_SIZE
        self.tile_shape = width, height
        self.is_striped = width >= self._extent.width and not self._is_jpeg2000
        self.is_compressed = self._is_jpeg2000 or "COMPRESSION" in structure
        # JPEG 2000 is so slow that even the tiles of an initial sample are worth caching.
        self.uses_tile_cache = self._is_jpeg2000
        self._tile_caches: dict[tuple[Any, ...], TileCache] = {}
        self._is_tiff = driver == "GTiff"
        self._can_deinterleave = (
            self._is_tiff,
            structure.get("INTERLEAVE"),
            self.is_compressed,
        ) == (True, "PIXEL", False) and dataset.RasterCount <= _MAX_DEINTERLEAVE_BANDS
        data_type = dataset.GetRasterBand(1).DataType
        # JPEG 2000's integers are cached as they are stored, so that more tiles fit.
        self._stored_dtype = None
        if driver.startswith("JP2"):
            self._stored_dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(data_type))
        bits = gdal.GetDataTypeSize(data_type)
        self._has_large_tiles = (
            width * height * dataset.RasterCount * bits // 8 >= _MIN_CACHED_TILE_BYTES
        )
        tile_band_count = dataset.RasterCount if structure.get("INTERLEAVE") == "PIXEL" else 1
        has_buffers = self._is_tiff and self.is_compressed
        self.buffer_bytes = has_buffers * width * height * tile_band_count * bits // 8

    def enable_halo_caching(self) -> None:
        """Cache tiles if that pays: a padded block touches several times as many as it covers."""
        self.uses_tile_cache |= self.is_compressed and self._has_large_tiles and not self.is_striped
        self.uses_tile_cache |= self._needs_full_tiles

    def read_window(
        self, dataset: gdal.Dataset, band_numbers: list[int], window: Window, out: np.ndarray
    ) -> None:
        """Fill `out` (bands, height, width) from the bands with these numbers."""
        dtype = out.dtype if self._stored_dtype is None else self._stored_dtype
        if (
            self.uses_tile_cache
            and math.prod(self.tile_shape) * len(out) * dtype.itemsize <= MAX_DECODING_BYTES
        ):
            self._get_tile_cache(band_numbers, dtype).read_window(
                window, out, partial(_read_bands, dataset, band_numbers)
            )
            if self._is_tiff:
                # GDAL's copies of the tiles would only waste memory.
                dataset.FlushCache()
        elif kernel := self._select_deinterleave_backend(dataset, band_numbers, out):
            values = np.empty((window.height, window.width, len(out)), out.dtype)
            dataset.ReadAsArray(*window, buf_obj=values, interleave="pixel")
            kernel.split_interleaved_bands(
                values.ravel(), tuple(band_numbers), out.reshape(len(out), -1)
            )
        else:
            self._read_tiles(window, out, partial(_read_bands, dataset, band_numbers))

    def read_mask(self, band: gdal.Band, window: Window) -> np.ndarray:
        """Return where a mask or alpha band is 0 in `window`."""
        mask = np.empty((window.height, window.width), bool)
        self._read_tiles(window, mask, lambda tile, out: np.equal(band.ReadAsArray(*tile), 0, out))
        return mask

    def _read_tiles(
        self, window: Window, out: np.ndarray, decode: Callable[[Window, np.ndarray], object]
    ) -> None:
        """Fill `out` (..., height, width) through `decode`, in whole tiles if that matters."""
        if not self._needs_full_tiles:
            decode(window, out)
            return
        for full_tile in window.get_covering_tiles(*self.tile_shape):
            tile, overlap = full_tile.intersect(self._extent), full_tile.intersect(window)
            values = np.empty((*out.shape[:-2], tile.height, tile.width), out.dtype)
            decode(tile, values)
            out[(..., *overlap.to_slices(window))] = values[(..., *overlap.to_slices(tile))]

    def _get_tile_cache(self, band_numbers: list[int], dtype: np.dtype[Any]) -> TileCache:
        key = dtype, *band_numbers
        if key not in self._tile_caches:
            max_decoders = _MAX_JPEG2000_DECODERS if self._is_jpeg2000 else sys.maxsize
            tile_cache = TileCache(
                self._extent, self.tile_shape, len(band_numbers), dtype, max_decoders
            )
            # Of threads that race to make one, all get the first.
            self._tile_caches.setdefault(key, tile_cache)
        return self._tile_caches[key]

    def _select_deinterleave_backend(
        self, dataset: gdal.Dataset, band_numbers: list[int], out: np.ndarray
    ) -> Any:
        """Return the compiled deinterleaving kernel, or None to let GDAL separate the bands.

        The kernel saves about a third of the read time. That rarely offsets the time to load
        numba, so it is used only if numba is already imported.
        """
        is_applicable = (
            "numba" in sys.modules
            and self._can_deinterleave
            and out.itemsize <= _MAX_DEINTERLEAVE_ITEMSIZE
            and out.flags.c_contiguous
            and band_numbers == list(range(1, dataset.RasterCount + 1))
        )
        return select_backend("deinterleave", self._extent.size) if is_applicable else None


def _read_bands(
    dataset: gdal.Dataset, band_numbers: list[int], window: Window, out: np.ndarray
) -> None:
    dataset.ReadAsArray(*window, buf_obj=out[0] if len(out) == 1 else out, band_list=band_numbers)
