"""Evaluation of the convolutional network, which uses neighbors."""

from __future__ import annotations

import numpy as np

from ..estimators.classifiers.base import Classifier
from ..estimators.classifiers.cnn import ConvolutionalNetwork
from ..samples.splitting import compute_map_distances


def get_window_radius(classifier: Classifier) -> int:
    """Return the window radius in pixels that an unfitted `classifier` will have on imagery."""
    return (
        classifier.build_layout(True, 1).radius
        if isinstance(classifier, ConvolutionalNetwork)
        else 0
    )


def has_dense_coverage(coordinates: np.ndarray, shape: tuple[int, int], radius: int) -> bool:
    """Return whether most pixels of an image have one of `coordinates` within `radius`.

    Held-out pixels beside training pixels are then representative of the map, and so an unbiased
    test of it (Milà et al. 2022).
    """
    return bool(np.mean(compute_map_distances(coordinates, shape) <= radius) > 0.5)
