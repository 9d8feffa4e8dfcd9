"""Inspecting and updating an existing SQLite database, such as a GeoPackage.

Only SQLite opens these files here. Closing any other descriptor of a file would release the POSIX
locks that this process holds on it for QGIS's layers.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from ..errors import ThematicaError
from ..runtime.transaction import FileTransaction
from .geopackage import quote_identifier

DATABASE_SUFFIXES = (".gpkg", ".sqlite", ".sqlite3", ".db", ".db3", ".spatialite", ".mbtiles")
STYLE_TABLE = "layer_styles"

_LOCK_TIMEOUT_SECONDS = 2
_PAGES_PER_STEP = 4096
_SQLITE_BUSY, _SQLITE_LOCKED = 5, 6
_SYSTEM_TABLE = re.compile(r"sqlite_|gpkg_|rtree_.+_.", re.IGNORECASE)


def list_tables(path: Path) -> dict[str, str]:
    """Return the SQL of each table and view, by name, apart from the format's own.

    Raises:
        ThematicaError: The database is locked, read-only or damaged.
    """
    with _describe_failure(path, "checked"), closing(_connect(path)) as database:
        database.execute("BEGIN IMMEDIATE")
        rows = database.execute(
            "SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')"
        )
        return {name: sql for name, sql in rows if not _SYSTEM_TABLE.match(name)}


def is_replaceable_table(name: str, sql: str) -> bool:
    """Return whether a table with this name and definition can be a vector layer."""
    return not (
        _SYSTEM_TABLE.match(name)
        or name.lower() in (STYLE_TABLE, "qgis_projects", "geometry_columns", "spatial_ref_sys")
        or re.search(r"\btile_data\b", sql)
    )


def copy_styles(source: Path, destination: Path) -> None:
    """Copy QGIS's table of styles from one GeoPackage to another that has none."""
    with _describe_failure(source, "written"), closing(_connect(destination)) as database:
        database.execute("ATTACH ? AS previous", [str(source)])
        query = "SELECT sql FROM previous.sqlite_master WHERE name = 'layer_styles'"
        (definition,) = database.execute(query).fetchone()
        database.executescript(
            f"BEGIN; {definition};"  # nosec B608
            "INSERT INTO main.layer_styles SELECT * FROM previous.layer_styles;"
            "INSERT INTO main.gpkg_contents (table_name, data_type, identifier, srs_id)"
            " VALUES ('layer_styles', 'attributes', 'layer_styles', 0); COMMIT"
        )


def drop_plain_table(path: Path, table: str) -> None:
    """Drop `table` from a SpatiaLite file if it has no geometry, as GDAL then fails to find it."""
    with _describe_failure(path, "written"), closing(_connect(path)) as database:
        if database.execute("SELECT * FROM pragma_table_info('geometry_columns')").fetchall():
            query = "SELECT 1 FROM geometry_columns WHERE lower(f_table_name) = lower(?)"
            if not database.execute(query, [table]).fetchall():
                database.execute(f"DROP TABLE IF EXISTS {quote_identifier(table)}")


def merge_journal(path: Path) -> None:
    """Make a staged database one self-contained file, without a write-ahead log."""
    with _describe_failure(path, "written"), closing(_connect(path)) as database:
        database.execute("PRAGMA journal_mode = DELETE")


class DatabaseUpdate:
    """Changes made to a copy of a database, and then written back in one SQLite transaction.

    GDAL commits as it goes, so it cannot be given the database itself. Unlike a rename, the
    write-back respects other connections' locks and a write-ahead log.
    """

    def __init__(self, path: Path, staged: Path, check_canceled: Callable[[], None]) -> None:
        """Copy the database at `path` to `staged`. Call `close` when done."""
        self._path, self._staged = path, staged
        with _describe_failure(path, "written"):
            self._database = _connect(path)
            try:
                self._version = self._get_version()
                with closing(_connect(staged)) as copy:
                    _copy_pages(self._database, copy, check_canceled)
            except BaseException:
                self.close()
                raise

    def commit(self, transaction: FileTransaction, *, is_last_step: bool) -> None:
        """Write the copy back. Only a step that another follows needs a backup."""
        with _describe_failure(self._path, "written"):
            backup = None if is_last_step else transaction.allocate_backup(self._path)
            if backup:
                with closing(_connect(backup)) as copy:
                    _copy_pages(self._database, copy)
            if self._get_version() != self._version:
                raise ThematicaError(
                    f"'{self._path.name}' was changed by another program while its tables were "
                    "being written; run the algorithm again."
                )
        self._restore(self._staged)
        if backup:
            transaction.add_undo_step(self._path.name, partial(self._restore, backup))

    def close(self) -> None:
        """Close the connection to the database."""
        self._database.close()

    def _restore(self, source: Path) -> None:
        # Otherwise the copy's journal mode would become the database's.
        merge_journal(source)
        with _describe_failure(self._path, "written"), closing(_connect(source)) as copy:
            _copy_pages(copy, self._database)

    def _get_version(self) -> int:
        return int(self._database.execute("PRAGMA data_version").fetchone()[0])


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, _LOCK_TIMEOUT_SECONDS, isolation_level=None)


def _copy_pages(
    source: sqlite3.Connection,
    destination: sqlite3.Connection,
    check_canceled: Callable[[], None] | None = None,
) -> None:
    def check_step(status: int, remaining_count: int, page_count: int) -> None:
        # Python would retry indefinitely.
        if status in (_SQLITE_BUSY, _SQLITE_LOCKED):
            raise sqlite3.OperationalError("database is locked")
        if check_canceled:
            check_canceled()

    source.backup(destination, pages=_PAGES_PER_STEP, progress=check_step)


@contextmanager
def _describe_failure(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        hint = "close the program that is using it" if "locked" in str(error) else "check the disk"
        raise ThematicaError(
            f"'{path.name}' could not be {action} ({error}); {hint}, or choose another file."
        ) from None
