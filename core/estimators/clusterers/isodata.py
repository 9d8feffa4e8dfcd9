"""ISODATA (Ball and Hall 1965): k-means that discards small clusters, merges and splits.

The classic thresholds are in the bands' units, and few analysts know them in advance. Without
them, samples are one cluster if they are compact relative to the scene, or are Gaussian.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ... import limits
from ...errors import ThematicaError
from ...kernels.kmeans import assign_to_centers, compute_squared_distances
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext
from .base import define_cluster_count_parameter
from .centroid_base import CentroidClusterer, run_lloyd, select_initial_centers
from .split_test import compute_principal_scores, find_otsu_split, is_gaussian

# A compact cluster's standard deviation is under this fraction of the scene's, in every direction.
_COMPACT_STD_FRACTION = 0.1
_DEFAULT_MAX_CLUSTERS, _LLOYD_ITERATIONS, _MAX_TEST_SAMPLES = 16, 20, 4_000


@dataclass
class Isodata(CentroidClusterer):
    """ISODATA clustering, which starts from `cluster_count` clusters and adjusts their number."""

    info = EstimatorInfo(
        id="isodata",
        title="ISODATA",
        group="Unsupervised",
        help=(
            "Clusters the pixels and adjusts the number of clusters as it goes: it splits those "
            "that are spread out, merges those that belong together and discards tiny ones."
        ),
        tags=("iso cluster", "split", "merge", "ball and hall"),
        labels_by_probability=False,
    )

    single_cluster_hint = "lower MIN_SHARE, or raise SAMPLE_SIZE if nearly all the pixels are alike"

    cluster_count: int = define_cluster_count_parameter(
        10, "Splits and merges change it.", "Clusters to start from"
    )
    min_clusters: int = define_parameter(
        "MIN_CLUSTERS",
        int,
        "Fewest clusters",
        2,
        "Merging stops here.",
        min_value=2,
        max_value=limits.MAX_CLASSES,
    )
    max_clusters: int | None = define_parameter(
        "MAX_CLUSTERS",
        int,
        "Most clusters",
        None,
        "Splitting stops here. Left unset, it is twice CLUSTERS, and at least "
        f"{_DEFAULT_MAX_CLUSTERS}.",
        min_value=2,
        max_value=limits.MAX_CLASSES,
        advanced=False,
    )
    min_fraction: float = define_parameter(
        "MIN_SHARE",
        float,
        "Smallest cluster (share of the pixels)",
        0.001,
        "A smaller one is discarded, and its pixels join the nearest.",
        min_value=0,
        max_value=0.25,
    )
    split_std: float | None = define_parameter(
        "SPLIT_DEVIATION",
        float,
        "Split above this standard deviation",
        None,
        "In any one band, in the bands' units, or as a share of the band's own deviation if they "
        "are scaled. Left unset, a cluster splits unless it is narrow or Gaussian.",
        min_value=0,
        max_value=1e30,
    )
    merge_distance: float | None = define_parameter(
        "MERGE_DISTANCE",
        float,
        "Merge under this distance",
        None,
        "Between centres, in the same units. Left unset, neighbours merge if together they would "
        "not split.",
        min_value=0,
        max_value=1e30,
    )
    max_iterations: int = define_parameter(
        "ITERATIONS",
        int,
        "Most rounds of splitting and merging",
        20,
        "It stops sooner once a round changes nothing.",
        min_value=1,
        max_value=1000,
    )

    def _fit_centers(self, X: np.ndarray, fit_context: FitContext) -> np.ndarray:
        default_max_clusters = max(2 * self.cluster_count, _DEFAULT_MAX_CLUSTERS, self.min_clusters)
        max_clusters = self.max_clusters or min(default_max_clusters, limits.MAX_CLASSES)
        if self.min_clusters > max_clusters:
            raise ThematicaError(
                f"MIN_CLUSTERS is {self.min_clusters}, over MAX_CLUSTERS, {max_clusters}."
            )
        self._min_cluster_size = max(1, math.ceil(self.min_fraction * len(X)))
        self._compact_std = _COMPACT_STD_FRACTION * np.sqrt(X.var(axis=0).sum())
        X = X[np.random.default_rng(fit_context.seed).permutation(len(X))]
        initial_count = min(max(self.cluster_count, self.min_clusters), max_clusters)
        centers = select_initial_centers(X, initial_count, 3, fit_context.slice_progress(0, 0.1))
        step_counts: Counter[str] = Counter()
        for iteration in range(self.max_iterations):
            partitions = self._partition_samples(X, run_lloyd(X, centers, _LLOYD_ITERATIONS))
            discard_count, previous_count = len(centers) - len(partitions), len(partitions)
            partitions = self._merge_clusters(partitions)
            merge_count = previous_count - len(partitions)
            # As in the original, an iteration either merges or splits.
            partitions = (
                partitions if merge_count else self._split_clusters(partitions, max_clusters)
            )
            split_count = len(partitions) - previous_count + merge_count
            centers = np.array([partition.mean(axis=0) for partition in partitions])
            step_counts.update(splits=split_count, merges=merge_count, discards=discard_count)
            fit_context.feedback.set_progress(0.1 + 0.9 * (iteration + 1) / self.max_iterations)
            if not (discard_count or merge_count or split_count):
                break
        fit_context.feedback.log_info(
            f"ISODATA started from {initial_count} clusters. Rounds: {iteration + 1}; "
            + "; ".join(f"{step}: {step_count}" for step, step_count in step_counts.items())
            + "."
        )
        return self._drop_small_clusters(X, run_lloyd(X, centers, 5 * _LLOYD_ITERATIONS))

    def explain_missing_clusters(self) -> str:
        has_too_few = self.n_classes_ < self.min_clusters
        return "the sample has too few distinct spectra, or MIN_SHARE is too high" * has_too_few

    def _drop_small_clusters(self, X: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Drop clusters under the minimum size, smallest first: their samples enlarge others."""
        while True:
            sizes = np.bincount(assign_to_centers(centers, X), None, len(centers))
            small_count = np.count_nonzero(sizes < self._min_cluster_size)
            if not small_count:
                return centers
            centers = np.delete(
                centers, np.argsort(sizes, kind="stable")[: 1 + small_count // 4], 0
            )

    def _partition_samples(self, X: np.ndarray, centers: np.ndarray) -> list[np.ndarray]:
        """Return the samples of each cluster that reaches the minimum size."""
        centers = self._drop_small_clusters(X, centers)
        labels = assign_to_centers(centers, X)
        return [X[labels == label] for label in range(len(centers))]

    def _is_single_cluster(self, partitions: list[np.ndarray]) -> bool:
        """Return whether the union of `partitions` should be one cluster."""
        step = 1 + sum(map(len, partitions)) // _MAX_TEST_SAMPLES
        X = np.vstack([partition[::step] for partition in partitions])
        if self.split_std is not None:
            return bool(X.std(axis=0).max() <= self.split_std)
        scores = compute_principal_scores(X)
        return bool(scores[:, 0].std() <= self._compact_std) or is_gaussian(scores)

    def _merge_clusters(self, partitions: list[np.ndarray]) -> list[np.ndarray]:
        centers = np.array([partition.mean(axis=0) for partition in partitions])
        pairs = np.transpose(np.triu_indices(len(partitions), 1))
        distances = np.sqrt(compute_squared_distances(centers, centers)[tuple(pairs.T)])
        # The lowest index in each cluster's merged group, and in its single-linkage chain.
        merged, chains = np.arange(len(partitions)), np.arange(len(partitions))
        for pair_index in np.argsort(distances, kind="stable"):
            first_chain, second_chain = chains[pairs[pair_index]]
            if first_chain == second_chain:
                continue
            chains[chains == max(first_chain, second_chain)] = min(first_chain, second_chain)
            if self.merge_distance is None:
                # Two slices of a Gaussian need not be Gaussian, but the union of all is.
                members = np.flatnonzero(chains == min(first_chain, second_chain))
                should_merge = self._is_single_cluster([partitions[member] for member in members])
            else:
                members = pairs[pair_index]
                is_unmerged = np.isin(merged, merged[members]).sum() == 2
                should_merge = is_unmerged and distances[pair_index] < self.merge_distance
            remaining_count = len(np.unique(merged)) - len(np.unique(merged[members])) + 1
            if should_merge and remaining_count >= self.min_clusters:
                merged[members] = members[0]
        return [
            np.vstack([partitions[member] for member in np.flatnonzero(merged == first)])
            for first in np.unique(merged)
        ]

    def _split_clusters(self, partitions: list[np.ndarray], max_clusters: int) -> list[np.ndarray]:
        """Split clusters across their first principal axis, in order of decreasing scatter."""
        result, cluster_count = [], len(partitions)
        for partition in sorted(
            partitions, key=lambda partition: -len(partition) * partition.var(axis=0).sum()
        ):
            should_split = cluster_count < self.min_clusters or (
                cluster_count < max_clusters and not self._is_single_cluster([partition])
            )
            split_mask = (
                find_otsu_split(compute_principal_scores(partition)[:, 0], self._min_cluster_size)
                if should_split
                else None
            )
            if split_mask is not None and self.merge_distance:
                # Skip a split that the next iteration would merge again.
                distance = np.linalg.norm(
                    partition[split_mask].mean(axis=0) - partition[~split_mask].mean(axis=0)
                )
                split_mask = split_mask if distance >= self.merge_distance else None
            result += (
                [partition]
                if split_mask is None
                else [partition[~split_mask], partition[split_mask]]
            )
            cluster_count += split_mask is not None
        return result
