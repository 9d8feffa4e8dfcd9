"""A minimum mapping unit: connected components under a given size merge into their neighbors.

Merging runs in rounds, until nothing changes. In a round, every small component joins the larger
neighbor with which it shares the longest border, transitively. Components that have reached the
minimum size never change, and those of one class count as one neighbor. Of equal borders, that with
a large component wins. Tie-break keys decide the rest: a component's key is a hash of its first
pixel's position on the map, and a merged component keeps the highest.

Only a view of the map is in memory. Its border pixels get an "unknown" label, one for each side,
which propagates to every component whose result could depend on pixels outside the view. So each
pixel gets either the label that the full map would give it, or the side on which to read further.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels import connected_components
from ..kernels.hashing import hash_positions

# Top, bottom, left and right.
_BORDER_SLICES: tuple[Any, ...] = (np.s_[0, :], np.s_[-1, :], np.s_[:, 0], np.s_[:, -1])
# The label, size and tie-break key of each node.
_Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sieve:
    """Merges connected components smaller than `min_size` into adjacent components.

    Attributes:
        min_size: Minimum component size, in pixels or pixel weights. Less than 2**30.
        label_count: Input labels are in [0, label_count).
        target_label_count: Only labels in [0, target_label_count) can replace others.
        source_label_count: Only labels in [0, source_label_count) can be replaced.
        diagonal: Whether components are 8-connected rather than 4-connected.
        backend: The numpy or numba implementation of the connected-component kernels.
    """

    min_size: int
    label_count: int
    target_label_count: int
    source_label_count: int
    diagonal: bool = False
    backend: Any = connected_components

    def __call__(
        self, labels: np.ndarray, origin: tuple[int, int], weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the view's (height, width) new labels.

        `label_count` + 0 to 3 means unknown above, below, left or right. `origin` is the view's
        first (row, column) on the map. `weights` are integer pixel sizes, by default 1.
        """
        height, width = labels.shape
        labels = labels.astype(np.min_scalar_type(self._fixed_count))
        for side, border in enumerate(_BORDER_SLICES):
            labels[border][labels[border] < self.source_label_count] = self.label_count + side
        neighbor_offsets = np.array([1, width, width - 1, width + 1][: 4 if self.diagonal else 2])
        weights = np.empty(0, np.int32) if weights is None else weights.ravel()

        node_indices, nodes = self._find_component_nodes(labels, neighbor_offsets, origin, weights)
        merged_labels = self._merge_nodes(
            nodes, self.backend.find_borders(node_indices, self._fixed_count, neighbor_offsets)
        )
        return self.backend.gather_values(merged_labels, node_indices).reshape(height, width)

    def estimate_bytes(self, labels: np.ndarray) -> int:
        """Return the approximate working memory for a view, which grows with its run count."""
        run_count = np.count_nonzero(labels[::8, 1:] != labels[::8, :-1]) * 8
        return 14 * labels.size + (150 if self.diagonal else 100) * int(run_count)

    @property
    def _fixed_count(self) -> int:
        """The count of leading nodes, one for each label, that represent all fixed components."""
        return self.label_count + len(_BORDER_SLICES)

    def _find_component_nodes(
        self,
        labels: np.ndarray,
        neighbor_offsets: np.ndarray,
        origin: tuple[int, int],
        weights: np.ndarray,
    ) -> tuple[np.ndarray, _Nodes]:
        """Return each pixel's node index, and the nodes."""
        component_indices, first_pixels, sizes = self.backend.find_components(
            labels.ravel(), neighbor_offsets, weights
        )
        rows = first_pixels // labels.shape[1]
        tie_break_keys = hash_positions(
            rows + origin[0], first_pixels - rows * labels.shape[1] + origin[1]
        )
        node_indices, nodes = self._build_nodes(
            self.backend.gather_values(labels.ravel(), first_pixels), sizes, tie_break_keys
        )
        return self.backend.gather_values(node_indices, component_indices), nodes

    def _build_nodes(
        self, labels: np.ndarray, sizes: np.ndarray, tie_break_keys: np.ndarray
    ) -> tuple[np.ndarray, _Nodes]:
        """Return each component's node index, and the nodes."""
        fixed_count = self._fixed_count
        small_indices = np.flatnonzero((sizes < self.min_size) & (labels < self.source_label_count))
        node_indices = labels.astype(np.int32)
        node_indices[small_indices] = np.arange(
            fixed_count, fixed_count + len(small_indices), dtype=np.int32
        )
        fixed_labels = np.arange(fixed_count, dtype=labels.dtype)
        return node_indices, (
            np.append(fixed_labels, labels.take(small_indices)),
            np.append(
                np.full(fixed_count, self.min_size, np.int32),
                sizes.take(small_indices).astype(np.int32),
            ),
            np.append(
                hash_positions(fixed_labels, fixed_labels), tie_break_keys.take(small_indices)
            ),
        )

    def _merge_nodes(self, nodes: _Nodes, edges: np.ndarray) -> np.ndarray:
        """Return each node's label after the last round."""
        backend, fixed_count, lookups = self.backend, self._fixed_count, []
        while True:
            labels, sizes, keys = nodes
            roots, tree_indices = self._build_merge_trees(nodes, edges)
            if len(roots) == len(labels):
                break
            edges = backend.relabel_edges(edges, tree_indices, fixed_count)
            group_count, tree_to_group = backend.merge_same_label_nodes(edges, labels.take(roots))
            merged_labels, max_keys = (
                np.empty(group_count, labels.dtype),
                np.zeros(group_count, keys.dtype),
            )
            merged_labels[tree_to_group] = labels.take(roots)
            # Most trees have a fixed root, and so need no size or tie-break key.
            counted_nodes = np.append(
                roots[:fixed_count], np.flatnonzero(tree_indices >= fixed_count)
            )
            groups = tree_to_group.take(tree_indices.take(counted_nodes))
            np.maximum.at(max_keys, groups, keys.take(counted_nodes))
            lookup, nodes = self._build_nodes(
                merged_labels, np.bincount(groups, sizes.take(counted_nodes)), max_keys
            )
            lookup = lookup.take(tree_to_group)
            lookups.append(backend.gather_values(lookup, tree_indices))
            edges = backend.relabel_edges(edges, lookup, fixed_count)
        for lookup in reversed(lookups):
            labels = backend.gather_values(labels, lookup)
        return labels

    def _build_merge_trees(self, nodes: _Nodes, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes that join no other in this round, and each node's index among them."""
        (labels, sizes, keys), backend = nodes, self.backend
        # A label that cannot be a target ranks below every component that could join it.
        rank = (
            sizes * (labels < self.target_label_count) - (labels >= self.source_label_count)
        ).astype(np.int64)
        rank <<= 32
        rank |= keys
        target = backend.choose_merge_targets(edges, rank, self._fixed_count)
        # A component next to an unknown one has an unknown size, so its neighbors' choices are
        # unknown too.
        unknown_mask = labels >= self.label_count
        for _ in range(2):
            first_nodes, second_nodes = backend.find_crossing_edges(edges, unknown_mask)
            unknown_nodes, adjacent_nodes = np.where(
                unknown_mask[first_nodes], (first_nodes, second_nodes), (second_nodes, first_nodes)
            )
            is_small = adjacent_nodes >= self._fixed_count
            target[adjacent_nodes[is_small]], unknown_mask[adjacent_nodes[is_small]] = (
                target[unknown_nodes[is_small]],
                True,
            )
        while not np.array_equal(next_target := backend.gather_values(target, target), target):
            target = next_target
        roots = np.flatnonzero(target == np.arange(len(target), dtype=np.int32))
        next_target[roots] = np.arange(len(roots))
        return roots, backend.gather_values(next_target, target)
