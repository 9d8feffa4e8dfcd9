"""The majority filter and the sieve, applied to a thematic map one block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from .. import limits
from ..errors import ThematicaError
from ..feedback import Feedback
from ..kernels import connected_components, select_backend
from ..options.majority import MajorityOptions
from ..raster.areas import PixelAreas
from ..raster.grid import Window
from ..raster.thematic import ThematicMap
from ..runtime.memory import MemorySemaphore
from .majority import apply_majority_filter
from .sieve import Sieve

# The mapping unit's weight where pixel areas vary. Integer weights sum identically in any order.
_MAPPING_UNIT_WEIGHT = 1 << 28
# The memory that the sieve may use for one view, and for all concurrent views.
_MAX_VIEW_BYTES, _MAX_TOTAL_BYTES = 280 << 20, 450 << 20


class MapFilter:
    """A majority filter followed by a sieve, whose result does not depend on the block layout.

    Attributes:
        sieve: None if `options.min_size` merges nothing.
        margin: The pixels around a block that the sieve reads at first.
        halo: `margin` plus the radius of the majority filter.
    """

    def __init__(self, source: ThematicMap, options: MajorityOptions, feedback: Feedback) -> None:
        self._source, self._options = source, options
        self._memory_semaphore = MemorySemaphore(_MAX_TOTAL_BYTES)
        self._target_label_count = len(source.classes) + (options.unclassified == "class")
        self._source_label_count = len(source.classes) + (options.unclassified != "keep")
        self._radius, self._pixel_areas = options.window_size // 2, None
        min_pixels = options.min_size
        if min_pixels and options.units == "hectares":
            areas = PixelAreas(source.grid, source.name)
            min_pixels *= 10_000 / areas.median_area
            self._pixel_areas = None if areas.uniform_area else areas
            qualifier = "" if areas.uniform_area else " of typical size"
            feedback.log_info(f"{options.min_size:g} ha is {min_pixels:,.1f} pixels{qualifier}.")
        # A pixel size stored as 9.9999999 m must not make a hectare 101 pixels.
        min_pixel_count = math.ceil(min_pixels * (1 - 1e-6))
        if min_pixel_count > limits.MAX_MAPPING_UNIT_PIXELS:
            raise ThematicaError(
                f"MIN_SIZE is {min_pixel_count:,} pixels; the limit is "
                f"{limits.MAX_MAPPING_UNIT_PIXELS:,}, so resample the map to larger pixels first."
            )
        self.sieve, self.margin = None, 0
        if min_pixel_count > 1 or self._pixel_areas:
            backend = select_backend("connected_components", source.grid.window.size)
            self.sieve = Sieve(
                _MAPPING_UNIT_WEIGHT if self._pixel_areas else min_pixel_count,
                len(source.counts),
                self._target_label_count,
                self._source_label_count,
                options.diagonal,
                backend or connected_components,
            )
            self.margin = 8 + round(3 * math.sqrt(min_pixel_count))
        elif min_pixels:
            feedback.log_warning(
                "MIN_SIZE is no more than one pixel, so it merges nothing; check UNITS."
            )
        self.halo = self.margin + self._radius

    def filter_block(self, window: Window, labels: np.ndarray) -> np.ndarray:
        """Return the window's (height, width) labels, from `labels` of it and its `halo`."""
        view = window.pad(self.margin)
        labels = self._apply_majority_filter(labels, view)
        if self.sieve is None:
            return labels
        result = np.empty(
            (window.height, window.width), np.min_scalar_type(self.sieve.label_count + 4)
        )
        # A very noisy block is sieved in quarters, to limit memory.
        for tile in _split_window(
            window, 1 + (self.sieve.estimate_bytes(labels) > _MAX_VIEW_BYTES)
        ):
            tile_view = tile.pad(self.margin)
            tile_labels = self._apply_sieve(
                self.sieve, labels[tile_view.to_slices(view)], tile_view
            )[tile.to_slices(tile_view)]
            result[tile.to_slices(window)] = self._resolve_unknown_pixels(
                self.sieve, tile, tile_labels
            )
        return result

    def _resolve_unknown_pixels(
        self, sieve: Sieve, window: Window, result: np.ndarray
    ) -> np.ndarray:
        """Sieve unknown pixels again, doubling the margin on the side that their label encodes."""
        margins = np.full(4, self.margin)
        while (unknown_label := result.max()) >= sieve.label_count:
            rows, cols = np.divmod(np.flatnonzero(result == unknown_label), window.width)
            margins[unknown_label - sieve.label_count] *= 2
            above, below, left, right = margins.tolist()
            bounds = Window.from_pixels(cols + window.col, rows + window.row)
            view = Window(
                bounds.col - left, bounds.row - above,
                bounds.width + left + right, bounds.height + above + below,
            ).intersect(self._source.grid.window.pad(1))  # fmt: skip
            if view.size > limits.MAX_SIEVE_WINDOW_PIXELS:
                raise ThematicaError(
                    f"Small patches near row {bounds.row}, column {bounds.col} chain across "
                    f"more than {limits.MAX_SIEVE_WINDOW_PIXELS:,} pixels; lower MIN_SIZE or "
                    "raise WINDOW."
                )
            labels = self._apply_majority_filter(self._source.read_window(view, self._radius), view)
            view_labels = self._apply_sieve(sieve, labels, view)
            result[rows, cols] = view_labels[
                rows + window.row - view.row, cols + window.col - view.col
            ]
        return result

    def _apply_majority_filter(self, labels: np.ndarray, view: Window) -> np.ndarray:
        if not self._radius:
            return labels
        origin = (view.row - self._radius, view.col - self._radius)
        circular = self._options.window_shape == "circle"
        return apply_majority_filter(
            labels,
            self._target_label_count,
            self._source_label_count,
            self._radius,
            circular,
            origin,
        )

    def _apply_sieve(self, sieve: Sieve, labels: np.ndarray, view: Window) -> np.ndarray:
        with self._memory_semaphore.reserve_bytes(sieve.estimate_bytes(labels)):
            weights = None
            if self._pixel_areas:
                fractions = self._pixel_areas.compute_window_areas(view) / (
                    10_000 * self._options.min_size
                )
                weights = np.ceil(np.minimum(fractions, 1) * _MAPPING_UNIT_WEIGHT).astype(np.int32)
            return sieve(labels, (view.row, view.col), weights)


def _split_window(window: Window, splits_per_axis: int) -> Iterator[Window]:
    """Yield the non-empty tiles of an even `splits_per_axis` × `splits_per_axis` division."""
    rows = (
        np.linspace(window.row, window.row + window.height, splits_per_axis + 1)
        .astype(int)
        .tolist()
    )
    cols = (
        np.linspace(window.col, window.col + window.width, splits_per_axis + 1).astype(int).tolist()
    )
    for (top, bottom), (left, right) in product(pairwise(rows), pairwise(cols)):
        if top < bottom and left < right:
            yield Window(left, top, right - left, bottom - top)
