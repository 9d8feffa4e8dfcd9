"""The interface that the block loop uses to classify pixels, and its implementation for a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..legend import MapClass
from ..prediction import Prediction
from ..raster.blocks import Block
from ..raster.grid import Window
from ..raster.source import Pixels
from ..raster.tiling import build_pixel_mask
from .predictor import Predictor

if TYPE_CHECKING:
    from ..features.derived import DerivedFeatures


class BlockPredictor(Protocol):
    """Classifies the pixels of a block, possibly from their neighbors."""

    @property
    def classes(self) -> list[MapClass]: ...

    @property
    def halo(self) -> int:
        """The margin in pixels that it needs around a block."""

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        """Return the approximate working memory per pixel of a block."""

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        """Classify the valid pixels at row-major `pixel_indices` of the window; None means all.

        The label `len(classes)` means unclassified, and `len(classes) + 1` means nodata.
        """


@dataclass(frozen=True)
class ModelPredictor:
    """The `BlockPredictor` of a trained `Predictor`."""

    predictor: Predictor

    @property
    def classes(self) -> list[MapClass]:
        return self.predictor.classes

    @property
    def halo(self) -> int:
        features = self.predictor.derived_features
        return self.predictor.halo + (features.halo if features else 0)

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        needs_probabilities = (
            return_probabilities or self.predictor.needs_probabilities or self.halo > 0
        )
        return 4 + needs_probabilities * 8 * len(self.predictor.subclass_to_class)

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        if features := self.predictor.derived_features:
            return self._predict_tiles(features, block, pixel_indices, return_probabilities)
        return self._predict_values(block, pixel_indices, return_probabilities)

    def _predict_tiles(
        self,
        features: DerivedFeatures,
        block: Block,
        pixel_indices: np.ndarray | None,
        return_probabilities: bool,
    ) -> Prediction:
        """Derive features tile by tile, since those of a whole block would not fit in memory."""
        window, halo = block.window, self.predictor.halo
        requested_mask = build_pixel_mask(window, pixel_indices)
        images = self.predictor.classifier.allocate_prediction(
            len(self.classes), requested_mask.shape, return_probabilities
        )
        for tile in features.list_tiles(requested_mask, window):
            source = block.crop_to_window(tile.pad(halo), features.halo)
            pixels = Pixels(features.extend_pixels(*source), source.strip_halo().nodata_mask)
            rows, cols = tile.to_slices(window)
            tile_mask = requested_mask[rows, cols]
            tile_indices = None if tile_mask.all() else np.flatnonzero(tile_mask)
            result = self._predict_values(Block(tile, pixels), tile_indices, return_probabilities)
            for image, values in zip(images, result, strict=True):
                if image is not None and values is not None:
                    layers = scatter_pixels(np.atleast_2d(values), tile_indices, tile, 0)
                    image[..., rows, cols] = layers
        return images.map_arrays(lambda image: gather_pixels(image, pixel_indices))

    def _predict_values(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        halo = self.predictor.halo
        if not halo:
            return self.predictor.classify_pixels(
                gather_pixels(block.strip_halo().values, pixel_indices), return_probabilities
            )
        values, band_nodata = block.crop_to_window(block.window, halo).pixels
        nodata_mask = None if band_nodata is None else band_nodata.any(axis=0)
        return self.predictor.classify_image(
            values, nodata_mask, pixel_indices, return_probabilities
        )


def gather_pixels(image: np.ndarray, pixel_indices: np.ndarray | None) -> np.ndarray:
    """Return the (..., n) values of a (..., height, width) `image` at `pixel_indices`."""
    flat = image.reshape(*image.shape[:-2], -1)
    # No index wraps; this is only the fastest of numpy's modes.
    return flat if pixel_indices is None else flat.take(pixel_indices, axis=-1, mode="wrap")


def scatter_pixels(
    rows: np.ndarray, pixel_indices: np.ndarray | None, window: Window, nodata: float
) -> np.ndarray:
    """Invert `gather_pixels`, filling the other pixels of `window` with `nodata`."""
    if pixel_indices is not None:
        rows, source_rows = np.full((len(rows), window.size), nodata, rows.dtype), rows
        for row, source in zip(rows, source_rows, strict=True):
            row[pixel_indices] = source
    return rows.reshape(len(rows), window.height, window.width)
