import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.neighbors import KernelDensity, KNeighborsClassifier

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.pnn import ProbabilisticNetwork

from ....support.engine import make_gaussian_blobs, predict_probabilities


def test_pnn_probabilities_are_kernel_densities_times_priors():
    (X, y), unseen = make_gaussian_blobs((50, 100, 300)), make_gaussian_blobs(seed=1)[0]
    densities = np.array(
        [KernelDensity(bandwidth=0.6).fit(X[y == k]).score_samples(unseen) for k in range(3)]
    )
    expected = softmax(densities + np.log([[50], [100], [300]]), axis=0)
    classifier = ProbabilisticNetwork(0.6).fit_features(X, y)
    np.testing.assert_allclose(predict_probabilities(classifier, unseen).T, expected, atol=1e-4)


def test_pnn_tends_to_the_nearest_neighbor_rule_as_sigma_shrinks():
    (X, y), unseen = (
        make_gaussian_blobs(separation=2),
        make_gaussian_blobs((1000,) * 3, separation=2, seed=1)[0],
    )
    nearest = KNeighborsClassifier(1).fit(X, y).predict(unseen)
    agreements = [
        (ProbabilisticNetwork(sigma).fit_features(X, y).predict_indices(unseen) == nearest).mean()
        for sigma in (1, 0.3, 0.1, 0.001)
    ]
    assert agreements == sorted(agreements) and agreements[0] < 0.9 and agreements[-1] == 1


def test_pnn_approaches_the_bayes_error_with_more_samples():
    def draw_samples(count, seed):
        y = np.arange(count) % 2
        return np.random.default_rng(seed).normal(size=(count, 3)) * (1 + y[:, None]), y

    unseen, truth = draw_samples(30_000, 0)
    bayes = norm(0, 2).logpdf(unseen).sum(axis=1) > norm.logpdf(unseen).sum(axis=1)
    excess_errors = [
        (
            ProbabilisticNetwork().fit_features(*draw_samples(count, 1)).predict_indices(unseen)
            != truth
        ).mean()
        - (bayes != truth).mean()
        for count in (40, 400, 20_000)
    ]
    assert excess_errors == sorted(excess_errors, reverse=True) and excess_errors[-1] < 0.01


def test_pnn_does_not_underflow_in_200_bands():
    (X, y), unseen = (
        make_gaussian_blobs(band_count=200),
        make_gaussian_blobs(band_count=200, seed=1)[0],
    )
    exponents = -cdist(unseen, X, "sqeuclidean") / (2 * 0.3**2)
    assert np.exp(exponents).max() == 0
    expected = softmax([logsumexp(exponents[:, y == k], axis=1) for k in range(3)], axis=0)
    probabilities = predict_probabilities(ProbabilisticNetwork(0.3).fit_features(X, y), unseen)
    np.testing.assert_allclose(probabilities.T, expected, atol=2e-3)


def test_unit_length_ignores_brightness():
    (X, y), unseen = (
        make_gaussian_blobs(separation=10),
        make_gaussian_blobs(separation=10, seed=1)[0] + 20,
    )
    units = [
        samples / np.linalg.norm(samples, axis=1, keepdims=True) for samples in (X + 20, unseen)
    ]
    classifier = ProbabilisticNetwork(0.02, unit_length=True).fit_features(X + 20, y)
    expected = softmax((units[1] @ units[0].T - 1.0) / 0.02**2, 1) @ np.eye(3)[y]
    np.testing.assert_allclose(predict_probabilities(classifier, unseen * 7), expected, atol=2e-3)


def test_sigma_search_leaves_out_entire_groups():
    """Near copies in one feature would call for a tiny sigma if pixels were left out singly."""
    X, y = make_gaussian_blobs((30,) * 3, separation=3)
    X = X.repeat(10, axis=0) + np.random.default_rng(0).normal(0, 0.01, (900, 4))
    by_feature, by_pixel = (
        ProbabilisticNetwork().fit_features(X, y.repeat(10), FitContext(groups)).sigma_
        for groups in (np.arange(900) // 10, None)
    )
    assert by_feature > 0.4 and by_pixel < 0.2


def test_reliability_is_uniform_on_the_classes_and_zero_far_away():
    classifier = ProbabilisticNetwork().fit_features(*make_gaussian_blobs((500,) * 3))
    unseen = make_gaussian_blobs((2000,) * 3, seed=1)[0]
    near, far = (
        classifier.classify_pixels(samples.T, return_probabilities=True)
        for samples in (unseen, unseen + 30)
    )
    assert np.quantile(near.reliability, [0.1, 0.5, 0.9]) == pytest.approx(
        [0.1, 0.5, 0.9], abs=0.04
    )
    assert far.reliability.max() == 0 and far.probabilities.max(axis=0).mean() > 0.9


def test_prototypes_preserve_the_labels_and_can_be_disabled():
    (X, y), unseen = (
        make_gaussian_blobs((4000, 1000, 40), separation=5),
        make_gaussian_blobs((1000,) * 3, separation=5, seed=1)[0],
    )
    condensed, uncondensed = (
        ProbabilisticNetwork(0.5, max_prototypes).fit_features(X, y) for max_prototypes in (600, 0)
    )
    assert len(condensed.vectors_) <= 600 and len(uncondensed.vectors_) == 5040
    assert np.bincount(condensed.class_indices_, condensed.weights_).tolist() == [4000, 1000, 40]
    assert (condensed.predict_indices(unseen) == uncondensed.predict_indices(unseen)).mean() > 0.96
