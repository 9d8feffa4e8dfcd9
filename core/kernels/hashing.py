"""Hashes that break ties without bias toward a class or a direction."""

from __future__ import annotations

import numpy as np


def hash_positions(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Return a uint32 hash of each position. Hashes are unique within 65,536 pixels."""
    return hash_keys((rows.astype(np.uint32) << np.uint32(16)) + cols.astype(np.uint32))


def hash_keys(keys: np.ndarray) -> np.ndarray:
    """Return a uint32 hash of each key. Each step is invertible, so there are no collisions."""
    hashes = keys.astype(np.uint32)
    for odd_multiplier in (0x9E3779B1, 0x85EBCA6B):
        hashes *= np.uint32(odd_multiplier)
        hashes ^= hashes >> np.uint32(15)
    return hashes
