"""The declaration of an algorithm, from which Processing and `run_algorithm` both derive theirs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ...outputs.staging import Staging
from ...parameters import ParameterSpec, get_parameter_specs
from ...tables import Table
from ...vector.data_source import Source
from ..inputs.reader import Input, InputReader

ParameterKind = Literal[
    "raster", "raster_list", "vector", "vector_list", "field", "file", "directory", "text",
    "extent", "raster_output", "layer_output", "file_output",
]  # fmt: skip
# "table" is any layer, with or without geometry.
GeometryKind = Literal["table", "any", "point", "polygon"]


@dataclass(frozen=True)
class Parameter:
    """An input or a destination. Settings are instead fields of the option classes.

    Attributes:
        geometry: The layers that a vector input takes, or that a layer output is.
        parent: For a field, the parameter whose layer has it.
        file_filter: For a file, its description and pattern, such as ``HTML files (*.html)``.
        is_created_by_default: Whether a QGIS dialog fills an optional output in.
    """

    name: str
    kind: ParameterKind
    label: str
    help_text: str
    is_optional: bool = False
    is_advanced: bool = False
    geometry: GeometryKind = "table"
    parent: str = ""
    file_filter: str = ""
    is_created_by_default: bool = True


@dataclass(frozen=True)
class ValueOutput:
    """A number or a string among an algorithm's results."""

    name: str
    label: str
    value_type: type = float


class AlgorithmDeclaration:
    """A subclass sets the attributes, lists its parameters, and says how to read its inputs.

    Attributes:
        algorithm_id: The public id, without ``thematica:``.
        group_key: A key of the toolbox's group titles.
        keywords: Search terms for the toolbox.
        job_kind: The name of its module in `core.jobs.handlers`.
        option_classes: The dataclasses whose fields are its settings.
    """

    algorithm_id: str
    title: str
    group_key: str
    help_text: str
    keywords: tuple[str, ...] = ()
    job_kind: str
    option_classes: tuple[type, ...]

    def create_input_parameters(self) -> Iterable[Parameter]:
        """Return the inputs, in the dialog's order."""
        raise NotImplementedError

    def create_output_parameters(self) -> Iterable[Parameter]:
        """Return the destinations, in the dialog's order."""
        raise NotImplementedError

    def create_value_outputs(self) -> Iterable[ValueOutput]:
        """Return the results that are not files."""
        return ()

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        """Open and validate the inputs, by job key. QGIS calls this on the layers' own thread."""
        raise NotImplementedError

    def get_parameter_specs(self) -> dict[str, ParameterSpec]:
        """Return the settings, by parameter name."""
        return {
            name: spec
            for option_class in self.option_classes
            for name, spec in get_parameter_specs(option_class).items()
        }

    def prepare_job(self, reader: InputReader) -> PreparedJob:
        """Validate the settings and the inputs, without reading any features or pixels."""
        settings = self.parse_settings(reader)
        inputs = self.collect_inputs(reader)
        return PreparedJob(
            self, settings, {name: value for name, value in inputs.items() if value is not None}
        )

    def parse_settings(self, reader: InputReader) -> dict[str, Any]:
        """Return every setting. An invalid value raises, where QGIS would use the default."""
        return {
            name: spec.parse_value(name, reader.get_value(name))
            for name, spec in self.get_parameter_specs().items()
        }


@dataclass(frozen=True)
class PreparedJob:
    """One run's validated settings and inputs."""

    declaration: AlgorithmDeclaration
    settings: dict[str, Any]
    inputs: dict[str, Input]

    @property
    def sources(self) -> list[Source]:
        """The files and tables that the inputs read."""
        return [source for job_input in self.inputs.values() for source in job_input.sources]

    def build_job(self, staging: Staging, output_paths: Mapping[str, str]) -> dict[str, Any]:
        """Read the inputs, and return the dictionary that `run_job` takes."""
        return {
            "kind": self.declaration.job_kind,
            "inputs": {name: job_input.load(staging) for name, job_input in self.inputs.items()},
            "settings": {"METHOD": self.declaration.algorithm_id} | self.settings,
            "outputs": dict(output_paths),
        }

    def convert_tables(self, tables: Mapping[str, Table]) -> dict[str, Any]:
        """Return the job's tables as they are to be written."""
        for job_input in self.inputs.values():
            if job_input.convert_table:
                return {name: job_input.convert_table(table) for name, table in tables.items()}
        return dict(tables)
