import numpy as np

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.perceptron import Perceptron, run_perceptron_epoch
from thematica.core.feedback import Feedback

from ....support.engine import make_gaussian_blobs


def fit_perceptron(X, y, **settings):
    feedback = Feedback()
    return Perceptron(**settings).fit_features(
        X, y, FitContext(feedback=feedback)
    ), feedback.messages[-1][1]


def test_perceptron_epoch_matches_a_reference_loop():
    X, y = make_gaussian_blobs((100,) * 4)
    order = np.random.default_rng(0).permutation(400)
    inputs, y = np.column_stack([X, np.ones(400)])[order], y[order]
    weights = np.random.default_rng(1).normal(size=(4, 5))
    expected, history = weights.copy(), []
    for sample, label in zip(inputs, y, strict=True):
        winner = (expected @ sample).argmax()
        if winner != label:
            expected[label] += sample
            expected[winner] -= sample
        history.append(expected.copy())
    mean = run_perceptron_epoch(weights, inputs, y)
    np.testing.assert_allclose(weights, expected)
    np.testing.assert_allclose(mean, np.mean(history, axis=0))


def test_perceptron_converges_on_separable_classes_and_logs_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    scores = X @ rng.normal(size=(5, 4)) + rng.normal(size=4)
    has_margin = np.diff(np.sort(scores))[:, -1] > 0.1
    X, y = X[has_margin], scores.argmax(axis=1)[has_margin]
    for settings in ({}, {"averaging": False, "whitening": False, "epoch_count": 5000}):
        classifier, message = fit_perceptron(X, y, **settings)
        assert np.array_equal(classifier.predict_indices(X), y)
        assert message.startswith("The classes are linearly separable")


def test_perceptron_keeps_the_best_weights_on_overlapping_classes():
    X, y = make_gaussian_blobs(separation=2)
    classifier, message = fit_perceptron(X, y, averaging=False, epoch_count=40)
    errors = (classifier.predict_indices(X) != y).sum()
    assert errors == round(classifier.get_learning_curve()[:, 1].min() * len(y))
    assert "not linearly separable" in message and f"misclassify {errors} of 180" in message
