"""The numba decorator for kernels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

from .cache import KernelCache


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Return `function` compiled on first use, cached on disk, and releasing the GIL."""
    dispatcher = njit(nogil=True, error_model="numpy")(function)
    # This is what cache=True does. RuntimeError means that no cache directory is writable.
    with suppress(RuntimeError, OSError):
        dispatcher._cache = KernelCache(function)
    return dispatcher
