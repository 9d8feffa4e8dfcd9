"""The interface through which the input rules get parameter values and open layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ...feedback import Feedback
from ...outputs.staging import Staging
from ...tables import Table
from ...vector.data_source import Source
from ...vector.feature_source import FeatureSource, SpatialFrame
from ...vector.sources import LayerRequest

# Each entry is a class's code, name and color.
Legend = list[tuple[int, str, str]]


@dataclass(frozen=True)
class Input:
    """A validated input whose data has not been read yet.

    Attributes:
        load: Returns the input's entry in the job. It uses no QGIS layer, so it suits any thread.
        sources: The files and tables that it reads, which no output may overwrite.
        convert_table: Turns each of the job's tables into the one to write, if their rows refer to
            this input's features.
    """

    load: Callable[[Staging], Any]
    sources: Sequence[Source] = ()
    convert_table: Callable[[Table], Any] | None = None

    @classmethod
    def from_value(cls, value: Any, sources: Sequence[Source] = ()) -> Input:
        """Return an input whose entry is already known."""
        return cls(lambda staging: value, sources)

    @classmethod
    def from_inputs(cls, inputs: Sequence[Input]) -> Input | None:
        """Return an input whose entry is the list of their entries; ``None`` if there are none."""
        if not inputs:
            return None
        return cls(
            lambda staging: [member.load(staging) for member in inputs],
            [source for member in inputs for source in member.sources],
        )


class Extent(NamedTuple):
    """`bounds` are (min x, max x, min y, max y) in `crs`, which is WKT, a code or "" if unknown."""

    crs: str
    bounds: Sequence[float]


class OpenVector(NamedTuple):
    """A parameter's features, and the files or tables that hold them."""

    source: FeatureSource
    files: list[Source]


class InputReader(Protocol):
    """One run's parameter values. `FileInputReader` opens paths, and QGIS's reader layers too."""

    feedback: Feedback

    def get_value(self, name: str) -> Any:
        """Return the parameter's value; ``None`` if it is blank."""

    def get_file_path(self, name: str) -> str:
        """Return the value of a file parameter as a path."""

    def open_vector(self, request: LayerRequest, value: Any = None) -> OpenVector:
        """Open the value of `request.parameter`, or `value` if that is one entry of its list."""

    def build_raster_input(self, name: str) -> Input | None:
        """Return the parameter's rasters as a list of `RasterSource` fields; ``None`` if blank."""

    def build_extent_input(self, name: str) -> Input | None:
        """Return the parameter's `Extent`; ``None`` if blank."""

    def read_legends(self, name: str, *, single_band_only: bool = False) -> list[Legend]:
        """Return the legend of each of the parameter's rasters, from its QGIS style."""

    def get_imagery_frame(self) -> SpatialFrame:
        """Return the CRS and extent of the first raster of INPUT, whose grid a job works on."""


def get_text(reader: InputReader, name: str) -> str:
    """Return the parameter's value as text; empty if it is blank."""
    return str(reader.get_value(name) or "")


def get_entries(reader: InputReader, name: str) -> list[Any]:
    """Return the value of a parameter that takes one layer or several, as a list."""
    value = reader.get_value(name)
    return value if isinstance(value, list) else [value] * (value is not None)
