"""The operating system's limit on open file descriptors."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..errors import ThematicaError

# macOS refuses a soft limit above OPEN_MAX, which is 10,240.
_REQUESTED_LIMIT = 8192
# Opening one raster can take a descriptor for its data, header, mask and sidecar files.
_MIN_FREE_DESCRIPTORS = 8


def raise_descriptor_limit() -> int:
    """Raise this process's soft limit towards the hard limit, and return the usable limit."""
    if sys.platform == "win32":
        # GDAL opens most files as Win32 handles, which have no comparable limit.
        return _REQUESTED_LIMIT
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft_limit, hard_limit = (
        _REQUESTED_LIMIT if limit == resource.RLIM_INFINITY else min(limit, _REQUESTED_LIMIT)
        for limit in limits
    )
    if soft_limit < hard_limit:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, limits[1]))
            return hard_limit
    return soft_limit


@contextmanager
def hold_descriptor_limit() -> Iterator[None]:
    """Raise the soft limit for the block, and then restore it unless other code has changed it."""
    if sys.platform == "win32":
        yield
        return
    import resource

    original_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    raise_descriptor_limit()
    raised_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        yield
    finally:
        if resource.getrlimit(resource.RLIMIT_NOFILE) == raised_limits:
            resource.setrlimit(resource.RLIMIT_NOFILE, original_limits)


def has_free_descriptors(count: int) -> bool:
    """Return whether this process can open `count` more files."""
    try:
        with ExitStack() as descriptors:
            for _ in range(count):
                descriptors.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno not in (errno.EMFILE, errno.ENFILE)
    return True


def require_free_descriptors(source_name: str) -> None:
    """Raise `ThematicaError` if a descriptor shortage explains why `source_name` did not open.

    QGIS and several GDAL drivers report such a failure as a missing or unsupported file.
    """
    if not has_free_descriptors(_MIN_FREE_DESCRIPTORS):
        raise ThematicaError(
            f"'{source_name}' cannot be opened because too many files are open; close some "
            "layers, lower THREADS, or raise the limit on open files (ulimit -n)."
        )
