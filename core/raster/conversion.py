"""Converting a finished GeoTIFF to another output format, and checking the result."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal

from ..gdal_errors import raise_gdal_errors
from ..legend import MapClass
from .attribute_table import set_legend, write_legend_sidecar


def convert_raster(source: Path, target: Path, driver: str, legend: Sequence[MapClass]) -> None:
    """Write `source` to `target` with the GPKG or HFA driver; raise `RuntimeError` on failure."""
    _translate_raster(source, str(target), driver, legend)
    if driver == "GPKG":
        if legend:
            write_legend_sidecar(target, legend)
        return
    # The HFA driver ignores failed writes. A corner, converted in memory, has the same header.
    directory = f"/vsimem/{secrets.token_hex(6)}"
    try:
        _translate_raster(source, f"{directory}/reference.img", driver, legend, is_corner=True)
        has_header = _read_header(str(target)) == _read_header(f"{directory}/reference.img")
    finally:
        for name in gdal.ReadDir(directory) or []:
            gdal.Unlink(f"{directory}/{name}")
    if not has_header or _compute_checksums(target) != _compute_checksums(source):
        raise RuntimeError("it does not read back as it was written")


def _translate_raster(
    source: Path,
    target: str,
    driver: str,
    legend: Sequence[MapClass],
    *,
    is_corner: bool = False,
) -> None:
    dataset = gdal.Open(str(source))
    options: dict[str, object]
    if driver == "HFA":
        corner_window = [0, 0, min(2, dataset.RasterXSize), min(2, dataset.RasterYSize)]
        options = {
            "creationOptions": ["COMPRESSED=YES"],
            "srcWin": corner_window if is_corner else None,
        }
    else:
        # A Byte GeoPackage is a picture; only the wider types keep one band and its nodata.
        is_unsigned = dataset.GetRasterBand(1).DataType in (gdal.GDT_Byte, gdal.GDT_UInt16)
        options = {"outputType": gdal.GDT_UInt16 if is_unsigned else gdal.GDT_Float32}
    with raise_gdal_errors():
        copy = gdal.Translate(target, dataset, format=driver, **options)
        if copy is None:
            raise RuntimeError("GDAL could not create it")
        if legend and driver == "HFA":
            set_legend(copy.GetRasterBand(1), legend)
        copy.FlushCache()
        del copy


def _read_header(path: str) -> str:
    info = gdal.Info(path, format="json")
    # As text, since a nodata value of NaN is unequal to itself.
    return repr([info.get(key) for key in ("coordinateSystem", "geoTransform", "bands", "rat")])


def _compute_checksums(path: Path) -> list[int]:
    dataset = gdal.Open(str(path))
    return [dataset.GetRasterBand(index + 1).Checksum() for index in range(dataset.RasterCount)]
