"""Checking that a closed vector file is complete. Several drivers ignore a failed write."""

from __future__ import annotations

import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

from osgeo import gdal

# How each text sidecar of a vector file ends.
_SIDECAR_ENDINGS = {".prj": (b"]", b"]\n", b"]\r\n"), ".csvt": (b"\n",), ".cpg": (b"UTF-8",)}


def is_table_complete(path: Path, row_count: int) -> bool:
    """Return whether the vector file at `path` holds `row_count` rows, and ends as it should."""
    suffix = path.suffix.lower()
    with suppress(OSError, RuntimeError, sqlite3.Error, struct.error):
        for sidecar_suffix, endings in _SIDECAR_ENDINGS.items():
            sidecar = path.with_suffix(sidecar_suffix)
            if sidecar.exists() and not sidecar.read_bytes().endswith(endings):
                return False
        if suffix in (".xlsx", ".ods") and not _is_valid_archive(path):
            return False
        if suffix == ".csv":
            content = path.read_bytes()
            return content.count(b"\n") > row_count and content.endswith(b"\n")
        if suffix == ".gpkg":
            # GDAL reports an error for a table whose name is not ASCII, though it reads the table.
            with closing(sqlite3.connect(path)) as database:
                cursor = database.execute("SELECT total(feature_count) FROM gpkg_ogr_contents")
                return bool(cursor.fetchone()[0] >= row_count)
        if suffix == ".shp" and not _has_declared_sizes(path):
            return False
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
        layer = dataset.GetLayer(0) if dataset else None
        if not row_count:
            return True
        if layer is None or layer.GetFeatureCount() < row_count:
            return False
        # A FlatGeobuf's header gives the count, however many rows follow.
        return suffix != ".fgb" or layer.GetFeature(row_count - 1) is not None
    return False


def _is_valid_archive(path: Path) -> bool:
    # Imported here, since start-up time counts and few runs write a workbook.
    import zipfile
    import zlib

    with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return False


def _has_declared_sizes(shapefile: Path) -> bool:
    """Return whether each file of a shapefile is as long as its header says."""
    for suffix in (".shp", ".shx", ".dbf"):
        path = shapefile.with_suffix(suffix)
        with path.open("rb") as file:
            header = file.read(28)
        if suffix == ".dbf":
            record_count, header_size, record_size = struct.unpack_from("<IHH", header, 4)
            declared_size = header_size + record_count * record_size
        else:
            declared_size = 2 * struct.unpack_from(">I", header, 24)[0]
        # A .dbf file may end in one more byte. GDAL zeroes its header after a failed write.
        if path.stat().st_size - declared_size not in (0, 1):
            return False
    return True
