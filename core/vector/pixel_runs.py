"""Sets of pixels as runs along rows, so that their cost follows outlines and not areas."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..raster.blocks import BlockLoop
from ..raster.grid import Grid, Window

# The fixed cost of a window is about that of processing this many pixels.
_WINDOW_OVERHEAD_PIXELS = 4_000


@dataclass(frozen=True)
class PixelRuns:
    """Runs of pixels: the row-major indices [start, stop) belong to `feature_indices`.

    A run stays within one row. Only `resolve_overlaps`, `merge_overlaps` and
    `count_feature_pixels` accept runs that overlap.
    """

    grid: Grid
    start: np.ndarray
    stop: np.ndarray
    feature_indices: np.ndarray

    @property
    def pixel_count(self) -> int:
        return int((self.stop - self.start).sum())

    def count_feature_pixels(self, feature_count: int) -> np.ndarray:
        """Return the (feature_count,) number of pixels of each feature."""
        return np.bincount(self.feature_indices, self.stop - self.start, feature_count).astype(
            np.int64
        )

    def resolve_overlaps(self, labels: np.ndarray) -> tuple[PixelRuns, int]:
        """Assign each pixel to one feature; drop and count those with conflicting `labels`."""
        order = np.lexsort((self.stop, self.start))
        start, stop, feature_indices = (
            self.start[order],
            self.stop[order],
            self.feature_indices[order],
        )
        edges, edge_indices = np.unique(np.concatenate([start, stop]), return_inverse=True)
        run_labels = labels[feature_indices].astype(float)
        count, total, squares = (
            np.bincount(edge_indices, np.concatenate([term, -term]), len(edges)).cumsum()[:-1]
            for term in (np.ones_like(run_labels), run_labels, run_labels**2)
        )
        # The labels that cover an interval are all equal exactly when their variance is zero.
        conflict_mask = count * squares != total**2
        valid_mask = (count > 0) & ~conflict_mask
        # Of the runs that have started, the one with the greatest stop covers the interval.
        covering_runs = np.searchsorted(
            np.maximum.accumulate(stop), edges[:-1][valid_mask], "right"
        )
        runs = PixelRuns(
            self.grid, edges[:-1][valid_mask], edges[1:][valid_mask], feature_indices[covering_runs]
        )
        return runs, int(np.diff(edges)[conflict_mask].sum())

    def merge_overlaps(self) -> PixelRuns:
        """Return disjoint runs of the pixels that any run covers."""
        return self.resolve_overlaps(np.zeros(self.feature_indices.max(initial=0) + 1))[0]

    def clip_to_runs(self, other: PixelRuns, keep_inside: bool) -> PixelRuns:
        """Return the pixels that lie inside, or outside, `other`."""
        edges = np.unique(np.concatenate([self.start, self.stop, other.start, other.stop]))
        run_indices, other_indices = self._find_runs(edges[:-1]), other._find_runs(edges[:-1])
        selected_mask = (run_indices >= 0) & ((other_indices >= 0) == keep_inside)
        return PixelRuns(
            self.grid,
            edges[:-1][selected_mask],
            edges[1:][selected_mask],
            self.feature_indices[run_indices[selected_mask]],
        )

    def list_windows(self, width: int, height: int) -> list[Window]:
        """Return the bounding window of the pixels in each block of this size that has any."""
        rows, first = np.divmod(self.start, self.grid.width)
        last = first + (self.stop - self.start) - 1
        run_indices, block_cols = expand_ranges(first // width, last // width + 1)
        blocks, block_indices = np.unique(
            rows[run_indices] // height * self.grid.width + block_cols, return_inverse=True
        )
        low, high = np.full((2, len(blocks)), np.iinfo(np.int64).max), np.full((2, len(blocks)), -1)
        np.minimum.at(low[0], block_indices, np.maximum(first[run_indices], block_cols * width))
        np.maximum.at(
            high[0], block_indices, np.minimum(last[run_indices], (block_cols + 1) * width - 1)
        )
        np.minimum.at(low[1], block_indices, rows[run_indices])
        np.maximum.at(high[1], block_indices, rows[run_indices])
        return [Window(*box) for box in np.vstack([low, high - low + 1]).T.tolist()]

    def select_loop_windows(self, loop: BlockLoop) -> list[Window]:
        """Return the cheapest `list_windows` for `loop`.

        With a halo, whole windows are computed, so scattered pixels get small windows.
        """
        candidates = [self.list_windows(*loop.block_shape)]
        candidates += [self.list_windows(size, size) for size in (32, 128) if loop.halo]
        return min(
            candidates,
            key=lambda windows: sum(
                window.pad(loop.halo).size + _WINDOW_OVERHEAD_PIXELS for window in windows
            ),
        )

    def get_feature_indices(self, window: Window) -> np.ndarray:
        """Return the feature index, or -1, of each of the window's pixels in row-major order."""
        bounds = np.array([window.row, window.row + window.height]) * self.grid.width
        run_slice = slice(*np.searchsorted(self.start, bounds))
        rows, first = np.divmod(self.start[run_slice], self.grid.width)
        ends = (
            np.stack([first, first + self.stop[run_slice] - self.start[run_slice]], axis=1)
            - window.col
        )
        ends = ends.clip(0, window.width) + ((rows - window.row) * window.width)[:, None]
        values = np.full(2 * len(ends) + 1, -1, np.int32)
        values[1::2] = self.feature_indices[run_slice]
        return np.repeat(values, np.diff(ends.ravel(), prepend=0, append=window.size))

    def contains_pixels(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the mask of the row-major `pixel_indices` that lie in a run."""
        return self._find_runs(pixel_indices) >= 0

    def _find_runs(self, pixel_indices: np.ndarray) -> np.ndarray:
        run_indices = np.searchsorted(self.start, pixel_indices, "right") - 1
        return np.where(pixel_indices < np.append(self.stop, 0)[run_indices], run_indices, -1)


def expand_ranges(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (range index, integer) for every integer of every range [start, stop)."""
    lengths = stop - start
    index = np.repeat(np.arange(len(lengths)), lengths)
    return index, np.arange(len(index)) + (start - lengths.cumsum() + lengths)[index]
