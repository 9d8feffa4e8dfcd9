import numpy as np
import pytest

from thematica.core.estimators.classifiers.artmap import FuzzyArtmap
from thematica.core.kernels import fuzzy_art

from ....support.engine import make_gaussian_blobs


def train_reference_artmap(inputs, y, vigilance, rate):
    weights, labels = [], []
    for sample, label in zip(inputs, y, strict=True):
        matches = [np.minimum(sample, w).sum() for w in weights]
        choices = [match / (0.01 + w.sum()) for match, w in zip(matches, weights, strict=True)]
        rho = vigilance
        for j in np.argsort(np.negative(choices), kind="stable"):
            if matches[j] / sample.sum() < rho:
                continue
            if labels[j] == label:
                weights[j] = rate * np.minimum(sample, weights[j]) + (1 - rate) * weights[j]
                break
            rho = matches[j] / sample.sum() - 1e-5
        else:
            weights.append(sample)
            labels.append(label)
    return np.array(weights), np.array(labels)


def encode_samples(X):
    return fuzzy_art.apply_complement_coding(X.T, X.min(axis=0), np.ptp(X, axis=0)).T


def make_shuffled_samples():
    X, y = make_gaussian_blobs(separation=3)
    order = np.random.default_rng(0).permutation(len(y))
    return encode_samples(X)[order], y[order]


@pytest.mark.parametrize(("vigilance", "rate"), [(0, 1), (0.8, 1), (0.9, 0.5)])
def test_learning_is_the_published_search_with_match_tracking(vigilance, rate):
    inputs, y = make_shuffled_samples()
    weights, labels = fuzzy_art.train_categories(inputs[:0], y[:0], inputs, y, vigilance, rate)
    expected = train_reference_artmap(inputs.astype(float), y, vigilance, rate)
    assert np.array_equal(labels, expected[1])
    np.testing.assert_allclose(weights, expected[0], atol=1e-6)


def test_training_in_two_batches_equals_training_in_one():
    inputs, y = make_shuffled_samples()
    single_pass = fuzzy_art.train_categories(inputs[:0], y[:0], inputs, y, 0.8, 1)
    first = fuzzy_art.train_categories(inputs[:0], y[:0], inputs[:70], y[:70], 0.8, 1)
    resumed = fuzzy_art.train_categories(*first, inputs[70:], y[70:], 0.8, 1)
    assert all(map(np.array_equal, single_pass, resumed))


@pytest.mark.parametrize("backend", ["numba", "numpy"])
def test_one_network_gives_the_class_of_its_highest_choice(force_backend, backend):
    force_backend(backend)
    (X, y), unseen = (
        make_gaussian_blobs(separation=3),
        make_gaussian_blobs((700,) * 3, separation=3, seed=1)[0],
    )
    classifier = FuzzyArtmap(network_count=1).fit_features(X, y)
    scaled = (unseen - X.min(axis=0)) / np.ptp(X, axis=0)
    common = np.minimum(np.hstack([scaled, 1 - scaled])[:, None], classifier.weights_).sum(axis=2)
    winners = (common / (0.01 + classifier.weights_.sum(axis=1))).argmax(axis=1)
    assert np.array_equal(classifier.predict_indices(unseen), classifier.class_indices_[winners])


def test_vigilance_bounds_the_boxes_and_repeated_passes_learn_every_sample():
    X, y = make_gaussian_blobs(separation=3)
    loose, tight = (FuzzyArtmap(vigilance, 1, 1, 10).fit_features(X, y) for vigilance in (0.5, 0.9))
    assert len(tight.class_indices_) > 1.5 * len(loose.class_indices_)
    assert tight.weights_.sum(axis=1).min() >= 0.9 * 4 - 1e-5
    assert np.array_equal(loose.predict_indices(X), y)


def test_voting_over_orderings_beats_one_network():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((300,) * 3, separation=3),
        make_gaussian_blobs((2000,) * 3, separation=3, seed=1),
    )
    single_accuracy, voting_accuracy = (
        (FuzzyArtmap(0.5, n).fit_features(X, y).predict_indices(unseen) == truth).mean()
        for n in (1, 9)
    )
    assert voting_accuracy > single_accuracy + 0.02


def test_mislabeled_pixel_does_not_override_identical_pixels_of_another_class():
    spectra = np.array([[9, 9], [11, 11], [13, 9]], np.float32)
    truth = np.repeat([0, 1, 2], 50)
    y = truth.copy()
    y[[0, 1, 50, 51, 100, 101]] = 1, 2, 0, 2, 0, 1
    assert FuzzyArtmap().fit_features(spectra[truth], y).predict_indices(spectra).tolist() == [
        0,
        1,
        2,
    ]
    y[2] = 3
    assert FuzzyArtmap().fit_features(spectra[truth], y).predict_indices(spectra).tolist() == [
        0,
        1,
        2,
    ]


def test_compiled_learning_gives_numpys_categories(force_backend):
    weights_by_backend = []
    for backend in ("numpy", "numba"):
        force_backend(backend)
        weights_by_backend.append(
            FuzzyArtmap().fit_features(*make_gaussian_blobs(band_count=30, separation=2)).weights_
        )
    assert np.array_equal(*weights_by_backend)


def test_category_count_is_bounded_on_many_noisy_bands():
    X, y = make_gaussian_blobs((2000, 2000, 3), band_count=200, separation=12)
    unseen, expected = make_gaussian_blobs((100, 100), band_count=200, separation=12, seed=1)
    classifier = FuzzyArtmap(network_count=3).fit_features(X, y)
    assert np.bincount(classifier.network_indices_).max() <= 1003
    assert (classifier.predict_indices(unseen) == expected).mean() > 0.98
    assert classifier.predict_indices(X[-3:]).tolist() == [2, 2, 2]
