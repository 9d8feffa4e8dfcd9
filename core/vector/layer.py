"""A job's input layer in a SQLite file, which can be written again with more columns."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import ThematicaError
from ..feedback import Feedback
from ..tables import Table
from .field_names import deduplicate_names, describe_renames
from .geopackage import (
    SQLITE_AFFINITIES,
    SqliteSink,
    build_geometry_header,
    build_read_only_uri,
    enable_lenient_decoding,
    quote_identifier,
    write_features,
)
from .table_writer import build_write_error

# A batch ends at this many features, or bytes of their geometries.
_BATCH_SIZE, _BATCH_BYTES = 2048, 4 << 20
_COPY_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Layer:
    """A `table` of the SQLite file at `path`, whose geometries are encoded as in a GeoPackage.

    Attributes:
        name: The layer's name, for messages.
        count: Number of features.
        stored: The SQL names of the key, the geometry and then each of `columns`.

    `columns`, `crs` and `geometry` are as in a `Table`.
    """

    name: str
    columns: dict[str, str]
    crs: str
    geometry: str
    count: int
    path: str
    table: str
    stored: list[str]

    def iter_batches(
        self, fields: Iterable[str], include_geometry: bool = False
    ) -> Iterator[list[Any]]:
        """Yield batches of features as columns: keys, geometries if requested, then `fields`."""
        key, geometry, *names = map(quote_identifier, self.stored)
        sql_names = dict(zip(self.columns, names, strict=True))
        # SQLite lets any column hold any type.
        casts = [
            f"CAST({sql_names[field]} AS {SQLITE_AFFINITIES[self.columns[field]]})"
            for field in fields
        ]
        selection = ", ".join([key, *[geometry] * include_geometry, *casts])
        table = quote_identifier(self.table)
        # Names cannot be bound as values are, so all are quoted.
        query = f"SELECT {selection} FROM {table} ORDER BY {key}"  # nosec B608
        try:
            with closing(sqlite3.connect(build_read_only_uri(self.path), uri=True)) as database:
                cursor = enable_lenient_decoding(database).execute(query)
                while (
                    rows := _fetch_batch(cursor)
                    if include_geometry
                    else cursor.fetchmany(_BATCH_SIZE)
                ):
                    yield list(zip(*rows, strict=True))
        except sqlite3.Error as error:
            raise ThematicaError(f"'{self.name}' cannot be read: {error}.") from None

    def write_with_columns(
        self,
        path: str,
        spool_path: str,
        columns: Mapping[str, str],
        batches: Iterable[Sequence[Any]],
        feedback: Feedback,
    ) -> Table | None:
        """Write the layer with new `columns` by `write_features`, renaming fields that clash.

        Each batch has features' keys, and then their new columns. Other values stay in SQLite.
        """
        key, geometry, *names = (f"old.{quote_identifier(name)}" for name in self.stored)
        input_names = list(self.columns)
        output_names = deduplicate_names(input_names, reserved_names=["fid", *columns])
        if message := describe_renames(input_names, output_names):
            feedback.log_info(message)
        new_names = (f"new.column{2 + index}" for index in range(len(columns)))
        selection = ", ".join([*names, *new_names])

        def write_rows(sink: SqliteSink) -> None:
            sink.database.execute("ATTACH ? AS source", [build_read_only_uri(self.path)])
            # A geometry's header has the file's own srs_id, in either byte order.
            id_bytes = build_geometry_header(sink.srs_id)[4:]
            is_little_endian = f"hex(substr({geometry}, 4, 1)) GLOB '?[13579BDF]'"
            srs_id = (
                f"CASE WHEN {is_little_endian} THEN x'{id_bytes.hex()}' "
                f"ELSE x'{id_bytes[::-1].hex()}' END"
            )
            blob = f"CAST(substr({geometry}, 1, 4) || {srs_id} || substr({geometry}, 9) AS BLOB)"
            table = quote_identifier(self.table)
            prefix = f"SELECT NULL, {blob}, {selection} FROM ("  # nosec B608
            suffix = f") AS new CROSS JOIN source.{table} AS old ON {key} = new.column1"
            for batch in batches:
                sink.insert_rows(batch, prefix, suffix)

        fields = dict(zip(output_names, self.columns.values(), strict=True)) | dict(columns)
        return write_features(
            path, spool_path, Table(fields, (), self.crs, self.geometry), write_rows
        )


def copy_rows(
    path: Path, column_types: Iterable[str], rows: Iterable[Sequence[Any]], layer_name: str
) -> dict[str, Any]:
    """Write `rows` to a new SQLite file, and return the fields of a `Layer` that locate them.

    Each row has `None` for its key, a GeoPackage geometry or `None`, and then its values.
    """
    row_iterator, row_count = iter(rows), 0
    try:
        sink, names = SqliteSink.create_database(str(path), column_types)
        with closing(sink.database), sink.database:
            while batch := list(islice(row_iterator, _COPY_BATCH_SIZE)):
                sink.insert_rows(list(zip(*batch, strict=True)))
                row_count += len(batch)
    except sqlite3.Error as error:
        raise build_write_error(f"a copy of {layer_name}", str(error)) from None
    return {"count": row_count, "path": str(path), "table": sink.table, "stored": names}


def find_geopackage_table(
    path: str, layer_name: str, key_column: str, columns: Iterable[str]
) -> dict[str, Any] | None:
    """Return the fields of a `Layer`, except `count`, that locate a GeoPackage's feature table.

    An empty `layer_name` selects the only such table. Return `None` if there is no such table, or
    it lacks one of the columns.
    """
    query = (
        "SELECT table_name, column_name FROM gpkg_geometry_columns JOIN sqlite_master"
        " ON name = table_name AND type = 'table' WHERE ? IN (table_name, '')"
        " AND (? != '' OR (SELECT count(*) FROM gpkg_geometry_columns) = 1)"
    )
    try:
        with closing(sqlite3.connect(build_read_only_uri(path), uri=True)) as database:
            ((table, geometry_column),) = database.execute(query, [layer_name] * 2)
            cursor = database.execute("SELECT name FROM pragma_table_info(?)", [table])
            actual_names = {name for (name,) in cursor}
    except (sqlite3.Error, ValueError):
        return None
    names = [key_column, geometry_column, *columns]
    # The file may have been written again since the caller opened it.
    if not actual_names.issuperset(names):
        return None
    return {"path": str(Path(path).absolute()), "table": table, "stored": names}


def _fetch_batch(cursor: sqlite3.Cursor) -> list[Any]:
    rows, byte_count = [], 0
    for row in islice(cursor, _BATCH_SIZE):
        rows.append(row)
        byte_count += len(row[1] or b"")
        if byte_count > _BATCH_BYTES:
            break
    return rows
