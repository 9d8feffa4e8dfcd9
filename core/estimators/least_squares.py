"""Least-squares fits of class indicators: 1 for a sample's class and 0 for the others.

The best such fit approximates the Bayes posterior probabilities (Schürmann 1996), though its
outputs may lie outside 0 to 1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..kernels.array_api import clamp_min, get_array_module

# Outputs are clamped to this minimum, so that strong priors can still change the label.
_MIN_PROBABILITY = 1e-3


def encode_one_hot(y: np.ndarray, class_count: int) -> np.ndarray:
    """Return the (samples, classes) indicators of the class indices `y`."""
    return (y[:, None] == np.arange(class_count)).astype(np.float64)


def solve_ridge(
    gram: np.ndarray, cross_products: np.ndarray, ridge: float | np.ndarray
) -> np.ndarray:
    """Solve (V'V + ridge · I) W' = V'T for the (..., classes, terms) weights W.

    `gram` is V'V for the terms V, and `cross_products` is V'T for the indicators T. The last term
    is the constant, which is not penalized, so the outputs always sum to 1.
    """
    penalty = np.diag(np.append(np.ones(gram.shape[-1] - 1), 0))
    return np.linalg.solve(gram + ridge * penalty, cross_products).swapaxes(-1, -2)


def to_log_probabilities(outputs: Any) -> Any:
    """Convert float32 (classes, n) `outputs` to log-probabilities, in place."""
    return get_array_module(outputs).log(clamp_min(outputs, _MIN_PROBABILITY), out=outputs)
