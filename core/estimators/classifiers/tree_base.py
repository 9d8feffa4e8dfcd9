"""The base of the tree methods: their fitted arrays, and thresholds that suit imagery."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.forest import FlatForest, VoteCounter
from ..base import FittedArray
from ..capabilities import SupportsFeatureImportances
from .base import Classifier


class ThresholdScaler(NamedTuple):
    """Per band, a power of two near its standard deviation, and its smallest value difference."""

    scale: np.ndarray
    min_step: np.ndarray

    @classmethod
    def from_samples(cls, X: np.ndarray) -> ThresholdScaler:
        """Measure (samples, bands) `X`."""
        differences = np.diff(np.sort(X, axis=0), axis=0)
        min_step = np.where(differences > 0, differences, differences.max(axis=0)).min(axis=0)
        return cls(np.exp2(np.frexp(X.std(axis=0))[1].astype(float)), min_step)

    def scale_samples(self, X: np.ndarray) -> np.ndarray:
        """Return `X / scale`, because scikit-learn treats values under 1e-7 apart as equal.

        Division by a power of two is exact.
        """
        return (X / self.scale).astype(np.float32)

    def restore_thresholds(
        self, band: np.ndarray, threshold: np.ndarray, is_midpoint: bool = True
    ) -> np.ndarray:
        """Convert thresholds on `scale_samples` values to the units of the bands.

        A midpoint of two gray levels often equals a third. Adding a fraction of a level sends that
        level to the left child however it was rounded, as in exact arithmetic.
        """
        band = band.clip(0)
        return threshold * self.scale[band] + is_midpoint * self.min_step[band] / 64


@dataclass
class TreeClassifier(SupportsFeatureImportances, Classifier):
    """A classifier whose trees are stored as the node arrays of a `FlatForest`."""

    roots_ = FittedArray("roots_", "int32 trees")
    band_indices_ = FittedArray("band_", "int32 nodes")
    thresholds_ = FittedArray("threshold_", "float32 nodes")
    right_children_ = FittedArray("right_", "int32 nodes")
    importances_ = FittedArray("importances_", "float64 bands")

    def needs_standardization(self, units_differ: bool) -> bool:
        return False

    def get_feature_importances(self) -> np.ndarray:
        return self.importances_

    def get_chunk_size(self) -> int:
        return 4096 * min(64, max(1, 1024 // (self.n_bands_ + self.n_classes_)))

    def _store_trees(self, trees: FlatForest, importances: np.ndarray) -> None:
        self.roots_, self.band_indices_, self.thresholds_ = trees.roots, trees.band, trees.threshold
        self.right_children_, self.importances_ = trees.right, importances

    def _build_vote_counter(
        self, class_count: int, label: np.ndarray, weight: np.ndarray | None = None
    ) -> VoteCounter:
        trees = FlatForest(
            self.roots_, self.band_indices_, self.thresholds_, self.right_children_, label, weight
        )
        return VoteCounter(trees, self.n_bands_, class_count)
