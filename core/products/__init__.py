"""Satellite products as they are downloaded: which files hold what, without reading any pixel.

Every run imports this module, so it holds only the tests that decide whether the others are needed.
"""

from __future__ import annotations

import os.path
import re

from osgeo import gdal

_PRODUCT_SUFFIX = re.compile(r"\.(safe/?|zip|tar|tar\.gz|tgz|xml|txt|json)$", re.IGNORECASE)


def is_product_candidate(path: str) -> bool:
    """Return whether `path` is a directory, or is named like an archive or a metadata file."""
    return bool(_PRODUCT_SUFFIX.search(path)) or os.path.isdir(path)  # noqa: PTH112


def is_quantized_embedding(dataset: gdal.Dataset) -> bool:
    """Return whether the bands are AlphaEarth's signed bytes, which no GDAL scale can decode."""
    first_band = dataset.GetRasterBand(1)
    if hasattr(gdal, "GDT_Int8"):
        is_signed_byte = first_band.DataType == gdal.GDT_Int8
    else:
        # GDAL 3.6 has only a flag on Byte.
        is_signed_byte = first_band.GetMetadataItem("PIXELTYPE", "IMAGE_STRUCTURE") == "SIGNEDBYTE"
    if not is_signed_byte:
        return False
    if not first_band.GetDescription():
        return bool(dataset.RasterCount == 64 and first_band.GetNoDataValue() == -128)
    return bool(re.fullmatch(r"A[0-6]\d", first_band.GetDescription()))
