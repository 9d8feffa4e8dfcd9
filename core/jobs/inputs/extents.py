"""The extent of a raster, and parameters that are an extent."""

from __future__ import annotations

import math
import re
from contextlib import suppress

from osgeo import gdal

from ...errors import ThematicaError
from .reader import Extent

# Without a geotransform, a raster extends downwards from y = 0.
_DEFAULT_GEOTRANSFORM = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)


def get_raster_extent(dataset: gdal.Dataset) -> Extent:
    """Return the bounding box of the dataset's corners."""
    transform = dataset.GetGeoTransform(can_return_null=True) or _DEFAULT_GEOTRANSFORM
    corners = [
        gdal.ApplyGeoTransform(transform, col, row)
        for col in (0, dataset.RasterXSize)
        for row in (0, dataset.RasterYSize)
    ]
    x, y = zip(*corners, strict=True)
    return Extent(dataset.GetProjection(), (min(x), max(x), min(y), max(y)))


def parse_extent(text: str) -> Extent | None:
    """Parse QGIS's `xmin,xmax,ymin,ymax [CRS]`, whose CRS is optional; None for any other text."""
    coordinates, _, crs = text.partition("[")
    with suppress(ValueError):
        bounds = tuple(map(float, re.findall(r"[^\s,;]+", coordinates.replace("\u2212", "-"))))
        if len(bounds) == 4 and all(map(math.isfinite, bounds)):
            return Extent(crs.strip().removesuffix("]").strip(), bounds)
    return None


def build_extent_error(name: str, value: object) -> ThematicaError:
    """Return the error for a value that is neither coordinates nor a layer."""
    return ThematicaError(
        f"{name} must be a layer or xmin,xmax,ymin,ymax, optionally followed by a CRS such as "
        f"[EPSG:4326]; it is '{value}'."
    )
