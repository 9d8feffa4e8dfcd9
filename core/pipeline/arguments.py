"""The inputs and output paths that the classification operations share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from ..raster.source import RasterSource
from ..samples.sample_tables import SampleTable
from ..vector.labels import LabeledGeometries


@dataclass(frozen=True, kw_only=True)
class TrainingInputs:
    """The data to train on: either `geometries` with `sources`, or `sample_tables`.

    Attributes:
        sources: The imagery. With `sample_tables` it is optional, and is only mapped.
        geometries: Labeled training features, in the imagery's CRS.
        sample_tables: Training pixels that were extracted earlier.
        validation: Labeled features on which accuracy is measured, in the imagery's CRS.
        mask_shapes: Hexadecimal WKB polygons outside which nothing is mapped. None maps all.
    """

    sources: Sequence[RasterSource] = ()
    geometries: LabeledGeometries | None = None
    sample_tables: Sequence[SampleTable] = ()
    validation: LabeledGeometries | None = None
    mask_shapes: Sequence[str] | None = None


class InputTable(NamedTuple):
    """An attribute table: its column names, and rows with None for NULL."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


class MapOutput(Enum):
    """A raster that prediction can write."""

    CLASSES = auto()
    CONFIDENCE = auto()
    PROBABILITIES = auto()
    RELIABILITY = auto()


@dataclass(frozen=True, kw_only=True)
class MapPaths:
    """The path of each raster to write, or None to skip it. `counts` are of clear dates."""

    classes: str | None = None
    confidence: str | None = None
    probabilities: str | None = None
    reliability: str | None = None
    counts: str | None = None

    @property
    def has_outputs(self) -> bool:
        return bool(self.to_dict() or self.counts)

    @property
    def needs_probabilities(self) -> bool:
        return any(output is not MapOutput.CLASSES for output in self.to_dict())

    def to_dict(self) -> dict[MapOutput, str]:
        """Return the paths of the predictions that are set."""
        paths = {
            MapOutput.CLASSES: self.classes,
            MapOutput.CONFIDENCE: self.confidence,
            MapOutput.PROBABILITIES: self.probabilities,
            MapOutput.RELIABILITY: self.reliability,
        }
        return {output: path for output, path in paths.items() if path is not None}


NO_MAP_PATHS = MapPaths()


@dataclass(frozen=True, kw_only=True)
class TrainingPaths:
    """The path of each file that training can write, or None to skip it."""

    maps: MapPaths = NO_MAP_PATHS
    model: str | None = None
    report: str | None = None
    rules: str | None = None


NO_TRAINING_PATHS = TrainingPaths()
