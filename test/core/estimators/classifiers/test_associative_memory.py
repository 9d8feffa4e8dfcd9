import numpy as np
import pytest

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.associative_memory import AssociativeMemory
from thematica.core.feedback import Feedback
from thematica.core.kernels.hopfield import recall_patterns, train_hebbian, train_iterative

from ....support.engine import make_gaussian_blobs


def flip_states(states, fraction, seed):
    return states * np.where(np.random.default_rng(seed).random(states.shape) < fraction, -1, 1)


def measure_recall_rate(patterns, rule):
    """Return the fraction of slightly corrupted patterns that converge to their originals."""
    probes = flip_states(np.tile(patterns.T, 20), 0.03, 1)
    overlaps = recall_patterns(patterns, rule(patterns), probes)
    original_overlaps = overlaps[np.tile(np.arange(len(patterns)), 20), np.arange(probes.shape[1])]
    return (original_overlaps == patterns.shape[1]).mean()


@pytest.mark.parametrize("rule", [train_hebbian, train_iterative])
def test_recall_is_asynchronous_updating_with_the_full_matrix(rule):
    patterns = flip_states(np.ones((6, 40)), 0.3, 0)
    strengths, states = rule(patterns), flip_states(np.ones((40, 50)), 0.4, 1)
    couplings = (strengths * patterns).T @ patterns
    np.fill_diagonal(couplings, 0)
    expected = states.copy()
    for state in expected.T:
        for i in list(range(40)) * 10:
            state[i] = np.sign(couplings[i] @ state) or state[i]
    assert np.array_equal(recall_patterns(patterns, strengths, states), patterns @ expected)


def test_the_iterative_rule_recalls_correlated_patterns_that_hebbs_loses():
    uncorrelated, correlated = (
        flip_states(np.ones((8, 200)), fraction, 0) for fraction in (0.5, 0.15)
    )
    assert measure_recall_rate(uncorrelated, train_hebbian) == 1
    assert (
        measure_recall_rate(correlated, train_hebbian) == 0
        and measure_recall_rate(correlated, train_iterative) == 1
    )


def test_warning_names_the_signatures_that_are_not_recalled():
    y = np.arange(200) % 5
    X = np.array([0, 1, 1.2, 1.4, 3])[y, None] + np.random.default_rng(0).normal(0, 0.02, (200, 6))
    messages = {}
    for rule in ("hebb", "iterative"):
        feedback = Feedback()
        classifier = AssociativeMemory(rule).fit_features(
            X, y, FitContext(class_names="abcde", feedback=feedback)
        )
        messages[rule] = feedback.messages
    assert "signatures of 'd'" in messages["hebb"][0][1] and not messages["iterative"]
    assert (classifier.predict_indices(X) == y).mean() > 0.95


def test_spurious_states_can_be_left_unclassified():
    (X, y), unseen = make_gaussian_blobs((50,) * 6), make_gaussian_blobs((300,) * 6, seed=1)[0] * 2
    lenient, strict = (
        AssociativeMemory(spurious=rule).fit_features(X, y).predict_indices(unseen)
        for rule in ("nearest", "unclassified")
    )
    assert lenient.max() == 5 and 0 < (strict == 6).mean() < 1
    assert np.array_equal(lenient[strict < 6], strict[strict < 6])
