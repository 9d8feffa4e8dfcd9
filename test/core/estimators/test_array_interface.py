"""The scikit-learn-style interface: band values, arbitrary labels and validated arguments."""

import pickle
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from thematica.core.errors import ThematicaError
from thematica.core.estimators.classifiers import (
    CLASSIFIERS,
    MaximumLikelihood,
    MinimumDistance,
    NearestNeighbors,
    RandomForest,
    SupportVectorMachine,
)
from thematica.core.estimators.clusterers import CLUSTERERS, KMeans
from thematica.core.parameters import parse_parameters

from ...support.engine import FAST_SETTINGS, make_gaussian_blobs

ESTIMATORS = CLASSIFIERS | CLUSTERERS
NAMES = np.array(["water", "crop", "forest"])


def make_band_values(seed=0):
    """Return (X, y) with bands in very different units, one constant and one far from zero."""
    X, y = make_gaussian_blobs(separation=12, seed=seed)
    X = X * [300, 1e-3, 40, 1] + [5000, 0.2, 800, 1e7]
    return np.column_stack([X, np.full(len(y), 7)]), y


def create_classifier(method):
    return parse_parameters(CLASSIFIERS[method], FAST_SETTINGS.get(method, {}))


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_classifier_predicts_any_labels_from_unscaled_band_values(method):
    (X, y), (test_X, test_y) = make_band_values(), make_band_values(seed=1)
    for labels in (NAMES, np.array([30, 10, 20])):
        classifier = create_classifier(method).fit(X, labels[y].tolist())
        predicted, probabilities = classifier.predict(test_X), classifier.predict_proba(test_X)
        assert classifier.classes_.tolist() == sorted(labels)
        assert predicted.dtype == labels.dtype and (predicted == labels[test_y]).mean() > 0.95
        assert probabilities.shape == (len(test_X), 3)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        assert (classifier.classes_[probabilities.argmax(axis=1)] == predicted).mean() > 0.98
    assert np.array_equal(pickle.loads(pickle.dumps(classifier)).predict(test_X), predicted)
    assert classifier.predict(test_X[:0]).shape == (0,)


@pytest.mark.parametrize("method", CLUSTERERS)
def test_clusterer_separates_unscaled_band_values(method):
    X, y = make_band_values()
    clusterer = parse_parameters(CLUSTERERS[method], {"CLUSTERS": 3})
    labels = clusterer.fit_predict(X)
    assert np.array_equal(clusterer.predict(X), labels)
    assert clusterer.predict_proba(X).shape == (len(X), len(clusterer.classes_))
    majority_classes = np.array([np.bincount(y[labels == k]).argmax() for k in clusterer.classes_])
    assert adjusted_rand_score(y, majority_classes[labels]) > 0.9


@pytest.mark.parametrize("method", ESTIMATORS)
def test_constructor_names_an_unknown_or_invalid_parameter(method):
    estimator_class = ESTIMATORS[method]
    with pytest.raises(ThematicaError, match="no parameter 'n_estimators'"):
        estimator_class(n_estimators=3)
    params = estimator_class().get_params()
    assert estimator_class(**params) == clone(estimator_class())
    for name in params:
        with pytest.raises(ThematicaError, match=f"(?i){name}"):
            estimator_class(**{name: -5})


def replace_element(array, index, value):
    array = array.astype(object if value is None else float)
    array[index] = value
    return array


X, Y = make_gaussian_blobs()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:, 0]}, r"X must have shape \(samples, bands\); its shape is \(180,\)"),
        ({"X": X[:0], "y": Y[:0]}, "X must have at least 2 samples"),
        ({"X": X.astype(str)}, "X must contain real numbers"),
        ({"X": [[1, 2], [3]]}, "X cannot be converted"),
        ({"X": replace_element(X, (5, 2), np.nan)}, r"X\[5, 2\] is nan"),
        ({"X": replace_element(X, (5, 2), 1e300)}, r"X\[5, 2\] is 1e\+300"),
        ({"X": np.ma.masked_less(X, 0)}, "X has masked values"),
        ({"X": np.ones_like(X)}, "every band is constant"),
        ({"y": Y[:-1]}, r"y must have shape \(180,\)"),
        ({"y": Y * 0}, "y must have from 2 to 500 classes; it has 1"),
        ({"y": replace_element(Y, 3, np.nan)}, r"y\[3\] is NaN"),
        ({"y": replace_element(NAMES[Y], 3, None)}, "y must contain values of one sortable type"),
        ({"groups": [1, 2]}, "groups must have shape"),
        ({"scaling": "minmax"}, "scaling must be one of"),
        ({"seed": -1}, "seed must be"),
        ({"thread_count": 0}, "thread_count must be"),
    ],
)
def test_fit_names_an_invalid_argument(arguments, message):
    with pytest.raises(ThematicaError, match=message):
        MinimumDistance().fit(**{"X": X, "y": Y} | arguments)


def test_fit_names_a_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(ThematicaError, match="scikit-learn"):
        RandomForest().fit(X, Y)


def test_predict_requires_a_fit_with_the_same_bands():
    classifier = MinimumDistance().fit(X, Y)
    with pytest.raises(ThematicaError, match="X has 3 bands, but had 4"):
        classifier.predict(X[:, :3])
    # A fit to scaled features invalidates the scaler of the earlier fit.
    for unfitted in (KMeans(), classifier.clone(), classifier.fit_features(X, Y)):
        with pytest.raises(ThematicaError, match="not fitted"):
            unfitted.predict(X)


@pytest.mark.parametrize("labels", [NAMES, np.array([10, 20, 30], np.uint8)])
@pytest.mark.parametrize("unclassified_label", [None, -1, "unclassified"])
def test_rejected_samples_get_the_unclassified_label(labels, unclassified_label):
    classifier = MaximumLikelihood(reject_chi2=0.01).fit(X, labels[Y])
    samples = [X[Y == 0].mean(axis=0), [99] * 4]
    predicted = classifier.predict(samples, unclassified_label=unclassified_label)
    assert predicted.tolist() == [labels[0], unclassified_label]


def test_fit_subsamples_to_max_samples():
    X, y = make_gaussian_blobs((60_000, 10))
    classifier = NearestNeighbors(neighbor_count=1).fit(X, y, groups=np.arange(len(y)) // 7)
    assert np.bincount(classifier.class_indices_).tolist() == [49_990, 10]


def test_searched_parameters_may_exceed_the_range_of_the_constructor():
    classifier = SupportVectorMachine().fit(X * 1e8, Y, scaling="none")
    assert classifier.clone_with_best_params().gamma < 1e-12
    assert classifier.score(X * 1e8, Y) > 0.9


def test_classifier_works_in_a_sklearn_grid_search():
    search = GridSearchCV(NearestNeighbors(), {"neighbor_count": [1, 170]}, cv=30)
    assert is_classifier(search.estimator)
    assert search.fit(X, NAMES[Y]).best_params_ == {"neighbor_count": 1}


@pytest.mark.parametrize("method", ["maximumlikelihood", "randomforest", "pnn"])
def test_set_state_restores_the_result_of_get_state(method):
    classifier = create_classifier(method).fit_features(X, Y)
    restored = classifier.clone()
    restored.set_state(classifier.get_state(), {"bands": 4, "classes": 3})
    assert np.array_equal(restored.predict_indices(X), classifier.predict_indices(X))
