import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.random_forest import RandomForest

from ....support.engine import make_gaussian_blobs, predict_probabilities


@pytest.mark.parametrize(
    ("forest", "sklearn_class"),
    [("random", RandomForestClassifier), ("extra", ExtraTreesClassifier)],
)
def test_forest_matches_sklearn_on_integer_values(forest, sklearn_class):
    (X, y), unseen = make_gaussian_blobs((300,) * 3), make_gaussian_blobs((3000,) * 3, seed=1)[0]
    X, unseen = np.round(X * 40), np.round(unseen * 40)
    classifier = RandomForest(forest_type=forest).fit_features(X, y, FitContext(seed=3))
    expected = sklearn_class(random_state=3).fit(X, y)
    np.testing.assert_allclose(
        predict_probabilities(classifier, unseen), expected.predict_proba(unseen), atol=1e-6
    )
    np.testing.assert_allclose(classifier.get_feature_importances(), expected.feature_importances_)


@pytest.mark.parametrize("unit", [1e-4, 1e-12])
def test_forest_votes_are_independent_of_band_units(unit):
    (X, y), unseen = make_gaussian_blobs((300,) * 3), make_gaussian_blobs((3000,) * 3, seed=1)[0]
    X, unseen = np.round(X * 40), np.round(unseen * 40)
    expected = predict_probabilities(RandomForest().fit_features(X, y), unseen)
    assert np.array_equal(
        predict_probabilities(RandomForest().fit_features(X * unit, y), unseen * unit), expected
    )


def test_probabilities_are_hard_votes_even_with_impure_leaves():
    probabilities = predict_probabilities(
        RandomForest(tree_count=10, min_samples_leaf=20).fit_features(*make_gaussian_blobs()),
        make_gaussian_blobs()[0],
    )
    np.testing.assert_allclose(probabilities * 10, np.round(probabilities * 10), atol=1e-5)
