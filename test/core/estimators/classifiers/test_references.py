"""Labels against SciPy and scikit-learn, on every pixel of the public scenes."""

import numpy as np
import pytest
from osgeo import gdal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.scaling import Scaler

from ....support import public
from ....support.engine import rasterize_with_gdal

AGREEMENT = 0.9999


@pytest.fixture(scope="module", params=public.SCENES)
def pixels(request):
    """The valid pixels, the training pixels and their classes."""
    inputs, band_arrays, valid = public.get_scene_inputs(request.param), [], True
    for path in inputs["INPUT"]:
        dataset = gdal.Open(path)
        values = dataset.ReadAsArray().reshape(dataset.RasterCount, -1)
        valid &= (values != dataset.GetRasterBand(1).GetNoDataValue()).all(axis=0)
        band_arrays.append(values)
    all_pixels = np.vstack(band_arrays).T[valid].astype(float)
    labels = rasterize_with_gdal(
        inputs["INPUT"][0], inputs["TRAINING"], inputs["CLASS_FIELD"]
    ).ravel()[valid]
    all_pixels = all_pixels[:, all_pixels.std(axis=0) > 0]
    return all_pixels, all_pixels[labels > 0], np.unique(labels[labels > 0], return_inverse=True)[1]


def fit_classifier(method, pixels, **settings):
    """The classifier, and the features of all pixels and of the training pixels."""
    all_pixels, X, y = pixels
    classifier = CLASSIFIERS[method](**settings)
    scaler = Scaler.fit(X, "auto", classifier)
    classifier.fit_features(scaler.transform_samples(X), y, FitContext(thread_count=2))
    return (
        classifier,
        scaler.transform_samples(all_pixels),
        scaler.transform_samples(X).astype(float),
    )


@pytest.mark.parametrize(
    ("metric", "scipy_metric"), [("euclidean", "euclidean"), ("angle", "cosine")]
)
def test_minimum_distance_matches_scipy(pixels, metric, scipy_metric):
    classifier, features, _ = fit_classifier("minimumdistance", pixels, metric=metric)
    _, X, y = pixels
    scale = X.std(axis=0) if np.ptp(np.log(X.std(axis=0))) > np.log(50) else 1
    means = [X[y == label].mean(axis=0) / scale for label in range(y.max() + 1)]
    expected = cdist(pixels[0] / scale, means, scipy_metric).argmin(axis=1)
    assert (classifier.predict_indices(features) == expected).mean() >= AGREEMENT


def test_mahalanobis_distance_matches_scipy(pixels):
    classifier, features, _ = fit_classifier("minimumdistance", pixels, metric="mahalanobis")
    cholesky_factor = np.linalg.cholesky(np.linalg.inv(classifier.covariances_[0]))
    expected = cdist(features @ cholesky_factor, classifier.means_ @ cholesky_factor).argmin(axis=1)
    assert (classifier.predict_indices(features) == expected).mean() >= AGREEMENT


@pytest.mark.parametrize("subclasses", [1, 3])
def test_maximum_likelihood_matches_scipy(pixels, subclasses):
    classifier, features, X = fit_classifier("maximumlikelihood", pixels, max_subclasses=subclasses)
    densities = np.full((classifier.n_classes_, len(features)), -np.inf)
    for class_index, mean, covariance, log_normalizer in zip(
        classifier.class_indices_,
        classifier.means_,
        classifier.covariances_,
        classifier.log_normalizers_,
        strict=True,
    ):
        log_weight = log_normalizer + np.linalg.slogdet(covariance)[1] / 2 if subclasses > 1 else 0
        stds = X.std(axis=0)
        normal = multivariate_normal(mean / stds, covariance / np.outer(stds, stds))
        densities[class_index] = np.logaddexp(
            densities[class_index], normal.logpdf(features / stds) + log_weight
        )
    assert (classifier.predict_indices(features) == densities.argmax(axis=0)).mean() >= AGREEMENT


@pytest.mark.parametrize("forest", ["random", "extra"])
def test_forest_matches_sklearn(pixels, forest):
    classifier, features, X = fit_classifier("randomforest", pixels, forest_type=forest)
    trees = classifier.fit_sklearn_trees(X, pixels[2], FitContext())
    expected = sum(tree.predict_proba(features) for tree in trees).argmax(axis=1)
    assert (classifier.predict_indices(features) == expected).mean() >= AGREEMENT


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"c": 1000, "gamma": 0.02},
        {"kernel": "linear", "c": 1},
        {"kernel": "polynomial", "c": 1},
    ],
    ids=["searched", "rbf", "linear", "polynomial"],
)
def test_svm_matches_sklearn(pixels, settings):
    classifier, features, X = fit_classifier("svm", pixels, **settings)
    solver = classifier.create_solver(float(classifier.c_), float(classifier.gamma_)).fit(
        X, pixels[2]
    )
    assert (classifier.predict_indices(features) == solver.predict(features)).mean() >= AGREEMENT
