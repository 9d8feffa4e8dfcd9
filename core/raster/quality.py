"""Quality layers, read as rasters of flags so that they can be resampled and buffered."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .grid import Window
from .quality_codings import QualityCoding
from .source import Band, Raster, RasterSource


class QualityRaster(Raster):
    """One band of a raster, which reads as 1 where the imagery is unusable and 0 elsewhere."""

    def __init__(self, source: RasterSource, *, band_number: int, coding: QualityCoding) -> None:
        super().__init__(source)
        self.bands = [band for band in self.bands if band.number == band_number]
        self._coding = coding

    def read_window(self, window: Window, bands: Sequence[Band], out: np.ndarray) -> None:
        nodata_mask = super().read_window(window, bands, out)
        out[:] = self._coding.flag_pixels(out, nodata_mask, band_label=bands[0].info.label)
