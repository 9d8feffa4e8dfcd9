"""Large layers as GeoPackages. GDAL creates and indexes the file, and SQLite adds the rows.

Passing GDAL or QGIS one feature at a time takes many times as long, and GDAL's batch writer needs
GDAL 3.8 and pyarrow.
"""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from osgeo import gdal, ogr, osr

from ..errors import ThematicaError, extract_write_error
from ..tables import Table
from .geometry_types import parse_geometry_type

SQLITE_AFFINITIES = {"int": "INTEGER", "float": "REAL", "str": "TEXT"}
# More threads would only hold memory, while they wait for the one that writes.
MAX_THREADS = 8
OGR_FIELD_TYPES = {"int": ogr.OFTInteger64, "float": ogr.OFTReal, "str": ogr.OFTString}
# Values in one statement. SQLite runs it without the GIL, so other threads continue.
_VALUES_PER_STATEMENT = 2048
_ENVELOPE_BYTES = (0, 32, 48, 48, 64, 0, 0, 0)
# An unfinished file is discarded, so needs no journal. Large pages take fewer system calls.
_BULK_WRITE_PRAGMAS = (
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA page_size = 16384"
)


def quote_identifier(name: str) -> str:
    """Return `name` as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def build_read_only_uri(path: str) -> str:
    """Return the file's URI. SQLite takes no host in one, so a UNC path keeps all its slashes."""
    return f"file://{quote('/' + Path(path).absolute().as_posix().removeprefix('/'))}?mode=ro"


def enable_lenient_decoding(database: sqlite3.Connection) -> sqlite3.Connection:
    """Decode text as QGIS does, since layers made from shapefiles often hold invalid UTF-8."""
    database.text_factory = lambda data: data.decode(errors="replace")
    return database


def build_geometry_header(srs_id: int, has_envelope: bool = False, is_empty: bool = False) -> bytes:
    """Return the bytes before a geometry's optional envelope (min and max x, then y) and WKB."""
    return struct.pack("<2sBBi", b"GP", 0, 1 + 2 * has_envelope + 16 * is_empty, srs_id)


def extract_wkb(blob: bytes | None) -> bytes:
    """Return the WKB in a GeoPackage geometry; empty bytes for NULL."""
    return blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] if blob else b""


