"""The decision tree and gradient boosting."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.decision_tree import DecisionTree, count_pruned_errors
from thematica.core.estimators.classifiers.gradient_boosting import GradientBoosting

from ....support.engine import make_gaussian_blobs, predict_probabilities


@pytest.mark.parametrize("pruning", [0, 0.002, 1])
def test_decision_tree_matches_sklearn(pruning):
    (X, y), unseen = make_gaussian_blobs((300,) * 4), make_gaussian_blobs((3000,) * 4, seed=1)[0]
    expected = DecisionTreeClassifier(max_depth=20, ccp_alpha=pruning, random_state=0).fit(X, y)
    assert (
        DecisionTree(pruning).fit_features(X, y).predict_indices(unseen) == expected.predict(unseen)
    ).mean() > 0.9998


def test_pruning_shrinks_the_tree_improves_accuracy_and_keeps_a_small_class():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((1000,) * 2, separation=2),
        make_gaussian_blobs((5000,) * 2, separation=2, seed=1),
    )
    X, y = np.vstack([X, X[:12] + 20]), np.append(y, [2] * 12)
    unpruned, pruned = (DecisionTree(pruning).fit_features(X, y) for pruning in (0, None))
    assert len(pruned.counts_) < len(unpruned.counts_) / 4
    assert (pruned.predict_indices(unseen) == truth).mean() > (
        unpruned.predict_indices(unseen) == truth
    ).mean() + 0.03
    assert (pruned.predict_indices(X[-12:]) == 2).all()


@pytest.mark.parametrize("classes", [2, 5])
def test_boosting_probabilities_match_sklearn(classes):
    (X, y), unseen = (
        make_gaussian_blobs((300,) * classes),
        make_gaussian_blobs((4000,) * classes, seed=1)[0],
    )
    classifier = GradientBoosting(40).fit_features(X, y)
    expected = classifier.fit_sklearn_model(X.astype(float), y, FitContext()).predict_proba(unseen)
    np.testing.assert_allclose(predict_probabilities(classifier, unseen), expected, atol=1e-4)
    assert (classifier.predict_indices(unseen) == expected.argmax(axis=1)).mean() >= 0.9999


def test_boosting_importances_identify_the_informative_band():
    X = np.random.default_rng(0).normal(size=(600, 5))
    assert (
        GradientBoosting(20).fit_features(X, (X[:, 3] > 0.2) * 1).get_feature_importances()[3]
        > 0.95
    )


def test_count_pruned_errors_matches_separately_pruned_trees():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((300,) * 3, separation=2),
        make_gaussian_blobs((500,) * 3, separation=2, seed=1),
    )
    prunings = np.array([0.1, 0.0103, 0.0031, 0.0013])
    unpruned, *pruned = (
        DecisionTreeClassifier(ccp_alpha=alpha, random_state=0).fit(X, y)
        for alpha in (0, *prunings)
    )
    expected = [(tree.predict(unseen) != truth).sum() for tree in pruned]
    assert count_pruned_errors(unpruned, prunings, unseen, truth).tolist() == expected
