"""A bounded random sample of a map's misclassified pixels."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from .. import limits
from ..feedback import Feedback
from ..kernels.subsampling import hash_integers
from ..legend import UNCLASSIFIED, MapClass
from ..raster.grid import Grid
from ..tables import Table


class ErrorReservoir:
    """Keeps the errors whose pixel indices hash lowest, so insertion order does not matter."""

    def __init__(self, max_errors: int = limits.MAX_ERROR_POINTS) -> None:
        self._max_errors, self._error_count, self._lock = max_errors, 0, threading.Lock()
        self._records = np.empty((4, 0), np.int64)
        self._hash_threshold = np.uint64(2**64 - 1)

    def add_errors(
        self,
        pixel_indices: np.ndarray,
        predicted_labels: np.ndarray,
        reference_labels: np.ndarray,
        feature_indices: np.ndarray,
    ) -> None:
        """Record the pixels whose predicted and reference labels differ. Thread-safe."""
        error_indices = np.flatnonzero(predicted_labels != reference_labels)
        selected_indices = error_indices[
            hash_integers(pixel_indices[error_indices]) <= self._hash_threshold
        ]
        new_records = np.array(
            [
                array[selected_indices]
                for array in (pixel_indices, feature_indices, predicted_labels, reference_labels)
            ],
            np.int64,
        )
        with self._lock:
            self._error_count += len(error_indices)
            self._records = np.hstack([self._records, new_records])
            if self._records.shape[1] > self._max_errors:
                hashes = hash_integers(self._records[0])
                retained_indices = np.argpartition(hashes, self._max_errors)[: self._max_errors]
                self._records, self._hash_threshold = (
                    self._records[:, retained_indices],
                    hashes[retained_indices].max(),
                )

    def build_table(
        self,
        classes: Sequence[MapClass],
        feature_ids: Sequence[int],
        grid: Grid,
        feedback: Feedback,
    ) -> Table:
        """Return a point per recorded error. `feature_ids` is empty for a raster reference."""
        if self._error_count > self._max_errors:
            feedback.log_warning(
                f"OUTPUT_ERRORS has a random {self._max_errors:,} of the {self._error_count:,} "
                "wrong pixels."
            )
        sorted_records = self._records[:, np.lexsort(self._records[1::-1])]
        entries = [(entry.code, entry.name) for entry in classes] + [(None, UNCLASSIFIED)]
        columns = {"map_code": "int", "map_name": "str", "ref_code": "int", "ref_name": "str"}
        columns |= {"feature": "int", "x": "float", "y": "float"}
        records = zip(
            *sorted_records[1:].tolist(), *grid.get_pixel_centers(sorted_records[0]), strict=True
        )
        rows = (
            [
                *entries[predicted_label],
                *entries[reference_label],
                feature_ids[feature_index] if feature_ids else None,
                x,
                y,
            ]
            for feature_index, predicted_label, reference_label, x, y in records
        )
        return Table(columns, rows, grid.crs)
