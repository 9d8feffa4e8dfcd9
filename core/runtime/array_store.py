"""Temporary disk storage for arrays between two passes over a raster."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import IO

import numpy as np


class ArrayStore:
    """A thread-safe store of arrays in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._offsets: dict[Hashable, tuple[int, int]] = {}

    def save_arrays(self, key: Hashable, *arrays: np.ndarray) -> None:
        """Append `arrays` to the file under `key`."""
        with self._lock:
            self._offsets[key] = self._file.seek(0, 2), len(arrays)
            for array in arrays:
                np.save(self._file, array)

    def load_arrays(self, key: Hashable) -> list[np.ndarray]:
        """Return the arrays that were saved under `key`."""
        with self._lock:
            offset, array_count = self._offsets[key]
            self._file.seek(offset)
            return [np.load(self._file) for _ in range(array_count)]
