"""A forest's votes by node-by-node traversal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import uint32, uint64

from .jit import compile_kernel

if TYPE_CHECKING:
    from ..forest import FlatForest

_BLOCK_SIZE = 4096
# Pixel values per chunk: enough to amortize loading a tree, and few enough to stay cached.
_CHUNK_VALUES = 1 << 20


def count_votes_by_traversal(
    trees: FlatForest, class_count: int, pixels: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """Return the (class_count, stop - start) votes on `pixels[:, start:stop]`."""
    votes: np.ndarray = np.zeros((class_count, stop - start), trees.vote_dtype)
    nodes, active_pixels = np.empty((2, _BLOCK_SIZE), np.uint32)
    arrays = trees.roots, trees.band, trees.threshold, trees.right, trees.label, trees.weight
    # An odd row length avoids cache set conflicts between a pixel's bands.
    chunk_size = _CHUNK_VALUES // (len(pixels) + 1) | 1
    for first in range(start, stop, chunk_size):
        chunk = pixels[:, first : min(first + chunk_size, stop)].copy()
        _traverse_trees(*arrays, chunk, nodes, active_pixels, votes, first - start)
    return votes


@compile_kernel
def _traverse_trees(
    roots: np.ndarray,
    band: np.ndarray,
    threshold: np.ndarray,
    right: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray | None,
    pixels: np.ndarray,
    nodes: np.ndarray,
    active_pixels: np.ndarray,
    votes: np.ndarray,
    start: int,
) -> None:
    """Move a block of pixels down each tree, one level at a time, and add to `votes[:, start:]`.

    Loads for different pixels are independent, unlike those for one pixel's successive nodes, and
    no branch depends on a pixel value.
    """
    pixel_count = pixels.shape[1]
    for root in roots:
        for first in range(0, pixel_count, _BLOCK_SIZE):
            size = min(_BLOCK_SIZE, pixel_count - first)
            for i in range(size):
                nodes[i], active_pixels[i] = root, i
            active_count = size if band[root] >= 0 else 0
            while active_count:
                next_count = uint64(0)
                for j in range(active_count):
                    i = active_pixels[j]
                    node = nodes[i]
                    value = pixels[uint64(band[node]), uint64(first + i)]
                    right_offset = (right[node] - node - 1) * (value > threshold[node])
                    node = uint32(node + 1 + right_offset)
                    nodes[i], active_pixels[next_count] = node, i
                    next_count += uint64(band[node] >= 0)
                active_count = np.int64(next_count)
            for i in range(size):
                vote = 1 if weight is None else weight[nodes[i]]
                votes[uint64(label[nodes[i]]), uint64(start + first + i)] += vote
