"""The operations that differ between numpy and torch, so that one kernel supports both."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def get_array_module(array: Any) -> Any:
    """Return `numpy` or `torch`, according to the type of `array`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def to_device(array: np.ndarray, device: str | None, dtype: type | None = np.float32) -> Any:
    """Return `array` as a tensor on `device`, or as a C-contiguous ndarray if that is None."""
    array = np.ascontiguousarray(array, dtype)
    if device is None:
        return array
    import torch

    return torch.from_numpy(array).to(device)


def to_numpy(array: Any) -> np.ndarray:
    """Return `array` as an ndarray, copying it from its device if necessary."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def clamp_min(values: Any, min_value: float) -> Any:
    """Raise the (rows, n) `values` that are below `min_value` to it, in place."""
    xp = get_array_module(values)
    # numpy's maximum is several times faster against a row than against a scalar.
    return xp.maximum(values, xp.full_like(values[:1], min_value), out=values)
