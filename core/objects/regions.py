"""Segmentation by region merging, in Borůvka rounds: all regions choose a neighbor at once.

First, regions of a few pixels join their most similar neighbors, which gives the seeds. That is
local, so `build_seed_regions` does it on a view and flags the seeds that could depend on pixels
outside it. Then `grow_regions` merges the seeds of the full image as one graph. The result
therefore does not depend on the block layout.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.hashing import hash_positions
from ..kernels.region_merging import MAX_MERGE_COST

# The scale is reached in this many steps, so that the most similar regions merge first.
_SCALE_STEP_COUNT = 8


@dataclass
class RegionGraph:
    """Regions in the order of their first pixels.

    Attributes:
        means: (features, regions) int16 mean values.
        sizes: Pixel counts.
        tie_break_keys: Hashes of the positions of the first pixels.
        edges: (2, edges) indices of adjacent regions.
    """

    means: np.ndarray
    sizes: np.ndarray
    tie_break_keys: np.ndarray
    edges: np.ndarray

    def run_merge_round(
        self, backend: Any, min_size: int, max_cost: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Run one round in place, and return None if nothing merged.

        Otherwise return each old region's new index, and each new region's first old index.
        """
        if not (max_cost or (self.sizes < min_size).any()):
            return None
        group_count, group_indices = backend.merge_nearest_regions(
            self.edges, self.means, self.sizes, self.tie_break_keys, min_size, max_cost
        )
        if group_count == len(group_indices):
            return None
        self.means, self.sizes, first_members = backend.aggregate_regions(
            self.means, self.sizes, group_indices, group_count
        )
        self.tie_break_keys = self.tie_break_keys[first_members]
        self.edges = backend.relabel_edges(self.edges, group_indices)
        return group_indices, first_members


def find_adjacent_pairs(label_image: np.ndarray) -> np.ndarray:
    """Return the (2, pairs) values of 4-adjacent pixels, where neither is negative."""
    pairs = np.empty((2, label_image[:, 1:].size + label_image[1:].size), np.int32)
    np.concatenate([label_image[:, :-1].ravel(), label_image[:-1].ravel()], out=pairs[0])
    np.concatenate([label_image[:, 1:].ravel(), label_image[1:].ravel()], out=pairs[1])
    return pairs if label_image.min() >= 0 else pairs.compress((pairs[0] | pairs[1]) >= 0, axis=1)


def build_seed_regions(
    features: np.ndarray,
    valid_mask: np.ndarray,
    origin: tuple[int, int],
    min_size: int,
    backend: Any,
) -> tuple[np.ndarray, RegionGraph, np.ndarray, np.ndarray]:
    """Merge (features, height, width) pixels into seeds of at least `min_size` pixels.

    `origin` is the view's first (row, column). Returns each pixel's seed index (-1 for nodata),
    the seeds, their first pixels' flat indices in the view, and a mask of the uncertain seeds,
    which could depend on pixels outside the view.
    """
    first_pixels = np.flatnonzero(valid_mask)
    seed_image = np.full(valid_mask.shape, -1, np.int32)
    seed_image[valid_mask] = np.arange(len(first_pixels), dtype=np.int32)
    rows, cols = (
        start + np.arange(size) for start, size in zip(origin, valid_mask.shape, strict=True)
    )
    regions = RegionGraph(
        features.reshape(len(features), -1).take(first_pixels, axis=1),
        np.ones(len(first_pixels), np.int64),
        hash_positions(rows[:, None], cols[None])[valid_mask],
        find_adjacent_pairs(seed_image),
    )
    uncertain_mask = np.pad(
        np.zeros(np.subtract(valid_mask.shape, 2), bool), 1, constant_values=True
    )[valid_mask]
    lookups = []
    # A round at least doubles a small region. Uncertainty propagates even without a merge.
    for _ in range((min_size - 1).bit_length()):
        # A small region next to an uncertain one may choose differently, and so join any neighbor.
        undecided_mask = uncertain_mask | backend.expand_region_mask(
            regions.edges, uncertain_mask
        ) & (regions.sizes < min_size)
        uncertain_mask = backend.expand_region_mask(regions.edges, undecided_mask)
        if merged := regions.run_merge_round(backend, min_size, 0):
            lookups.append(merged[0])
            first_pixels = first_pixels[merged[1]]
            uncertain_mask = np.bincount(merged[0][uncertain_mask], minlength=len(first_pixels)) > 0
    seed_image[valid_mask] = _compose_lookups(lookups, len(first_pixels))
    return seed_image, regions, first_pixels, uncertain_mask


def grow_regions(regions: RegionGraph, scale: float, min_size: int, backend: Any) -> np.ndarray:
    """Merge `regions` in place, and return the segment index of each original region.

    Merging ends when no merge costs less than `scale` squared, and no region that has a neighbor
    is smaller than `min_size` pixels.
    """
    max_cost = int(min(scale**2, MAX_MERGE_COST))
    segment_indices = np.arange(len(regions.sizes), dtype=np.int32)
    for step in range(1, _SCALE_STEP_COUNT):
        if merged := regions.run_merge_round(
            backend, 0, max_cost * step**2 // _SCALE_STEP_COUNT**2
        ):
            segment_indices = merged[0][segment_indices]
    for size in (0, min_size):
        while merged := regions.run_merge_round(backend, size, max_cost):
            segment_indices = merged[0][segment_indices]
    return segment_indices


def _compose_lookups(lookups: list[np.ndarray], group_count: int) -> np.ndarray:
    composed = np.arange(group_count, dtype=np.int32)
    for lookup in reversed(lookups):
        composed = composed.take(lookup)
    return composed
