"""The models that an ensemble can hold, and which of them it takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....runtime.dependencies import is_installed
from ...base import FeatureKind
from ..base import Classifier
from ..random_forest import RandomForest
from .binned_forest import BinnedForest
from .kernel_ridge import KernelRidge
from .logistic import LogisticRegression

_BANDS = (FeatureKind.BAND,)
_LOCAL = (FeatureKind.BAND, FeatureKind.COMPONENT, FeatureKind.NEIGHBORHOOD)
_SPATIAL = (FeatureKind.COMPONENT, FeatureKind.NEIGHBORHOOD, FeatureKind.CONTEXT)
_DERIVED = (*_SPATIAL, FeatureKind.EMBEDDING)


class Member(NamedTuple):
    """A fitted classifier, and the indices of the ensemble's features that it takes.

    After those it takes the difference of each of the (2, differences) `date_pairs` of features.
    """

    classifier: Classifier
    columns: np.ndarray
    date_pairs: np.ndarray

    @property
    def feature_count(self) -> int:
        return len(self.columns) + int(self.date_pairs.shape[1])

    def select_features(self, pixels: np.ndarray, has_ones: bool = False) -> np.ndarray:
        """Return its rows of the ensemble's (features, n) `pixels`, and any last row of ones."""
        earlier, later = self.date_pairs
        if not len(later) and self.columns[0] + len(self.columns) + has_ones == len(pixels):
            return pixels[self.columns[0] :]
        rows = pixels[np.concatenate([self.columns, later, [-1] * has_ones]).astype(np.intp)]
        rows[len(self.columns) :][: len(earlier)] -= pixels[earlier]
        return rows

    def compute_probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """Return (classes, n) probabilities for the ensemble's (features + 1, n) `pixels`."""
        return self.classifier.compute_chunk_probabilities(self.select_features(pixels, True))


class Recipe(NamedTuple):
    """A kind of member. `create_classifier` takes the number of trees in a forest.

    A temporal one also takes the first differences of a time series.
    """

    title: str
    feature_kinds: tuple[FeatureKind, ...]
    create_classifier: Callable[[int], Classifier]
    is_temporal: bool = False

    def create_member(
        self, tree_count: int, column_mask: np.ndarray, date_pairs: np.ndarray
    ) -> Member:
        """Return an unfitted member for the ensemble's features in `column_mask`."""
        pairs = date_pairs if self.is_temporal else date_pairs[:, :0]
        return Member(self.create_classifier(tree_count), np.flatnonzero(column_mask), pairs)


def _create_forest(tree_count: int) -> Classifier:
    return RandomForest(tree_count, "extra")


# Model files store an index, so recipes are only ever appended.
RECIPES = (
    Recipe("Kernel model of the spectrum", _BANDS, lambda _: KernelRidge()),
    Recipe("Trees of the spectrum", _BANDS, _create_forest),
    Recipe("Linear model of the spectrum", _BANDS, lambda _: LogisticRegression()),
    Recipe(
        "Trees of the nearest pixels",
        _LOCAL,
        lambda count: BinnedForest(count, "extra", bin_count=24),
    ),
    Recipe("Kernel model of the nearest pixels", _LOCAL, lambda _: KernelRidge(gamma=0.7)),
    Recipe("Trees of the surroundings", _SPATIAL, lambda count: BinnedForest(count, "extra")),
    Recipe(
        "Kernel model of the surroundings",
        _SPATIAL,
        lambda _: KernelRidge(gamma=0.3, ridge=0.45, linearity=0.4, component_fraction=0.28),
    ),
    Recipe("Linear model of the surroundings", _SPATIAL, lambda _: LogisticRegression(30.0)),
    Recipe(
        "Linear model of pretrained features",
        (FeatureKind.EMBEDDING,),
        lambda _: LogisticRegression(),
    ),
    Recipe(
        "Kernel model of the series and its changes",
        _BANDS,
        lambda _: KernelRidge(gamma=0.7, ridge=0.7, max_components=256, min_centers=1024),
        True,
    ),
    Recipe("Trees of the series and its changes", _BANDS, _create_forest, True),
    Recipe("Linear model of all derived features", _DERIVED, lambda _: LogisticRegression(0.5)),
    Recipe("Trees of all derived features", _DERIVED, lambda count: BinnedForest(count, "extra")),
)


def select_recipes(feature_kinds: np.ndarray, is_series: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `RECIPES` of the members for `feature_kinds`, and their weights."""
    has_trees = is_installed("sklearn")
    weights: dict[int, float]
    if FeatureKind.CONTEXT not in feature_kinds:
        weights = {0: 2, 1: 2, 2: 1} if has_trees else {0: 3, 2: 1}
    else:
        weights = {0: 1, 3: 1, 5: 2, 6: 2} if has_trees else {0: 1, 4: 1, 6: 3, 7: 1}
    if is_series and FeatureKind.CONTEXT in feature_kinds:
        weights |= {9: 1, 10: 1} if has_trees else {9: 2}
    elif is_series:
        weights = {0: 1, 9: 3, 10: 2} if has_trees else {0: 1, 9: 4, 2: 1}
    if FeatureKind.EMBEDDING in feature_kinds:
        # The encoder sees three bands, so it knows less of what many bands hold.
        if np.count_nonzero(feature_kinds == FeatureKind.BAND) > 4:
            weights[8] = 1.5
        else:
            weights |= {8: 2.5, 11: 2, 12: 2} if has_trees else {8: 3, 11: 3}
    return np.array(list(weights)), np.array(list(weights.values()), float)
