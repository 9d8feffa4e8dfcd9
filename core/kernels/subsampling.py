"""Subsampling, stratified by class and source feature, and sample hashes."""

from __future__ import annotations

import numpy as np


def allocate_quotas(class_counts: np.ndarray, max_samples: int) -> np.ndarray:
    """Divide `max_samples` among classes: small ones keep all, and the rest get equal quotas."""
    if class_counts.sum() <= max_samples:
        return class_counts
    sorted_counts = np.sort(class_counts)
    remaining_counts = max_samples - (sorted_counts.cumsum() - sorted_counts)
    max_quota = (remaining_counts // np.arange(len(class_counts), 0, -1)).max()
    return np.minimum(class_counts, max(max_quota, 1))


def select_by_priority(
    priorities: np.ndarray, labels: np.ndarray, class_quotas: np.ndarray
) -> np.ndarray:
    """Return the ascending indices of each class's `class_quotas` lowest `priorities`.

    A priority is a uniform random number times the size of the sample's feature, which approximates
    its index in a shuffle of that feature. So each feature supplies one sample before any has two.
    """
    order = np.lexsort((priorities, labels))
    rank = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[rank < class_quotas[labels[order]]])


def subsample_by_class(
    labels: np.ndarray, feature_indices: np.ndarray, max_samples: int, seed: int
) -> np.ndarray:
    """Return the ascending indices of at most `max_samples` samples."""
    if len(labels) <= max_samples:
        return np.arange(len(labels))
    priorities = (
        np.random.default_rng(seed).random(len(labels))
        * np.bincount(feature_indices)[feature_indices]
    )
    return select_by_priority(priorities, labels, allocate_quotas(np.bincount(labels), max_samples))


def hash_integers(keys: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each integer (the SplitMix64 finalizer)."""
    keys = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def hash_samples(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each sample's coordinates and (bands, pixels) `values`."""
    sample_hashes = np.zeros(len(x), np.uint64)
    for row in (x, y, *values):
        sample_hashes = hash_integers(sample_hashes ^ row.astype(np.float32).view(np.uint32))
    return sample_hashes
