"""One classification tree with cost-complexity pruning (CART; Breiman et al. 1984).

Each node takes the test x_b ≤ t that most reduces the Gini impurity 1 - Σ p_k². Pruning keeps the
subtree T that minimizes R(T) + α |T|, for its weighted leaf impurity R and its leaf count |T|.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.forest import MAX_COUNT, FlatForest
from ...kernels.scores import compute_argmax
from ...parameters import define_parameter
from ...prediction import Prediction
from ...runtime.parallel import map_ordered
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsRuleExport
from ..categorical import predict_from_scores
from ..search import make_inner_splits
from .tree_base import ThresholdScaler, TreeClassifier

_MAX_SEARCH_SAMPLES = 10_000
# The candidates for α × the sample count, the simplest tree first.
_LEAF_COSTS = (64, 32, 16, 8, 4, 2, 1, 0.25)


@dataclass
class DecisionTree(SupportsRuleExport, TreeClassifier):
    """A pruned classification tree; `pruning` is α."""

    info = EstimatorInfo(
        id="decisiontree",
        title="Decision tree",
        group="Trees",
        help=(
            "Learns a tree of thresholds on single bands, and prunes the branches that do not help "
            "on held-out features. It can be saved as rules in the bands' own units, to edit and "
            "apply with Expert rules. A random forest is more accurate; this one can be read."
        ),
        tags=("cart", "rules", "pruning", "thresholds"),
        required_packages=("sklearn",),
        # A leaf's index must fit a weight of the tree kernel.
        max_samples=min(50_000, MAX_COUNT),
        learns_priors=True,
        pads_chunks=False,
    )

    counts_ = FittedArray("counts_", "float32 leaves classes")
    pruning_ = FittedArray("pruning_", "float64")

    pruning: float | None = define_parameter(
        "PRUNING",
        float,
        "Pruning",
        None,
        "The least fall in Gini impurity that a leaf must bring; 0 keeps the whole tree. Left "
        "unset, it is searched.",
        min_value=0,
        max_value=1,
    )
    max_depth: int = define_parameter(
        "MAX_DEPTH",
        int,
        "Greatest depth",
        20,
        "The most thresholds that a pixel meets. Lower it for rules that are easier to read.",
        min_value=1,
        max_value=100,
        advanced=False,
    )
    min_samples_leaf: int = define_parameter(
        "MIN_LEAF",
        int,
        "Fewest pixels in a leaf",
        1,
        "Larger leaves resist mislabelled pixels, but can lose small classes.",
        min_value=1,
        max_value=10_000,
    )

    def clone_with_best_params(self) -> DecisionTree:
        return self.clone(pruning=float(self.pruning_))

    def fit_sklearn_tree(self, X: np.ndarray, y: np.ndarray, pruning: float, seed: int) -> Any:
        """Return the fitted scikit-learn tree, with thresholds in the units of `X`."""
        from sklearn.tree import DecisionTreeClassifier

        scaler = ThresholdScaler.from_samples(X)
        estimator = DecisionTreeClassifier(
            max_depth=self.max_depth, min_samples_leaf=self.min_samples_leaf, ccp_alpha=pruning,
            random_state=seed,
        ).fit(scaler.scale_samples(X), y)  # fmt: skip
        estimator.tree_.threshold[:] = scaler.restore_thresholds(
            estimator.tree_.feature, estimator.tree_.threshold
        )
        return estimator

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        pruning = self._search_params(X, y, fit_context) if self.pruning is None else self.pruning
        estimator = self.fit_sklearn_tree(X, y, pruning, fit_context.seed)
        self._store_trees(FlatForest.from_sklearn([estimator]), estimator.feature_importances_)
        counts = np.zeros((len(self.band_indices_), self.n_classes_))
        np.add.at(counts, (estimator.apply(X), y), 1)
        self.counts_, self.pruning_ = counts[self.band_indices_ < 0], np.array(pruning)
        fit_context.feedback.log_info(f"The tree has {len(self.counts_):,} leaves.")
        fit_context.feedback.set_progress(1)

    def _search_params(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> float:
        # No leaf may cost more than the smallest class could gain, or that class is never mapped.
        costs = [cost for cost in _LEAF_COSTS if cost <= np.bincount(y).min() / 4]
        candidates = np.array(costs) / len(y)

        def count_errors(fold: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            estimator = self.fit_sklearn_tree(X[fold[0]], y[fold[0]], 0.0, fit_context.seed)
            return count_pruned_errors(estimator, candidates, X[fold[1]], y[fold[1]])

        folds = make_inner_splits(
            y, fit_context, min(_MAX_SEARCH_SAMPLES, fit_context.max_search_samples)
        )
        total_errors = sum(
            map_ordered(count_errors, folds, fit_context.thread_count, fit_context.feedback)
        )
        return float(candidates[np.argmin(total_errors)])

    def build_inference_state(self) -> None:
        is_leaf = self.band_indices_ < 0
        if len(self.roots_) != 1 or not is_leaf.sum() == len(self.counts_) <= MAX_COUNT:
            raise ValueError(
                f"expected 1 tree of {len(self.counts_)} leaves, not {len(self.roots_)} with "
                f"{is_leaf.sum()}"
            )
        if self.counts_.min() < 0:
            raise ValueError(f"counts_ must not be negative, but has {self.counts_.min():g}")
        # Each leaf's weight is its index, so a pixel's vote count identifies the leaf it reached.
        leaf_indices, zero_labels = np.cumsum(is_leaf) - is_leaf, np.zeros(len(is_leaf), np.int32)
        self._vote_counter = self._build_vote_counter(
            1, zero_labels, leaf_indices.astype(np.uint16)
        )
        # Additive smoothing by one pixel per leaf keeps small leaves from being overconfident.
        self._log_counts = np.log(self.counts_.T + np.float32(1 / self.n_classes_))
        # For labels alone it is faster to make the weight the leaf's class.
        leaf_classes = compute_argmax(self._log_counts).astype(np.uint16)
        self._label_counter = self._build_vote_counter(1, zero_labels, leaf_classes[leaf_indices])

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        if class_weights is None and not return_probabilities:
            return Prediction(self._label_counter.count_votes(pixels)[0], None)
        leaf_prediction = predict_from_scores(
            self._log_counts.copy(), class_weights, return_probabilities
        )
        leaf_indices = self._vote_counter.count_votes(pixels)[0]
        probabilities = (
            None
            if leaf_prediction.probabilities is None
            else leaf_prediction.probabilities.take(leaf_indices, 1)
        )
        return Prediction(leaf_prediction.labels.take(leaf_indices), probabilities)

    def get_leaf_scores(self) -> np.ndarray:
        return self._log_counts.copy()

    def export_rules(
        self, format_condition: Callable[[int, float], str], leaf_outcomes: Sequence[str]
    ) -> str:
        leaf_indices, lines = np.cumsum(self.band_indices_ < 0) - 1, []
        stack = [(0, 0, "if")]
        while stack:
            node, depth, keyword = stack.pop()
            if self.band_indices_[node] >= 0:
                condition = format_condition(
                    int(self.band_indices_[node]), float(self.thresholds_[node])
                )
                lines.append(f"{'    ' * depth}{keyword} {condition}:")
                stack += [
                    (self.right_children_[node], depth, "elif"),
                    (node + 1, depth + 1, "if"),
                ]
                continue
            counts = self.counts_[leaf_indices[node]]
            comment = (
                f"training pixels: {counts.sum():.0f}, in its commonest class: {counts.max():.0f}"
            )
            outcome = f"{leaf_outcomes[leaf_indices[node]]}  # {comment}"
            if keyword == "elif" or not node:
                lines.append(f"{'    ' * depth}else: {outcome}")
            else:
                lines[-1] += f" {outcome}"
        return "\n".join(lines)


def count_pruned_errors(
    estimator: Any, ccp_alphas: np.ndarray, X: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return a scikit-learn tree's error count on `X` after pruning by each of `ccp_alphas`.

    Bottom-up, a node becomes a leaf where that costs no more than its pruned subtrees.
    """
    tree = estimator.tree_
    samples, nodes = estimator.decision_path(X).nonzero()
    is_error = estimator.classes_[tree.value[:, 0].argmax(axis=1)][nodes] != y[samples]
    errors = np.bincount(nodes, is_error, tree.node_count)[:, None].repeat(len(ccp_alphas), axis=1)
    costs = (tree.impurity * tree.n_node_samples / tree.n_node_samples[0])[:, None] + ccp_alphas
    for node in np.flatnonzero(tree.children_left >= 0)[::-1].tolist():
        children = [tree.children_left[node], tree.children_right[node]]
        subtree_costs = costs[children].sum(axis=0)
        is_retained = subtree_costs < costs[node]
        costs[node, is_retained], errors[node, is_retained] = (
            subtree_costs[is_retained],
            errors[children].sum(axis=0)[is_retained],
        )
    return errors[0]
