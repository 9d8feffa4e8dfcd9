"""The weighted mean of the probabilities of a few different models.

    P(k | x) ∝ (Σ_m w_m P_m(k | x)) ^ (1 / T)

Models that see only the pixel are right on mixed and narrow surfaces, and models that see its
surroundings are right on textured ones. A few polygons cannot tell which holds for a map, and the
mean is seldom far from the better kind. The temperature T calibrates it (Guo et al. 2017).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...archive import ArchiveReader, require_valid
from ...kernels.scores import to_augmented_pixels
from ...parameters import define_parameter
from ...runtime.dependencies import is_installed
from ...runtime.parallel import map_ordered
from ..base import EstimatorInfo, FeatureKind, FitContext, FittedArray
from ..least_squares import encode_one_hot
from ..search import fit_inverse_temperature, make_inner_splits
from .base import Classifier
from .members.augmentation import add_boundary_samples
from .members.recipes import RECIPES, Member, select_recipes

# No member can rule a class out.
_MIN_PROBABILITY = 0.005
_MAX_CALIBRATION_SAMPLES, _CALIBRATION_FOLD_COUNT = 1_500, 3
_TEMPERATURE_RANGE = 0.5, 2.0


class MemberContribution(NamedTuple):
    """A member's share of the vote, and held-out accuracies, which are NaN if not measured."""

    title: str
    feature_count: int
    weight: float
    accuracy: float
    accuracy_without: float


