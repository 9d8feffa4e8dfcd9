"""A block predictor that restores the narrow lines which spatial features and smoothing remove.

Training polygons lie in wide patches, so a model of a pixel's surroundings never learns that a road
or a stream may be one pixel wide. A line of pixels whose spectra all say so is strong evidence.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..estimators.classifiers.ensemble import Ensemble
from ..kernels.path_opening import HALO, measure_line_strength
from ..legend import MapClass
from ..model.block_predictor import BlockPredictor, ModelPredictor, gather_pixels, scatter_pixels
from ..model.predictor import Predictor
from ..prediction import Prediction
from ..raster.blocks import Block
from ..raster.tiling import build_pixel_mask, cover_pixels

_MIN_STRENGTH, _MIN_PROBABILITY = 0.6, 0.2
# Where the spectra of a class often look like another's, lines of that one are its texture.
_CONFUSION_WEIGHT = 2.0
_MAX_TILE_PIXELS = 1 << 17


def preserve_lines(block_predictor: BlockPredictor, predictor: Predictor) -> BlockPredictor:
    """Wrap the `block_predictor` of `predictor`, if that is an ensemble with spatial features."""
    ensemble, parents = predictor.classifier, predictor.subclass_to_class
    if not (predictor.derived_features and isinstance(ensemble, Ensemble)):
        return block_predictor
    spectral_predictor = replace(
        predictor,
        classifier=ensemble.spectral_member,
        scaler=predictor.scaler.select_features(ensemble.spectral_member.n_bands_),
        reject_threshold=0.0,
        derived_features=None,
    )
    confusion = np.zeros((len(predictor.classes) + 1, len(predictor.classes)))
    np.maximum.at(confusion, np.ix_(parents, parents), ensemble.confusion_)
    min_strengths = _MIN_STRENGTH + _CONFUSION_WEIGHT * confusion
    return LinePredictor(
        block_predictor,
        ModelPredictor(spectral_predictor),
        np.maximum(min_strengths, predictor.reject_threshold),
    )


@dataclass(frozen=True)
class LinePredictor:
    """Overrules `base_predictor` on the lines in the probabilities of `pixel_predictor`.

    A line's strength becomes its class's share of the probabilities.

    Attributes:
        min_strengths: (classes + 1, classes) strength at which a line of the column's class
            replaces the row's label.
    """

    base_predictor: BlockPredictor
    pixel_predictor: BlockPredictor
    min_strengths: np.ndarray

    @property
    def classes(self) -> list[MapClass]:
        return self.base_predictor.classes

    @property
    def halo(self) -> int:
        return max(self.base_predictor.halo, HALO)

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        """Return the working memory for each pixel of a block."""
        return self.base_predictor.estimate_pixel_bytes(return_probabilities) + 6

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        """Return the prediction at the window's flat `pixel_indices`, or at all if None."""
        prediction = self.base_predictor.predict_block(block, pixel_indices, return_probabilities)
        requested_mask = build_pixel_mask(block.window, pixel_indices)
        labels = np.zeros(requested_mask.shape, np.uint16)
        strengths = np.zeros(requested_mask.shape, np.float32)
        for tile in cover_pixels(requested_mask, block.window, HALO, _MAX_TILE_PIXELS):
            slices = tile.to_slices(block.window)
            self._find_lines(
                block.crop_to_window(tile.pad(HALO)), labels[slices], strengths[slices]
            )
        labels, strengths = (gather_pixels(image, pixel_indices) for image in (labels, strengths))
        indices = np.flatnonzero((strengths >= _MIN_STRENGTH) & (labels != prediction.labels))
        min_strengths = self.min_strengths[prediction.labels[indices], labels[indices]]
        indices = indices[strengths[indices] >= min_strengths]
        prediction.labels[indices] = labels[indices]
        if prediction.probabilities is not None:
            prediction.probabilities[:, indices] *= 1 - strengths[indices]
            prediction.probabilities[labels[indices], indices] += strengths[indices]
        return prediction

    def _find_lines(self, block: Block, labels: np.ndarray, strengths: np.ndarray) -> None:
        """Write the class and strength of the strongest line at each pixel inside `HALO`."""
        valid_mask = block.get_valid_mask()
        indices = None if valid_mask is None else np.flatnonzero(valid_mask)
        probabilities = self.pixel_predictor.predict_block(block, indices, True).probabilities
        images = scatter_pixels(np.fmax(np.asarray(probabilities), 0), indices, block.window, 0)
        for label, image in enumerate(images):
            is_plausible = image[HALO:-HALO, HALO:-HALO] >= _MIN_PROBABILITY
            if is_plausible.any():
                class_strengths = measure_line_strength(image) * is_plausible
                np.copyto(labels, label, where=class_strengths > strengths)
                np.maximum(strengths, class_strengths, out=strengths)
