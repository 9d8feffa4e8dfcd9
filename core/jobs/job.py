"""The job dictionary, decoded into the engine's types, and a job's result.

The keys spelled out here are a public format. They do not follow the names of the fields.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ThematicaError, format_list
from ..legend import MapClass
from ..options.series import GapOptions
from ..parameters import parse_parameters
from ..raster.palette import PaletteMode
from ..raster.source import RasterSource
from ..samples.multipart import split_single_features
from ..samples.sample_tables import SampleTable
from ..series.arguments import SeriesSources
from ..tables import Table
from ..vector.labels import LabelAttributes, LabeledGeometries


@dataclass(frozen=True)
class Job:
    """A request to run one operation.

    Attributes:
        kind: The name of the module in `handlers` that runs the job.
        inputs: JSON values, by Processing parameter name.
        settings: Parameter values, by Processing parameter name.
        outputs: The path of each requested file, or "" for a table, by Processing parameter name.
    """

    kind: str
    inputs: dict[str, Any]
    settings: dict[str, Any]
    outputs: dict[str, str]

    def get_raster_sources(self, name: str) -> list[RasterSource]:
        """Decode the rasters of input `name`. In imagery, a paletted picture is read as colors."""
        entries = self.inputs.get(name, [])
        palette: PaletteMode = "indices"
        if name in ("INPUT", "IMAGERY") and self.kind != "rules":
            # `prepareimagery` may be aligning a class map.
            palette = "auto" if self.kind == "prepare" else select_palette_mode(len(entries))
        return [decode_raster_source(entry, palette) for entry in entries]

    def get_series_sources(self) -> SeriesSources:
        """Decode INPUT, with QUALITY and the settings that describe a time series."""
        options = parse_parameters(GapOptions, self.settings)
        return SeriesSources(
            self.get_raster_sources("INPUT"), self.get_raster_sources("QUALITY"), options
        )

    def get_map_source(self, name: str) -> tuple[RasterSource, list[MapClass]]:
        """Decode a thematic map and its layer's legend, as `ThematicMap` takes them."""
        entry = self.inputs[name]
        return decode_raster_source(entry["raster"]), decode_legend(entry.get("legend", []))

    def get_sample_tables(self, name: str) -> list[SampleTable]:
        """Decode the sample layers of input `name`; the list is empty if it is unset."""
        return [_decode_sample_table(entry) for entry in self.inputs.get(name, [])]

    def get_geometries(self, name: str) -> LabeledGeometries | None:
        """Decode the labeled features of input `name`, or return None if it is unset."""
        if name not in self.inputs:
            return None
        return split_single_features(_decode_geometries(self.inputs[name]))


@dataclass
class Result:
    """A job's output values and tables, by Processing output name."""

    values: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)


def select_palette_mode(raster_count: int) -> PaletteMode:
    """Return how imagery reads palettes. One of several rasters may be a class map."""
    return "auto" if raster_count > 1 else "colors"


def decode_raster_source(
    entry: Mapping[str, Any], default_palette: PaletteMode = "indices"
) -> RasterSource:
    """Decode one raster entry. `default_palette` applies if it has no "palette" key."""
    _validate_keys(entry, "raster", "uri name stem crs options nodata keep_nodata palette product")
    return RasterSource(
        uri=entry["uri"],
        name=entry.get("name", ""),
        stem=entry.get("stem", ""),
        crs=entry.get("crs"),
        options=entry.get("options", []),
        nodata=entry.get("nodata", []),
        keep_nodata=entry.get("keep_nodata", []),
        palette=entry.get("palette", default_palette),
        is_product=entry.get("product", False),
    )


def decode_legend(entries: list[list[Any]]) -> list[MapClass]:
    """Decode a legend whose entries are [code, name, color]."""
    return [MapClass(*entry) for entry in entries]


def _decode_geometries(entry: Mapping[str, Any]) -> LabeledGeometries:
    _validate_keys(entry, "vector layer", "labels shapes ids design")
    return LabeledGeometries(
        labels=_decode_labels(entry["labels"]),
        shapes=entry["shapes"],
        ids=entry.get("ids", []),
        design=entry.get("design", {}),
    )


def _decode_sample_table(entry: Mapping[str, Any]) -> SampleTable:
    _validate_keys(entry, "sample layer", "labels features scenes columns numbers crs recipes")
    return SampleTable(
        labels=_decode_labels(entry["labels"]),
        features=entry["features"],
        scenes=entry["scenes"],
        columns=entry["columns"],
        numbers=entry["numbers"],
        crs=entry.get("crs", ""),
        recipes=entry.get("recipes", []),
    )


def _decode_labels(entry: Mapping[str, Any]) -> LabelAttributes:
    _validate_keys(
        entry,
        "labels",
        "layer class_field classes names subclasses groups colours parts value_names "
        "category_labels",
    )
    return LabelAttributes(
        layer=entry["layer"],
        class_field=entry["class_field"],
        classes=entry["classes"],
        names=entry.get("names", []),
        subclasses=entry.get("subclasses", []),
        groups=entry.get("groups", []),
        colours=entry.get("colours", []),
        parts=entry.get("parts", []),
        value_names=entry.get("value_names", []),
        category_labels=entry.get("category_labels", []),
    )


def _validate_keys(entry: Mapping[str, Any], entry_type: str, valid_keys: str) -> None:
    """Reject a key of `entry` that is not among the space-separated `valid_keys`."""
    if unknown_keys := sorted(set(entry) - set(valid_keys.split())):
        raise ThematicaError(
            f"A {entry_type} entry of the job has unknown keys: {format_list(unknown_keys)}; "
            f"the valid keys are {format_list(valid_keys.split())}."
        )
