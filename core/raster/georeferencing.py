"""Rasters without a geotransform, located by control points, RPCs or geolocation arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
from osgeo import gdal, gdal_array, osr

from .grid import Grid, Window

_MAX_READ_VALUES = 8_000_000


def warp_to_map(dataset: gdal.Dataset, *, has_crs_override: bool) -> gdal.Dataset | None:
    """Return a north-up VRT of a raster with control points or RPCs, where QGIS draws it.

    Its bands hold the stored values of `dataset`, then their masks if each has its own. The last
    band is 0 outside the footprint. Any other raster gives `None`.
    """
    if dataset.GetGeoTransform(can_return_null=True) is not None:
        return None
    # Nodata and alpha are interpreted after warping, as for any other raster.
    options = ["-of", "VRT", "-et", "1e-4", "-dstalpha", "-nosrcalpha"]
    options += ["-srcnodata", "None", "-dstnodata", "None", "-wo", "INIT_DEST=0"]
    if not dataset.GetGCPCount():
        if not (rpc := dataset.GetMetadata("RPC")):
            return None
        # GDAL's default height is 0, which displaces an oblique image of high ground.
        height = rpc.get("HEIGHT_DEFAULT") or rpc.get("HEIGHT_OFF", "0")
        options += ["-to", f"RPC_HEIGHT={height}"]
        # The layer's CRS labels the longitudes and latitudes at which QGIS draws it.
        options += ["-t_srs", "EPSG:4326"] if has_crs_override else []
    numbers = range(1, dataset.RasterCount + 1)
    if any(dataset.GetRasterBand(number).GetMaskFlags() == 0 for number in numbers):
        band_list = [*numbers, *(f"mask,{number}" for number in numbers)]
        dataset = gdal.Translate("", dataset, format="VRT", bandList=band_list)
    return gdal.Warp("", dataset, options=options)


def get_geolocation_crs(dataset: gdal.Dataset) -> str | None:
    """Return the WKT of the geolocation arrays, if only they locate `dataset`."""
    if dataset.GetGeoTransform(can_return_null=True) is not None:
        return None
    geolocation = dataset.GetMetadata("GEOLOCATION")
    if not geolocation or dataset.GetGCPCount() or dataset.GetMetadata("RPC"):
        return None
    crs = osr.SpatialReference()
    crs.SetFromUserInput(geolocation.get("SRS") or "EPSG:4326")
    return str(crs.ExportToWkt())


@dataclass(frozen=True, eq=False)
class GeolocationLookup:
    """A swath's nearest-neighbor warp, computed once for all threads and band files.

    Attributes:
        grid: The north-up grid.
        indices: (height, width) row-major index in the swath of each grid pixel, or -1.
        swath_width: Number of columns in the swath.
    """

    grid: Grid
    indices: np.ndarray
    swath_width: int

    def read_window(
        self,
        window: Window,
        out: np.ndarray,
        read_swath: Callable[[Window, np.ndarray], np.ndarray | None],
    ) -> np.ndarray:
        """Fill `out` (bands, height, width) through `read_swath`, and return its nodata mask."""
        indices = self.indices[window.to_slices(self.grid.window)]
        inside_mask, nodata_mask = indices >= 0, np.ones(out.shape, bool)
        out[:] = 0
        if not inside_mask.any():
            return nodata_mask
        rows, cols = np.divmod(indices[inside_mask], self.swath_width)
        swath_window = Window.from_pixels(cols, rows)
        if swath_window.size * len(out) > _MAX_READ_VALUES and window.size > 1:
            for half in window.split_in_half():
                slices = (slice(None), *half.to_slices(window))
                nodata_mask[slices] = self.read_window(half, out[slices], read_swath)
            return nodata_mask
        values = np.empty((len(out), swath_window.height, swath_window.width), out.dtype)
        swath_mask = read_swath(swath_window, values)
        rows, cols = rows - swath_window.row, cols - swath_window.col
        out[:, inside_mask] = values[:, rows, cols]
        nodata_mask[:, inside_mask] = False if swath_mask is None else swath_mask[:, rows, cols]
        return nodata_mask


_lookups: WeakValueDictionary[tuple[object, ...], GeolocationLookup] = WeakValueDictionary()


def build_geolocation_lookup(dataset: gdal.Dataset) -> GeolocationLookup | None:
    """Return the warp of a raster that only geolocation arrays locate, and otherwise `None`."""
    if (crs := get_geolocation_crs(dataset)) is None:
        return None
    geolocation = dataset.GetMetadata("GEOLOCATION") | {"SRS": crs}
    width, height = dataset.RasterXSize, dataset.RasterYSize
    is_relative = any(key.endswith("_RELATIVE_TO_SOURCE") for key in geolocation)
    key = (width, height, is_relative and dataset.GetDescription(), *sorted(geolocation.items()))
    if lookup := _lookups.get(key):
        return lookup
    swath = gdal_array.OpenArray(np.arange(width * height, dtype=np.int32).reshape(height, width))
    swath.SetDescription(dataset.GetDescription())
    swath.SetMetadata(geolocation, "GEOLOCATION")
    warped = gdal.Warp(
        "", swath, format="MEM", geoloc=True, dstNodata=-1, errorThreshold=0,
        # Temporary datasets would be written to the working directory.
        transformerOptions=["GEOLOC_USE_TEMP_DATASETS=NO"],
    )  # fmt: skip
    grid = Grid(warped.RasterXSize, warped.RasterYSize, warped.GetGeoTransform(), crs)
    return _lookups.setdefault(key, GeolocationLookup(grid, warped.ReadAsArray(), width))
