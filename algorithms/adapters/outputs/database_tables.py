"""Destinations that need one of QGIS's database providers: SpatiaLite, or a server."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qgis.core import (
    QgsAbstractDatabaseProviderConnection,
    QgsDataSourceUri,
    QgsFeatureSink,
    QgsNotSupportedException,
    QgsProviderConnectionException,
    QgsProviderRegistry,
)

from ....core.errors import ThematicaError
from ....core.feedback import Feedback
from ....core.outputs.database_tables import DatabaseTable
from ....core.runtime.transaction import FileTransaction
from ....core.vector.data_source import Source
from ....core.vector.feature_table import FeatureTable
from .sinks import write_to_sink


@dataclass(frozen=True)
class TableUri:
    """A destination such as ``postgres://dbname='a' table="b"``, split at its first colon."""

    provider: str
    uri: str

    @classmethod
    def from_destination(cls, destination: str) -> TableUri:
        provider, _, uri = destination.partition(":")
        return cls({"postgis": "postgres"}.get(provider, provider), uri.removeprefix("//"))

    @property
    def database(self) -> str:
        return str(QgsDataSourceUri(self.uri).database())

    @property
    def table(self) -> str:
        return str(QgsDataSourceUri(self.uri).table())

    def get_layer_source(self) -> str:
        """Return the string by which Processing loads the table."""
        return f"{self.provider}://{self.uri}"

    def format_destination(self, *, database: str = "", table: str = "") -> str:
        """Return the destination, with another `database` or `table` if given."""
        uri = QgsDataSourceUri(self.uri)
        uri.setDatabase(database or self.database)
        uri.setTable(table or self.table)
        return f"{self.provider}:{uri.uri(False)}"


@dataclass(frozen=True)
class SpatialiteTable(DatabaseTable):
    """A table that QGIS's SpatiaLite provider writes. `create_sink` first takes a destination."""

    uri: TableUri
    create_sink: Callable[..., tuple[QgsFeatureSink, str]]

    def get_layer_source(self) -> str:
        return self.uri.get_layer_source()

    def write_table(
        self,
        table: FeatureTable,
        staged: Path,
        feedback: Feedback,
        check_canceled: Callable[[], None],
    ) -> None:
        destination = self.uri.format_destination(database=str(staged))
        write_to_sink(table, partial(self.create_sink, destination), feedback, check_canceled)


class ServerTable:
    """A table on a server, which is written under a temporary name and then renamed."""

    def __init__(self, name: str, uri: TableUri) -> None:
        self.uri, self._name = uri, name
        self._schema = QgsDataSourceUri(uri.uri).schema()
        token = secrets.token_hex(6)
        self.staged_table, self._backup_table = f"thematica_{token}", f"thematica_backup_{token}"
        metadata = QgsProviderRegistry.instance().providerMetadata(uri.provider)
        with self._describe_failure():
            connection = metadata and metadata.createConnection(uri.uri, {})
        rename_capability = QgsAbstractDatabaseProviderConnection.Capability.RenameVectorTable
        if not (
            uri.table
            and isinstance(connection, QgsAbstractDatabaseProviderConnection)
            and connection.capabilities() & rename_capability
        ):
            raise ThematicaError(
                f"{name}: a '{uri.provider}' destination cannot be replaced safely; write a .gpkg "
                "file and import that."
            )
        self._connection = connection
        self._schema = self._schema or "public" * (uri.provider == "postgres")
        self.source = Source(uri.database, f"{self._schema}.{uri.table}", None, uri.provider)
        self._has_table()

    def commit_staged_table(self, transaction: FileTransaction) -> None:
        """Give the staged table the output's name, and the previous table a backup name."""
        renames = [(self.uri.table, self._backup_table)] * self._has_table()
        for old_name, new_name in [*renames, (self.staged_table, self.uri.table)]:
            self._rename_table(old_name, new_name)
            transaction.add_undo_step(
                self.uri.table, partial(self._rename_table, new_name, old_name)
            )

    def drop_staged_table(self) -> None:
        """Drop the staged table if it still exists."""
        with suppress(QgsProviderConnectionException):
            self._drop_table(self.staged_table)

    def drop_backup(self, warn: Callable[[str], None]) -> None:
        """Drop the previous table after a commit, calling `warn` if that fails."""
        try:
            self._drop_table(self._backup_table)
        except QgsProviderConnectionException as error:
            warn(f"The earlier '{self.uri.table}' remains as '{self._backup_table}': {error}")

    def _drop_table(self, table: str) -> None:
        if self._connection.tableExists(self._schema, table):
            self._connection.dropVectorTable(self._schema, table)

    def _has_table(self) -> bool:
        with self._describe_failure():
            return bool(self._connection.tableExists(self._schema, self.uri.table))

    def _rename_table(self, old_name: str, new_name: str) -> None:
        with self._describe_failure():
            self._connection.renameVectorTable(self._schema, old_name, new_name)

    @contextmanager
    def _describe_failure(self) -> Iterator[None]:
        try:
            yield
        except (QgsProviderConnectionException, QgsNotSupportedException) as error:
            cause = " ".join(str(error).replace(self.uri.uri, "").split())
            raise ThematicaError(
                f"{self._name}: the table '{self.uri.table}' cannot be written: {cause}"
            ) from None
