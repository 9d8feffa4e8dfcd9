"""A forest of decision trees as flat arrays, and the trees' votes on pixels."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import select_backend_by_total
from .scores import compute_argmax

# Votes and labels are uint16.
MAX_COUNT = 65_535

# `VoteCounter.predict_labels` stores at most this many vote counts at a time.
_CHUNK_VOTES = 1 << 23

_SORT_TREE_SPLITS = 128

# (pixels, start, stop) -> the votes on pixels[:, start:stop]
VoteKernel = Callable[[np.ndarray, int, int], np.ndarray]


@dataclass(frozen=True)
class FlatForest:
    """Concatenated decision trees, each in preorder, so a node's left child is the next node.

    `roots` has one entry per tree, and the other arrays one per node. A leaf casts one vote for its
    label, or `weight` votes. All nodes of a weighted tree have the same label.
    """

    roots: np.ndarray  # int32
    band: np.ndarray  # int32, -1 at leaves
    threshold: np.ndarray  # float32; a pixel goes left when its value <= threshold
    right: np.ndarray  # int32 index of the right child, ignored at leaves
    label: np.ndarray  # int32 class index, ignored except at leaves
    weight: np.ndarray | None = None  # uint16

    @classmethod
    def from_sklearn(cls, estimators: Iterable[Any]) -> FlatForest:
        """Convert fitted scikit-learn trees, grown depth first (without `max_leaf_nodes`)."""
        roots: list[int] = []
        band, threshold, right, label = [], [], [], []
        root = 0
        for estimator in estimators:
            tree = estimator.tree_
            is_split = tree.children_left >= 0
            if not np.array_equal(tree.children_left[is_split], np.flatnonzero(is_split) + 1):
                raise ValueError(f"estimators[{len(roots)}] was not grown depth first")
            roots.append(root)
            band.append(np.where(is_split, tree.feature, -1))
            threshold.append(round_down_to_float32(np.where(is_split, tree.threshold, 0)))
            right.append(np.where(is_split, tree.children_right + root, -1))
            label.append(np.where(is_split, -1, tree.value[:, 0].argmax(axis=1)))
            root += tree.node_count
        return cls(
            roots=np.array(roots, np.int32),
            band=np.concatenate(band, dtype=np.int32),
            threshold=np.concatenate(threshold),
            right=np.concatenate(right, dtype=np.int32),
            label=np.concatenate(label, dtype=np.int32),
        )

    @property
    def path_length(self) -> float:
        """The approximate number of nodes that a pixel visits, for estimating run times."""
        return len(self.roots) * float(np.log2(1 + len(self.band) / len(self.roots)))

    @property
    def vote_dtype(self) -> type:
        return np.uint16 if self.weight is None else np.uint32

    @property
    def leaf_ranks(self) -> np.ndarray:
        """For each node, the number of preceding leaves in its tree."""
        preceding_counts = np.cumsum(self.band < 0) - (self.band < 0)
        return preceding_counts - np.repeat(
            preceding_counts[self.roots], np.diff(self.roots, append=len(preceding_counts))
        )

    @property
    def subtree_sizes(self) -> np.ndarray:
        """For each node, the number of nodes in its subtree, which ends at its rightmost leaf."""
        nodes = np.arange(len(self.band))
        last_nodes = np.where(self.band < 0, nodes, self.right)
        while (self.band[last_nodes] >= 0).any():
            last_nodes = last_nodes[last_nodes]
        return last_nodes + 1 - nodes

    def build_sort_tree(self) -> FlatForest:
        """Return the top of the first tree, with each leaf's index as its weight."""
        sizes = self.subtree_sizes[: np.append(self.roots, len(self.band))[1]]
        # The nodes with the largest subtrees always form a connected subtree.
        is_split = sizes > np.sort(sizes)[-_SORT_TREE_SPLITS:][0]
        splits = np.flatnonzero(is_split)
        selected_nodes = np.unique(np.concatenate([[0], splits + 1, self.right[splits]]))
        return FlatForest(
            roots=self.roots[:1],
            band=np.where(is_split[selected_nodes], self.band[selected_nodes], -1),
            threshold=self.threshold[selected_nodes],
            right=np.searchsorted(selected_nodes, self.right[selected_nodes]),
            label=np.zeros(len(selected_nodes), np.int32),
            weight=(np.cumsum(~is_split[selected_nodes]) - 1).astype(np.uint16),
        )

    def validate_structure(self, band_count: int, class_count: int) -> None:
        """Raise ValueError unless the forest is well formed for `band_count` and `class_count`.

        The compiled kernels have no bounds checks, and rely on every condition verified here.
        """
        for name, array in vars(self).items():
            if name == "weight" and array is None:
                continue
            dtype = np.dtype({"threshold": np.float32, "weight": np.uint16}.get(name, np.int32))
            if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != dtype:
                raise ValueError(f"'{name}' is not a one-dimensional {dtype} array")
        node_arrays = [self.band, self.threshold, self.right, self.label, self.weight]
        lengths = [len(array) for array in node_arrays if array is not None]
        if len(set(lengths)) > 1:
            raise ValueError(f"the node arrays have lengths {lengths}; expected equal lengths")
        if not (1 <= len(self.roots) <= MAX_COUNT and 1 <= class_count <= MAX_COUNT):
            raise ValueError(
                f"len(roots) is {len(self.roots)} and class_count is {class_count}; "
                f"expected both from 1 to {MAX_COUNT}"
            )
        is_bad_band = (self.band < -1) | (self.band >= band_count)
        _reject_values("band", self.band, is_bad_band, f"-1 to {band_count - 1}")
        is_split = self.band >= 0
        is_bad_label = ~is_split & ((self.label < 0) | (self.label >= class_count))
        _reject_values("label", self.label, is_bad_label, f"a class from 0 to {class_count - 1}")
        is_bad_threshold = is_split & ~np.isfinite(self.threshold)
        _reject_values("threshold", self.threshold, is_bad_threshold, "a finite value")

        # A subtree has one more leaf than splits, so it ends where the running balance of splits
        # over leaves first drops below its starting value. That gives every root and right child.
        balance = np.concatenate([[0], np.cumsum(np.where(is_split, 1, -1))])
        tree_ends = np.flatnonzero(np.diff(np.minimum.accumulate(balance))) + 1
        if not np.array_equal(np.append(0, tree_ends), np.append(self.roots, len(is_split))):
            raise ValueError(f"roots does not divide the {len(is_split)} nodes into complete trees")
        order = np.argsort(balance[:-1], kind="stable")
        nodes, next_at_same_balance = order[:-1], order[1:]
        is_bad_child = np.zeros_like(is_split)
        is_bad_child[nodes] = is_split[nodes] & (self.right[nodes] != next_at_same_balance)
        _reject_values("right", self.right, is_bad_child, "a right child after the left subtree")
        changes = np.flatnonzero(np.diff(self.label)) + 1
        if self.weight is not None and not np.isin(changes, self.roots).all():
            raise ValueError("label varies within a tree; expected one label per weighted tree")


