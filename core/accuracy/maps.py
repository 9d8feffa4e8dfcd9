"""Reading an existing thematic map: its labels, its class areas and the pixels of a sample."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import UNCLASSIFIED, MapClass
from ..prediction import Prediction
from ..raster.areas import PixelAreas
from ..raster.blocks import TILE_SIZE, Block, BlockLoop
from ..raster.grid import Window
from ..raster.thematic import ThematicMap
from ..raster.thumbnail import Preview
from .design import SamplingDesign

_STRIP_PIXELS = 4_000_000


@dataclass
class MapReader:
    """A thematic map as a `BlockPredictor`, and as strata: its classes, then "unclassified"."""

    source: ThematicMap
    thread_count: int
    halo: int = 0

    @property
    def classes(self) -> list[MapClass]:
        return self.source.classes

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        return 4

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        labels = self.source.to_labels(block.strip_halo()).ravel()
        return Prediction(labels if pixel_indices is None else labels[pixel_indices], None)

    @property
    def block_loop(self) -> BlockLoop:
        return BlockLoop(self.source.stack, self.thread_count)

    @property
    def strata(self) -> list[MapClass]:
        return [*self.classes, self.source.unclassified or MapClass(None, UNCLASSIFIED, "#000000")]

    @property
    def pixel_counts(self) -> np.ndarray:
        return self.source.counts[:-1]

    @cached_property
    def pixel_areas(self) -> PixelAreas | None:
        """`None` for a map without georeferencing, which can still be assessed."""
        with suppress(ThematicaError):
            return PixelAreas(self.source.grid, self.source.name)
        return None

    @cached_property
    def hectares(self) -> np.ndarray:
        pixel_areas, label_count = self.pixel_areas, len(self.source.counts)
        if pixel_areas is None or pixel_areas.uniform_area:
            return self.pixel_counts * self.compute_pixel_hectares(np.zeros(1, int))

        def sum_block_areas(block: Block) -> np.ndarray:
            labels = self.source.to_labels(block.pixels).ravel()
            return np.bincount(
                labels, pixel_areas.compute_window_areas(block.window).ravel(), label_count
            )

        return (
            sum(self.block_loop.map_blocks(sum_block_areas, Feedback()), np.zeros(label_count))[:-1]
            / 10_000
        )

    def compute_pixel_hectares(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the hectares of each pixel, or NaN if the map has no georeferencing."""
        if self.pixel_areas is None:
            return np.full(len(pixel_indices), np.nan)
        return (
            self.pixel_areas.compute_pixel_areas(*np.divmod(pixel_indices, self.source.grid.width))
            / 10_000
        )

    def build_preview(self, feedback: Feedback) -> Preview:
        """Read the whole map into a downsampled preview."""
        preview = Preview(self.source.grid, self.classes)
        blocks = self.block_loop.map_blocks(
            lambda block: (block.window, self.source.to_labels(block.pixels)), feedback
        )
        for window, labels in blocks:
            preview.add_block(window, labels)
        return preview

    def build_sampling_design(
        self,
        pixel_indices: np.ndarray,
        labels: np.ndarray,
        is_simple: bool,
        description: str,
        has_finite_correction: bool,
    ) -> SamplingDesign:
        """Return the design of points that were sampled from this map.

        `pixel_indices` comes from `locate_point_pixels`, and `labels` from `predict_at_pixels`.
        """
        point_areas = np.nan_to_num(self.compute_pixel_hectares(pixel_indices.clip(0)), nan=1.0)
        if is_simple:
            totals = self.pixel_counts.sum(keepdims=True), self.hectares.sum(keepdims=True)
            return SamplingDesign(
                description, ["Whole map"], *totals, labels.clip(None, 0), point_areas
            )
        present_labels = np.flatnonzero(self.pixel_counts)
        stratum_indices = np.where(labels < 0, -1, present_labels.searchsorted(labels))
        names = [self.strata[label].name for label in present_labels]
        stratum_sizes = self.pixel_counts[present_labels], self.hectares[present_labels]
        return SamplingDesign(
            description,
            names,
            *stratum_sizes,
            stratum_indices,
            point_areas,
            has_finite_correction=has_finite_correction,
        )

    def locate_ranked_pixels(
        self, ranks: Sequence[np.ndarray], label_to_stratum: np.ndarray, feedback: Feedback
    ) -> list[np.ndarray]:
        """Convert each stratum's `ranks`, from `draw_ranks`, to flat pixel indices.

        `label_to_stratum` gives each label's stratum, or -1 for none.
        """
        source, width = self.source, self.source.grid.width
        # Read full rows, so that a rank does not depend on how the file is tiled.
        loop = BlockLoop(
            source.stack,
            self.thread_count,
            12,
            (width, max(1, min(TILE_SIZE, _STRIP_PIXELS // width))),
        )
        lookup = np.where(label_to_stratum < 0, len(ranks), label_to_stratum)
        lookup = lookup.astype(np.min_scalar_type(len(ranks)))

        def count_block_strata(block: Block) -> tuple[Window, np.ndarray, np.ndarray]:
            rows = source.to_labels(block.pixels)
            row_counts = [np.bincount(row, minlength=len(lookup)) for row in rows]
            counts = np.zeros((len(ranks) + 1, len(rows)), np.int64)
            np.add.at(counts, lookup, np.transpose(row_counts))
            return block.window, rows, counts[:-1]

        pixel_indices: list[list[int]] = [[] for _ in ranks]
        rank_offsets = np.zeros(len(ranks), np.int64)
        for window, rows, counts in loop.map_blocks(count_block_strata, feedback):
            rank_bounds = np.column_stack([rank_offsets, counts]).cumsum(axis=1)
            for stratum, (stratum_ranks, row_bounds) in enumerate(
                zip(ranks, rank_bounds, strict=True)
            ):
                split_indices = stratum_ranks.searchsorted(row_bounds)
                for row in np.flatnonzero(np.diff(split_indices)).tolist():
                    columns = np.flatnonzero(lookup[rows[row]] == stratum)
                    columns = columns[
                        stratum_ranks[split_indices[row] : split_indices[row + 1]] - row_bounds[row]
                    ]
                    pixel_indices[stratum] += ((window.row + row) * width + columns).tolist()
            rank_offsets = rank_bounds[:, -1]
        return [np.array(pixels, np.int64) for pixels in pixel_indices]