@dataclass(frozen=True)
class SqliteSink:
    """A table of a key, a geometry and then the fields. Geometry headers must have `srs_id`."""

    database: sqlite3.Connection
    table: str
    srs_id: int = 0

    @classmethod
    def create_database(
        cls, path: str, column_types: Iterable[str]
    ) -> tuple[SqliteSink, list[str]]:
        """Return a sink in a new database, and its column names. An empty `path` is temporary."""
        types = ["INTEGER PRIMARY KEY", "BLOB", *(SQLITE_AFFINITIES[name] for name in column_types)]
        names = [f"c{index}" for index in range(len(types))]
        database = sqlite3.connect(path, uri=True)
        columns = ", ".join(map(" ".join, zip(names, types, strict=True)))
        database.executescript(f"{_BULK_WRITE_PRAGMAS}; CREATE TABLE layer ({columns})")
        return cls(database, "layer"), names

    def insert_rows(
        self, columns: Sequence[Any], sql_prefix: str = "", sql_suffix: str = ""
    ) -> None:
        """Insert rows, given as `columns`. NaN becomes NULL.

        `sql_prefix` and `sql_suffix` can wrap the VALUES clause in a SELECT statement.
        """
        column_count = len(columns)
        placeholders = f"({','.join('?' * column_count)})"
        step = max(1, _VALUES_PER_STATEMENT // column_count)
        for start in range(0, len(columns[0]), step):
            row_count = min(step, len(columns[0]) - start)
            values = [None] * (row_count * column_count)
            for index, column in enumerate(columns):
                chunk = column[start : start + step]
                values[index::column_count] = chunk.tolist() if hasattr(chunk, "tolist") else chunk
            rows = f"{sql_prefix}VALUES {','.join([placeholders] * row_count)}{sql_suffix}"
            self.database.execute(f"INSERT INTO main.{quote_identifier(self.table)} {rows}", values)


@dataclass(frozen=True)
class SpooledRows:
    """The rows of a file from `SqliteSink.create_database`. It can be iterated repeatedly."""

    path: str

    def __iter__(self) -> Iterator[list[Any]]:
        return _iter_spooled_rows(sqlite3.connect(self.path))


def write_features(
    path: str, spool_path: str, schema: Table, write_rows: Callable[[SqliteSink], None]
) -> Table | None:
    """Write the rows to `path` if it is a GeoPackage, or else return them as a table.

    Args:
        spool_path: A new SQLite file to hold the returned table's rows; empty for a temporary one.
        schema: The columns, CRS and geometry type. Its rows are ignored.
        write_rows: Called once, to insert every row into the sink.
    """
    file = Path(path)
    try:
        if file.suffix.lower() == ".gpkg" and schema.geometry != "auto":
            _write_geopackage(file, schema, write_rows)
            return None
        sink, _ = SqliteSink.create_database(spool_path, schema.columns.values())
        if not spool_path:
            write_rows(sink)
            return replace(schema, rows=_iter_spooled_rows(sink.database))
        with closing(sink.database), sink.database:
            write_rows(sink)
        return replace(schema, rows=SpooledRows(spool_path))
    except (sqlite3.Error, RuntimeError) as error:
        cause = extract_write_error(str(error)).rstrip(".")
        label = f"'{file.name}'" if file.name else "The output"
        raise ThematicaError(
            f"{label} could not be written (is the disk full?): {cause}."
        ) from None


def _iter_spooled_rows(database: sqlite3.Connection) -> Iterator[list[Any]]:
    """Yield the rows as a `Table` has them, and then close `database`."""
    with closing(enable_lenient_decoding(database)):
        for _, blob, *values in database.execute("SELECT * FROM layer"):
            yield [*values, extract_wkb(blob).hex()]


def _write_geopackage(path: Path, schema: Table, write_rows: Callable[[SqliteSink], None]) -> None:
    # QGIS also ends a layer's name at the first dot.
    layer_name = path.name.partition(".")[0] or "layer"
    # GDAL reports an error on reopening a table whose name is not ASCII, so the name comes last.
    table_name, geometry_column = "x" * (len(layer_name) + 1), "geom"
    while geometry_column in map(str.lower, schema.columns):
        geometry_column += "_"
    _create_geopackage(path, table_name, geometry_column, schema)
    with closing(sqlite3.connect(path.absolute(), uri=True)) as database, database:
        database.executescript(f"{_BULK_WRITE_PRAGMAS}; VACUUM")
        (srs_id,) = database.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone()
        write_rows(SqliteSink(database, table_name, srs_id))
    dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_UPDATE)
    dataset.ExecuteSQL("PRAGMA synchronous = OFF")
    statement = f"SELECT CreateSpatialIndex('{table_name}', '{geometry_column}')"
    dataset.ReleaseResultSet(dataset.ExecuteSQL(statement))
    dataset.ExecuteSQL(f"RECOMPUTE EXTENT ON {table_name}")
    dataset.GetLayer().Rename(layer_name)


def _create_geopackage(path: Path, table_name: str, geometry_column: str, schema: Table) -> None:
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = dataset.CreateLayer(
        table_name,
        osr.SpatialReference(schema.crs) if schema.crs else None,
        parse_geometry_type(schema.geometry) if schema.geometry else ogr.wkbNone,
        [f"GEOMETRY_NAME={geometry_column}", "SPATIAL_INDEX=NO"],
    )
    for column, column_type in schema.columns.items():
        layer.CreateField(ogr.FieldDefn(column, OGR_FIELD_TYPES[column_type]))
    layer.SyncToDisk()
