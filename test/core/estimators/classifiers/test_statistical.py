import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import chi2, multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.maximum_likelihood import MaximumLikelihood
from thematica.core.estimators.classifiers.minimum_distance import MinimumDistance
from thematica.core.estimators.mixture import select_mixture_by_bic
from thematica.core.feedback import Feedback

from ....support.engine import make_gaussian_blobs, predict_probabilities

MIXING = np.array([[2, 1, 0, 0], [0, 1, 1, 0], [0, 0, 30, 1], [1, 0, 0, 0.1]], np.float32)


def test_mahalanobis_is_linear_discriminant_analysis_with_equal_priors():
    X, y = make_gaussian_blobs((50, 90, 200))
    X, unseen = X @ MIXING, make_gaussian_blobs((3000,) * 3, seed=1)[0] @ MIXING
    residuals = np.vstack([X[y == k] - X[y == k].mean(axis=0) for k in range(3)]).astype(float)
    inverse = np.linalg.inv(residuals.T @ residuals / (len(y) - 3))
    means = LinearDiscriminantAnalysis().fit(X, y).means_
    distances = cdist(unseen, means, "mahalanobis", VI=inverse)
    classifier = MinimumDistance(metric="mahalanobis").fit_features(X, y)
    assert np.array_equal(classifier.predict_indices(unseen), distances.argmin(axis=1))
    expected = softmax(-(distances**2) / 2, axis=1)
    np.testing.assert_allclose(predict_probabilities(classifier, unseen), expected, atol=1e-3)


def test_the_spectral_angle_ignores_brightness_and_leaves_black_unclassified():
    X, y = make_gaussian_blobs(separation=10)
    classifier = MinimumDistance(metric="angle").fit_features(X + 20, y)
    assert np.array_equal(
        classifier.predict_indices((X + 20) * 0.25), classifier.predict_indices(X + 20)
    )
    assert classifier.predict_indices(np.zeros((1, 4))).tolist() == [3]


def test_posteriors_are_those_of_the_sample_gaussians():
    X, y = make_gaussian_blobs((40, 90, 200))
    X = (X * (1 + y[:, None])).astype(np.float32) @ MIXING
    priors = np.array([0.7, 0.2, 0.1])
    normals = [multivariate_normal(X[y == k].mean(axis=0), np.cov(X[y == k].T)) for k in range(3)]
    expected = softmax([normal.logpdf(X) for normal in normals] + np.log(priors)[:, None], axis=0)
    prediction = (
        MaximumLikelihood()
        .fit_features(X, y)
        .classify_pixels(X.T, priors, return_probabilities=True)
    )
    np.testing.assert_allclose(prediction.probabilities, expected, atol=1e-3)


def test_chi_square_threshold_rejects_the_requested_fraction():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((4000, 4000), separation=30),
        make_gaussian_blobs((20_000,) * 2, separation=30, seed=1),
    )
    labels = MaximumLikelihood(reject_chi2=0.05).fit_features(X, y).predict_indices(unseen)
    assert (labels == 2).mean() == pytest.approx(0.05, abs=0.006)
    class_samples, inverse = X[y == 0].astype(float), np.linalg.inv(np.cov(X[y == 0].T))
    distances = cdist(unseen[truth == 0], [class_samples.mean(axis=0)], "mahalanobis", VI=inverse)[
        :, 0
    ]
    assert ((distances**2 > chi2.ppf(0.95, 4)) == (labels[truth == 0] == 2)).mean() > 0.9999


def test_only_small_classes_are_regularized_and_the_log_names_them():
    X, y = make_gaussian_blobs((1, 5, 300), band_count=20, separation=10)
    feedback = Feedback()
    fit_context = FitContext(class_names=["one", "five", "many"], feedback=feedback)
    classifier = MaximumLikelihood().fit_features(X, y, fit_context)
    assert feedback.messages == [
        ("info", "Covariance was regularised for 'one' (1 pixels), 'five' (5 pixels).")
    ]
    np.testing.assert_allclose(classifier.covariances_[2], np.cov(X[y == 2].T), atol=1e-9)
    unseen, truth = make_gaussian_blobs((200,) * 3, band_count=20, separation=10, seed=1)
    assert (classifier.predict_indices(unseen) == truth).mean() > 0.95


def test_a_duplicate_band_changes_no_label():
    (X, y), unseen = make_gaussian_blobs(), make_gaussian_blobs((2000,) * 3, seed=1)[0]
    columns = [0, 1, 2, 3, 1]
    expected = MaximumLikelihood().fit_features(X, y).predict_indices(unseen)
    assert np.array_equal(
        MaximumLikelihood().fit_features(X[:, columns], y).predict_indices(unseen[:, columns]),
        expected,
    )


@pytest.mark.parametrize("components", [1, 2, 3])
def test_bic_component_count_matches_sklearn(components):
    X, _ = make_gaussian_blobs((300, 200, 400)[:components], band_count=3, separation=9)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    actual = select_mixture_by_bic(X.astype(float), 5, np.random.default_rng(0))
    fits = [GaussianMixture(count, n_init=3, random_state=0).fit(X) for count in range(1, 6)]
    expected = min(fits, key=lambda mixture: mixture.bic(X))
    assert len(actual.weights) == expected.n_components == components
    np.testing.assert_allclose(np.sort(actual.means, 0), np.sort(expected.means_, 0), atol=0.02)


def test_subclasses_separate_classes_that_one_gaussian_cannot():
    rng = np.random.default_rng(0)
    mode_indices = rng.integers(0, 4, 2000)
    X, y = (
        np.column_stack([8 * mode_indices, 0 * mode_indices]) + rng.normal(size=(2000, 2)),
        mode_indices % 2,
    )
    assert (MaximumLikelihood().fit_features(X, y).predict_indices(X) == y).mean() < 0.7
    mixture_classifier = MaximumLikelihood(max_subclasses=4).fit_features(X, y)
    assert mixture_classifier.class_indices_.tolist() == [0, 0, 1, 1]
    assert (mixture_classifier.predict_indices(X) == y).mean() > 0.99
