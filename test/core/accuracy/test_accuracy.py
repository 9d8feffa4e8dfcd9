import numpy as np
import pytest
from sklearn import metrics

from thematica.core.accuracy.matrix import ErrorMatrix, count_label_pairs
from thematica.core.kernels.folds import assign_folds, build_folds
from thematica.core.legend import MapClass


def test_error_matrix_measures_match_scikit_learn():
    rng = np.random.default_rng(0)
    reference = rng.integers(0, 4, 500)
    # Class 3 is never mapped, and 4 is "unclassified".
    predicted = np.where(
        (rng.random(500) < 0.6) & (reference < 3), reference, rng.choice([0, 1, 2, 4], 500)
    )
    classes = [MapClass(code, str(code)) for code in range(4)]
    matrix = ErrorMatrix(classes, count_label_pairs(predicted, reference, 4), "", {})
    assert np.array_equal(matrix.counts, metrics.confusion_matrix(reference, predicted).T[:, :4])
    assert matrix.overall_accuracy == pytest.approx(metrics.accuracy_score(reference, predicted))
    assert matrix.kappa == pytest.approx(metrics.cohen_kappa_score(reference, predicted))
    expected = metrics.precision_recall_fscore_support(
        reference, predicted, labels=range(4), zero_division=0
    )
    expected[0][3] = np.nan  # The class is never mapped.
    np.testing.assert_allclose(
        [matrix.users_accuracy, matrix.producers_accuracy, matrix.f1], expected[:3]
    )
    assert list(matrix.build_accuracy_table().rows)[3][2:5] == [None, 0, 0]


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_grouped_stratified_and_stable_when_a_group_is_added(seed):
    rng = np.random.default_rng(seed)
    group_labels = rng.permutation(np.repeat([0, 1, 2], [2, 7, 20]))
    groups = np.repeat(np.arange(29), rng.integers(1, 30, 29))
    labels = group_labels[groups]
    folds = build_folds(labels, groups, 5)
    assert np.array_equal(
        np.sort(np.concatenate([test for _, test in folds])), np.arange(len(labels))
    )
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test]) and len(set(labels[train])) == 3
    extended_folds = assign_folds(np.append(labels, [1] * 9), np.append(groups, [29] * 9), 5)
    assert np.array_equal(extended_folds[:-9], assign_folds(labels, groups, 5))


def test_class_with_one_group_is_never_held_out():
    labels, groups = np.array([0, 0, 0, 1, 1]), np.array([0, 1, 2, 3, 3])
    assert [test.tolist() for _, test in build_folds(labels, groups, 5)] == [[0], [1], [2]]
