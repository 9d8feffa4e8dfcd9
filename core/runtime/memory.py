"""Memory limits across threads."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def release_freed_memory() -> None:
    """Return freed memory to the OS. glibc keeps it in per-thread arenas, even after exit."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class MemorySemaphore:
    """Limits the bytes in use by concurrent tasks. A task that exceeds the capacity runs alone."""

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity_bytes = self._free_bytes = capacity_bytes
        self._condition = threading.Condition()

    @contextmanager
    def reserve_bytes(self, byte_count: int) -> Iterator[None]:
        """Block until `byte_count` bytes are free, and reserve them for the `with` block."""
        byte_count = min(byte_count, self._capacity_bytes)
        with self._condition:
            self._condition.wait_for(lambda: self._free_bytes >= byte_count)
            self._free_bytes -= byte_count
        try:
            yield
        finally:
            if byte_count > self._capacity_bytes / 3:
                release_freed_memory()
            with self._condition:
                self._free_bytes += byte_count
                self._condition.notify_all()
