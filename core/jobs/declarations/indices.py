"""Spectral indices."""

from __future__ import annotations

from collections.abc import Iterator

from ...features.indices import INDICES
from ...options.features import IndexOptions
from ...options.series import SeriesOptions
from ..inputs.rasters import build_series_inputs
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter
from .outputs import (
    create_raster_output,
)


class Indices(AlgorithmDeclaration):
    algorithm_id = job_kind = "indices"
    title = "Spectral indices"
    group_key = "Features"
    help_text = (
        "Computes indices of vegetation, water, soil, snow and burning, such as NDVI. Bands are "
        "found by name where that leaves no doubt. Indices whose constants assume reflectance "
        "refuse other units. A time series gives the indices of each date."
    )
    keywords = ("vegetation", "index", *INDICES)
    option_classes = (IndexOptions, SeriesOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from parameters.create_series_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output("OUTPUT", "Indices", "A named band for each index and date.")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return build_series_inputs(reader)
