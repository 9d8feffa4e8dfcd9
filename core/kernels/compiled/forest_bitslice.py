"""A forest's votes by bit-slicing.

A set of pixels from one block is a bit mask, so a node splits thousands of pixels in a few vector
instructions, with no branch to mispredict:

    left = node_mask & passes(band, threshold)
    right = node_mask ^ left

`passes` comes from a table built for each block, in `forest_thresholds`.

Leaves collect their pixels in one mask per class. After each tree these are added to binary
counters, which have one mask per bit. Weighted leaves have one mask each instead, and bit k of the
addend is the union of the leaves whose weights have bit k set.

A subtree that no pixel reaches is skipped. That is rare in a block of adjacent pixels, so for a
large forest the pixels are first sorted by their leaf in its first tree. A block then has similar
spectra, and reaches a fifth of the nodes. Forests of very large trees use `forest_traversal`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import uint32, uint64

from .forest_thresholds import ThresholdTable, build_threshold_table, fill_threshold_masks
from .forest_traversal import count_votes_by_traversal
from .jit import compile_kernel
from .simd_mask import (
    PIXELS_PER_MASK,
    WORDS_PER_MASK,
    allocate_masks,
    is_empty,
    load_mask,
    store_mask,
)

if TYPE_CHECKING:
    from ..forest import FlatForest, VoteKernel

# This caps a thread's table and workspace at 32 MB each.
_MAX_MASKS = 1 << 16

_WEIGHT_BITS = 16

# Sorting is faster from this many pixels, which chunks have unless there are many bands.
_MIN_SORT_PIXELS, _MAX_SORT_BANDS = 8 * PIXELS_PER_MASK, 60

# The `steps`, `step_offsets` and `root_rows` of a `BitSlicedForest`.
Steps = tuple[np.ndarray, np.ndarray, np.ndarray]


class Addends(NamedTuple):
    """For each weighted tree and each bit of a weight, the leaves that have that bit set."""

    rows: np.ndarray  # the leaves' workspace rows
    offsets: np.ndarray  # where each tree and bit starts in `rows`, then where the last one ends
    labels: np.ndarray  # each tree's label


class BitSlicedForest(NamedTuple):
    """A forest arranged for bit-slicing.

    The workspace has a mask for each class, then one that stays empty, then a stack of the masks
    of nodes still to be split. For weighted trees it has the empty mask, the stack, then a mask
    for each leaf of one tree.
    """

    table: ThresholdTable
    # One row per split: table rows (high, low), workspace rows (node, left, right), and the number
    # of steps in its subtree.
    steps: np.ndarray
    step_offsets: np.ndarray  # where each tree starts in `steps`, then where the last one ends
    root_rows: np.ndarray  # the workspace row of each tree's root
    counter_bit_count: int  # masks in a class's counter
    workspace_row_count: int
    addends: Addends | None


def select_vote_kernel(trees: FlatForest, class_count: int) -> VoteKernel:
    """Return the fastest kernel for a forest that has passed `FlatForest.validate_structure`."""
    if _should_bit_slice(trees, class_count):
        program = _build_program(trees, class_count)
        if max(program.table.row_count, program.workspace_row_count) <= _MAX_MASKS:
            if _should_sort_pixels(trees, class_count):
                return partial(
                    _compute_sorted_votes,
                    _build_program(trees.build_sort_tree(), 1),
                    program,
                    class_count,
                )
            return partial(_compute_sliced_votes, program, class_count)
    return partial(count_votes_by_traversal, trees, class_count)


def _should_sort_pixels(trees: FlatForest, class_count: int) -> bool:
    row_count = int(trees.band.max()) + class_count
    is_large = 0.001 * len(trees.band) > 10 + row_count and len(trees.roots) > 2
    return trees.weight is None and row_count < _MAX_SORT_BANDS and is_large


def _should_bit_slice(trees: FlatForest, class_count: int) -> bool:
    """Compare approximate measured costs, in nanoseconds per pixel."""
    band_count = len(np.unique(trees.band))
    counter_updates = len(trees.roots) * class_count * len(trees.roots).bit_length()
    if trees.weight is not None:
        counter_updates = 4 * len(trees.band) + 2 * _WEIGHT_BITS * len(trees.roots)
    node_cost = 0.0005 if _should_sort_pixels(trees, class_count) else 0.002
    slicing_cost = 1.5 * band_count + node_cost * len(trees.band) + 0.001 * counter_updates
    return slicing_cost < 3 * trees.path_length


def _build_program(trees: FlatForest, class_count: int) -> BitSlicedForest:
    is_split = trees.band >= 0
    splits = np.flatnonzero(is_split)
    steps = np.empty((len(splits), 6), np.uint32)
    table, steps[:, :2] = build_threshold_table(trees.band[splits], trees.threshold[splits])
    steps[:, 5] = trees.subtree_sizes[splits] // 2

    # In preorder a split replaces its own mask by two, and a leaf takes one off the stack.
    depth_changes = np.where(is_split, 1, -1)
    depth_changes[trees.roots[1:] - 1] = 0  # each tree starts with an empty stack
    depth = np.cumsum(depth_changes) - depth_changes
    if trees.weight is None:
        rows, addends = np.where(is_split, class_count + 1 + depth, trees.label), None
        max_votes = len(trees.roots)
    else:
        rows = 1 + np.where(is_split, depth, depth.max() + 1 + trees.leaf_ranks)
        addends = _build_addends(trees, trees.weight * ~is_split, rows)
        max_weights = np.maximum.reduceat(trees.weight * ~is_split, trees.roots)
        max_votes = int(np.bincount(addends.labels, max_weights).max())
    for column, nodes in enumerate([splits, splits + 1, trees.right[splits]], start=2):
        steps[:, column] = rows[nodes]

    return BitSlicedForest(
        table=table,
        steps=steps,
        step_offsets=np.append(np.searchsorted(splits, trees.roots), len(splits)),
        root_rows=rows[trees.roots],
        counter_bit_count=max(1, max_votes.bit_length()),
        workspace_row_count=max(int(rows.max()), class_count) + 1,
        addends=addends,
    )


def _build_addends(
    trees: FlatForest, leaf_weights: np.ndarray, workspace_rows: np.ndarray
) -> Addends:
    nodes, bits = np.nonzero(leaf_weights[:, None] >> np.arange(_WEIGHT_BITS, dtype=np.uint16) & 1)
    keys = (np.searchsorted(trees.roots, nodes, "right") - 1) * _WEIGHT_BITS + bits
    order = np.argsort(keys, kind="stable")
    offsets = np.searchsorted(keys[order], np.arange(len(trees.roots) * _WEIGHT_BITS + 1))
    return Addends(
        workspace_rows[nodes[order]].astype(np.uint16), offsets, trees.label[trees.roots]
    )


def _compute_sorted_votes(
    sort_program: BitSlicedForest,
    program: BitSlicedForest,
    class_count: int,
    pixels: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    if stop - start < _MIN_SORT_PIXELS:
        return _compute_sliced_votes(program, class_count, pixels, start, stop)
    leaves = _compute_sliced_votes(sort_program, 1, pixels, start, stop)[0]
    sizes = np.bincount(leaves)
    order, inverse_order = _sort_by_counting(leaves, np.cumsum(sizes) - sizes)
    votes = _compute_sliced_votes(
        program, class_count, _gather_columns(pixels, start, order), 0, stop - start
    )
    return np.asarray(_gather_columns(votes, 0, inverse_order))


def _compute_sliced_votes(
    program: BitSlicedForest, class_count: int, pixels: np.ndarray, start: int, stop: int
) -> np.ndarray:
    addends, trees = program.addends, (program.steps, program.step_offsets, program.root_rows)
    shape = class_count, -(-(stop - start) // PIXELS_PER_MASK) * PIXELS_PER_MASK
    votes = np.zeros(shape, np.uint32 if addends else np.uint16)
    masks = (
        program.table.create_masks(),
        allocate_masks(program.workspace_row_count),
        allocate_masks(class_count * program.counter_bit_count),
    )
    _accumulate_votes(program.table, trees, addends, masks, pixels, start, stop, votes)
    return votes[:, : stop - start]


@compile_kernel
def _accumulate_votes(
    table_layout: ThresholdTable,
    trees: Steps,
    addends: Addends | None,
    masks: tuple[np.ndarray, np.ndarray, np.ndarray],
    pixels: np.ndarray,
    start: int,
    stop: int,
    votes: np.ndarray,
) -> None:
    """Loop over blocks. A small tree takes microseconds, so Python would contend for the GIL."""
    table, workspace, counters = masks
    for first in range(start, stop, PIXELS_PER_MASK):
        fill_threshold_masks(table_layout, pixels, first, min(first + PIXELS_PER_MASK, stop), table)
        if addends is None:
            _count_votes(trees, len(votes), table, workspace, counters)
        else:
            _add_weights(trees, addends, len(votes), table, workspace, counters)
        _read_counters(counters, votes, first - start)


# Indices below are unsigned in the hot loops, which avoids numba's check for negative ones.


@compile_kernel
def _evaluate_tree(
    steps: np.ndarray, root_row: int, empty_row: int, table: np.ndarray, workspace: np.ndarray
) -> None:
    for word in range(WORDS_PER_MASK):
        workspace[root_row, word] = 0xFFFFFFFF
    i = uint64(0)
    while i < uint64(len(steps)):
        high, low, left_row, right_row = steps[i, 0], steps[i, 1], steps[i, 3], steps[i, 4]
        node_mask = load_mask(workspace, steps[i, 2])
        # Weighted trees have no rows before the empty one. Their leaves must all be overwritten.
        if empty_row and is_empty(node_mask):
            i += uint64(steps[i, 5])
            continue
        i += uint64(1)
        left = node_mask & (
            load_mask(table, high - 1) | (load_mask(table, high) & load_mask(table, low))
        )
        # A leaf is ORed with its class's mask. Any other node is ORed with the empty mask, and so
        # overwrites its row. `min` selects between the two without a branch.
        store_mask(
            workspace,
            right_row,
            (node_mask ^ left) | load_mask(workspace, min(right_row, empty_row)),
        )
        store_mask(workspace, left_row, left | load_mask(workspace, min(left_row, empty_row)))


@compile_kernel
def _add_weights(
    trees: Steps,
    addends: Addends,
    class_count: int,
    table: np.ndarray,
    workspace: np.ndarray,
    counters: np.ndarray,
) -> None:
    (steps, step_offsets, root_rows), (leaf_rows, leaf_offsets, labels) = trees, addends
    bit_count = len(counters) // class_count
    for tree in range(len(root_rows)):
        tree_steps = steps[step_offsets[tree] : step_offsets[tree + 1]]
        _evaluate_tree(tree_steps, root_rows[tree], np.int64(0), table, workspace)
        carry = load_mask(workspace, 0)
        for bit in range(bit_count):
            addend = load_mask(workspace, 0)
            if bit < _WEIGHT_BITS:
                index = tree * _WEIGHT_BITS + bit
                for i in range(uint64(leaf_offsets[index]), uint64(leaf_offsets[index + 1])):
                    addend = addend | load_mask(workspace, leaf_rows[i])
            row = labels[tree] * bit_count + bit
            count = load_mask(counters, row)
            store_mask(counters, row, count ^ addend ^ carry)
            carry = (count & addend) | (carry & (count ^ addend))


@compile_kernel
def _count_votes(
    trees: Steps,
    class_count: int,
    table: np.ndarray,
    workspace: np.ndarray,
    counters: np.ndarray,
) -> None:
    (steps, step_offsets, root_rows), empty_row = trees, class_count
    bit_count = len(counters) // class_count
    for tree in range(len(root_rows)):
        tree_steps = steps[step_offsets[tree] : step_offsets[tree + 1]]
        _evaluate_tree(tree_steps, root_rows[tree], empty_row, table, workspace)
        for label in range(class_count):
            carry = load_mask(workspace, label)
            if is_empty(carry):
                continue
            store_mask(workspace, label, load_mask(workspace, empty_row))
            for row in range(label * bit_count, (label + 1) * bit_count):
                count = load_mask(counters, row)
                store_mask(counters, row, count ^ carry)
                carry = count & carry


@compile_kernel
def _read_counters(counters: np.ndarray, votes: np.ndarray, start: int) -> None:
    """Add the counters to one block of votes, and clear them."""
    bit_count = len(counters) // len(votes)
    for row in range(len(counters)):
        label, counter_bit = divmod(row, bit_count)
        mask, block = counters[row], votes[label, start:]
        for bit in range(32):
            for word in range(WORDS_PER_MASK):
                block[uint64(bit * WORDS_PER_MASK + word)] |= (
                    uint32(mask[word] >> bit) & 1
                ) << counter_bit
        store_mask(counters, row, load_mask(counters, row) ^ load_mask(counters, row))


@compile_kernel
def _sort_by_counting(keys: np.ndarray, key_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the permutation that sorts `keys`, and its inverse. Overwrites `key_offsets`."""
    order, inverse_order = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint32)
    for i in range(len(keys)):
        index = uint64(key_offsets[keys[i]])
        order[index], inverse_order[i], key_offsets[keys[i]] = i, index, index + uint64(1)
    return order, inverse_order


@compile_kernel
def _gather_columns(rows: np.ndarray, start: int, columns: np.ndarray) -> np.ndarray:
    """Return `rows[:, start + columns]`, several times faster than numpy."""
    result = np.empty((len(rows), len(columns)), rows.dtype)
    for row in range(len(rows)):
        source, target = rows[row, start:], result[row]
        for i in range(len(columns)):
            target[i] = source[columns[i]]
    return result
