"""One iteration of region merging. `compiled.region_merging` has the numba forms.

`edges` are (2, edges) int32 pairs of adjacent regions, possibly with duplicates. `means` are
(features, regions) int16. All sums are integers, so no result depends on the summation order.
"""

from __future__ import annotations

import numpy as np

from .connected_components import label_connected_components

MAX_MERGE_COST = 2**31 - 1
_CHUNK_SIZE = 1 << 18


def merge_nearest_regions(
    edges: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray,
    tie_break_keys: np.ndarray,
    min_size: int,
    max_cost: int,
) -> tuple[int, np.ndarray]:
    """Merge regions with their most similar neighbors; return the group count and group indices.

    The cost is Ward's (1963): the increase in the sum of squared deviations from the means. A
    region merges if it has fewer than `min_size` pixels, or if the cost is below `max_cost`. Ties
    are broken by `tie_break_keys`. Groups are numbered in the order of their first regions.
    """
    keys, min_keys = np.empty(edges.shape[1], np.int64), np.full(len(tie_break_keys), 2**63 - 1)
    for start in range(0, len(keys), _CHUNK_SIZE):
        a, b = edges[:, start : start + _CHUNK_SIZE].astype(np.intp)
        distance = sum((row.take(a).astype(np.int64) - row.take(b)) ** 2 for row in means)
        sizes_a, sizes_b = sizes.take(a), sizes.take(b)
        cost = distance * (sizes_a * sizes_b / (sizes_a + sizes_b))
        chunk_keys = np.minimum(cost, MAX_MERGE_COST).astype(np.int64) << 32 | tie_break_keys.take(
            a
        ) ^ tie_break_keys.take(b)
        keys[start : start + _CHUNK_SIZE] = chunk_keys
        np.minimum.at(min_keys, a, chunk_keys)
        np.minimum.at(min_keys, b, chunk_keys)
    min_keys[(sizes >= min_size) & (min_keys >> 32 >= max_cost)] = -1
    selected_edges = [np.empty((2, 0), np.int32)]
    for start in range(0, len(keys), _CHUNK_SIZE):
        chunk = edges[:, start : start + _CHUNK_SIZE]
        selected_edges.append(
            chunk[:, (min_keys.take(chunk) == keys[start : start + _CHUNK_SIZE]).any(axis=0)]
        )
    del keys, min_keys
    return label_connected_components(len(tie_break_keys), *np.hstack(selected_edges))


def relabel_edges(edges: np.ndarray, group_indices: np.ndarray) -> np.ndarray:
    """Return the edges that remain between the groups. The result overwrites `edges`."""
    edge_count = 0
    for start in range(0, edges.shape[1], _CHUNK_SIZE):
        a, b = group_indices.take(edges[:, start : start + _CHUNK_SIZE])
        pairs = np.sort((np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b))[a != b])
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        edges[:, edge_count : edge_count + len(pairs)] = pairs >> 32, pairs & 0xFFFFFFFF
        edge_count += len(pairs)
    return edges[:, :edge_count]


def aggregate_regions(
    means: np.ndarray, sizes: np.ndarray, group_indices: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's rounded means, size and first region."""
    indices, weights = group_indices.astype(np.intp), sizes.astype(float)
    group_sizes = np.bincount(indices, weights)
    group_means = np.empty((len(means), group_count), np.int16)
    for row, out in zip(means, group_means, strict=True):
        out[:] = np.rint(np.bincount(indices, row * weights) / group_sizes)
    first_regions = np.flatnonzero(np.diff(np.maximum.accumulate(group_indices), prepend=-1))
    return group_means, group_sizes.astype(np.int64), first_regions


def expand_region_mask(edges: np.ndarray, region_mask: np.ndarray) -> np.ndarray:
    """Return a mask of the regions in `region_mask` and their neighbors."""
    expanded_mask = region_mask.copy()
    expanded_mask[edges[:, region_mask[edges[0]] != region_mask[edges[1]]]] = True
    return expanded_mask
