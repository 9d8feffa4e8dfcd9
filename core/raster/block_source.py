"""The interface through which the block loop and the samplers read pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..bands import BandInfo
from .grid import Grid, Window
from .source import Pixels


class StorageLayout(NamedTuple):
    """How a source stores its pixels, which determines the blocks that are cheap to read.

    Attributes:
        tile_shape: The width and height of a tile or strip, in pixels.
        is_striped: Whether each tile spans the raster's width.
        decodes_full_tiles: Whether every read of a part of a tile decompresses all of it.
    """

    tile_shape: tuple[int, int]
    is_striped: bool
    decodes_full_tiles: bool


class BlockSource(Protocol):
    """Bands on one grid, which any thread can read window by window.

    A source that is used with a remote `Executor` must be picklable.
    """

    # The cached result of `window_sampling.sample_windows`, which several steps of a job need.
    pixel_sample: Pixels | None

    @property
    def grid(self) -> Grid:
        """The size and georeferencing of the bands."""

    @property
    def band_infos(self) -> Sequence[BandInfo]:
        """The description of each band."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values that `read_window` returns."""

    @property
    def storage_layout(self) -> StorageLayout:
        """The layout that blocks should follow."""

    @property
    def is_window_invariant(self) -> bool:
        """Whether a pixel has exactly the same values in whichever window it is read."""

    def read_window(self, window: Window, halo: int = 0) -> Pixels:
        """Return the (bands, height + 2 × halo, width + 2 × halo) pixels around `window`.

        Pixels outside the grid are nodata. The values of nodata pixels are undefined.
        """
