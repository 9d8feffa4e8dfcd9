"""Pixel-by-pixel overlay of two thematic maps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import MapClass, get_name_key
from ..raster.align import crop_to_coverage
from ..raster.areas import PixelAreas
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.histogram import NODATA_BIN, compute_joint_indices, count_byte_pairs, count_values
from ..raster.source import Pixels, RasterSource
from ..raster.stack import BandStack
from ..raster.thematic import ThematicMap
from ..vector.labels import FeatureClasses
from .matching import ReferenceRole, match_classes
from .unlabeled import find_unlabeled_classes, warn_unlabeled

# A raster and the legend of its layer.
MapSource = tuple[RasterSource, list[MapClass]]


@dataclass(frozen=True)
class MapOverlay:
    """Two thematic maps on the grid of `first`.

    Attributes:
        classes: The union of both maps' classes.
        label_lookups: For each map, its labels' indices in `classes`. Index `len(classes)` is
            "unclassified", and the next is nodata.
        byte_pair_counts: The result of `count_byte_pairs`, or `None` if it does not apply.
    """

    first: ThematicMap
    second: ThematicMap
    classes: list[MapClass]
    label_lookups: tuple[np.ndarray, np.ndarray]
    byte_pair_counts: np.ndarray | None

    @classmethod
    def from_sources(
        cls,
        first_source: MapSource,
        second_source: MapSource,
        match_mode: str,
        thread_count: int,
        feedback: Feedback,
        is_reference: bool = False,
    ) -> MapOverlay:
        """Open two maps and match their classes; `match_mode` is "auto", "name" or "code".

        With `is_reference`, the unlabeled values of `second_source` count as unclassified.
        """
        stack = BandStack([first_source[0]])
        _require_overlap(stack, second_source)
        # For 8-bit maps, one pass gives the classes of both and their cross-tabulation.
        pair_counts = count_byte_pairs(
            stack, BandStack([second_source[0]], stack.grid), thread_count, feedback
        )
        first_counts, second_counts = (
            None if pair_counts is None else pair_counts.sum(axis)[:NODATA_BIN] for axis in (1, 0)
        )
        first = ThematicMap(
            *first_source, thread_count, feedback.slice_progress(0, 0.5), None, first_counts
        )
        class_codes = [map_class.code for map_class in first.classes] if is_reference else []
        second = ThematicMap(
            *second_source,
            thread_count,
            feedback.slice_progress(0.5, 1),
            first.grid,
            second_counts,
            class_codes,
        )
        if second.stack.list_resampled_rasters():
            feedback.log_info(
                f"'{second.name}' was resampled to the grid of '{first.name}' (nearest)."
            )
        by_name = match_mode == "name" or (
            match_mode == "auto"
            and _has_class_names(first)
            and _has_class_names(second)
            and not _is_legend_subset(first, second)
        )
        if match_mode != "code":
            _check_generated_codes(first, second)
        feedback.log_info(f"Classes are matched by {'name' if by_name else 'code'}.")
        if not second.classes:
            raise ThematicaError(f"'{second.name}' is unclassified everywhere.")
        role = ReferenceRole(
            "", f"set MATCH_CLASSES={'code' if by_name else 'name'} if those agree"
        )
        unlabeled_classes = (
            find_unlabeled_classes(second.classes, first.classes, second.name)
            if is_reference
            else []
        )
        labeled_mask = np.array(
            [map_class not in unlabeled_classes for map_class in second.classes]
        )
        if unlabeled_classes:
            pixel_count = int(second.counts[:-2][~labeled_mask].sum())
            warn_unlabeled("Pixels", second.name, unlabeled_classes, pixel_count, feedback)
        reference = FeatureClasses(
            list(compress(second.classes, labeled_mask)), np.empty(0), not by_name
        )
        classes, matches = match_classes(first.classes, reference, second.name, role, not by_name)
        second_indices = np.full(len(second.classes), len(classes))
        second_indices[labeled_mask] = matches
        for entry, index in zip(reference.classes, matches.tolist(), strict=True):
            if index >= len(first.classes):
                classes[index] = MapClass(classes[index].code, entry.name, entry.color)
        special_indices = [len(classes), len(classes) + 1]
        label_lookups = (
            np.array([*range(len(first.classes)), *special_indices]),
            np.array([*second_indices, *special_indices]),
        )
        return cls(first, second, classes, label_lookups, pair_counts)

    def read_labels(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return each map's labels in row-major order, for a block of the first map."""
        return self.first.to_labels(block.pixels).ravel(), self.second.read_window(
            block.window
        ).ravel()

    def cross_tabulate(
        self,
        thread_count: int,
        feedback: Feedback,
        pixel_areas: PixelAreas | None = None,
        block_callback: Callable[[Window, np.ndarray, np.ndarray], None] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixel counts and hectares of each class pair, excluding nodata.

        Both are (classes + 1, classes + 1), with "unclassified" last. Hectares are NaN without
        `pixel_areas`. `block_callback` receives each block's window and `read_labels`, on any
        thread.
        """
        shape = len(self.first.counts), len(self.second.counts)
        cell_count, pixel_area = (
            shape[0] * shape[1],
            pixel_areas.median_area if pixel_areas else np.nan,
        )
        varying_areas = pixel_areas if pixel_areas and not pixel_areas.uniform_area else None

        def count_block_pairs(block: Block) -> np.ndarray:
            first_labels, second_labels = self.read_labels(block)
            if block_callback:
                block_callback(block.window, first_labels, second_labels)
            pairs = compute_joint_indices(first_labels, second_labels, shape)
            counts = count_values(pairs, cell_count)
            if varying_areas:
                return np.array(
                    [
                        counts,
                        np.bincount(
                            pairs,
                            varying_areas.compute_window_areas(block.window).ravel(),
                            cell_count,
                        ),
                    ]
                )
            return np.array([counts, counts * pixel_area])

        if self.byte_pair_counts is None or block_callback or varying_areas:
            loop = BlockLoop(self.first.stack, thread_count, 16)
            totals = sum(
                loop.map_blocks(count_block_pairs, feedback), np.zeros((2, cell_count))
            ).reshape(2, *shape)
        else:
            totals, labels = (
                np.zeros((2, *shape)),
                np.ix_(*map(_build_byte_label_lookup, (self.first, self.second))),
            )
            np.add.at(totals[0], labels, self.byte_pair_counts)
            totals[1] = totals[0] * pixel_area
        joint = np.zeros((2, len(self.classes) + 2, len(self.classes) + 2))
        np.add.at(joint, tuple(np.ix_(np.arange(2), *self.label_lookups)), totals)
        pixel_counts = joint[0].astype(np.int64)
        if not pixel_counts[:-1, :-1].any():
            raise ThematicaError(
                f"'{self.first.name}' and '{self.second.name}' have no mapped pixel in common."
            )
        nodata_counts = {
            self.second.name: pixel_counts[:-1, -1].sum(),
            self.first.name: pixel_counts[-1, :-1].sum(),
        }
        if nodata_text := format_list(
            f"{count:,} in '{name}'" for name, count in nodata_counts.items() if count
        ):
            feedback.log_info(
                f"Pixels left out because they are nodata in one raster: {nodata_text}."
            )
        return pixel_counts[:-1, :-1], joint[1, :-1, :-1] / 10_000 * (1 if pixel_areas else np.nan)


def open_aligned_map(
    base_map: ThematicMap, map_source: MapSource, thread_count: int, feedback: Feedback
) -> ThematicMap:
    """Open `map_source` on the grid of `base_map`, which it must overlap."""
    _require_overlap(base_map.stack, map_source)
    return ThematicMap(*map_source, thread_count, feedback, base_map.grid)


def _require_overlap(base_stack: BandStack, map_source: MapSource) -> None:
    raster, name = BandStack([map_source[0]]).rasters[0], base_stack.rasters[0].name
    if crop_to_coverage(base_stack.grid, [raster]) is None:
        raise ThematicaError(f"'{raster.name}' does not overlap '{name}'; check its CRS.")


def _build_byte_label_lookup(source: ThematicMap) -> np.ndarray:
    """Return the map's label for each row or column of `count_byte_pairs`."""
    values = np.arange(NODATA_BIN + 1).reshape(1, 1, -1)
    return source.to_labels(Pixels(values.astype(np.uint8), values == NODATA_BIN)).ravel()


def _check_generated_codes(first: ThematicMap, second: ThematicMap) -> None:
    """Reject matching a map without class names to one whose codes were generated from names."""
    for source, other in ((first, second), (second, first)):
        generated_codes = {entry.code for entry in source.classes if entry.has_generated_code}
        unnamed_codes = [
            entry.code
            for entry in other.classes
            if not (entry.has_name or entry.has_generated_code)
        ]
        if (
            generated_codes
            and unnamed_codes
            and (generated_codes & {*unnamed_codes} or not _has_class_names(other))
        ):
            numbering = format_list(f"{entry.code} {entry.name}" for entry in source.classes)
            raise ThematicaError(
                f"The codes of '{source.name}' were numbered from its class names ({numbering}), "
                f"but '{other.name}' has no names for {format_list(unnamed_codes)}, which may mean "
                "other classes. Name them in a paletted style, or set MATCH_CLASSES=code if the "
                "numbering is the same."
            )


def _has_class_names(source: ThematicMap) -> bool:
    """Return whether at least half of the classes have names, which tolerates stray codes."""
    return 2 * sum(entry.has_name for entry in source.classes) >= max(1, len(source.classes))


def _is_legend_subset(first: ThematicMap, second: ThematicMap) -> bool:
    """Return whether `first` has every class of `second`, so repeated names are unambiguous."""
    first_keys, second_keys = (
        {(entry.code, get_name_key(entry.name)) for entry in source.classes}
        for source in (first, second)
    )
    return second_keys <= first_keys
