"""Connected components and their borders. `compiled.connected_components` has the numba forms.

Images are flattened, and `neighbor_offsets` are the distances from a pixel to its preceding
neighbors. An image's outermost pixels must not belong to a component that can change.

Edges are (3, edges) int32: two nodes, and their number of adjacent pixel pairs. One border may be
split over several edges. Nodes below `fixed_count` cannot change, so no edge connects two of them.
"""

from __future__ import annotations

import numpy as np


def label_connected_components(
    node_count: int, sources: np.ndarray, targets: np.ndarray
) -> tuple[int, np.ndarray]:
    """Return the number of components of an undirected graph, and each node's component."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    graph = coo_matrix((np.ones(len(sources), bool), (sources, targets)), (node_count, node_count))
    component_count, component_indices = connected_components(graph, directed=False)
    return component_count, component_indices


def find_components(
    labels: np.ndarray, neighbor_offsets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's component, and each component's first pixel and size.

    A size is the sum of `weights` or, if `weights` is empty, the pixel count.
    """
    is_run_start = np.append(True, labels[1:] != labels[:-1])
    run_indices = is_run_start.cumsum(dtype=np.int32) - 1
    run_pairs = []
    for offset in neighbor_offsets[1:]:
        pixel_indices = np.flatnonzero(
            (labels[offset:] == labels[:-offset]) & (is_run_start[offset:] | is_run_start[:-offset])
        )
        run_pairs.append((run_indices[pixel_indices], run_indices[pixel_indices + offset]))
    _, run_components = label_connected_components(int(run_indices[-1]) + 1, *np.hstack(run_pairs))
    pixel_components = run_components.take(run_indices)
    first_pixels = np.flatnonzero(is_run_start)[np.unique(run_components, return_index=True)[1]]
    return (
        pixel_components,
        first_pixels,
        np.bincount(pixel_components, weights if len(weights) else None).astype(np.int64),
    )


def find_borders(
    node_image: np.ndarray, fixed_count: int, neighbor_offsets: np.ndarray
) -> np.ndarray:
    """Return the edges between adjacent nodes, given each pixel's node in `node_image`."""
    pairs = []
    for offset in neighbor_offsets:
        pixel_indices = np.flatnonzero(node_image[offset:] != node_image[:-offset])
        pairs.append(
            (
                node_image[pixel_indices],
                node_image[pixel_indices + offset],
                np.ones(len(pixel_indices), np.int32),
            )
        )
    return relabel_edges(
        np.hstack(pairs), np.arange(node_image.max() + 1, dtype=np.int32), fixed_count
    )


def relabel_edges(edges: np.ndarray, node_lookup: np.ndarray, fixed_count: int) -> np.ndarray:
    """Return the edges that remain after mapping nodes by `node_lookup`; may overwrite `edges`."""
    endpoints = node_lookup.take(edges[:2])
    a, b = endpoints.min(axis=0), endpoints.max(axis=0)
    keep_mask = (b >= fixed_count) & (a != b)
    pairs, pair_indices = np.unique(
        a[keep_mask].astype(np.int64) << 32 | b[keep_mask], return_inverse=True
    )
    return np.array(
        [pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(pair_indices, edges[2, keep_mask])], np.int32
    )


def choose_merge_targets(edges: np.ndarray, ranks: np.ndarray, fixed_count: int) -> np.ndarray:
    """Return each node's higher-ranked neighbor with the longest border, or else the node itself.

    Ties are broken in favor of a fixed node, then by a hash of the lower 32 bits of `ranks`.
    """
    a, b, border_lengths = edges
    is_ascending = ranks[b] > ranks[a]
    sources, neighbors = np.where(is_ascending, a, b), np.where(is_ascending, b, a)
    tie_break_keys = (ranks[sources] ^ ranks[neighbors]).astype(np.uint32) * np.uint32(0x9E3779B1)
    scores = (
        2 * border_lengths.astype(np.int64) + (neighbors < fixed_count)
    ) << 32 | tie_break_keys
    max_scores = np.zeros(len(ranks), np.int64)
    np.maximum.at(max_scores, sources, scores)
    is_best = (scores == max_scores[sources]) & (sources >= fixed_count)
    targets = np.arange(len(ranks), dtype=np.int32)
    targets[sources[is_best]] = neighbors[is_best]
    return targets


def find_crossing_edges(edges: np.ndarray, node_mask: np.ndarray) -> np.ndarray:
    """Return the (2, edges) endpoints of the edges that have exactly one node in `node_mask`."""
    return edges[:2, node_mask[edges[0]] != node_mask[edges[1]]]


def merge_same_label_nodes(edges: np.ndarray, labels: np.ndarray) -> tuple[int, np.ndarray]:
    """Apply `label_connected_components` to the edges whose nodes have equal `labels`."""
    return label_connected_components(len(labels), *edges[:2, labels[edges[0]] == labels[edges[1]]])


def gather_values(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `table[indices]`."""
    return table.take(indices)
