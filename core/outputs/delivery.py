"""A run's outputs: checked before any work, and committed all together or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..raster.drivers import get_raster_driver
from ..runtime.transaction import FileTransaction
from ..tables import Table
from ..vector.data_source import Source
from ..vector.databases import (
    DATABASE_SUFFIXES,
    DatabaseUpdate,
    drop_plain_table,
    is_replaceable_table,
    list_tables,
    merge_journal,
)
from ..vector.feature_table import FeatureTable
from ..vector.table_writer import LAYER_SUFFIXES, TABLE_SUFFIXES, write_table
from . import overwrite
from .database_tables import PROVIDER_PREFIX, DatabaseTable
from .input_guard import InputGuard, is_same_file
from .staging import Staging

OutputKind = Literal["raster", "file", "table", "layer"]


class Destination(NamedTuple):
    """Where an output goes.

    Attributes:
        name: The output's parameter name.
        kind: A ``layer`` has geometry, and so more formats than a ``table``.
        target: A path. For a table or layer, it may be ``ogr:dbname='a.gpkg' table="b"``.
    """

    name: str
    kind: OutputKind
    target: str | os.PathLike[str]


class _OutputFile(NamedTuple):
    """An output's path as the user gave it, the file that it resolves to, and its staged path."""

    requested_path: str
    target: Path
    staged: Path
    kind: OutputKind


class _DatabaseFile(NamedTuple):
    """A SQLite file, its staged copy, and the tables to write into it, by output name."""

    target: Path
    staged: Path
    tables: dict[str, DatabaseTable]


@contextmanager
def stage_outputs(
    destinations: Iterable[Destination], sources: Iterable[Source | str | os.PathLike[str]] = ()
) -> Iterator[StagedOutputs]:
    """Check `destinations`, and yield their staged outputs. Only `deliver` changes a destination.

    Args:
        sources: The files and tables that the run reads, which no output may replace.

    Raises:
        ThematicaError: A destination is invalid, or a file could not be read or written.
    """
    input_sources = [
        source if isinstance(source, Source) else Source(os.fspath(source)) for source in sources
    ]
    try:
        with Staging() as staging:
            outputs = StagedOutputs(staging, input_sources)
            for destination in destinations:
                outputs.add_destination(destination)
            staging.create_directories()
            yield outputs
    except OSError as error:
        raise ThematicaError(f"A file could not be read or written: {error}.") from error


