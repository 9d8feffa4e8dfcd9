"""The numba forms of `kernels.connected_components`, which documents the functions.

Branches on a noisy map are unpredictable, so most loops always write, and increment the output
index only if the written value is valid. Unsigned indices avoid numba's check for negative ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import compile_kernel

# Pixels scanned at a time, and log2 of the size of the hash table that merges duplicate edges.
_CHUNK_SIZE = 4096
_RECENT_BITS = 13


@intrinsic
def select_branchless(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false` as int64, without a branch."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        # LLVM converts a recognizable select to a branch; empty inline assembly prevents that.
        function_type = ir.FunctionType(word, [word])
        mask = builder.asm(
            function_type, "", "=r,0", [builder.sext(args[0], word)], side_effect=False
        )
        return builder.xor(args[2], builder.and_(builder.xor(args[1], args[2]), mask))

    return types.int64(types.boolean, types.int64, types.int64), emit_code


@compile_kernel
def merge_sets(parents: np.ndarray, first_node: int, second_node: int) -> None:
    """Merge two disjoint sets under the lower root, so that a parent always precedes its child."""
    left, right = np.uint32(first_node), np.uint32(second_node)
    # Nearly every root is within two steps.
    a = np.uint32(parents[np.uint32(parents[left])])
    b = np.uint32(parents[np.uint32(parents[right])])
    while (parents[a] ^ a) | (parents[b] ^ b):
        parents[a], parents[b] = parents[parents[a]], parents[parents[b]]
        a, b = np.uint32(parents[a]), np.uint32(parents[b])
    parents[a] = parents[b] = parents[left] = parents[right] = select_branchless(a < b, a, b)


@compile_kernel
def label_sets(parents: np.ndarray) -> int:
    """Replace each entry of `parents` by its set's index, and return the number of sets."""
    set_count = 0
    for index in range(len(parents)):
        is_root = parents[index] == index
        parents[index] = select_branchless(is_root, set_count, parents[np.uint32(parents[index])])
        set_count += is_root
    return set_count


