"""Fuzzy adaptive resonance (Carpenter, Grossberg and Rosen 1991).

An input a, scaled to 0..1, is complement coded as I = (a, 1 - a). A category's weights w then
represent a hyperbox, which learning expands to contain I. With ∧ the minimum and |·| the sum,

    choice  T = |I ∧ w| / (α + |w|)        match  |I ∧ w| / |I|,  where |I| is the number of bands

The category of highest choice resonates if its match reaches the vigilance.
"""

from __future__ import annotations

import numpy as np

from . import select_backend

CHOICE_PARAMETER = np.float32(0.01)
# After a wrong prediction, vigilance rises to just under that match, so that equal inputs of
# different classes can still be learnt (MT-; Carpenter and Markuzon 1998).
_MATCH_TRACKING_EPSILON = 1e-5


def apply_complement_coding(
    bands: np.ndarray, band_minimums: np.ndarray, band_ranges: np.ndarray
) -> np.ndarray:
    """Return (2 × bands, n) float32 inputs. Out-of-range values are not clipped."""
    scaled = ((bands - band_minimums[:, None]) / band_ranges[:, None]).astype(
        np.float32, copy=False
    )
    return np.ascontiguousarray(np.vstack([scaled, 1 - scaled]))


def compute_max_choices(
    weights: np.ndarray, group_indices: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    """Return the (groups, n) maximum choice value over the categories of each group."""
    scales = 1 / (CHOICE_PARAMETER + weights.sum(axis=1))
    if backend := select_backend("distances.compute_max_choices", weights.size * inputs.shape[1]):
        return np.asarray(backend.compute_max_choices(weights, scales, group_indices, inputs))
    max_choices = np.full((group_indices.max() + 1, inputs.shape[1]), -np.inf, np.float32)
    for category, scale, group in zip(weights, scales, group_indices, strict=True):
        choice = np.minimum(inputs, category[:, None]).sum(axis=0) * scale
        np.maximum(max_choices[group], choice, out=max_choices[group])
    return max_choices


def train_categories(
    weights: np.ndarray,
    category_labels: np.ndarray,
    inputs: np.ndarray,
    y: np.ndarray,
    vigilance: float,
    learning_rate: float,
    max_added: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and labels of the categories after learning (samples, 2 × bands) inputs.

    Once `max_added` categories have been added, a class that has added its equal fraction of
    them learns no further sample. So at most twice that many are added, and every class has some.
    """
    category_count, band_count = len(weights), inputs.shape[1] // 2
    # Categories are columns here, which makes their sums whole-row operations.
    boxes = np.zeros((2 * band_count, category_count + len(inputs)), np.float32)
    boxes[:, :category_count] = weights.T
    category_labels = np.append(category_labels, np.empty_like(y))
    sizes = np.append(CHOICE_PARAMETER + weights.sum(axis=1), np.zeros(len(y))).astype(np.float32)
    added_counts = dict.fromkeys(y.tolist(), 0)
    for sample, label in zip(np.ascontiguousarray(inputs), y.tolist(), strict=True):
        if min(category_count - len(weights), added_counts[label] * len(added_counts)) >= max_added:
            continue
        overlaps = _compute_overlaps(boxes, category_count, sample)
        choices, min_overlap = overlaps / sizes[:category_count], vigilance * band_count
        while True:
            choices[overlaps < min_overlap] = -np.inf
            winner = int(choices.argmax()) if category_count else 0
            if not category_count or choices[winner] == -np.inf:
                winner, category_count = category_count, category_count + 1
                boxes[:, winner], category_labels[winner] = sample, label
                added_counts[label] += 1
                break
            if category_labels[winner] == label:
                box = boxes[:, winner]
                box += learning_rate * (np.minimum(box, sample) - box)
                break
            min_overlap, choices[winner] = (
                overlaps[winner] - _MATCH_TRACKING_EPSILON * band_count,
                -np.inf,
            )
        sizes[winner] = CHOICE_PARAMETER + boxes[:, winner].sum()
    return boxes[:, :category_count].T, category_labels[:category_count]


def _compute_overlaps(boxes: np.ndarray, category_count: int, sample: np.ndarray) -> np.ndarray:
    """Return |I ∧ w| for each of the first `category_count` columns of `boxes`."""
    if backend := select_backend("distances.compute_overlaps", category_count * len(sample)):
        return np.asarray(backend.compute_overlaps(boxes, category_count, sample))
    return np.asarray(np.minimum(boxes[:, :category_count], sample[:, None]).sum(axis=0))