class StagedOutputs:
    """The files and SQLite tables that a run writes. QGIS's subclass adds other destinations.

    Attributes:
        paths: The job's outputs: each staged path by output name. A table that is not a file of
            its own has an empty string.
    """

    def __init__(self, staging: Staging, sources: Sequence[Source]) -> None:
        self.staging = staging
        self.paths: dict[str, str] = {}
        self._guard = InputGuard(sources)
        self._files: dict[str, _OutputFile] = {}
        self._databases: list[_DatabaseFile] = []
        self._updates: dict[Path, DatabaseUpdate] = {}
        # The name of the output that writes each file or table.
        self._reserved_outputs: dict[Source, str] = {}

    def add_destination(self, destination: Destination) -> None:
        """Check that `destination` can be written without losing other data, and stage it."""
        name, kind, target = destination.name, destination.kind, os.fspath(destination.target)
        if target == "TEMPORARY_OUTPUT" or (
            kind in ("table", "layer")
            and PROVIDER_PREFIX.match(target)
            and not target.startswith("ogr:")
        ):
            # The rest of a URI may hold a password.
            raise ThematicaError(
                f"{name}: a '{target.partition(':')[0]}' destination needs QGIS; give a path."
            )
        if kind == "raster":
            get_raster_driver(target, is_multiband=name == "OUTPUT_PROBABILITIES")
        elif kind != "file":
            if target.startswith("ogr:"):
                uri = target.removeprefix("ogr:").removeprefix("//")
                table = DatabaseTable.from_ogr_uri(uri)
                if table.database and table.name:
                    self._add_database_table(name, table)
                    return
                # QGIS also takes `ogr:` before a path, and then replaces the whole file.
                target = table.database or uri
            check_table_suffix(name, kind, target)
        self._add_file(name, kind, target)

    def deliver(
        self,
        tables: Mapping[str, Table | FeatureTable] | None = None,
        feedback: Feedback | None = None,
    ) -> dict[str, str]:
        """Write `tables`, commit every output or none, and return each output's location by name.

        A table whose name has no destination is ignored.
        """
        feedback = feedback or Feedback()
        feature_tables = {
            name: FeatureTable.from_table(table) if isinstance(table, Table) else table
            for name, table in (tables or {}).items()
            if name in self.paths
        }
        with ExitStack() as cleanup:
            results = self._write_tables(feature_tables, feedback, cleanup)
            self._check_canceled()
            existing_outputs = [
                output
                for output in self._reserved_outputs
                if output.server_provider or Path(output.path).exists()
            ]
            # The steps that are cheapest to undo come first.
            with self._release_layers(existing_outputs), FileTransaction() as transaction:
                warnings = self._commit_files(transaction)
                self._commit_tables(transaction)
        for warning in filter(None, warnings):
            feedback.log_warning(warning)
        return results

    def _check_canceled(self) -> None:
        """Raise to abandon the delivery."""

    def _release_layers(self, outputs: Sequence[Source]) -> AbstractContextManager[None]:
        """Return a context in which this process has none of `outputs` open."""
        return nullcontext()

    def _write_tables(
        self, tables: Mapping[str, FeatureTable], feedback: Feedback, cleanup: ExitStack
    ) -> dict[str, str]:
        """Write `tables` to their staged files, and return each output's location by name."""
        results = {}
        for name, file in self._files.items():
            results[name] = file.requested_path
            if name in tables:
                write_table(
                    tables[name], file.staged, feedback, check_canceled=self._check_canceled
                )
        for target, staged, database_tables in self._databases:
            if target.exists():
                update = DatabaseUpdate(target, staged, self._check_canceled)
                self._updates[target] = cleanup.enter_context(closing(update))
            for name, database_table in database_tables.items():
                if target in self._updates:
                    drop_plain_table(staged, database_table.name)
                database_table.write_table(tables[name], staged, feedback, self._check_canceled)
                results[name] = database_table.get_layer_source()
        return results

    def _commit_files(self, transaction: FileTransaction) -> list[str]:
        """Install the staged files and new databases, and return any warnings."""
        warnings = []
        for name, (requested_path, target, staged, kind) in self._files.items():
            overwrite.replace_output_file(name, target, staged, transaction, self._guard)
            if Path(requested_path).is_symlink():
                overwrite.remove_link_sidecars(Path(requested_path), transaction)
            if kind == "raster":
                warnings += [
                    overwrite.rename_stale_style(path, transaction)
                    for path in (target, Path(requested_path))
                ]
        for target, staged, _ in self._databases:
            if target not in self._updates:
                if target.exists():
                    raise ThematicaError(
                        f"'{target}' was created by another program during the run."
                    )
                merge_journal(staged)
                transaction.install_file(staged, target)
        return warnings

    def _commit_tables(self, transaction: FileTransaction) -> None:
        """Write the staged copies back into the databases that already existed."""
        for number, update in enumerate(self._updates.values(), start=1):
            update.commit(transaction, is_last_step=number == len(self._updates))

    def _add_file(self, name: str, kind: OutputKind, requested_path: str) -> None:
        target = Path(requested_path).resolve()
        for path in (target, *overwrite.list_written_sidecars(target)):
            self._guard.check_file(name, path)
            self._reserve_output(name, Source(str(path)))
        staged = self.staging.stage_output(target)
        if target.suffix.lower() == ".shp":
            # GDAL writes this extension in lower case, whatever it is given.
            staged = staged.with_suffix(".shp")
        self._files[name] = _OutputFile(requested_path, target, staged, kind)
        self.paths[name] = str(staged)
        overwrite.check_existing_layers(name, target)
        if kind == "raster":
            overwrite.check_style(name, target)

    def _add_database_table(self, name: str, table: DatabaseTable) -> None:
        target, table_key = Path(table.database).resolve(), table.name.lower()
        if target.suffix.lower() not in DATABASE_SUFFIXES:
            raise ThematicaError(
                f"{name}: a table can be added to a .gpkg or .sqlite file, not to '{target.name}'."
            )
        self._reserve_output(name, Source(str(target), table_key))
        matches = (file for file in self._databases if _is_same_path(str(file.target), str(target)))
        if not (database := next(matches, None)):
            database = _DatabaseFile(target, self.staging.stage_output(target), {})
            self._databases.append(database)
        database.tables[name] = table
        self.paths[name] = ""
        definitions = list_tables(target) if target.exists() else {}
        self._guard.check_table(name, target, table.name, definitions)
        sql = next((sql for key, sql in definitions.items() if key.lower() == table_key), "")
        if not is_replaceable_table(table.name, sql):
            raise ThematicaError(
                f"{name}: '{table.name}' in '{target.name}' is not a vector layer; choose another "
                "table name."
            )

    def _reserve_output(self, name: str, output: Source) -> None:
        """Refuse to write over another output. An output without a layer is a whole file."""
        for reserved, other_name in self._reserved_outputs.items():
            is_same_layer = output.layer == reserved.layer or not (output.layer and reserved.layer)
            if other_name != name and is_same_layer and _is_same_path(output.path, reserved.path):
                raise ThematicaError(
                    f"{other_name} and {name} are both '{output.path}'; each needs its own."
                )
        self._reserved_outputs[output] = name


def check_table_suffix(name: str, kind: OutputKind, path: str) -> None:
    """Refuse a `path` whose format cannot hold the table or layer of output `name`."""
    suffixes = LAYER_SUFFIXES if kind == "layer" else TABLE_SUFFIXES
    if Path(path).suffix.lower() not in suffixes:
        raise ThematicaError(f"{name}: '{Path(path).name}' must end in {format_list(suffixes)}.")


def _is_same_path(first: str, second: str) -> bool:
    return os.path.normcase(first) == os.path.normcase(second) or is_same_file(first, second)
