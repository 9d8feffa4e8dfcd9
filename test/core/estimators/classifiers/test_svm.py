import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.svm import SupportVectorMachine
from thematica.core.estimators.search import make_inner_splits
from thematica.core.kernels.rbf import compute_gaussian_kernel, extend_centers, extend_pixels

from ....support.engine import make_gaussian_blobs, predict_probabilities


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize(
    ("kernel", "sklearn_kernel"), [("rbf", "rbf"), ("linear", "linear"), ("polynomial", "poly")]
)
def test_svm_labels_match_sklearn(classes, kernel, sklearn_kernel):
    (X, y), unseen = (
        make_gaussian_blobs((80,) * classes),
        make_gaussian_blobs((2000,) * classes, seed=1)[0],
    )
    actual = (
        SupportVectorMachine(kernel=kernel, c=3, gamma=0.2)
        .fit_features(X, y)
        .predict_indices(unseen)
    )
    expected = SVC(kernel=sklearn_kernel, C=3, gamma=0.2, coef0=1).fit(X, y).predict(unseen)
    assert (actual == expected).mean() >= 0.9999


def test_svm_probabilities_are_calibrated():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((400,) * 4, separation=3),
        make_gaussian_blobs((5000,) * 4, separation=3, seed=1),
    )
    probabilities = predict_probabilities(
        SupportVectorMachine(c=1, gamma=0.1).fit_features(X, y), unseen
    )
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = (confidence * 10).astype(int)
    assert np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(bins) < 0.03


def test_svm_search_beats_the_default_gamma_on_a_checkerboard():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    y = (np.floor(X * 2).sum(axis=1) % 2).astype(int)
    searched = SupportVectorMachine().fit_features(X[:1000], y[:1000])
    untuned = SVC().fit(X[:1000], y[:1000])
    assert (searched.predict_indices(X[1000:]) == y[1000:]).mean() > untuned.score(
        X[1000:], y[1000:]
    ) + 0.1


def test_inner_splits_never_divide_a_group():
    y, groups = np.repeat([0, 1, 2], 1200), np.arange(3600) // 200
    folds = make_inner_splits(y, FitContext(groups), 2000)
    assert len(folds) == 5
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("module", ["numpy", "torch"])
def test_the_gaussian_kernel_runs_on_either_array_module(module):
    convert = pytest.importorskip(module).asarray
    centers, X = (
        make_gaussian_blobs()[0][:9],
        make_gaussian_blobs(seed=1)[0] * np.float32([[1], [30]] * 90),
    )
    pixels = convert(np.vstack([X.T, np.ones((1, len(X)), np.float32)]))
    factors = extend_centers(centers, 0.3).astype(np.float32)
    values = compute_gaussian_kernel(convert(factors), extend_pixels(pixels))
    np.testing.assert_allclose(values, rbf_kernel(centers, X, gamma=0.3), atol=1e-5)


def test_svm_probabilities_agree_with_votes_despite_atypical_groups():
    """Each class is two fields, and four classes' fields are unlike each other."""
    rng, groups = np.random.default_rng(0), np.arange(16).repeat(30)
    centers = rng.normal(0, 2, (8, 6)).repeat(2, axis=0)
    centers[:8] = rng.normal(0, 2, (8, 6))
    X = centers[groups] + rng.normal(0, 0.7, (480, 6))
    classifier = SupportVectorMachine(c=10, gamma=0.1).fit_features(
        X, groups // 2, FitContext(groups)
    )
    assert (
        predict_probabilities(classifier, X).argmax(axis=1) == classifier.predict_indices(X)
    ).mean() > 0.98


def test_svm_labels_match_sklearn_with_many_bands():
    (X, y), unseen = (
        make_gaussian_blobs((100,) * 4, 200),
        make_gaussian_blobs((2000,) * 4, 200, seed=1)[0],
    )
    classifier = SupportVectorMachine(c=10, gamma=0.004).fit_features(X, y)
    assert (
        classifier.predict_indices(unseen) == SVC(C=10, gamma=0.004).fit(X, y).predict(unseen)
    ).mean() > 0.9995
