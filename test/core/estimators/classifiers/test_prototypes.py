"""Nearest neighbors, k-means, the Kohonen map and learning vector quantization."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

from thematica.core.estimators.classifiers.knn import NearestNeighbors
from thematica.core.estimators.classifiers.lvq import VectorQuantization
from thematica.core.kernels.kmeans import fit_kmeans
from thematica.core.kernels.som import fit_self_organizing_map

from ....support.engine import make_gaussian_blobs, predict_probabilities


@pytest.mark.parametrize("bands", [1, 6, 40])
@pytest.mark.parametrize("neighbors", [1, 4, 15])
@pytest.mark.parametrize("backend", ["numba", "numpy"])
def test_nearest_neighbors_match_sklearn(force_backend, bands, neighbors, backend):
    force_backend(backend)
    (X, y), unseen = (
        make_gaussian_blobs((200,) * 4, bands),
        make_gaussian_blobs((1500,) * 4, bands, seed=1)[0],
    )
    classifier, reference = (
        NearestNeighbors(neighbors).fit_features(X, y),
        KNeighborsClassifier(neighbors).fit(X, y),
    )
    assert (classifier.predict_indices(unseen) == reference.predict(unseen)).mean() >= 0.9998
    assert (
        np.isclose(
            predict_probabilities(classifier, unseen), reference.predict_proba(unseen)
        ).mean()
        >= 0.9995
    )


def test_neighbor_count_grows_with_noise_and_is_limited_by_small_classes():
    assert (
        NearestNeighbors()
        .fit_features(*make_gaussian_blobs((500,) * 2, separation=1.5))
        .neighbor_count_
        > 5
    )
    assert (
        NearestNeighbors()
        .fit_features(*make_gaussian_blobs((500, 500, 3), separation=1.5))
        .neighbor_count_
        <= 5
    )


def test_kmeans_inertia_matches_sklearn():
    X = make_gaussian_blobs((500,) * 6)[0].astype(float)
    centers, sizes = fit_kmeans(X, np.ones(len(X)), 40, np.random.default_rng(0))
    inertia = cdist(X, centers, "sqeuclidean").min(axis=1).sum()
    assert inertia < 1.05 * KMeans(40, n_init=1, random_state=0).fit(X).inertia_
    np.testing.assert_allclose(sizes @ centers / len(X), X.mean(axis=0))


def test_self_organizing_map_preserves_topology_on_a_curved_surface():
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 4000))
    X = np.column_stack([np.sin(1.5 * u), 0.8 * v, np.cos(1.5 * u)])
    distances = cdist(X, fit_self_organizing_map(X, 10))
    first, second = (
        np.divmod(unit_indices, 10) for unit_indices in distances.argsort(axis=1)[:, :2].T
    )
    assert (np.abs(np.subtract(first, second)).max(axis=0) == 1).mean() > 0.97
    assert distances.min(axis=1).mean() < 0.11


def compute_reference_steps(rule, units, unit_classes, x, label):
    """Each unit's step for one sample at a rate of 1, from the published rule."""
    distances, is_same_class = ((units - x) ** 2).sum(axis=1), unit_classes == label
    steps, (first, second) = np.zeros(len(units)), distances.argsort()[:2]
    if rule == "lvq1":
        steps[first] = 1 if is_same_class[first] else -1
    elif rule == "lvq3" and is_same_class[first] and is_same_class[second]:
        steps[[first, second]] = 0.2
    elif rule == "lvq3" and is_same_class[first] != is_same_class[second]:
        if np.sqrt(distances[first] / distances[second]) > 0.7 / 1.3:
            steps[[first, second]] = np.where(is_same_class[[first, second]], 1, -1)
    elif rule == "glvq":
        same_unit, other_unit = (
            np.where(mask, distances, np.inf).argmin() for mask in (is_same_class, ~is_same_class)
        )
        same_distance, other_distance = distances[same_unit], distances[other_unit]
        f = expit(4 * (same_distance - other_distance) / (same_distance + other_distance))
        steps[[same_unit, other_unit]] = (
            8
            * f
            * (1 - f)
            * np.array([other_distance, -same_distance])
            / (same_distance + other_distance)
        )
    return steps[:, None] * (x - units)


@pytest.mark.parametrize("rule", ["lvq1", "lvq3", "glvq"])
def test_lvq_updates_match_the_published_rules(rule):
    X, y = make_gaussian_blobs(separation=2)
    classifier = VectorQuantization(4, rule, epoch_count=1).fit_features(X, y)
    expected = classifier.units_.copy()
    for x, label in zip(X.astype(float), y, strict=True):
        expected += 0.05 * compute_reference_steps(
            rule, expected, classifier.class_indices_, x, label
        )
        classifier.update_units(x[None], label[None], 0.05)
    np.testing.assert_allclose(classifier.units_, expected, atol=1e-9)


def test_lvq_improves_the_labeled_map_and_predicts_the_nearest_unit():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((400,) * 5, separation=4),
        make_gaussian_blobs((2000,) * 5, separation=4, seed=1),
    )
    unrefined, refined = (
        VectorQuantization(4, rule).fit_features(X, y) for rule in ("none", "glvq")
    )
    labels = refined.predict_indices(unseen)
    assert (labels == truth).mean() > (unrefined.predict_indices(unseen) == truth).mean() + 0.02
    assert (
        labels == refined.class_indices_[cdist(unseen, refined.units_).argmin(axis=1)]
    ).mean() > 0.9998
