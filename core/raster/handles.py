"""Per-thread GDAL handles, within a process-wide budget of file descriptors."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from osgeo import gdal

from ..runtime.descriptors import raise_descriptor_limit

# For GDAL's pool of 100 VRT sources, the outputs, PROJ's databases and uncached handles.
_RESERVED_DESCRIPTORS = 160
# A dataset may keep its header and its mask open beside its data file.
_DESCRIPTORS_PER_HANDLE = 3
_MIN_CACHED_HANDLES = 4
# An open, compressed GeoTIFF keeps buffers the size of a tile, and a series has hundreds of them.
_MAX_THREAD_BUFFER_BYTES = 24 << 20


@dataclass(eq=False)
class Handle:
    """`pixels` is the dataset to read: `original`, or a warped VRT that depends on it."""

    pixels: gdal.Dataset
    original: gdal.Dataset


_cached_handles: weakref.WeakSet[Handle] = weakref.WeakSet()
_thread_state = threading.local()


class HandleCache:
    """Each thread's handle to one raster. It is closed when the thread or the cache ends.

    Handles never move between threads, because GDAL shares a VRT's sources among the datasets
    that one thread opened.
    """

    def __init__(self) -> None:
        self._local = threading.local()
        self._max_handles = _get_max_handles()

    def get_handle(self, open_handle: Callable[[], Handle], buffer_bytes: int = 0) -> Handle:
        """Return this thread's handle. Over the budget, it lasts only while it is referenced.

        Every block reads the rasters in the same order, so evicting the least recently used
        handle would miss on every read, while keeping the first ones does not. `buffer_bytes`
        is the memory that the open handle holds.
        """
        handle: Handle | None = getattr(self._local, "handle", None)
        if handle is None:
            handle = open_handle()
            buffers = vars(_thread_state).setdefault("buffers", weakref.WeakKeyDictionary())
            has_memory = not buffer_bytes or sum(buffers.values()) < _MAX_THREAD_BUFFER_BYTES
            if has_memory and len(_cached_handles) < self._max_handles:
                buffers[handle] = buffer_bytes
                _cached_handles.add(handle)
                self._local.handle = handle
        return handle


class LazyDataset:
    """Stands for a handle's `pixels`, and gets the handle on first use.

    A read from a `TileCache` then reopens no file, even when handles are over the budget.
    """

    def __init__(self, get_handle: Callable[[], Handle]) -> None:
        self._get_handle = get_handle
        self._handle: Handle | None = None

    def __getattr__(self, name: str) -> Any:
        self._handle = self._handle or self._get_handle()
        return getattr(self._handle.pixels, name)


@cache
def _get_max_handles() -> int:
    available_count = raise_descriptor_limit() - _RESERVED_DESCRIPTORS
    return max(_MIN_CACHED_HANDLES, available_count // _DESCRIPTORS_PER_HANDLE)
