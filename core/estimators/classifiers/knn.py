"""k nearest neighbors (Cover and Hart 1967).

P(c | x) = k_c / k, where k_c of the k training samples nearest to x, by Euclidean distance, have
class c.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...kernels import select_backend
from ...kernels.kmeans import compute_distance_factors, find_nearest_centers
from ...kernels.scores import to_augmented_pixels
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..search import make_inner_splits
from .base import Classifier, fit_on_fold

_MAX_SEARCH_SAMPLES = 6_000
_CANDIDATE_NEIGHBOR_COUNTS = np.array([5, 3, 9, 1, 15, 25])
# Beyond this many bands a k-d tree visits most samples, and one matrix product is faster.
_MAX_KD_TREE_BANDS = 15
# Compiled brute force is faster than the tree up to about this many × 2 ** (bands / 2) samples.
_MAX_BRUTE_FORCE_SAMPLES = 1_500


@dataclass
class NearestNeighbors(Classifier):
    """The majority class of the `neighbor_count` nearest training samples."""

    info = EstimatorInfo(
        id="knn",
        title="k nearest neighbours",
        group="Statistical",
        help=(
            "Gives each pixel the commonest class among the training pixels with the most similar "
            "spectra. It follows classes of any shape and has almost nothing to train, but maps "
            "more slowly the more training pixels there are."
        ),
        tags=("knn", "k-nn", "nearest neighbor", "instance based"),
        max_samples=50_000,
        learns_priors=True,
    )

    vectors_ = FittedArray("vectors_", "float32 vectors bands")
    class_indices_ = FittedArray("owners_", "int32 vectors")
    neighbor_count_ = FittedArray("neighbours_", "int32")

    neighbor_count: int | None = define_parameter(
        "NEIGHBOURS",
        int,
        "Neighbours",
        None,
        "More give smoother class boundaries, but can outvote small classes. Left unset, it is "
        "searched.",
        min_value=1,
        max_value=200,
        advanced=False,
    )

    def clone_with_best_params(self) -> NearestNeighbors:
        return self.clone(neighbor_count=self.neighbor_count or int(self.neighbor_count_))

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.vectors_, self.class_indices_ = X, y
        self.neighbor_count_ = np.array(
            min(self.neighbor_count or self._search_params(X, y, fit_context), len(y))
        )
        fit_context.feedback.set_progress(1)

    def _search_params(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> int:
        # With more neighbors than this, the smallest class could never win a majority.
        candidates = _CANDIDATE_NEIGHBOR_COUNTS[
            2 * np.bincount(y).min() > _CANDIDATE_NEIGHBOR_COUNTS
        ]
        errors = np.zeros(len(candidates))
        for train, test in make_inner_splits(y, fit_context, _MAX_SEARCH_SAMPLES):
            classifier, fold_classes = fit_on_fold(
                self.clone(neighbor_count=int(candidates.max())), X, y, train
            )
            neighbor_labels = classifier._find_neighbor_labels(to_augmented_pixels(X[test]))
            for index, neighbor_count in enumerate(candidates):
                errors[index] += (
                    fold_classes[
                        classifier._count_votes(neighbor_labels[:neighbor_count]).argmax(axis=0)
                    ]
                    != y[test]
                ).sum()
        best = int(candidates[errors.argmin()])
        fit_context.feedback.log_info(f"The search chose NEIGHBOURS = {best}.")
        return best

    def build_inference_state(self) -> None:
        vectors = self.vectors_.astype(np.float64)
        if not np.array_equal(np.unique(self.class_indices_), np.arange(self.n_classes_)):
            raise ValueError(f"class_indices_ must cover 0 to {self.n_classes_ - 1}")
        if not 1 <= self.neighbor_count_ <= min(len(vectors), 200):
            raise ValueError(
                f"neighbor_count_ must be from 1 to {min(len(vectors), 200)}, not "
                f"{self.neighbor_count_}"
            )
        self._tree, self._labels = None, self.class_indices_
        prefers_brute_force = len(vectors) < _MAX_BRUTE_FORCE_SAMPLES * 2 ** (
            min(self.n_bands_, _MAX_KD_TREE_BANDS) / 2
        )
        self._uses_exact_distances = self.n_bands_ <= _MAX_KD_TREE_BANDS
        if not self._uses_exact_distances or (prefers_brute_force and select_backend("distances")):
            permutation = np.random.default_rng(0).permutation(len(vectors))
            self._labels = self.class_indices_[permutation]
            self._factors = (
                self.vectors_[permutation]
                if self._uses_exact_distances
                else compute_distance_factors(vectors[permutation])
            )
            return
        from scipy.spatial import cKDTree

        # Bands are correlated. Rotated to their principal axes, samples fill the tree's cells.
        self._axes = np.linalg.eigh(np.atleast_2d(np.cov(vectors.T)))[1]
        self._tree = cKDTree(vectors @ self._axes, leafsize=32)

    def get_chunk_size(self) -> int:
        return 2048

    def _find_neighbor_labels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (neighbors, n) classes of the nearest training samples, nearest first."""
        neighbor_count = int(self.neighbor_count_)
        if self._tree is not None:
            rotated = np.nan_to_num(pixels[:-1].T) @ self._axes
            neighbor_indices = (
                self._tree.query(rotated, neighbor_count)[1].reshape(-1, neighbor_count).T
            )
        elif backend := select_backend("distances"):
            neighbor_indices = backend.find_nearest_centers(
                self._factors, pixels, neighbor_count, self._uses_exact_distances
            )
        else:
            # A Dask worker may lack numba even though `build_inference_state` had it.
            factors = (
                compute_distance_factors(self._factors)
                if self._uses_exact_distances
                else self._factors
            )
            neighbor_indices = find_nearest_centers(factors, pixels, neighbor_count)
        return self._labels.take(neighbor_indices, mode="clip")

    def _count_votes(self, neighbor_labels: np.ndarray) -> np.ndarray:
        pixel_count = neighbor_labels.shape[1]
        bin_indices = neighbor_labels.astype(np.intp) * pixel_count + np.arange(pixel_count)
        return np.bincount(bin_indices.ravel(), None, self.n_classes_ * pixel_count).reshape(
            -1, pixel_count
        )

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return np.log(self._count_votes(self._find_neighbor_labels(pixels)).astype(np.float32))
