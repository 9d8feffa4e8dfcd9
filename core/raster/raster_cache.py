"""Opening each raster once, where several band stacks share it."""

from __future__ import annotations

from typing import Any

from .source import Raster, RasterSource
from .stack import open_source


class RasterCache:
    """An opener for `BandStack`. It pickles as an empty cache."""

    def __init__(self) -> None:
        self._rasters: dict[str, Raster] = {}

    def __call__(self, source: RasterSource) -> Raster:
        if (key := repr(source)) not in self._rasters:
            self._rasters[key] = open_source(source)
        return self._rasters[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return RasterCache, ()
