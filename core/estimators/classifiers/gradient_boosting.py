"""Gradient-boosted trees (Friedman 2001), grown on histograms.

P(k | x) is the softmax of scores F_k(x). Each round fits a small tree h_k to the gradient of the
log loss and updates F_k ← F_k + ν h_k, for the learning rate ν. Leaf values are quantized to 16-bit
integers, so that the forest kernel sums them exactly.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ThematicaError
from ...kernels.forest import MAX_COUNT, FlatForest, round_down_to_float32
from ...kernels.kmeans import sum_by_group
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from .tree_base import ThresholdScaler, TreeClassifier

# A class with fewer samples than the first number gets the second number of synthetic samples.
_MIN_CLASS_SAMPLES, _SYNTHETIC_SAMPLE_COUNT = 5, 20


@dataclass
class GradientBoosting(TreeClassifier):
    """An additive model of `round_count` trees per class."""

    info = EstimatorInfo(
        id="gradientboosting",
        title="Gradient boosting",
        group="Trees",
        help=(
            "Adds small decision trees one after another, each correcting the errors of those "
            "before it. With plenty of clean training pixels it can beat a random forest; it takes "
            "longer to train. The report shows each band's importance."
        ),
        tags=("gbm", "gbdt", "boosted trees", "lightgbm", "xgboost", "importance"),
        required_packages=("sklearn",),
        max_samples=100_000,
        max_classes=100,
        learns_priors=True,
        pads_chunks=False,
    )

    leaf_labels_ = FittedArray("label_", "int32 nodes")
    leaf_weights_ = FittedArray("weight_", "uint16 nodes")
    quantization_step_ = FittedArray("step_", "float64")
    intercepts_ = FittedArray("intercepts_", "float64 classes")

    round_count: int = define_parameter(
        "ROUNDS",
        int,
        "Boosting rounds",
        100,
        "Each adds a tree for every class.",
        min_value=1,
        max_value=5000,
        advanced=False,
    )
    learning_rate: float = define_parameter(
        "LEARNING_RATE",
        float,
        "Learning rate",
        0.1,
        "The share of its correction that each tree makes. Lower rates need more rounds.",
        min_value=0.001,
        max_value=1,
    )
    max_leaves: int | None = define_parameter(
        "LEAVES",
        int,
        "Most leaves in a tree",
        None,
        "Left unset, it grows from 4 to 31 with the number of training pixels.",
        min_value=2,
        max_value=1000,
    )

    def fit_sklearn_model(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> Any:
        """Return the fitted scikit-learn model, with thresholds in the units of `X`."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        if self.round_count * self.n_classes_ > MAX_COUNT:
            raise ThematicaError(
                f"ROUNDS × classes is {self.round_count * self.n_classes_:,} trees, and the limit "
                f"is {MAX_COUNT:,}."
            )
        model = HistGradientBoostingClassifier(
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.max_leaves or int(np.clip(np.sqrt(len(y)) / 6, 4, 31)),
            min_samples_leaf=int(np.clip(np.bincount(y).min() // 2, 1, 20)),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=fit_context.seed,
            warm_start=True,
        )
        scaler = ThresholdScaler.from_samples(X)
        scaled = scaler.scale_samples(X)
        # Resuming predicts all samples again, so only long fits stop to report their progress.
        stage_count = int(
            np.clip(X.size * self.n_classes_ // 1_000_000, 1, min(5, self.round_count))
        )
        for stage in range(1, stage_count + 1):
            model.set_params(max_iter=self.round_count * stage // stage_count).fit(scaled, y)
            fit_context.feedback.set_progress(stage / stage_count)
        for nodes in _get_tree_nodes(model):
            nodes["num_threshold"] = scaler.restore_thresholds(
                nodes["feature_idx"], nodes["num_threshold"]
            )
        return model

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        model = self.fit_sklearn_model(*_add_synthetic_samples(X, y, fit_context), fit_context)
        trees, class_count = _get_tree_nodes(model), self.n_classes_
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots, is_leaf = np.cumsum([0, *sizes[:-1]]), nodes["is_leaf"] > 0
        band = np.where(is_leaf, -1, nodes["feature_idx"])
        right = np.where(is_leaf, -1, nodes["right"] + np.repeat(roots, sizes))
        # With two classes there is one tree per round, for class 1.
        tree_classes = (
            np.arange(len(trees)) % class_count if class_count > 2 else np.ones(len(trees), int)
        )
        self.leaf_labels_ = np.repeat(tree_classes, sizes)
        threshold = round_down_to_float32(np.where(is_leaf, 0, nodes["num_threshold"]))
        gains = np.bincount(band[~is_leaf], nodes["gain"][~is_leaf], self.n_bands_)
        self._store_trees(
            FlatForest(roots, band, threshold, right, self.leaf_labels_), gains / (gains.sum() or 1)
        )

        min_leaf_values = np.minimum.reduceat(np.where(is_leaf, nodes["value"], np.inf), roots)
        values = np.where(is_leaf, nodes["value"] - np.repeat(min_leaf_values, sizes), 0)
        self.quantization_step_ = np.array(values.max() / MAX_COUNT or 1.0)
        self.leaf_weights_ = (values / self.quantization_step_).round()
        self.intercepts_ = np.bincount(tree_classes, min_leaf_values, class_count)
        self.intercepts_[tree_classes[0] :] += np.ravel(model._baseline_prediction)

    def build_inference_state(self) -> None:
        self._vote_counter = self._build_vote_counter(
            self.n_classes_, self.leaf_labels_, self.leaf_weights_
        )
        self._intercepts = self.intercepts_.astype(np.float32)[:, None]

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        scores = self._vote_counter.count_votes(pixels).astype(np.float32)
        scores *= np.float32(self.quantization_step_)
        scores += self._intercepts
        return scores


def _add_synthetic_samples(
    X: np.ndarray, y: np.ndarray, fit_context: FitContext
) -> tuple[np.ndarray, np.ndarray]:
    """Append samples for each very small class, by adding other classes' residuals to it.

    The trees would otherwise give that class only a narrow region around its few values.
    """
    sizes, rng = np.bincount(y), np.random.default_rng(fit_context.seed)
    residual_pool, small_classes = (
        np.flatnonzero(sizes[y] >= _SYNTHETIC_SAMPLE_COUNT),
        np.flatnonzero(sizes < _MIN_CLASS_SAMPLES),
    )
    if not (len(residual_pool) and len(small_classes)):
        return X, y
    names = ", ".join(f"'{fit_context.get_class_name(label)}'" for label in small_classes.tolist())
    fit_context.feedback.log_info(
        f"Classes of under {_MIN_CLASS_SAMPLES} pixels borrow the others' spread: {names}."
    )
    means = sum_by_group(y, X, len(sizes)) / sizes[:, None]
    base_indices = np.concatenate(
        [np.resize(np.flatnonzero(y == label), _SYNTHETIC_SAMPLE_COUNT) for label in small_classes]
    )
    residual_indices = rng.choice(residual_pool, len(base_indices))
    return np.vstack(
        [X, X[base_indices] + X[residual_indices] - means[y[residual_indices]]]
    ), np.append(y, y[base_indices])


def _get_tree_nodes(model: Any) -> list[np.ndarray]:
    """Return each tree's nodes, in preorder. scikit-learn has no public accessor for them."""
    return [tree.nodes for trees in model._predictors for tree in trees]