@dataclass
class Ensemble(Classifier):
    """Kernel models and extremely randomized trees, on spectral and on spatial features."""

    info = EstimatorInfo(
        id="ensemble",
        title="Ensemble",
        group="Classify",
        help=(
            "Averages a few quick, different models, some on each pixel's spectrum and some on its "
            "surroundings, and smooths the result without crossing edges. It is usually the most "
            "accurate method, and is better still with scikit-learn. The report shows what each "
            "member contributed."
        ),
        tags=("spatial", "texture", "context", "voting", "most accurate", "pretrained"),
        max_samples=6_000,
        learns_priors=True,
        is_ensemble=True,
    )

    recipe_indices_ = FittedArray("recipes", "int64 members")
    column_masks_ = FittedArray("columns", "bool members bands")
    # The features of one variable on consecutive dates, in a row of the earlier and of the later.
    date_pairs_ = FittedArray("date_pairs", "int64 ends differences")
    weights_ = FittedArray("weights", "float64 members")
    temperature_ = FittedArray("temperature", "float64")
    # The fraction of each row's class that the spectral member assigns to each column's.
    confusion_ = FittedArray("confusion", "float64 classes classes")
    # Rows of the members and then the ensemble; columns of accuracy alone and without it, or -1.
    accuracies_ = FittedArray("accuracies", "float64 rows measures")

    tree_count: int = define_parameter(
        "TREES",
        int,
        "Trees in each forest",
        40,
        "More trees give a slightly steadier map, and take longer.",
        min_value=1,
        max_value=1000,
    )
    temperature: float | None = define_parameter(
        "TEMPERATURE",
        float,
        "Calibration temperature",
        None,
        "Above 1 makes the probabilities less certain, and below 1 more. Left unset, it is fitted "
        "on held-out features.",
        min_value=0.1,
        max_value=10,
    )

    @property
    def spectral_member(self) -> Classifier:
        """The member that sees every band and nothing else."""
        return self._members[0].classifier

    def list_contributions(self) -> list[MemberContribution]:
        """Return a row for each member, and then one for the whole ensemble."""
        titles = [RECIPES[index].title for index in self.recipe_indices_] + ["All together"]
        counts = [member.feature_count for member in self._members]
        counts.append(self.column_masks_.any(axis=0).sum() + self.date_pairs_.shape[1])
        accuracies = np.where(self.accuracies_ < 0, np.nan, self.accuracies_).T
        return list(map(MemberContribution, titles, counts, [*self.weights_, 1.0], *accuracies))

    def needs_standardization(self, units_differ: bool) -> bool:
        """Each member scales its own features."""
        return False

    def clone_with_best_params(self) -> Ensemble:
        return self.clone(temperature=float(self.temperature_))

    def get_chunk_size(self) -> int:
        # Compiled trees want a chunk that fits the cache; numpy's have a cost for each node.
        return 4096 * (2 if is_installed("numba") else int(np.clip(1500 // self.n_bands_, 2, 16)))

    def get_state(self) -> dict[str, np.ndarray]:
        return super().get_state() | {
            f"member{index}/{key}": array
            for index, member in enumerate(self._members)
            for key, array in member.classifier.get_state().items()
        }

    def read_state(self, archive: ArchiveReader) -> None:
        super().read_state(archive)
        self._members = []
        for index, column_mask in enumerate(self.column_masks_):
            recipe = RECIPES[self.recipe_indices_[index]]
            member = recipe.create_member(self.tree_count, column_mask, self.date_pairs_)
            member.classifier.read_state(
                archive.open_scope(
                    f"member{index}/", bands=member.feature_count, classes=self.n_classes_
                )
            )
            self._members.append(member)

    def build_inference_state(self) -> None:
        indices, member_count = self.recipe_indices_, len(self.weights_)
        require_valid(member_count > 0 and np.isin(indices, range(len(RECIPES))).all(), "members")
        require_valid(self.column_masks_.any(axis=1).all(), "member features")
        is_feature = np.isin(self.date_pairs_, range(self.column_masks_.shape[1]))
        require_valid(len(is_feature) == 2 and is_feature.all(), "date pairs")
        require_valid((self.weights_ > 0).all() and self.weights_.sum() < 2, "member weights")
        require_valid(float(self.temperature_) > 0.01, "temperature")
        require_valid(self.accuracies_.shape == (member_count + 1, 2), "member accuracies")

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        kinds = fit_context.feature_kinds
        kinds = np.full(X.shape[1], FeatureKind.BAND) if kinds is None else kinds
        pairs = fit_context.date_pairs
        self.date_pairs_ = np.zeros((2, 0), np.int64) if pairs is None else pairs
        self.recipe_indices_, weights = select_recipes(kinds, self.date_pairs_.size > 0)
        self.column_masks_ = np.array(
            [np.isin(kinds, RECIPES[index].feature_kinds) for index in self.recipe_indices_]
        )
        self.weights_, self.temperature_ = weights / weights.sum(), np.array(self.temperature or 1)
        self.accuracies_ = np.full((len(weights) + 1, 2), -1.0)
        fit_context = replace(fit_context, feature_kinds=kinds, groups=fit_context.get_groups(y))
        self._members = self._fit_members(X, y, fit_context.slice_progress(0, 0.4))
        predicted = self.spectral_member.predict_indices(X[:, self._members[0].columns])
        counts = encode_one_hot(y, self.n_classes_).T @ encode_one_hot(predicted, self.n_classes_)
        self.confusion_ = counts / np.bincount(y)[:, None]
        if self.temperature is None:
            self._calibrate(X, y, fit_context.slice_progress(0.4, 1))

    def _fit_members(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> list[Member]:
        augmented = add_boundary_samples(X, y, fit_context)

        def fit_member(index: int) -> Member:
            recipe = RECIPES[self.recipe_indices_[index]]
            member = recipe.create_member(
                self.tree_count, self.column_masks_[index], self.date_pairs_
            )
            uses_context = FeatureKind.CONTEXT in recipe.feature_kinds
            values, labels, groups = augmented if uses_context else (X, y, fit_context.groups)
            kinds = np.asarray(fit_context.feature_kinds)[member.columns]
            member_context = FitContext(groups=groups, seed=fit_context.seed, feature_kinds=kinds)
            member.classifier.fit_features(
                member.select_features(values.T).T, labels, member_context
            )
            return member

        indices = range(len(self.weights_))
        return list(
            map_ordered(fit_member, indices, fit_context.thread_count, fit_context.feedback)
        )

    def _calibrate(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        """Set `temperature_` and `accuracies_` from members that are fitted without each fold."""
        folds = make_inner_splits(y, fit_context, _MAX_CALIBRATION_SAMPLES, _CALIBRATION_FOLD_COUNT)
        if not folds:
            return
        results = []
        for index, (train, test) in enumerate(folds):
            classes, fold_y = np.unique(y[train], return_inverse=True)
            fold_context = fit_context.slice_progress(index / len(folds), (index + 1) / len(folds))
            fold_context = replace(fold_context, groups=fit_context.get_groups(y)[train])
            pixels = to_augmented_pixels(X[test])
            results.append(np.zeros((len(self.weights_), self.n_classes_, len(test))))
            for target, member in zip(
                results[-1], self._fit_members(X[train], fold_y, fold_context), strict=True
            ):
                target[classes] = member.compute_probabilities(pixels)
        votes = np.concatenate(results, axis=2) * self.weights_[:, None, None]
        total, labels = votes.sum(axis=0), y[np.concatenate([test for _, test in folds])]
        for column, scores in enumerate(([*votes, total], total - votes)):
            self.accuracies_[: len(scores), column] = (np.argmax(scores, 1) == labels).mean(axis=1)
        inverse_temperature = fit_inverse_temperature(np.log(total + _MIN_PROBABILITY), labels)
        # Held-out polygons are purer than the map, so they must not make it much more certain.
        self.temperature_ = np.clip(1 / inverse_temperature, *_TEMPERATURE_RANGE)

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        total = np.full((self.n_classes_, pixels.shape[1]), _MIN_PROBABILITY, np.float32)
        for member, weight in zip(self._members, self.weights_.tolist(), strict=True):
            total += weight * member.compute_probabilities(pixels)
        return np.log(total) / np.float32(self.temperature_)
