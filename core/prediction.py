"""The result of predicting pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Prediction(NamedTuple):
    """The prediction for some pixels.

    Attributes:
        labels: (pixels,) class indices, or the number of classes for "unclassified".
        probabilities: (classes, pixels) float32, if they were requested.
        reliability: (pixels,), with the probabilities of a method that measures it.
    """

    labels: np.ndarray
    probabilities: np.ndarray | None
    reliability: np.ndarray | None = None

    def map_arrays(self, function: Callable[[np.ndarray], np.ndarray]) -> Prediction:
        """Return the result of `function` for each array that is present."""
        return Prediction._make(None if array is None else function(array) for array in self)
