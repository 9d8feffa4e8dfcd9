"""A model: a predictor, with metadata about its imagery and its training."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..bands import BandInfo
from ..features.band_ranges import BandRanges
from ..options.mrf import ContextOptions
from .predictor import Predictor
from .range_recovery import recover_ranges
from .signatures import Signatures


@dataclass(frozen=True)
class Model:
    """A trained model, as stored in a .thm file.

    Attributes:
        bands: All the input bands.
        band_indices: The bands that are read. `predictor`, `ranges` and `signatures` cover only
            these.
        sample_hashes: The sorted hashes of the training pixels.
        has_numeric_classes: Whether the class codes are the user's, and not generated for text
            classes.
        context: The options for smoothing its maps.
        pixel_size: The training imagery's pixel size in meters, if the method uses neighbors.
    """

    predictor: Predictor
    bands: list[BandInfo]
    band_indices: np.ndarray
    ranges: BandRanges
    signatures: Signatures
    sample_hashes: np.ndarray
    class_field: str
    has_numeric_classes: bool
    scaling: str
    seed: int
    context: ContextOptions
    pixel_size: float | None = None

    @property
    def band_labels(self) -> list[str]:
        """Labels of the bands that are read."""
        return [self.bands[index].label for index in self.band_indices]

    @property
    def feature_set_name(self) -> str:
        """The value of FEATURES that it was trained with."""
        features = self.predictor.derived_features
        return features.name if features else "spectral"

    @property
    def feature_labels(self) -> list[str]:
        """Labels of the classifier's features: the varying bands, then any derived features."""
        features = self.predictor.derived_features
        names = [name for name, _ in features.describe_features()] if features else []
        labels = self.band_labels + names
        return [labels[column] for column in self.predictor.scaler.columns]

    @cached_property
    def valid_ranges(self) -> BandRanges:
        """`ranges` without the fill and outliers that a file of version 1 may hold."""
        return recover_ranges(self.ranges, self.signatures)

    def count_out_of_range(self, values: np.ndarray) -> int:
        """Count the (bands, n) pixels that lie well outside the training imagery's ranges."""
        return self.valid_ranges.count_out_of_range(values, self.predictor.band_columns)

    def match_training_hashes(self, sample_hashes: np.ndarray) -> np.ndarray:
        """Return the mask of `sample_hashes` that belong to training pixels."""
        return (
            self.sample_hashes[
                np.searchsorted(self.sample_hashes, sample_hashes) % len(self.sample_hashes)
            ]
            == sample_hashes
        )
