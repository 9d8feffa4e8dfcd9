"""The numba forms of `kernels.region_merging`, which documents the functions."""

from __future__ import annotations

import numpy as np

from ..region_merging import MAX_MERGE_COST
from .connected_components import label_sets, merge_sets, select_branchless
from .jit import compile_kernel

# log2 of the size of the hash table that drops duplicate edges.
_RECENT_BITS = 15


@compile_kernel
def merge_nearest_regions(
    edges: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray,
    tie_break_keys: np.ndarray,
    min_size: int,
    max_cost: int,
) -> tuple[int, np.ndarray]:
    min_keys = np.full(len(tie_break_keys), 2**63 - 1, np.int64)
    nearest = np.arange(len(tie_break_keys), dtype=np.int32)
    for edge in range(edges.shape[1]):
        a, b = np.uint32(edges[0, edge]), np.uint32(edges[1, edge])
        distance = np.int64(0)
        for feature in range(len(means)):
            distance += (np.int64(means[feature, a]) - np.int64(means[feature, b])) ** 2
        cost = distance * (sizes[a] * sizes[b] / (sizes[a] + sizes[b]))
        key = np.int64(min(cost, MAX_MERGE_COST)) << 32 | np.int64(
            tie_break_keys[a] ^ tie_break_keys[b]
        )
        # The nearest neighbor is unpredictable, so these must not be branches.
        for source, neighbor in ((a, b), (b, a)):
            nearest[source] = select_branchless(key < min_keys[source], neighbor, nearest[source])
            min_keys[source] = select_branchless(key < min_keys[source], key, min_keys[source])
    parents = np.arange(len(tie_break_keys), dtype=np.int32)
    for region in range(len(tie_break_keys)):
        if sizes[region] < min_size or min_keys[region] >> 32 < max_cost:
            merge_sets(parents, np.int32(region), nearest[region])
    return label_sets(parents), parents


@compile_kernel
def relabel_edges(edges: np.ndarray, group_indices: np.ndarray) -> np.ndarray:
    edge_count = 0
    recent_pairs = np.full(1 << _RECENT_BITS, -1, np.int64)
    for edge in range(edges.shape[1]):
        a, b = group_indices[np.uint32(edges[0, edge])], group_indices[np.uint32(edges[1, edge])]
        low, high = np.int64(min(a, b)), np.int64(max(a, b))
        pair, slot = low << 32 | high, np.uint32((low * 40503 + high) & (len(recent_pairs) - 1))
        edges[0, np.uint32(edge_count)], edges[1, np.uint32(edge_count)] = low, high
        edge_count += (low != high) & (recent_pairs[slot] != pair)
        recent_pairs[slot] = pair
    flat_edges = edges.reshape(-1)
    for edge in range(edge_count):
        flat_edges[edge_count + edge] = edges[1, edge]
    return flat_edges[: 2 * edge_count].reshape(2, edge_count)


@compile_kernel
def aggregate_regions(
    means: np.ndarray, sizes: np.ndarray, group_indices: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    group_sizes, first_regions = np.zeros(group_count, np.int64), np.empty(group_count, np.int32)
    for region in range(len(group_indices) - 1, -1, -1):
        group_sizes[np.uint32(group_indices[region])] += sizes[region]
        first_regions[np.uint32(group_indices[region])] = region
    group_means = np.empty((len(means), group_count), np.int16)
    sums = np.empty(group_count, np.int64)
    for feature in range(len(means)):
        sums[:] = 0
        for region in range(len(group_indices)):
            sums[np.uint32(group_indices[region])] += means[feature, region] * sizes[region]
        for group in range(group_count):
            group_means[feature, group] = np.rint(sums[group] / group_sizes[group])
    return group_means, group_sizes, first_regions


@compile_kernel
def expand_region_mask(edges: np.ndarray, region_mask: np.ndarray) -> np.ndarray:
    expanded_mask = region_mask.copy()
    for edge in range(edges.shape[1]):
        a, b = np.uint32(edges[0, edge]), np.uint32(edges[1, edge])
        if region_mask[a] != region_mask[b]:
            expanded_mask[a] = expanded_mask[b] = True
    return expanded_mask
