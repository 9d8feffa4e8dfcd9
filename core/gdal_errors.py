"""GDAL errors that no call reports, such as those of a dataset's destructor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from osgeo import gdal, ogr, osr

# GDAL reports the first for a GeoPackage table whose name is not ASCII, and then uses the table.
# It reports the second when QGIS asks it to index a table that has no geometry.
_HARMLESS_PREFIXES = ("Cannot find table", "No geometry column")


@contextmanager
def collect_gdal_errors() -> Iterator[list[str]]:
    """Yield a list that receives the message of each of this thread's errors in the block."""
    messages: list[str] = []

    def handle_error(level: int, number: int, message: str) -> None:
        if level >= gdal.CE_Failure and not message.startswith(_HARMLESS_PREFIXES):
            messages.append(message)

    gdal.PushErrorHandler(handle_error)
    try:
        yield messages
    finally:
        gdal.PopErrorHandler()


@contextmanager
def disable_gdal_exceptions() -> Iterator[None]:
    """Have this thread's calls return errors in the block, if GDAL can (from 3.7) per thread."""
    with ExitStack() as stack:
        if hasattr(gdal, "ExceptionMgr"):
            for module in (gdal, ogr, osr):
                stack.enter_context(module.ExceptionMgr(useExceptions=False))
        yield


@contextmanager
def raise_gdal_errors() -> Iterator[None]:
    """Raise `RuntimeError` after the block if this thread had a GDAL error in it."""
    with collect_gdal_errors() as messages:
        yield
    if messages:
        raise RuntimeError(messages[0])
