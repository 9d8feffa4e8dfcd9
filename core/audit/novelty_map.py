"""The result of a novelty scan of an image, and suggested locations for new samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .novelty_clusters import NoveltyCluster


class NoveltyMap(NamedTuple):
    """Novelty over a subsampled image.

    Attributes:
        scores: Novelty at every `step`-th row and column, NaN on nodata.
        valid_cells: (n, 2) row and column in `scores` of each valid pixel.
        clusters: Clusters of the novel pixels; their members index `valid_cells`.
    """

    scores: np.ndarray
    step: int
    valid_cells: np.ndarray
    clusters: list[NoveltyCluster]

    @property
    def novel_fraction(self) -> float:
        """The fraction of the valid pixels that are novel."""
        return int((self.scores > 1).sum()) / max(1, int((~np.isnan(self.scores)).sum()))

    def select_sample_cells(self, cluster: NoveltyCluster, max_count: int) -> np.ndarray:
        """Return up to `max_count` cells that are clearly novel and representative of `cluster`.

        Cells are selected by farthest-point sampling.
        """
        cells = self.valid_cells[cluster.member_indices]
        cells = cells[self.scores[tuple(cells.T)] >= cluster.median_novelty]
        cells = cells[: (len(cells) + 1) // 2]
        selected_cells: list[int] = []
        min_distances = np.full(len(cells), np.inf)
        # Suggestions closer than three pixels would be duplicates.
        while len(selected_cells) < max_count and min_distances.max() * self.step >= 3:
            selected_cells.append(cells[min_distances.argmax()])
            min_distances = np.minimum(
                min_distances, np.linalg.norm(cells - selected_cells[-1], axis=1)
            )
        return np.array(selected_cells)
