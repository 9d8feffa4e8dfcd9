"""Cross-validation folds that never split a group of samples."""

from __future__ import annotations

from itertools import groupby

import numpy as np

NEVER_HELD_OUT = -1


def assign_folds(labels: np.ndarray, groups: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each sample's fold index.

    Groups are assigned in ascending order, each to the fold with the fewest groups of its classes,
    so appending a group reassigns no other. A group whose classes occur in no other group cannot
    be tested, and gets `NEVER_HELD_OUT`.
    """
    class_count = int(labels.max()) + 1
    pairs = np.unique(groups * class_count + labels)
    has_single_group = (np.bincount(pairs % class_count) == 1).tolist()
    group_folds = np.zeros(int(groups.max()) + 1, np.int64)
    class_fold_counts, fold_sizes = [[0] * fold_count for _ in range(class_count)], [0] * fold_count
    for group, group_pairs in groupby(pairs.tolist(), key=lambda pair: pair // class_count):
        group_labels = [pair % class_count for pair in group_pairs]
        group_counts = map(
            sum, zip(*(class_fold_counts[label] for label in group_labels), strict=True)
        )
        fold = min(zip(group_counts, fold_sizes, range(fold_count), strict=True))[2]
        fold_sizes[fold] += 1
        for label in group_labels:
            class_fold_counts[label][fold] += 1
        group_folds[group] = (
            NEVER_HELD_OUT if all(has_single_group[label] for label in group_labels) else fold
        )
    return group_folds[groups]


def build_folds(
    labels: np.ndarray, groups: np.ndarray, fold_count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the (training, test) indices of each usable fold.

    A sample is tested only if the training set has its class and at least one other class.
    """
    sample_folds = assign_folds(labels, groups, fold_count)
    folds = []
    for fold in np.unique(sample_folds[sample_folds != NEVER_HELD_OUT]):
        training_indices = np.flatnonzero(sample_folds != fold)
        training_labels = np.unique(labels[training_indices])
        test_indices = np.flatnonzero((sample_folds == fold) & np.isin(labels, training_labels))
        if len(training_labels) > 1 and len(test_indices):
            folds.append((training_indices, test_indices))
    return folds
