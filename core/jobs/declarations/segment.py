"""Segment imagery."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.objects import SegmentOptions
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_raster_output,
)


class Segment(AlgorithmDeclaration):
    algorithm_id = "segment"
    title = "Segment imagery"
    group_key = "Knowledge"
    help_text = (
        "Divides imagery into connected regions of similar pixels, by merging the most similar "
        "neighbours first. Describe objects turns the segments into polygons, and lets them vote "
        "a pixel map into an object map."
    )
    keywords = (
        "segmentation",
        "obia",
        "geobia",
        "region",
        "growing",
        "merging",
        "superpixel",
        "object",
    )
    job_kind = "segment"
    option_classes = (SegmentOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_imagery_parameter()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output(
            "OUTPUT", "Segments", "Each pixel's segment, numbered from 1; 0 is nodata."
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("SEGMENTS", "Number of segments")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {"INPUT": reader.build_raster_input("INPUT")}