@compile_kernel
def find_components(
    labels: np.ndarray, neighbor_offsets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pixel_count = len(labels)
    run_indices, run_starts = np.empty(pixel_count, np.int32), np.empty(pixel_count + 2, np.int32)
    run_indices[0] = run_starts[0] = run_count = 0
    for pixel in range(1, pixel_count):
        run_starts[np.uint32(run_count + 1)] = pixel
        run_count += labels[pixel] != labels[pixel - 1]
        run_indices[pixel] = run_count
    run_count += 1
    run_starts[run_count] = pixel_count
    parents = np.arange(run_count, dtype=np.int32)
    contact_pixels = np.empty(_CHUNK_SIZE + 1, np.uint32)
    is_new_contact = np.ones(_CHUNK_SIZE, np.uint8)
    for offset in neighbor_offsets[1:]:
        for start in range(0, pixel_count - offset, _CHUNK_SIZE):
            below, above = labels[start + offset : start + offset + _CHUNK_SIZE], labels[start:]
            is_new_contact[0], contact_count = below[0] == above[0], np.uint64(0)
            for pixel in range(len(below) - 1):
                is_repeat = (below[pixel] == below[pixel + 1]) & (above[pixel] == above[pixel + 1])
                is_new_contact[pixel + 1] = (below[pixel + 1] == above[pixel + 1]) & ~is_repeat
            for pixel in range(len(below)):
                contact_pixels[contact_count] = start + pixel
                contact_count += is_new_contact[pixel]
            for pixel in contact_pixels[:contact_count]:
                merge_sets(parents, run_indices[pixel], run_indices[np.uint32(pixel + offset)])
    component_count = label_sets(parents)
    first_pixels, sizes = np.empty(component_count, np.int32), np.zeros(component_count, np.int64)
    for run in range(run_count - 1, -1, -1):
        component = np.uint32(parents[run])
        first_pixels[component] = run_starts[run]
        sizes[component] += (run_starts[run + 1] - run_starts[run]) * (len(weights) == 0)
    for pixel in range(pixel_count):
        run_indices[pixel] = parents[np.uint32(run_indices[pixel])]
    for pixel in range(len(weights)):
        sizes[run_indices[pixel]] += weights[pixel]
    return run_indices, first_pixels, sizes


@compile_kernel
def _append_edges(
    new_edges: np.ndarray,
    new_count: int,
    edges: np.ndarray,
    edge_count: int,
    recent_edges: np.ndarray,
) -> int:
    """Append the first `new_count` of `new_edges` to `edges`, and return the new `edge_count`.

    A duplicate of an edge in `recent_edges` is added to that edge's length, which keeps the list
    short for later iterations.
    """
    for index in range(new_count):
        source, target = np.int64(new_edges[0, index]), np.int64(new_edges[1, index])
        pair = min(source, target) << 32 | max(source, target)
        slot = np.uint64(pair * 0x1E3779B97F4A7C15) >> np.uint64(64 - _RECENT_BITS)
        is_repeat, next_index = recent_edges[slot, 0] == pair, np.uint64(edge_count)
        edges[next_index, 0], edges[next_index, 1], edges[next_index, 2] = source, target, 0
        edge_index = select_branchless(is_repeat, recent_edges[slot, 1], edge_count)
        edges[np.uint64(edge_index), 2] += new_edges[2, index]
        recent_edges[slot, 0], recent_edges[slot, 1] = pair, edge_index
        edge_count += select_branchless(is_repeat, 0, 1)
    return edge_count


@compile_kernel
def find_borders(
    node_image: np.ndarray, fixed_count: int, neighbor_offsets: np.ndarray
) -> np.ndarray:
    max_edge_count = 0
    for offset in neighbor_offsets:
        shifted_nodes = node_image[offset:]
        for pixel in range(len(shifted_nodes)):
            max_edge_count += node_image[pixel] != shifted_nodes[pixel]
    edges, edge_count = np.empty((max_edge_count, 3), np.int32), 0
    new_edges = np.ones((3, _CHUNK_SIZE + 1), np.int32)
    recent_edges = np.zeros((1 << _RECENT_BITS, 2), np.int64)
    is_border = np.empty(_CHUNK_SIZE, np.uint8)
    for start in range(0, len(node_image), _CHUNK_SIZE):
        for offset in neighbor_offsets:
            shifted_nodes = node_image[start + offset : start + offset + _CHUNK_SIZE]
            nodes = node_image[start:]
            for pixel in range(len(shifted_nodes)):
                is_border[pixel] = (nodes[pixel] != shifted_nodes[pixel]) & (
                    max(nodes[pixel], shifted_nodes[pixel]) >= fixed_count
                )
            new_count = np.uint64(0)
            for pixel in range(len(shifted_nodes)):
                new_edges[0, new_count], new_edges[1, new_count] = (
                    nodes[pixel],
                    shifted_nodes[pixel],
                )
                new_count += is_border[pixel]
            edge_count = _append_edges(
                new_edges, np.int64(new_count), edges, edge_count, recent_edges
            )
    return edges[:edge_count].T


@compile_kernel
def relabel_edges(edges: np.ndarray, node_lookup: np.ndarray, fixed_count: int) -> np.ndarray:
    edge_rows, edge_count = edges.T, 0
    new_edges = np.empty((3, _CHUNK_SIZE + 1), np.int32)
    recent_edges = np.zeros((1 << _RECENT_BITS, 2), np.int64)
    for start in range(0, len(edge_rows), _CHUNK_SIZE):
        chunk, new_count = edge_rows[start : start + _CHUNK_SIZE], 0
        for edge in range(len(chunk)):
            a, b = node_lookup[np.uint32(chunk[edge, 0])], node_lookup[np.uint32(chunk[edge, 1])]
            index = np.uint32(new_count)
            new_edges[0, index], new_edges[1, index], new_edges[2, index] = a, b, chunk[edge, 2]
            new_count += (a != b) & (max(a, b) >= fixed_count)
        edge_count = _append_edges(new_edges, new_count, edge_rows, edge_count, recent_edges)
    return edge_rows[:edge_count].T


@compile_kernel
def choose_merge_targets(edges: np.ndarray, ranks: np.ndarray, fixed_count: int) -> np.ndarray:
    # Direct each edge from the lower to the higher rank, and sort the edges by source.
    offsets = np.zeros(len(ranks), np.uint32)
    for edge in range(edges.shape[1]):
        a, b = edges[0, edge], edges[1, edge]
        lower = select_branchless(ranks[np.uint32(b)] > ranks[np.uint32(a)], a, b)
        edges[0, edge], edges[1, edge] = lower, a + b - lower
        offsets[np.uint32(lower)] += 1
    sorted_edges, edge_count = np.empty((edges.shape[1], 3), np.uint32), 0
    for node in range(len(offsets)):
        offsets[node], edge_count = edge_count, edge_count + offsets[node]
    for edge in range(len(sorted_edges)):
        source = np.uint32(edges[0, edge])
        index = offsets[source]
        sorted_edges[index, 0], sorted_edges[index, 1], sorted_edges[index, 2] = (
            source,
            edges[1, edge],
            edges[2, edge],
        )
        offsets[source] = index + 1
    targets = np.arange(len(ranks), dtype=np.int32)
    sorted_edges = sorted_edges[offsets[fixed_count - 1] :]
    border_lengths, length_sources = offsets, np.zeros(len(ranks), np.int32)
    max_score = best_neighbor = previous_source = 0
    for edge in range(len(sorted_edges)):
        source, neighbor = sorted_edges[edge, 0], sorted_edges[edge, 1]
        border_length = (
            select_branchless(length_sources[neighbor] == source, border_lengths[neighbor], 0)
            + sorted_edges[edge, 2]
        )
        border_lengths[neighbor], length_sources[neighbor] = border_length, source
        tie_break_key = ((ranks[source] ^ ranks[neighbor]) * 0x9E3779B1) & 0xFFFFFFFF
        score = (2 * border_length + (neighbor < fixed_count)) << 32 | tie_break_key
        max_score = select_branchless(source == previous_source, max_score, 0)
        max_score, best_neighbor = (
            select_branchless(score > max_score, score, max_score),
            select_branchless(score > max_score, neighbor, best_neighbor),
        )
        targets[source], previous_source = best_neighbor, source
    return targets


@compile_kernel
def find_crossing_edges(edges: np.ndarray, node_mask: np.ndarray) -> np.ndarray:
    endpoints, edge_count = np.empty((edges.shape[1], 2), np.int32), 0
    for edge in range(edges.shape[1]):
        a, b = np.uint32(edges[0, edge]), np.uint32(edges[1, edge])
        if node_mask[a] != node_mask[b]:
            endpoints[edge_count, 0], endpoints[edge_count, 1], edge_count = a, b, edge_count + 1
    return endpoints[:edge_count].T


@compile_kernel
def merge_same_label_nodes(edges: np.ndarray, labels: np.ndarray) -> tuple[int, np.ndarray]:
    parents = np.arange(len(labels), dtype=np.int32)
    matching_edges, match_count = np.empty(edges.shape[1] + 1, np.uint32), 0
    for edge in range(edges.shape[1]):
        matching_edges[np.uint32(match_count)] = edge
        match_count += labels[np.uint32(edges[0, edge])] == labels[np.uint32(edges[1, edge])]
    for edge in matching_edges[:match_count]:
        merge_sets(parents, edges[0, edge], edges[1, edge])
    return label_sets(parents), parents


@compile_kernel
def gather_values(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    values = np.empty(len(indices), table.dtype)
    for index in range(len(indices)):
        values[index] = table[np.uint32(indices[index])]
    return values
