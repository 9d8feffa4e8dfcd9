"""Square scenes of any size: a real image, mirror-tiled, with noise so that no pixel repeats.

The real image lies in the upper left corner, and every scene is a crop of any larger one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array, osr

from .blocks import TILE, list_windows, read_raster
from .paths import find_public_file, get_cached_file

NOISE = 40
CRS = osr.SpatialReference()
CRS.ImportFromEPSG(3358)  # That of the North Carolina polygons.
PIXEL = 28.5
# The part of the North Carolina scene in which all six bands are valid.
ROWS, COLUMNS = slice(46, 395), slice(57, 435)
WEST, NORTH = 630534 + COLUMNS.start * PIXEL, 228114 - ROWS.start * PIXEL
MIN_SIDE = 2 * TILE  # Holds the real image, and so the training data.


@dataclass(frozen=True)
class Scene:
    path: Path
    side: int


def compute_side(megapixels: float) -> int:
    return max(MIN_SIDE, round(math.sqrt(megapixels * 1e6)))


def get_landsat_scene(side: int) -> Scene:
    """Six Landsat 7 bands of North Carolina, stretched so that the noise fills the gaps."""

    def write_file(path: Path) -> None:
        bands = [
            find_public_file(f"nc_landsat7/lsat7_2000_{number}0.tif")
            for number in (1, 2, 3, 4, 5, 7)
        ]
        image = np.stack([read_raster(band)[ROWS, COLUMNS] for band in bands])
        _write_mirrored(path, image * NOISE, side)

    return Scene(get_cached_file(f"landsat-{side}.tif", write_file), side)


def get_cube_scene(side: int, bands: int = 200) -> Scene:
    """Indian Pines, with its 200 bands thinned or repeated evenly to the number asked for."""

    def write_file(path: Path) -> None:
        image = read_raster(find_public_file("indian_pines/indian_pines.tif"))
        _write_mirrored(path, image[np.arange(bands) * len(image) // bands], side)

    return Scene(get_cached_file(f"cube{bands}-{side}.tif", write_file), side)


def get_resampled_scene(side: int, bands: int) -> Scene:
    """The Landsat scene's spectra, interpolated to a number of bands, each with its own noise."""
    weights = np.stack(
        [np.interp(np.linspace(0, 5, bands), range(6), unit_vector) for unit_vector in np.eye(6)]
    )

    def transform_block(block: np.ndarray, x: int, y: int) -> np.ndarray:
        values = np.tensordot(weights, block, (0, 0)).astype(np.uint16)
        return values + np.random.default_rng((x, y, 1)).integers(0, NOISE, values.shape, np.uint16)

    return _derive_scene(f"resampled{bands}", side, transform_block)


def get_byte_scene(side: int) -> Scene:
    return _derive_scene("byte", side, lambda block, x, y: (block // NOISE).astype(np.uint8))


def get_reflectance_scene(side: int) -> Scene:
    return _derive_scene("reflectance", side, lambda block, x, y: block / np.float32(10_000))


def get_cloudy_scene(side: int) -> Scene:
    """Beyond the real image, nodata in a chequer of squares that are smaller than any block."""

    def transform_block(block: np.ndarray, x: int, y: int) -> np.ndarray:
        rows, columns = np.ogrid[y : y + block.shape[1], x : x + block.shape[2]]
        training = (rows < ROWS.stop - ROWS.start) & (columns < COLUMNS.stop - COLUMNS.start)
        return block * (training | ((rows // 50 + columns // 50) % 2 == 0))

    return _derive_scene("clouded", side, transform_block, nodata=0)


def get_sparse_scene(side: int) -> Scene:
    """A raster that is small on disk, with pixels only in two opposite corners."""

    def write_file(path: Path) -> None:
        corner = read_raster(get_landsat_scene(MIN_SIDE).path)
        with _create_raster(path, side, len(corner), gdal.GDT_UInt16, "SPARSE_OK=YES") as raster:
            for offset in (0, side - MIN_SIDE):
                raster.WriteArray(corner, offset, offset)

    return Scene(get_cached_file(f"sparse-{side}.tif", write_file), side)


def _derive_scene(
    name: str,
    side: int,
    transform_block: Callable[[np.ndarray, int, int], np.ndarray],
    nodata: int | None = None,
) -> Scene:
    """``change`` takes a (bands, y, x) block of the Landsat scene, and its column and row."""

    def write_file(path: Path) -> None:
        first = transform_block(read_raster(get_landsat_scene(side).path, 1), 0, 0)
        kind = gdal_array.NumericTypeCodeToGDALTypeCode(first.dtype)
        with (
            gdal.Open(get_landsat_scene(side).path) as source,
            _create_raster(path, side, len(first), kind) as copy,
        ):
            if nodata is not None:
                copy.GetRasterBand(1).SetNoDataValue(nodata)  # A GeoTIFF's bands share it.
            for x, y, width, height in list_windows(side):
                copy.WriteArray(
                    transform_block(source.ReadAsArray(x, y, width, height), x, y), x, y
                )
                copy.FlushCache()

    return Scene(get_cached_file(f"{name}-{side}.tif", write_file), side)


def _create_raster(
    path: Path, side: int, bands: int, kind: int = gdal.GDT_UInt16, *options: str
) -> gdal.Dataset:
    driver = gdal.GetDriverByName("GTiff")
    raster = driver.Create(path, side, side, bands, kind, ["TILED=YES", *options])
    raster.SetGeoTransform((WEST, PIXEL, 0, NORTH, 0, -PIXEL))
    raster.SetSpatialRef(CRS)
    return raster


def _write_mirrored(path: Path, image: np.ndarray, side: int) -> None:
    pixels = np.ascontiguousarray(np.moveaxis(image, 0, -1), np.uint16)
    height, width, bands = pixels.shape
    rows = np.pad(np.arange(height), (0, side + TILE), "symmetric")
    columns = np.pad(np.arange(width), (0, side + TILE), "symmetric")
    with _create_raster(path, side, bands) as raster:
        for x, y, block_width, block_height in list_windows(side):
            block = pixels.take(rows[y : y + TILE], 0).take(columns[x : x + TILE], 1)
            block += np.random.default_rng((x, y)).integers(0, NOISE, block.shape, np.uint16)
            raster.WriteArray(block[:block_height, :block_width], x, y, interleave="pixel")
