"""A block predictor that smooths another's probabilities with a Markov random field."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..legend import MapClass
from ..model.block_predictor import BlockPredictor, gather_pixels, scatter_pixels
from ..model.predictor import compute_confidence
from ..prediction import Prediction
from ..raster.blocks import Block
from ..raster.grid import Grid, Window
from .edge_weights import EdgeWeights
from .potts import PottsSolver

# If less than this fraction of a block is requested, pixels that cannot affect it are skipped.
_SPARSE_FRACTION = 0.25


@dataclass(frozen=True)
class MrfPredictor:
    """Smooths the predictions of `base_predictor`.

    Pixels that it leaves unclassified stay so, and those whose smoothed confidence is less than
    `reject_threshold` become unclassified.
    """

    base_predictor: BlockPredictor
    solver: PottsSolver
    grid: Grid
    edge_weights: EdgeWeights | None = None
    reject_threshold: float = 0.0

    @property
    def classes(self) -> list[MapClass]:
        return self.base_predictor.classes

    @property
    def halo(self) -> int:
        return self.base_predictor.halo + self._smoothing_halo

    @property
    def _smoothing_halo(self) -> int:
        return self.solver.compute_halo(self.grid.width, self.grid.height)

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        """Return the working memory for each pixel of a block."""
        edge_bytes = (
            6 * self.solver.options.neighbor_count + 9 * len(self.edge_weights.gains)
            if self.edge_weights
            else 0
        )
        solver_bytes = self.solver.estimate_class_bytes() * len(self.classes)
        return self.base_predictor.estimate_pixel_bytes(True) + solver_bytes + edge_bytes

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        """Return the prediction at the window's flat `pixel_indices`, or at all if None."""
        padded_window = block.window.pad(self._smoothing_halo).intersect(self.grid.window)
        padded_block, class_count = (
            block.crop_to_window(padded_window, self.base_predictor.halo),
            len(self.classes),
        )
        valid_mask = padded_block.get_valid_mask()
        if pixel_indices is not None and len(pixel_indices) < _SPARSE_FRACTION * block.window.size:
            influence_mask = self._compute_influence_mask(
                pixel_indices, block.window, padded_window
            )
            valid_mask = influence_mask if valid_mask is None else valid_mask & influence_mask
        valid_indices = None if valid_mask is None else np.flatnonzero(valid_mask)
        base_labels, probabilities, reliability = self.base_predictor.predict_block(
            padded_block, valid_indices, True
        )
        probabilities = scatter_pixels(np.asarray(probabilities), valid_indices, padded_window, 0)
        # A pixel that cannot be scored has NaN probabilities.
        scored_mask = probabilities.sum(axis=0) > 0
        affinity = self.edge_weights.build_affinity(padded_window) if self.edge_weights else None
        labels, beliefs = self.solver.solve_labels(
            probabilities, scored_mask, (padded_window.row, padded_window.col), affinity
        )

        def gather_requested(images: np.ndarray) -> np.ndarray:
            return gather_pixels(
                images[(slice(None), *block.window.to_slices(padded_window))], pixel_indices
            )

        labels = gather_requested(labels[None])[0].astype(np.uint16)
        if base_labels.max(initial=0) >= class_count:
            base_labels = gather_requested(
                scatter_pixels(base_labels[None], valid_indices, padded_window, 0)
            )[0]
            labels = np.where(base_labels >= class_count, base_labels, labels)
        if not (return_probabilities or self.reject_threshold):
            return Prediction(labels, None)
        beliefs = gather_requested(beliefs)
        beliefs[:, ~gather_requested(scored_mask[None])[0]] = np.nan
        if self.reject_threshold:
            labels[compute_confidence(labels, beliefs) < np.float32(self.reject_threshold)] = (
                class_count
            )
        if reliability is not None:
            reliability = gather_requested(
                scatter_pixels(reliability[None], valid_indices, padded_window, 0)
            )[0]
        return (
            Prediction(labels, beliefs, reliability)
            if return_probabilities
            else Prediction(labels, None)
        )

    def _compute_influence_mask(
        self, pixel_indices: np.ndarray, window: Window, padded_window: Window
    ) -> np.ndarray:
        """Return a flat mask of the pixels of `padded_window` that can affect `pixel_indices`."""
        from scipy.ndimage import maximum_filter

        requested_mask = np.zeros((padded_window.height, padded_window.width), bool)
        requested_mask[window.to_slices(padded_window)][np.divmod(pixel_indices, window.width)] = (
            True
        )
        return maximum_filter(requested_mask, 2 * self._smoothing_halo + 1, mode="constant").ravel()
