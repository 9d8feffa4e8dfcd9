"""Labels of a linear classifier from values that float32 represents, in one compiled pass.

For such a classifier, scaling and the matrix product would take most of the time. Pixels near
enough to a boundary for rounding to matter fall back to the general path, so the labels are
identical with and without this one.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..estimators.scaling import Scaler
from ..kernels import select_backend

_MAX_BANDS = 16
# Two scores on two paths, each rounded about `_MAX_BANDS` + 4 times by 2⁻²⁴.
_ROUNDING_TOLERANCE = 5e-6


class LinearFastPath:
    """Applies (classes, features + 1) `hyperplanes`, defined on the features of `scaler`."""

    def __init__(self, hyperplanes: np.ndarray, scaler: Scaler) -> None:
        slopes = hyperplanes[:, :-1].astype(np.float64) * scaler.gain
        origin = scaler.origin + scaler.shift / scaler.gain
        self._hyperplanes = np.column_stack([slopes, hyperplanes[:, -1] - slopes @ origin]).astype(
            np.float32
        )
        intercept_bounds = np.abs(slopes) @ np.abs(origin) + np.abs(hyperplanes[:, -1])
        self._score_bound = np.append(np.abs(slopes).max(axis=0), intercept_bounds.max()).astype(
            np.float32
        )
        self._band_indices, self._processed_value_count = tuple(scaler.columns.tolist()), 0

    def predict_labels(
        self, values: np.ndarray, fallback: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray | None:
        """Return the labels of valid (bands, n) `values`, or None if this path is not faster."""
        self._processed_value_count += values.shape[1] * (
            len(self._band_indices) + len(self._hyperplanes)
        )
        is_supported = (
            np.can_cast(values.dtype, np.float32) and len(self._band_indices) <= _MAX_BANDS
        )
        if not (is_supported and (kernel := select_backend("linear", self._processed_value_count))):
            return None
        values, labels = np.ascontiguousarray(values), np.empty(values.shape[1], np.uint16)
        kernel.compute_linear_argmax(
            self._hyperplanes,
            values,
            self._band_indices,
            self._score_bound,
            _ROUNDING_TOLERANCE,
            labels,
        )
        if len(ambiguous_indices := np.flatnonzero(labels == len(self._hyperplanes))):
            labels[ambiguous_indices] = fallback(values.take(ambiguous_indices, axis=1))
        return labels
