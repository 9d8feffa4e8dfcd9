"""Majority filter and minimum mapping unit."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.majority import MajorityOptions
from ..inputs.rasters import build_thematic_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_raster_output,
)


class Majority(AlgorithmDeclaration):
    algorithm_id = "majority"
    title = "Majority filter and minimum mapping unit"
    group_key = "Context"
    help_text = (
        "Removes speckle from any thematic map. Each pixel takes the commonest class around it, "
        "and then patches under a minimum size merge into their neighbours. Class codes, names, "
        "colours and nodata are kept."
    )
    keywords = (
        "mode",
        "modal",
        "sieve",
        "mmu",
        "smooth",
        "generalise",
        "generalize",
        "clump",
        "speckle",
    )
    job_kind = "majority"
    option_classes = (MajorityOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_thematic_parameter("INPUT")

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output("OUTPUT", "Filtered map", "The map, with its legend and nodata.")

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("CHANGED_SHARE", "Share of pixels that changed class")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {"INPUT": build_thematic_input(reader, "INPUT")}
