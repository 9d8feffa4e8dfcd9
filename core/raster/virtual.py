"""Whether a virtual raster resamples its sources."""

from __future__ import annotations

import re

from osgeo import gdal

_SOURCE_RECTANGLES = re.compile(r"<SrcRect ([^>]*)>\s*<DstRect ([^>]*)>")
_NESTED_SOURCE = re.compile(r"\.(vrt|gti(\.\w+)?)</SourceFilename>|>vrt://|<VRTDataset", re.I)


def has_window_dependent_values(dataset: gdal.Dataset) -> bool:
    """Return whether GDAL may give a pixel different values in different windows.

    It derives the sampling positions of a resampled source from the window that is read.
    """
    driver = dataset.GetDriver().ShortName
    if driver != "VRT":
        return bool(driver == "GTI")
    root, _, body = dataset.GetMetadata("xml:VRT")[0].partition(">")
    if "subClass" in root:
        # `configure_gdal` makes a warped VRT compute whole blocks.
        return "VRTWarpedDataset" not in root
    if _NESTED_SOURCE.search(body):
        return True
    for rectangles in _SOURCE_RECTANGLES.findall(body):
        source, target = (
            [float(number) for number in re.findall(r'"([^"]+)"', attributes)]
            for attributes in rectangles
        )
        # Each rectangle is x offset, y offset, width and height.
        if source[2:] != target[2:] or any(number % 1 for number in source + target):
            return True
    return False
