"""Random forest (Breiman 2001) and extremely randomized trees (Geurts et al. 2006).

Each tree is grown from a bootstrap sample, or with random thresholds, and considers √bands random
bands at each split. P(k | x) is the fraction of the trees that vote for class k.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import limits
from ...errors import ThematicaError
from ...kernels.forest import FlatForest
from ...kernels.scores import compute_argmax
from ...parameters import define_parameter
from ...prediction import Prediction
from ..base import EstimatorInfo, FitContext, FittedArray
from .tree_base import ThresholdScaler, TreeClassifier

_NODE_BYTES = 16


@dataclass
class RandomForest(TreeClassifier):
    """The majority vote of `tree_count` randomized trees."""

    info = EstimatorInfo(
        id="randomforest",
        title="Random forest",
        group="Trees",
        help=(
            "Grows many decision trees, each on a random draw of the pixels and bands, and gives "
            "each pixel the class that most trees vote for. It assumes nothing about the classes' "
            "shapes or the bands' units, so it is a good first choice. The report shows each "
            "band's importance."
        ),
        tags=("rf", "extra trees", "ensemble", "decision trees", "importance"),
        required_packages=("sklearn",),
        max_samples=50_000,
        learns_priors=True,
        pads_chunks=False,
    )

    leaf_labels_ = FittedArray("label_", "int32 nodes")

    tree_count: int = define_parameter(
        "TREES",
        int,
        "Number of trees",
        100,
        "More trees give a steadier map and finer probabilities, and take longer in proportion.",
        min_value=1,
        max_value=5000,
        advanced=False,
    )
    forest_type: str = define_parameter(
        "FOREST",
        str,
        "Kind of forest",
        "random",
        "random takes the best threshold at each split, on a bootstrap sample. extra (extremely "
        "randomised trees) draws thresholds at random, which gives smoother class boundaries.",
        options=("random", "extra"),
    )
    max_depth: int | None = define_parameter(
        "MAX_DEPTH",
        int,
        "Greatest depth of a tree",
        None,
        "Left unset, trees grow until their leaves are pure.",
        min_value=1,
        max_value=1000,
    )
    min_samples_leaf: int = define_parameter(
        "MIN_LEAF",
        int,
        "Fewest pixels in a leaf",
        1,
        "Larger leaves resist mislabelled pixels and map faster, but can lose small classes.",
        min_value=1,
        max_value=10_000,
    )

    def fit_sklearn_trees(
        self, X: np.ndarray, y: np.ndarray, fit_context: FitContext
    ) -> Iterator[Any]:
        """Yield the fitted scikit-learn trees, with thresholds in the units of `X`.

        They store every class's fraction at every node, so only a batch is in memory at a time.
        """
        from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

        forest_class = (
            ExtraTreesClassifier if self.forest_type == "extra" else RandomForestClassifier
        )
        forest = forest_class(
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            random_state=fit_context.seed,
            n_jobs=fit_context.thread_count,
            warm_start=True,
        )
        scaler = ThresholdScaler.from_samples(X)
        scaled = scaler.scale_samples(X)
        batch_size = max(2 * fit_context.thread_count, 200_000 // len(X))
        for start in range(0, self.tree_count, batch_size):
            stop = min(start + batch_size, self.tree_count)
            new_estimators = forest.set_params(n_estimators=stop).fit(scaled, y).estimators_[start:]
            # A warm start only counts the earlier trees, to seed the next.
            forest.estimators_ = [None] * stop
            self._check_size(new_estimators)
            for estimator in new_estimators:
                tree = estimator.tree_
                tree.threshold[:] = scaler.restore_thresholds(
                    tree.feature, tree.threshold, is_midpoint=self.forest_type == "random"
                )
                yield estimator
            fit_context.feedback.set_progress(stop / self.tree_count)

    def _check_size(self, estimators: list[Any]) -> None:
        node_count = (
            np.mean([estimator.tree_.node_count for estimator in estimators]) * self.tree_count
        )
        if node_count * _NODE_BYTES > limits.MAX_MODEL_BYTES:
            raise ThematicaError(
                f"This forest would have {node_count:,.0f} nodes, past the model size limit of "
                f"{limits.MAX_MODEL_BYTES >> 20} MB; lower TREES or raise MIN_LEAF."
            )

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        importances = np.zeros(self.n_bands_)

        def accumulate_importances(estimator: Any) -> Any:
            np.add(importances, estimator.feature_importances_, out=importances)
            return estimator

        trees = FlatForest.from_sklearn(
            map(accumulate_importances, self.fit_sklearn_trees(X, y, fit_context))
        )
        self._store_trees(trees, importances / (importances.sum() or 1))
        self.leaf_labels_ = trees.label

    def build_inference_state(self) -> None:
        if len(self.roots_) != self.tree_count:
            raise ValueError(f"roots_ has {len(self.roots_)} trees, but TREES is {self.tree_count}")
        self._vote_counter = self._build_vote_counter(self.n_classes_, self.leaf_labels_)

    def compute_chunk_probabilities(self, pixels: np.ndarray) -> np.ndarray:
        return self._vote_counter.count_votes(pixels) / np.float32(self.tree_count)

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        if class_weights is None and not return_probabilities:
            return Prediction(self._vote_counter.predict_labels(pixels), None)
        votes = self._vote_counter.count_votes(pixels).astype(np.float32)
        if class_weights is not None:
            votes *= class_weights.astype(np.float32)[:, None]
        return Prediction(compute_argmax(votes), votes / votes.sum(axis=0))
