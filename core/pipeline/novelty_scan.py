"""Novelty detection: the search of an image for pixels unlike every training class."""

from __future__ import annotations

import math

import numpy as np

from ..audit.checks import TrainingAudit
from ..audit.coverage import find_uncovered_pixels
from ..audit.local_spectra import compute_roughness, compute_window_means
from ..audit.novelty import NoveltyDetector
from ..audit.novelty_clusters import NoveltyCluster, find_novelty_clusters
from ..audit.novelty_map import NoveltyMap
from ..bands import BandInfo
from ..features.base import write_transformed_raster
from ..feedback import Feedback
from ..raster.blocks import Block, BlockLoop
from ..raster.source import Pixels
from ..raster.stack import BandStack

_LATTICE_PIXELS = 150_000


def scan_novelty(
    stack: BandStack, audit: TrainingAudit, seed: int, thread_count: int, feedback: Feedback
) -> NoveltyMap:
    """Score a lattice of pixels, which in a small image is all of them. Nodata scores NaN."""
    grid, detector, halo = stack.grid, audit.novelty_detector, audit.window_radius + 1
    step = math.ceil(math.sqrt(grid.width * grid.height / _LATTICE_PIXELS))
    shape = math.ceil(grid.height / step), math.ceil(grid.width / step)
    scores = np.full(shape, np.nan, np.float32)
    spectra = np.zeros((*shape, len(detector.whitening)), np.float32)
    pixel_spectra = np.zeros((*shape, len(audit.projection.axes)))

    def scan_block(block: Block) -> None:
        window = block.window
        rows = np.arange(-window.row % step, window.height, step)
        cols = np.arange(-window.col % step, window.width, step)
        if not len(rows) or not len(cols):
            return
        # Only the rows and columns within the halo of a lattice point need to be averaged.
        padded_rows, padded_cols = (
            np.unique(indices[:, None] + np.arange(2 * halo + 1)) for indices in (rows, cols)
        )
        values, nodata_mask = block.pixels
        nodata_mask = (
            None if nodata_mask is None else nodata_mask.take(padded_rows, 1).take(padded_cols, 2)
        )
        means, roughness = _compute_window_statistics(
            Pixels(values.take(padded_rows, 1).take(padded_cols, 2), nodata_mask), audit
        )
        lattice_indices = np.ix_(padded_rows.searchsorted(rows), padded_cols.searchsorted(cols))
        cells = np.ix_((rows + window.row) // step, (cols + window.col) // step)
        spectra[cells] = means[lattice_indices]
        scores[cells] = _compute_novelty_scores(
            means[lattice_indices], roughness[lattice_indices], detector
        )
        for row, lattice_row in zip(rows + halo, cells[0].ravel(), strict=True):
            with np.errstate(all="ignore"):
                pixel_spectra[lattice_row, cells[1]] = audit.projection.project_values(
                    values[:, row, cols + halo].T
                )

    for _ in BlockLoop(stack, thread_count, 3 * spectra[0, 0].nbytes, halo=halo).map_blocks(
        scan_block, feedback
    ):
        pass
    valid_mask = np.isfinite(scores)
    clusters = _find_clusters(
        spectra[valid_mask], scores[valid_mask], pixel_spectra[valid_mask], audit, seed
    )
    return NoveltyMap(scores, step, np.argwhere(valid_mask), clusters)


def _find_clusters(
    X: np.ndarray, scores: np.ndarray, pixel_spectra: np.ndarray, audit: TrainingAudit, seed: int
) -> list[NoveltyCluster]:
    """Cluster the window means `X` by their novelty `scores`, and then the `pixel_spectra`."""
    detector = audit.novelty_detector
    clusters = find_novelty_clusters(X, scores, detector, seed)
    missing_classes, explained_mask = (
        [cluster for cluster in clusters if cluster.is_missing_class],
        np.zeros(len(X), bool),
    )
    for cluster in missing_classes:
        explained_mask[cluster.member_indices] = True
    uncovered_indices = find_uncovered_pixels(pixel_spectra, explained_mask, audit, seed)
    if uncovered_indices is None:
        return clusters
    explained_mask[uncovered_indices] = True
    other_clusters = (
        cluster for cluster in clusters if explained_mask[cluster.member_indices].mean() < 0.5
    )
    return [
        *missing_classes,
        NoveltyCluster.from_members(uncovered_indices, X, scores, detector)._replace(
            is_missing_class=True
        ),
        *other_clusters,
    ]


def write_novelty_raster(
    path: str, stack: BandStack, audit: TrainingAudit, thread_count: int, feedback: Feedback
) -> None:
    """Write each pixel's novelty score as a float32 raster."""
    write_transformed_raster(
        path, stack, _NoveltyTransform(audit), thread_count=thread_count, feedback=feedback
    )


class _NoveltyTransform:
    """A `FeatureTransform` whose one band is each pixel's novelty score."""

    output_bands = (BandInfo("Unfamiliarity", "unfamiliarity"),)
    dtype = np.dtype(np.float32)

    def __init__(self, audit: TrainingAudit) -> None:
        self._audit, self.halo = audit, audit.window_radius + 1

    def transform_block(self, pixels: Pixels) -> np.ndarray:
        with np.errstate(all="ignore"):
            statistics = _compute_window_statistics(pixels, self._audit)
            scores = _compute_novelty_scores(*statistics, self._audit.novelty_detector)
            return scores[None].astype(self.dtype)


def _compute_window_statistics(
    pixels: Pixels, audit: TrainingAudit
) -> tuple[np.ndarray, np.ndarray]:
    """Return (height, width, dimensions) window means and their roughness, without the halo."""
    values, band_nodata_mask = pixels
    nodata_mask = (
        np.zeros(values.shape[1:], bool)
        if band_nodata_mask is None
        else band_nodata_mask.any(axis=0)
    )
    whitening_projection = audit.projection._replace(
        axes=audit.novelty_detector.whitening @ audit.projection.axes
    )
    means = compute_window_means(values, nodata_mask, whitening_projection, audit.window_radius)
    return np.moveaxis(means[:, 1:-1, 1:-1], 0, -1), compute_roughness(means)


def _compute_novelty_scores(
    means: np.ndarray, roughness: np.ndarray, novelty_detector: NoveltyDetector
) -> np.ndarray:
    return novelty_detector.compute_novelty(
        means.reshape(roughness.size, -1), roughness.ravel()
    ).reshape(roughness.shape)
