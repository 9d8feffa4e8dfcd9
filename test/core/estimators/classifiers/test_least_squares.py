"""The polynomial classifier, the RBF network and local linear maps."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.local_linear_map import LocalLinearMap
from thematica.core.estimators.classifiers.polynomial import Polynomial
from thematica.core.estimators.classifiers.rbf_network import RadialBasisNetwork
from thematica.core.feedback import Feedback

from ....support.engine import make_gaussian_blobs, predict_probabilities

(X, Y), UNSEEN = (
    make_gaussian_blobs((300, 400, 500), separation=3),
    make_gaussian_blobs((3000,) * 3, separation=3, seed=1)[0],
)


def assert_outputs(classifier, outputs):
    clipped = outputs.clip(1e-3)
    assert (classifier.predict_indices(UNSEEN) == outputs.argmax(axis=1)).mean() >= 0.9995
    expected = clipped / clipped.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(predict_probabilities(classifier, UNSEEN), expected, atol=5e-3)


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_the_polynomial_is_a_regression_of_indicators_on_monomials(degree):
    terms = PolynomialFeatures(degree).fit(X)
    regression = LinearRegression().fit(terms.transform(X.astype(float)), np.eye(3)[Y])
    assert_outputs(
        Polynomial(degree).fit_features(X, Y), regression.predict(terms.transform(UNSEEN))
    )


def test_the_polynomial_approaches_the_posterior():
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(-1, 1, 100_000), np.linspace(-0.95, 0.95, 20)
    y = (rng.random(len(x)) < 0.5 + 0.4 * np.sin(2.5 * x)).astype(int)
    errors = [
        predict_probabilities(Polynomial(degree).fit_features(x[:, None], y), grid[:, None])[:, 1]
        - (0.5 + 0.4 * np.sin(2.5 * grid))
        for degree in (1, 5)
    ]
    assert np.abs(errors[0]).max() > 0.1 and np.abs(errors[1]).max() < 0.015


def test_the_polynomial_reduces_many_bands_first():
    feedback, (unseen, truth) = Feedback(), make_gaussian_blobs((500,) * 3, 200, 8, seed=1)
    classifier = Polynomial(3).fit_features(
        *make_gaussian_blobs((1500,) * 3, 200, 8), FitContext(feedback=feedback)
    )
    assert (
        "200 bands were reduced to 16 components, which give 969 terms" in feedback.messages[0][1]
    )
    assert (classifier.predict_indices(unseen) == truth).mean() > 0.98


def test_the_rbf_network_is_a_ridge_regression_on_gaussians():
    classifier = RadialBasisNetwork(90, 1.5, 0.1).fit_features(X, Y)
    hidden = [rbf_kernel(samples, classifier.centers_, 0.5 / 1.5**2) for samples in (X, UNSEEN)]
    assert len(classifier.centers_) == 90
    assert_outputs(classifier, Ridge(0.1).fit(hidden[0], np.eye(3)[Y]).predict(hidden[1]))


def test_each_local_map_is_a_weighted_regression_around_its_prototype():
    classifier = LocalLinearMap(12, 1e-8).fit_features(X, Y)
    ranks = cdist(X, classifier.centers_).argsort(axis=1).argsort(axis=1)
    nearest_prototypes, outputs = (
        cdist(UNSEEN, classifier.centers_).argmin(axis=1),
        np.zeros((len(UNSEEN), 3)),
    )
    for prototype, rank in enumerate(ranks.T):
        regression = LinearRegression().fit(X, np.eye(3)[Y], np.exp(-rank) * (rank < 4))
        outputs[nearest_prototypes == prototype] = regression.predict(
            UNSEEN[nearest_prototypes == prototype]
        )
    assert_outputs(classifier, outputs)


@pytest.mark.parametrize("method", [RadialBasisNetwork, LocalLinearMap])
def test_default_networks_learn_a_ring(method):
    X = np.random.default_rng(0).uniform(-2, 2, (4000, 2))
    y = (np.abs(np.hypot(*X.T) - 1.2) < 0.4).astype(int)
    assert (
        method().fit_features(X[:2000], y[:2000]).predict_indices(X[2000:]) == y[2000:]
    ).mean() > 0.93


@pytest.mark.parametrize("backend", ["numba", "numpy"])
def test_very_narrow_neurons_give_finite_probabilities_at_their_centers(force_backend, backend):
    force_backend(backend)
    classifier = RadialBasisNetwork(sigma=1e-6).fit_features(X, Y)
    assert np.isfinite(predict_probabilities(classifier, classifier.centers_)).all()
