"""Reading the imagery around training pixels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..feedback import Feedback
from ..raster.block_source import BlockSource
from ..raster.grid import Window
from ..runtime.parallel import map_ordered

Result = TypeVar("Result")


@dataclass(frozen=True)
class PatchReader:
    """A `patches.PatchReadFunction` that reads from `stack`."""

    stack: BlockSource
    thread_count: int

    def __call__(
        self,
        corners: np.ndarray,
        patch_size: int,
        function: Callable[[np.ndarray, np.ndarray], Result],
    ) -> Iterator[Result]:
        def process_patch(corner: list[int]) -> Result:
            values, band_masks = self.stack.read_window(
                Window(corner[1], corner[0], patch_size, patch_size)
            )
            nodata_mask = (
                np.zeros((patch_size, patch_size), bool)
                if band_masks is None
                else band_masks.any(axis=0)
            )
            return function(values, nodata_mask)

        # Small reads are mostly Python, and gain nothing from threads.
        thread_count = (
            self.thread_count
            if patch_size * patch_size * len(self.stack.band_infos) > 100_000
            else 1
        )
        return map_ordered(process_patch, corners.tolist(), thread_count, Feedback())
