"""Encoding small images for reports."""

from __future__ import annotations

import base64
import uuid

import numpy as np
from osgeo import gdal, gdal_array


def encode_png_uri(rgba: np.ndarray) -> str:
    """Return a (height, width, 4) uint8 image as a PNG data URI."""
    path = f"/vsimem/{uuid.uuid4().hex}.png"
    source = gdal_array.OpenArray(np.ascontiguousarray(rgba.transpose(2, 0, 1)))
    gdal.GetDriverByName("PNG").CreateCopy(path, source, options=["ZLEVEL=3"])
    file = gdal.VSIFOpenL(path, "rb")
    data = gdal.VSIFReadL(1, gdal.VSIStatL(path).size, file)
    gdal.VSIFCloseL(file)
    gdal.Unlink(path)
    return "data:image/png;base64," + base64.b64encode(data).decode()
