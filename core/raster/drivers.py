"""The raster formats that outputs can have."""

from __future__ import annotations

from pathlib import PurePath

from ..errors import ThematicaError

RASTER_DRIVERS = {"tif": "GTiff", "tiff": "GTiff", "gtif": "GTiff", "gpkg": "GPKG", "img": "HFA"}


def get_raster_driver(path: str, is_multiband: bool = False) -> str:
    """Return the GDAL driver for `path`. Each keeps values, nodata and georeferencing."""
    name = PurePath(path)
    driver = RASTER_DRIVERS.get(name.suffix[1:].lower())
    if driver is None:
        raise ThematicaError(f"'{name.name}' must end in .tif, .gpkg or .img.")
    if driver == "GPKG" and is_multiband:
        raise ThematicaError(
            f"'{name.name}' needs several bands, which a GeoPackage cannot hold; use .tif or .img."
        )
    return driver
