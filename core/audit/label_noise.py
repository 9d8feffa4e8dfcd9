"""Features whose label is probably wrong.

Each feature is scored against every class model, fitted without it. The scores become probabilities
at the temperature that best predicts the labels (Guo et al. 2017), so more evidence is needed where
classes are often confused. Bayes' rule then combines them with a small prior probability of a label
error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..estimators.covariance import estimate_pooled_covariance
from .class_models import TAIL_DEGREES_OF_FREEDOM, AuditSamples, iter_held_out_distances

_LABEL_ERROR_PRIOR = 0.02
_CANDIDATE_PROBABILITY, _SUSPECT_PROBABILITY = 0.02, 0.5
# At 0.5, a whole feature is as much evidence as two independent pixels.
_TEMPERATURES = np.geomspace(0.5, 64, 22)
_MAX_ROUNDS = 3


class SuspectedLabelError(NamedTuple):
    """A suspect feature; `fraction` of its pixels are classified as `predicted_label`."""

    feature_index: int
    label: int
    predicted_label: int
    probability: float
    fraction: float


def find_label_errors(samples: AuditSamples) -> list[SuspectedLabelError]:
    """Return the suspects, the most probable first.

    A wrong label distorts its class model, so candidates are excluded and the models refitted.
    """
    excluded: set[int] = set()
    for _ in range(_MAX_ROUNDS):
        suspects, previous = (
            _score_features(samples, ~np.isin(samples.feature_indices, list(excluded))),
            excluded,
        )
        excluded = _select_excluded_features(suspects, samples)
        if excluded == previous:
            break
    return [
        suspect
        for suspect in suspects
        if suspect.feature_index in excluded and suspect.probability >= _SUSPECT_PROBABILITY
    ]


def _select_excluded_features(
    suspects: list[SuspectedLabelError], samples: AuditSamples
) -> set[int]:
    """Return the top suspects, up to half of each class's features; the rest define the class."""
    first_rows = np.unique(samples.feature_indices, return_index=True)[1]
    quotas, excluded = (
        np.bincount(samples.subclass_to_class[samples.subclass_labels[first_rows]]) // 2,
        set(),
    )
    for suspect in suspects:
        if quotas[suspect.label]:
            quotas[suspect.label] -= 1
            excluded.add(suspect.feature_index)
    return excluded


def _score_features(samples: AuditSamples, trusted_mask: np.ndarray) -> list[SuspectedLabelError]:
    pooled_covariance = estimate_pooled_covariance(
        samples.X[trusted_mask], samples.subclass_labels[trusted_mask]
    )
    first_rows = np.unique(samples.feature_indices, return_index=True)[1]
    pixel_labels = samples.subclass_to_class[samples.subclass_labels]
    labels, class_count = pixel_labels[first_rows], samples.subclass_to_class.max() + 1
    scores = np.full((len(first_rows), class_count), -np.inf)
    best_density, pixel_predictions = np.full(len(samples.X), -np.inf), pixel_labels.copy()
    for subclass_index, distances, log_normalizers in iter_held_out_distances(
        samples, trusted_mask, pooled_covariance
    ):
        label = samples.subclass_to_class[subclass_index]
        exponent = (TAIL_DEGREES_OF_FREEDOM + len(pooled_covariance.whitening)) / 2
        density = log_normalizers - exponent * np.log1p(distances / TAIL_DEGREES_OF_FREEDOM)
        scores[:, label] = np.maximum(scores[:, label], samples.compute_feature_means(density))
        pixel_predictions[density > best_density] = label
        np.maximum(best_density, density, out=best_density)

    # A class's only feature has nothing to be compared with.
    tested = np.flatnonzero(np.isfinite(scores[np.arange(len(first_rows)), labels]))
    if class_count < 2 or not len(tested):
        return []
    scores, labels = scores[tested] - scores[tested].max(axis=1, keepdims=True), labels[tested]
    error_probabilities = _compute_error_probabilities(scores, labels)
    whitened = samples.X @ pooled_covariance.whitening.T
    centers = np.column_stack([samples.compute_feature_means(column) for column in whitened.T])
    order = np.argsort(samples.feature_indices, kind="stable")
    votes = np.split(pixel_predictions[order], np.cumsum(np.bincount(samples.feature_indices))[:-1])
    class_rows = [
        first_rows[trusted_mask[first_rows] & (pixel_labels[first_rows] == label)]
        for label in range(class_count)
    ]

    def compute_nearest_distance(feature: int, label: int) -> float:
        rows = class_rows[label][
            samples.groups[class_rows[label]] != samples.groups[first_rows[feature]]
        ]
        rows = rows[:: 1 + len(rows) // 1000]
        center_distances = np.linalg.norm(
            centers[samples.feature_indices[rows]] - centers[feature], axis=1
        )
        return float(center_distances.min(initial=np.inf))

    suspects = []
    for index in np.argsort(-error_probabilities, kind="stable")[
        : np.count_nonzero(error_probabilities >= _CANDIDATE_PROBABILITY)
    ]:
        feature, label, predicted_label = (
            int(tested[index]),
            int(labels[index]),
            int(scores[index].argmax()),
        )
        fraction = float(np.mean(votes[feature] == predicted_label))
        # One normal distribution may describe a class badly, so the nearest features must agree.
        if fraction > 0.5 and compute_nearest_distance(
            feature, predicted_label
        ) < compute_nearest_distance(feature, label):
            suspects.append(
                SuspectedLabelError(
                    feature, label, predicted_label, float(error_probabilities[index]), fraction
                )
            )
    return suspects


def _compute_error_probabilities(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return P(label error) from (features, classes) log-likelihoods whose row maximum is 0."""

    label_probabilities = np.empty((len(_TEMPERATURES), len(labels)))
    for row, temperature in zip(label_probabilities, _TEMPERATURES, strict=True):
        odds = np.exp(scores / temperature)
        row[:] = odds[np.arange(len(odds)), labels] / odds.sum(axis=1)
    error_joint = _LABEL_ERROR_PRIOR * (1 - label_probabilities) / (scores.shape[1] - 1)
    marginal = (1 - _LABEL_ERROR_PRIOR) * label_probabilities + error_joint
    # Leave each feature out when selecting its temperature.
    log_likelihoods = np.log(marginal).sum(axis=1, keepdims=True) - np.log(marginal)
    return (error_joint / marginal)[log_likelihoods.argmax(axis=0), np.arange(len(labels))]
