import numpy as np
import pytest
from scipy.special import softmax

from thematica.core.estimators.classifiers import Ensemble
from thematica.core.estimators.classifiers.members.binned_forest import BinnedForest
from thematica.core.estimators.classifiers.members.kernel_ridge import KernelRidge
from thematica.core.estimators.classifiers.members.logistic import LogisticRegression

from ....support.engine import make_gaussian_blobs, predict_probabilities


def test_kernel_member_with_every_sample_as_a_center_matches_sklearn():
    reference = pytest.importorskip("sklearn.kernel_ridge")
    (X, y), unseen = make_gaussian_blobs((20,) * 3), make_gaussian_blobs(seed=1)[0]
    model = reference.KernelRidge(alpha=0.5, kernel="rbf", gamma=1 / 4)
    model.fit((X - X.mean(axis=0)) / X.std(axis=0), np.eye(3)[y] - 1 / 3)
    expected = softmax(6 * model.predict((unseen - X.mean(axis=0)) / X.std(axis=0)), axis=1)
    actual = predict_probabilities(KernelRidge(ridge=1.5).fit_features(X, y), unseen)
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_logistic_member_matches_sklearn():
    reference = pytest.importorskip("sklearn.linear_model")
    X, y = make_gaussian_blobs()
    scores = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = reference.LogisticRegression(C=0.5, tol=1e-8).fit(scores, y).predict_proba(scores)
    actual = predict_probabilities(LogisticRegression(2.0).fit_features(X, y), X)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_binned_forest_fits_its_samples_with_few_thresholds():
    pytest.importorskip("sklearn")
    X, y = make_gaussian_blobs(band_count=8)
    forest = BinnedForest(10, "extra").fit_features(X, y)
    assert (forest.predict_indices(X) == y).all()
    assert len(np.unique(forest.thresholds_[forest.band_indices_ == 0])) <= 15


def test_probabilities_are_calibrated_and_near_the_bayes_accuracy():
    X, y = make_gaussian_blobs((300,) * 3, separation=2.5)
    unseen, truth = make_gaussian_blobs((3000,) * 3, separation=2.5, seed=1)
    ensemble = Ensemble(tree_count=20).fit_features(X, y)
    probabilities = predict_probabilities(ensemble, unseen)
    is_correct, confidences = probabilities.argmax(axis=1) == truth, probabilities.max(axis=1)
    for indices in np.array_split(np.argsort(confidences), 4):
        assert confidences[indices].mean() == pytest.approx(is_correct[indices].mean(), abs=0.05)
    means = np.array([unseen[truth == label].mean(axis=0) for label in range(3)])
    bayes_labels = ((unseen[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
    assert is_correct.mean() > (bayes_labels == truth).mean() - 0.02
    assert ensemble.list_contributions()[-1].accuracy == pytest.approx(is_correct.mean(), abs=0.04)
