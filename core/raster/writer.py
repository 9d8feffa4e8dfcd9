"""Writing rasters block by block."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal, gdal_array

from ..bands import BandInfo
from ..errors import ThematicaError, extract_write_error
from ..feedback import Feedback
from ..gdal_errors import raise_gdal_errors
from ..legend import UNCLASSIFIED, MapClass
from ..runtime.integrity import check_metadata_sidecar, check_tiff_blocks
from .attribute_table import check_legend, set_band_class, set_legend
from .band_metadata import write_band_info
from .blocks import TILE_SIZE, Block, BlockLoop
from .conversion import convert_raster
from .drivers import get_raster_driver
from .embedded_legend import embed_legend
from .grid import Window


@dataclass(frozen=True)
class MapCoding:
    """The values of a thematic map: the classes' codes, then "unclassified", then nodata."""

    classes: Sequence[MapClass]
    values: np.ndarray

    @classmethod
    def from_classes(cls, classes: Sequence[MapClass]) -> MapCoding:
        """Choose the narrowest type for the classes' codes, and values for the other two labels."""
        codes = [map_class.code or 0 for map_class in classes]
        dtype = next(
            dtype
            for dtype in (np.uint8, np.uint16, np.int32)
            if np.iinfo(dtype).min <= min(codes) and max(codes) < np.iinfo(dtype).max - (0 in codes)
        )
        # GeoPackages store wide codes as float32, which holds this value exactly.
        nodata = np.iinfo(dtype).min or np.iinfo(dtype).max
        unused_value = nodata - 1 if nodata > 0 else nodata + 1024
        return cls(classes, np.array([*codes, unused_value if 0 in codes else 0, nodata], dtype))

    def encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the map values of `labels`, which are indices into `values`."""
        if len(self._code_increments) > 8:
            return self.values.take(labels)
        # Codes are mostly consecutive, and adding the few increments is far faster than a lookup.
        labels = labels.astype(self.values.dtype)
        encoded, max_label = labels + self.values[0], labels.max(initial=0)
        for index, increment in self._code_increments.items():
            if index < max_label:
                encoded += (labels > index).view(np.uint8) * increment
        return encoded

    @cached_property
    def _code_increments(self) -> dict[int, np.ndarray]:
        """For each index whose next value is not consecutive, the step minus one."""
        increments = np.diff(self.values) - np.ones(1, self.values.dtype)
        return {
            index: increments[index : index + 1] for index in np.flatnonzero(increments).tolist()
        }

    @property
    def unclassified(self) -> MapClass:
        return MapClass(int(self.values[-2]), UNCLASSIFIED, "#000000")


class RasterWriter:
    """A tiled raster on the loop's grid, complete once its `with` block ends.

    Blocks go to a GeoTIFF, which is converted at the end if the path asks for another format.
    """

    def __init__(
        self,
        path: str,
        loop: BlockLoop,
        bands: Sequence[BandInfo],
        dtype: np.dtype[Any],
        nodata: float | None,
        compress: bool = True,
    ) -> None:
        self._path, self._driver = Path(path), get_raster_driver(path, len(bands) > 1)
        self._tiff_path = self._path if self._driver == "GTiff" else Path(f"{path}.tif")
        grid, (width, height) = loop.stack.grid, loop.block_shape
        _, _, row_rotation, _, column_rotation, pixel_height = grid.transform
        if self._driver == "GPKG" and (row_rotation or column_rotation or pixel_height > 0):
            raise ThematicaError(
                f"'{self._path.name}' cannot hold a rotated or south-up grid; use .tif or .img."
            )
        options = {
            "TILED": "YES",
            # Blocks that fill whole tiles need not wait in GDAL's cache, and each tile has a cost.
            "BLOCKXSIZE": TILE_SIZE
            if width % (2 * TILE_SIZE) or grid.width < width
            else 2 * TILE_SIZE,
            "BLOCKYSIZE": min(TILE_SIZE, max(16, height // 16 * 16)),
            **({"COMPRESS": "DEFLATE", "ZLEVEL": 1} if compress else {}),
            "INTERLEAVE": "BAND",
            **({"PHOTOMETRIC": "MINISBLACK"} if len(bands) > 1 else {}),
            "BIGTIFF": "IF_SAFER",
            "NUM_THREADS": loop.thread_count,
        }
        with self._translate_errors():
            self._dataset = gdal.GetDriverByName("GTiff").Create(
                str(self._tiff_path), grid.width, grid.height, len(bands),
                gdal_array.NumericTypeCodeToGDALTypeCode(dtype),
                [f"{key}={value}" for key, value in options.items()],
            )  # fmt: skip
            self._dataset.SetGeoTransform(grid.transform)
            self._dataset.SetProjection(grid.crs)
            for number, info in enumerate(bands, start=1):
                band = self._dataset.GetRasterBand(number)
                if nodata is not None:
                    band.SetNoDataValue(float(nodata))
                write_band_info(band, info)
        # The classes to name in a thematic map, which may be set until the file is closed.
        self.legend: list[MapClass] = []

    def set_colors(self, classes: Sequence[MapClass]) -> None:
        """Give a thematic map its palette, before any block is written."""
        band = self._dataset.GetRasterBand(1)
        if self._driver == "GPKG" and any(
            int(np.float32(map_class.code)) != map_class.code for map_class in classes
        ):
            raise ThematicaError("A GeoPackage cannot hold class codes over 16,777,216; use .tif.")
        if self._driver == "GTiff" and band.DataType in (gdal.GDT_Byte, gdal.GDT_UInt16):
            table = gdal.ColorTable()
            for map_class in classes:
                table.SetColorEntry(map_class.code, (*map_class.rgb, 255))
            band.SetRasterColorTable(table)

    def set_band_classes(self, classes: Sequence[MapClass]) -> None:
        """Record the class whose probabilities each band holds."""
        for number, map_class in enumerate(classes, start=1):
            set_band_class(self._dataset.GetRasterBand(number), map_class)

    def write_window(self, window: Window, values: np.ndarray) -> None:
        """Write (bands, height, width) `values` at `window`."""
        with self._translate_errors():
            for number, band_array in enumerate(values, start=1):
                self._dataset.GetRasterBand(number).WriteArray(band_array, window.col, window.row)

    def __enter__(self) -> RasterWriter:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if exception_type:
            self._dataset = None
            return
        with self._translate_errors():
            embed_legend(self._dataset, self.legend)
            if self.legend and self._driver == "GTiff":
                set_legend(self._dataset.GetRasterBand(1), self.legend)
            with raise_gdal_errors():
                self._dataset.FlushCache()
                self._dataset = None
            check_tiff_blocks(self._tiff_path)
            if self._driver != "GTiff":
                convert_raster(self._tiff_path, self._path, self._driver, self.legend)
                gdal.GetDriverByName("GTiff").Delete(str(self._tiff_path))
            check_metadata_sidecar(self._path)
            check_legend(self._path, self.legend)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if getattr(self, "_dataset", None) is not None:
                # Closing a GeoTIFF whose directory is damaged can loop forever, so it stays open.
                self._dataset.thisown = False
            # GDAL may quote a path in the staging directory.
            cause = extract_write_error(str(error).replace(f"{self._path.parent}{os.sep}", ""))
            raise ThematicaError(
                f"'{self._path.name}' could not be written (is the disk full?): {cause}"
            ) from None


def write_blocks(
    path: str,
    loop: BlockLoop,
    compute_block: Callable[[Block], np.ndarray],
    feedback: Feedback,
    *,
    bands: Sequence[BandInfo],
    dtype: np.dtype[Any],
    nodata: float | None,
    compress: bool = True,
) -> None:
    """Write a raster on the loop's grid from the (bands, height, width) result for each block."""
    windows = loop.list_windows()
    with RasterWriter(path, loop, bands, dtype, nodata, compress) as writer:
        results = loop.map_blocks(compute_block, feedback, windows)
        for values, window in zip(results, windows, strict=True):
            writer.write_window(window, values)
