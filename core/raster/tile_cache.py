"""Decoded tiles kept in temporary files, so that windows which share a tile decode it once."""

from __future__ import annotations

import itertools
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .grid import Window

# Enough for the blocks in flight, and for all of a Sentinel-2 granule.
_CACHED_TILE_ROWS = 12
_MAX_DISK_BYTES = 2 << 30
# Outputs may be going to the same disk, so the files take at most the free space / this.
_FREE_SPACE_DIVISOR = 4
# Each file has a lock, so several files reduce contention.
_FILE_COUNT = 4
# GDAL's cache must hold every band of the tiles being decoded, or it decodes them for each band.
MAX_DECODING_BYTES = 48 << 20
_cache_numbers = itertools.count()


class TileCache:
    """A thread-safe cache of some bands of a raster that covers `extent`, as `dtype`.

    `tile_shape` is (width, height). The cache is direct-mapped: a tile stays in its slot until a
    tile many rows away needs the slot, or newer tiles overwrite it on disk. At most `max_decoders`
    tiles are decoded at once.
    """

    def __init__(
        self,
        extent: Window,
        tile_shape: tuple[int, int],
        band_count: int,
        dtype: np.dtype[Any],
        max_decoders: int,
    ) -> None:
        self._extent, self._tile_shape, self._dtype = extent, tile_shape, dtype
        self._tiles_per_row = math.ceil(extent.width / tile_shape[0])
        tile_bytes = math.prod(tile_shape) * band_count * dtype.itemsize
        self._decode_semaphore = threading.Semaphore(
            max(1, min(max_decoders, MAX_DECODING_BYTES // tile_bytes))
        )
        rings = [_get_ring_buffer(number) for number in range(_FILE_COUNT)]
        # The same tile of every date of a series is needed at once, and may not fit in one file.
        first_ring = next(_cache_numbers)
        self._slots = [
            _Slot(rings[(first_ring + index) % _FILE_COUNT])
            for index in range(_CACHED_TILE_ROWS * self._tiles_per_row)
        ]

    def read_window(
        self, window: Window, out: np.ndarray, decode: Callable[[Window, np.ndarray], None]
    ) -> None:
        """Fill `out` (bands, height, width), calling `decode` for each tile that is not cached."""
        width, height = self._tile_shape
        for full_tile in window.get_covering_tiles(width, height):
            row, col = full_tile.row // height, full_tile.col // width
            tile = full_tile.intersect(self._extent)
            overlap = window.intersect(tile)
            slot = self._slots[(row * self._tiles_per_row + col) % len(self._slots)]
            with slot.lock:
                loaded_window = tile._replace(row=overlap.row, height=overlap.height)
                # With the bands of each row together, any range of rows is contiguous in the file.
                values = np.empty(
                    (loaded_window.height, len(out), loaded_window.width), self._dtype
                )
                start = slot.offset + (loaded_window.row - tile.row) * values[0].nbytes
                if slot.tile != tile or not slot.ring.read_array(start, values):
                    loaded_window, values = (
                        tile,
                        np.empty((tile.height, *values.shape[1:]), self._dtype),
                    )
                    with self._decode_semaphore:
                        decode(tile, values.swapaxes(0, 1))
                    slot.store_tile(tile, values)
            band_arrays = values.swapaxes(0, 1)
            out[(slice(None), *overlap.to_slices(window))] = band_arrays[
                (slice(None), *overlap.to_slices(loaded_window))
            ]


class _Slot:
    def __init__(self, ring: _RingBuffer) -> None:
        self.ring, self.offset, self.lock = ring, 0, threading.Lock()
        self.tile: Window | None = None

    def store_tile(self, tile: Window, values: np.ndarray) -> None:
        start = self.ring.append_array(values)
        self.tile, self.offset = (None, 0) if start is None else (tile, start)


class _RingBuffer:
    """A temporary file of at most `capacity_bytes`, where new values overwrite the oldest.

    Positions increase monotonically across wraparounds, so a position shows whether it is stale.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._capacity_bytes, self._end, self._lock = capacity_bytes, 0, threading.Lock()
        weakref.finalize(self, self._file.close)

    def append_array(self, values: np.ndarray) -> int | None:
        """Store `values` and return their position; on None, they will be decoded again."""
        if values.nbytes > self._capacity_bytes:
            return None
        with self._lock, suppress(OSError):
            remaining_bytes = -self._end % self._capacity_bytes
            start = self._end + (remaining_bytes if remaining_bytes < values.nbytes else 0)
            self._end = start + values.nbytes
            self._file.seek(start % self._capacity_bytes)
            return start if self._file.write(values.data) == values.nbytes else None
        return None

    def read_array(self, position: int, values: np.ndarray) -> bool:
        """Fill `values` from `position`; return False if they have been overwritten."""
        with self._lock:
            if self._end - position > self._capacity_bytes:
                return False
            self._file.seek(position % self._capacity_bytes)
            return self._file.readinto(values.data) == values.nbytes


_open_rings: weakref.WeakValueDictionary[int, _RingBuffer] = weakref.WeakValueDictionary()


def _get_ring_buffer(index: int) -> _RingBuffer:
    """Return a buffer that all caches share, to bound open files and disk space."""
    size = min(
        _MAX_DISK_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // _FREE_SPACE_DIVISOR
    )
    return _open_rings.get(index) or _open_rings.setdefault(index, _RingBuffer(size // _FILE_COUNT))
