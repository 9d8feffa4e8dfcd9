"""A Processing run's outputs: the engine's files, and the destinations that only QGIS has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessing,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterDefinition,
)

from ....core.errors import ThematicaError
from ....core.feedback import Feedback
from ....core.outputs.database_tables import PROVIDER_PREFIX
from ....core.outputs.delivery import Destination, OutputKind, StagedOutputs, check_table_suffix
from ....core.outputs.staging import Staging
from ....core.runtime.transaction import FileTransaction
from ....core.tables import Table
from ....core.vector.data_source import Source
from ....core.vector.feature_table import FeatureTable
from ..context import ParameterValues, raise_if_canceled
from ..feedback import adapt_feedback
from .database_tables import ServerTable, SpatialiteTable, TableUri
from .open_layers import OpenLayers
from .sinks import create_database_sink, load_on_completion, write_to_sink


class Outputs(StagedOutputs):
    """The outputs that a run's parameters request. Constructing it checks every destination."""

    def __init__(
        self,
        parameter_values: ParameterValues,
        staging: Staging,
        sources: Sequence[Source],
        open_layers: OpenLayers,
        feedback: QgsProcessingFeedback,
    ) -> None:
        super().__init__(staging, sources)
        self._parameter_values = parameter_values
        self._open_layers = open_layers
        self._feedback = feedback
        self._server_tables: dict[str, ServerTable] = {}
        self._temporary_names: list[str] = []
        # Outputs given as a URI, which Processing does not load by itself.
        self._uri_names: list[str] = []
        for parameter in parameter_values.algorithm.destinationParameterDefinitions():
            if parameter_values.get_value(parameter.name()) is not None:
                self._add_parameter(parameter)
            elif not parameter.flags() & Qgis.ProcessingParameterFlag.Optional:
                raise ThematicaError(f"This run would produce nothing; set {parameter.name()}.")
        open_layers.check_edits(list(self._reserved_outputs))

    def deliver(
        self,
        tables: Mapping[str, Table | FeatureTable] | None = None,
        feedback: Feedback | None = None,
    ) -> dict[str, str]:
        """Deliver the outputs, and have QGIS load those that the parameters ask it to."""
        feedback = feedback or adapt_feedback(self._feedback)
        results = super().deliver(tables, feedback)
        for server_table in self._server_tables.values():
            server_table.drop_backup(feedback.log_warning)
        for name in self._uri_names:
            load_on_completion(self._parameter_values, name, results[name])
        feedback.set_progress(1)
        return results

    def _check_canceled(self) -> None:
        raise_if_canceled(self._feedback)

    def _release_layers(self, outputs: Sequence[Source]) -> AbstractContextManager[None]:
        return self._open_layers.release_layers(outputs)

    def _write_tables(
        self, tables: Mapping[str, FeatureTable], feedback: Feedback, cleanup: ExitStack
    ) -> dict[str, str]:
        results, values = super()._write_tables(tables, feedback, cleanup), self._parameter_values
        for name, server_table in self._server_tables.items():
            cleanup.callback(server_table.drop_staged_table)
            destination = server_table.uri.format_destination(table=server_table.staged_table)
            create_sink = partial(create_database_sink, values, name, destination)
            write_to_sink(tables[name], create_sink, feedback, self._check_canceled)
            results[name] = server_table.uri.get_layer_source()
        for name in tables.keys() & self._temporary_names:
            create_sink = partial(
                values.algorithm.parameterAsSink, values.parameters, name, values.context
            )
            results[name] = write_to_sink(tables[name], create_sink, feedback, self._check_canceled)
        return results

    def _commit_tables(self, transaction: FileTransaction) -> None:
        for server_table in self._server_tables.values():
            server_table.commit_staged_table(transaction)
        super()._commit_tables(transaction)

    def _add_parameter(self, parameter: QgsProcessingParameterDefinition) -> None:
        name, read_as = parameter.name(), self._parameter_values.read_as
        if parameter.type() == "fileDestination":
            self.add_destination(Destination(name, "file", read_as("FileOutput", name)))
        elif parameter.type() == "rasterDestination":
            self.add_destination(Destination(name, "raster", read_as("OutputLayer", name)))
        else:
            is_table = parameter.dataType() == Qgis.ProcessingSourceType.Vector
            self._add_sink(name, "table" if is_table else "layer")

    def _add_sink(self, name: str, kind: OutputKind) -> None:
        values = self._parameter_values
        text = values.get_text(name)
        definition: Any = values.parameters.get(name)
        if isinstance(definition, QgsProcessingOutputLayerDefinition) and definition.useRemapping():
            raise ThematicaError(f"{name} cannot be appended to a layer; choose a new table.")
        if text == QgsProcessing.TEMPORARY_OUTPUT or text.startswith("memory:"):
            self._temporary_names.append(name)
            self.paths[name] = ""
        elif PROVIDER_PREFIX.match(text):
            self._uri_names.append(name)
            self._add_uri(name, kind, TableUri.from_destination(text))
        else:
            # Before QGIS appends its default extension to a path that has none.
            check_table_suffix(name, kind, text)
            self.add_destination(Destination(name, kind, values.read_as("OutputLayer", name)))

    def _add_uri(self, name: str, kind: OutputKind, uri: TableUri) -> None:
        if uri.provider not in ("ogr", "spatialite"):
            server_table = self._server_tables[name] = ServerTable(name, uri)
            self._guard.check_server_table(name, server_table.source)
            self._reserve_output(name, server_table.source)
            self.paths[name] = ""
        elif uri.provider == "spatialite" and uri.database and uri.table:
            create_sink = partial(create_database_sink, self._parameter_values, name)
            self._add_database_table(
                name, SpatialiteTable(uri.database, uri.table, uri, create_sink)
            )
        else:
            self.add_destination(Destination(name, kind, f"ogr:{uri.uri}"))
