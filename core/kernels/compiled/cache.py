"""numba's disk cache, made tolerant of damaged files."""

from __future__ import annotations

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_CHECKSUM_SIZE = 4


class KernelCache(FunctionCache):
    """A cache in which an unreadable entry is a miss, and a failed write is ignored."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedCacheFile(
            self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Unpickling damaged bytes can raise an exception of any type.
        with suppress(Exception):
            return super().load_overload(signature, target_context)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)


class _VerifiedCacheFile(IndexDataCacheFile):
    """Appends a checksum to each pickle, since damaged machine code would crash the process."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        """After a failed write, the index can name a data file that holds another entry."""
        entry = super().load(key)
        return entry[2] if entry and entry[:2] == (self._source_stamp, key) else None

    def _dump(self, value: Any) -> bytes:
        data: bytes = super()._dump(value)
        return data + _compute_checksum(data)

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        if content[-_CHECKSUM_SIZE:] != _compute_checksum(content[:-_CHECKSUM_SIZE]):
            return None
        return super()._load_data(name)

    def _load_index(self) -> Any:
        """Treat a damaged index as empty, so that the next save replaces it."""
        with suppress(Exception):
            return super()._load_index()
        return {}


def _compute_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_SIZE, "little")
