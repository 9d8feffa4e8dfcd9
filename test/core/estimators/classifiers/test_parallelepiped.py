import numpy as np
import pytest

from thematica.core.estimators.classifiers.parallelepiped import Parallelepiped

from ....support.engine import make_gaussian_blobs


@pytest.mark.parametrize("deviations", [0, 2])
def test_parallelepiped_assigns_the_box_that_contains_a_pixel(deviations):
    X, y = make_gaussian_blobs(separation=5)
    unseen = np.vstack([X, make_gaussian_blobs((1000,) * 3, separation=5, seed=1)[0]])
    inside = []
    for class_samples in (X[y == k].astype(float) for k in range(3)):
        mean, half_width = (
            class_samples.mean(axis=0),
            deviations * class_samples.std(axis=0, ddof=1),
        )
        low, high = (
            (mean - half_width, mean + half_width)
            if deviations
            else (class_samples.min(0), class_samples.max(0))
        )
        inside.append(((unseen >= low) & (unseen <= high)).all(axis=1))
    inside, box_counts = np.array(inside), np.sum(inside, axis=0)
    strict = (
        Parallelepiped(deviations, "unclassified", "unclassified")
        .fit_features(X, y)
        .predict_indices(unseen)
    )
    assert np.array_equal(strict, np.where(box_counts == 1, inside.argmax(axis=0), 3))
    assert {0, 1, 2} <= set(box_counts)

    labels = Parallelepiped(deviations).fit_features(X, y).predict_indices(unseen)
    assert labels.max() == 2 and inside[labels, np.arange(len(labels))][box_counts > 0].all()
