"""Describe objects."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.common import RunOptions
from ..inputs.polygons import SPOOL_INPUT
from ..inputs.rasters import build_thematic_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_polygon_output,
    create_raster_output,
)


class DescribeObjects(AlgorithmDeclaration):
    algorithm_id = "describeobjects"
    title = "Describe objects"
    group_key = "Knowledge"
    help_text = (
        "Turns segments, or the patches of a thematic map, into polygons with their class, true "
        "size, shape, band statistics and neighbours. Segments can also vote a pixel map into an "
        "object map."
    )
    keywords = ("polygonize", "vectorise", "obia", "zonal", "shape", "patch", "vote", "adjacency")
    job_kind = "describe"
    option_classes = (RunOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield Parameter(
            "INPUT",
            "raster",
            "Segments or thematic map",
            "One band of whole numbers, from any program. Equal pixels that share a side are one "
            "object.",
        )
        yield parameters.create_raster_list_parameter(
            "IMAGERY",
            "Imagery",
            "Each object gets every band's mean and standard deviation.",
            optional=True,
        )
        yield Parameter(
            "MAP",
            "raster",
            "Pixel map to vote on",
            "Each object takes the class that most of its pixels have in this thematic map.",
            is_optional=True,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_polygon_output("Objects", "A polygon for each object.", optional=True)
        yield create_raster_output(
            "OUTPUT_MAP",
            "Object map",
            "The pixel map, with each object filled by the class that won its vote.",
            OutputPolicy.ON_REQUEST,
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("OBJECTS", "Number of objects")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        maps = {name: build_thematic_input(reader, name) for name in ("INPUT", "MAP")}
        return maps | {"IMAGERY": reader.build_raster_input("IMAGERY"), **SPOOL_INPUT}
