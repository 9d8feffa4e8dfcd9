"""Contrast-sensitive weights, which reduce smoothing across edges (Boykov and Jolly 2001).

The weight of a pair of pixels at spectral distance d is multiplied by exp(-d² / 2s²). Each band is
scaled by its mean absolute difference between neighbors, and s² is proportional to the median d².
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..feedback import Feedback
from ..outliers import find_outliers
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.lattice import get_lattice_windows
from ..raster.stack import BandStack
from .lattice import Offset

# Squared distances up to this multiple of the median are texture, and keep most of their weight.
_TOLERANCE = 4.0


@dataclass(frozen=True)
class EdgeWeights:
    """`gains` scale each band's differences so that a weight is exp(-d²); 0 excludes a band."""

    stack: BandStack
    gains: np.ndarray

    @classmethod
    def from_stack(cls, stack: BandStack, thread_count: int) -> EdgeWeights:
        """Estimate the gains from a sample of windows, ignoring nodata and outliers."""

        def read_rows(block: Block) -> np.ndarray:
            values, nodata_mask = block.pixels
            rows = np.s_[:, :: 1 + len(values) // 8]
            values = values[rows].astype(np.float64)
            if nodata_mask is not None:
                values[nodata_mask[rows]] = np.nan
            return values

        windows = get_lattice_windows(stack.grid.window, 8)
        # The windows have one shape, so this is (bands, rows of all windows, width).
        pixels = np.hstack(
            list(BlockLoop(stack, thread_count).map_blocks(read_rows, Feedback(), windows))
        )
        for band_array in pixels:
            valid_mask = ~np.isnan(band_array)
            valid_mask[valid_mask] = ~find_outliers(band_array[valid_mask][None])[0]
            band_array[~valid_mask] = np.nan
        differences = np.diff(pixels).reshape(len(pixels), -1)
        finite_mask = np.isfinite(differences)
        differences[~finite_mask] = 0
        mean_differences = np.abs(differences).sum(axis=1) / np.maximum(finite_mask.sum(axis=1), 1)
        gains = np.divide(
            1, mean_differences, out=np.zeros_like(mean_differences), where=mean_differences > 0
        )
        distances = ((differences * gains[:, None]) ** 2).sum(axis=0)
        median_distance = np.median(distances[distances > 0]) if distances.any() else 1.0
        return cls(stack, gains / np.sqrt(2 * _TOLERANCE * median_distance))

    def build_affinity(self, window: Window) -> Callable[[Offset], np.ndarray]:
        """Return `Lattice`'s affinity for `window`. A band adds no distance at its nodata."""
        values, nodata_mask = self.stack.read_window(window)
        height, width = window.height, window.width

        @cache
        def compute_forward_affinity(row_step: int, col_step: int) -> np.ndarray:
            source = (
                slice(0, max(0, height - row_step)),
                slice(max(0, -col_step), max(0, width - col_step)),
            )
            target = slice(row_step, None), slice(max(0, col_step), max(0, width + col_step))
            distances = np.zeros((height, width), np.float32)
            for band in np.flatnonzero(self.gains):
                dtype = np.result_type(values.dtype, np.float32)
                with np.errstate(all="ignore"):
                    difference = np.subtract(
                        values[band][source], values[band][target], dtype=dtype
                    )
                    difference *= dtype.type(self.gains[band])
                    difference *= difference
                if nodata_mask is not None:
                    difference[nodata_mask[band][source] | nodata_mask[band][target]] = 0
                distances[source] += difference
            return np.exp(-distances.clip(0, 50))

        # A single recursive closure would form a reference cycle that keeps its arrays alive.
        def get_affinity(offset: Offset) -> np.ndarray:
            reverse_offset = -offset[0], -offset[1]
            return (
                compute_forward_affinity(*offset)
                if offset > reverse_offset
                else np.roll(compute_forward_affinity(*reverse_offset), reverse_offset, (0, 1))
            )

        return get_affinity