def _reject_values(name: str, values: np.ndarray, invalid_mask: np.ndarray, expected: str) -> None:
    """Raise ValueError for the first of `values` in `invalid_mask`, if there is one."""
    if invalid_mask.any():
        index = invalid_mask.argmax()
        raise ValueError(f"{name}[{index}] is {values[index]}; expected {expected}")


def round_down_to_float32(values: np.ndarray) -> np.ndarray:
    """Return the largest float32 not above each value. It splits float32 pixels identically."""
    nearest = values.astype(np.float32)
    return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


class VoteCounter:
    """Counts a forest's hard votes. Thread-safe.

    Pixels are finite float32 values of shape (rows, n), with the bands as the first rows.
    """

    def __init__(self, trees: FlatForest, band_count: int, class_count: int) -> None:
        trees.validate_structure(band_count, class_count)
        self._trees = trees
        self._band_count = band_count
        self._class_count = int(class_count)
        self._lock = threading.Lock()
        self._kernel: VoteKernel | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return VoteCounter, (self._trees, self._band_count, self._class_count)

    def count_votes(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (classes, n) votes as uint16, or as uint32 for weighted trees."""
        pixels = self._validate_pixels(pixels)
        pixel_count = pixels.shape[1]
        return np.ascontiguousarray(self._select_kernel(pixel_count)(pixels, 0, pixel_count))

    def predict_labels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n,) uint16 class with the most votes; ties go to the lowest index."""
        pixels = self._validate_pixels(pixels)
        pixel_count = pixels.shape[1]
        kernel = self._select_kernel(pixel_count)
        labels = np.empty(pixel_count, np.uint16)
        # A power of two divides into whole blocks of the compiled kernels.
        chunk_size = _CHUNK_VOTES >> self._class_count.bit_length()
        for start in range(0, pixel_count, chunk_size):
            stop = min(start + chunk_size, pixel_count)
            labels[start:stop] = compute_argmax(kernel(pixels, start, stop))
        return labels

    def _validate_pixels(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.ndim != 2 or len(pixels) < self._band_count:
            raise ValueError(f"pixels has shape {pixels.shape}; expected {self._band_count} bands")
        return np.ascontiguousarray(pixels[: self._band_count], np.float32)

    def _select_kernel(self, pixel_count: int) -> VoteKernel:
        """Use numpy until its cumulative estimated time exceeds the time to load numba."""
        with self._lock:
            if self._kernel is None:
                seconds = _estimate_numpy_seconds(self._trees, pixel_count)
                if backend := select_backend_by_total("forest_bitslice", seconds):
                    self._kernel = backend.select_vote_kernel(self._trees, self._class_count)
            return self._kernel or partial(_count_votes_numpy, self._trees, self._class_count)


def _estimate_numpy_seconds(trees: FlatForest, pixel_count: int) -> float:
    """Estimate the time of `_count_votes_numpy` from a cost per node and a cost per pixel visit."""
    visit_count = pixel_count * trees.path_length
    return 2e-6 * min(len(trees.band), visit_count) + 3e-9 * visit_count


def _count_votes_numpy(
    trees: FlatForest, class_count: int, pixels: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """Count votes by partitioning the pixel indices at each node."""
    pixels = pixels[:, start:stop]
    votes: np.ndarray = np.zeros((class_count, pixels.shape[1]), trees.vote_dtype)
    all_indices = np.arange(pixels.shape[1])
    stack = [(root, all_indices) for root in trees.roots.tolist()]
    while stack:
        node, indices = stack.pop()
        if not indices.size:
            continue
        band = trees.band[node]
        if band < 0:
            votes[trees.label[node]][indices] += 1 if trees.weight is None else trees.weight[node]
        else:
            goes_left = pixels[band].take(indices) <= trees.threshold[node]
            stack += [
                (trees.right[node], indices.compress(~goes_left)),
                (node + 1, indices.compress(goes_left)),
            ]
    return votes
