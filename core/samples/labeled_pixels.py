"""Reading the pixels under labeled geometries block by block, and counting those excluded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from ..errors import format_list
from ..feedback import Feedback
from ..raster.blocks import Block, BlockLoop
from ..vector.labels import LabeledGeometries, read_classes
from ..vector.pixel_runs import PixelRuns
from ..vector.rasterize import rasterize_geometries

Result = TypeVar("Result")


class SampleBatch(NamedTuple):
    """Valid labeled pixels: (bands, n) values, and (n,) row-major grid and feature indices."""

    values: np.ndarray
    pixel_indices: np.ndarray
    feature_indices: np.ndarray


class LabeledPixels:
    """Labeled geometries rasterized on a loop's grid, without pixels that have several classes."""

    def __init__(self, areas: LabeledGeometries, loop: BlockLoop, feedback: Feedback) -> None:
        self.areas, self.loop, self.layer_name = areas, loop, areas.labels.layer
        self.classes = read_classes(areas.labels, feedback)
        class_indices = self.classes.class_indices
        shapes = [
            shape * (label >= 0)
            for shape, label in zip(areas.shapes, class_indices.tolist(), strict=True)
        ]
        self.covered_runs = rasterize_geometries(shapes, loop.stack.grid)
        self._on_image_mask = self.covered_runs.count_feature_pixels(len(class_indices)) > 0
        self.runs, conflict_count = self.covered_runs.resolve_overlaps(class_indices)
        self._nonconflicting_mask = self.runs.count_feature_pixels(len(class_indices)) > 0
        # For each feature, its valid pixels; for each class and band, the pixels lost to nodata.
        self.feature_pixel_counts = np.zeros(len(class_indices), np.int64)
        self._nodata_counts = np.zeros(
            (len(self.classes.classes), len(loop.stack.band_infos)), np.int64
        )

        if part_count := sum(map(bool, areas.labels.parts)):
            feedback.log_info(
                f"Classes of '{self.layer_name}' that have one feature are divided into its "
                f"disjoint parts: {part_count:,}."
            )
        if skipped_count := int((~self._on_image_mask & (class_indices >= 0)).sum()):
            feedback.log_warning(
                f"Features of '{self.layer_name}' skipped because they are empty or off the image: "
                f"{skipped_count}."
            )
        if conflict_count and not areas.has_sampling_design:
            feedback.log_warning(
                f"Pixels of '{self.layer_name}' left out because different classes overlap there: "
                f"{conflict_count}."
            )

    def clip_to_runs(self, other: PixelRuns, keep_inside: bool) -> int:
        """Keep only the pixels inside, or outside, `other`; return the number dropped."""
        previous_count, self.runs = (
            self.runs.pixel_count,
            self.runs.clip_to_runs(other, keep_inside),
        )
        return previous_count - self.runs.pixel_count

    def map_batches(
        self, function: Callable[[SampleBatch], Result], feedback: Feedback
    ) -> Iterator[Result]:
        """Yield `function` of each block's batch, reading only the blocks that have one."""
        return self.map_blocks(lambda batch, block, indices: function(batch), self.loop, feedback)

    def map_blocks(
        self,
        function: Callable[[SampleBatch, Block, np.ndarray], Result],
        loop: BlockLoop,
        feedback: Feedback,
    ) -> Iterator[Result]:
        """Yield `function(batch, block, the batch's flat indices in the block's window)`.

        Only blocks with labeled pixels are read. The pixel counts are accumulated as a side effect.
        """
        class_indices, width = self.classes.class_indices, loop.stack.grid.width

        def process_block(block: Block) -> tuple[Result, np.ndarray, np.ndarray | int]:
            window, (values, nodata_mask) = block.window, block.strip_halo()
            feature_indices = self.runs.get_feature_indices(window)
            indices = np.flatnonzero(feature_indices >= 0)
            nodata_counts: np.ndarray | int = 0
            if nodata_mask is not None:
                sample_mask = nodata_mask.reshape(len(nodata_mask), -1).take(indices, axis=1)
                labels = class_indices[feature_indices[indices]]
                nodata_counts = np.array(
                    [
                        np.bincount(labels[band_mask], None, len(self._nodata_counts))
                        for band_mask in sample_mask
                    ]
                ).T
                indices = indices[~sample_mask.any(axis=0)]
            pixel_indices = indices + (indices // window.width) * (width - window.width)
            pixel_indices += window.row * width + window.col
            batch = SampleBatch(
                values.reshape(len(values), -1).take(indices, axis=1),
                pixel_indices,
                feature_indices[indices],
            )
            return (
                function(batch, block, indices),
                np.bincount(batch.feature_indices),
                nodata_counts,
            )

        for result, counts, nodata_counts in loop.map_blocks(
            process_block, feedback, self.runs.select_loop_windows(loop)
        ):
            self.feature_pixel_counts[: len(counts)] += counts
            self._nodata_counts += nodata_counts
            yield result

        if nodata_count := self.runs.pixel_count - int(self.feature_pixel_counts.sum()):
            empty_feature_count = int(
                (
                    (self.runs.count_feature_pixels(len(class_indices)) > 0)
                    & (self.feature_pixel_counts == 0)
                ).sum()
            )
            feedback.log_warning(
                f"Pixels of '{self.layer_name}' skipped because they are on nodata: {nodata_count} "
                f"(features lost entirely: {empty_feature_count})."
            )

    def count_class_pixels(self) -> np.ndarray:
        """Return each class's valid pixel count, after `map_batches` or `map_blocks` has run."""
        labeled_mask = self.classes.class_indices >= 0
        totals = np.bincount(
            self.classes.class_indices[labeled_mask],
            self.feature_pixel_counts[labeled_mask],
            len(self._nodata_counts),
        )
        return totals.astype(np.int64)

    def explain_empty_class(self, label: int) -> str:
        """Return why a class has no valid pixel, after `map_batches` or `map_blocks` has run."""
        nodata_counts = self._nodata_counts[label]
        if nodata_counts.any():
            band_indices = np.flatnonzero(nodata_counts == nodata_counts.max()).tolist()
            infos = self.loop.stack.band_infos
            band_labels = format_list(
                (f"'{infos[band].label}'" for band in band_indices),
                4,
            )
            return f"it lies on nodata in {band_labels}"
        if self._nonconflicting_mask[self.classes.class_indices == label].any():
            return "it lies on training areas or outside MASK"
        if self._on_image_mask[self.classes.class_indices == label].any():
            return "other classes overlap all of it"
        return "its features are empty or off the image (is the layer's CRS right?)"
