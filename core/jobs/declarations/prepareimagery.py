"""Prepare imagery."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.common import PrepareOptions
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_raster_output,
)


class PrepareImagery(AlgorithmDeclaration):
    algorithm_id = "prepareimagery"
    title = "Prepare imagery"
    group_key = "Prepare"
    help_text = (
        "Stacks rasters into one, picks and names their bands, aligns them to one grid, and turns "
        "cloud and shadow into nodata from quality layers. Without that, clouds over training "
        "areas are learnt as land cover."
    )
    keywords = ("stack", "cloud", "mask", "resample", "align", "scl", "qa_pixel", "fmask", "bands")
    job_kind = "prepare"
    option_classes = (PrepareOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_imagery_parameter()
        yield parameters.create_raster_list_parameter(
            "QUALITY",
            "Quality layers",
            "Cloud masks, such as one for each date. A pixel that any of them flags is nodata in "
            "every band.",
            optional=True,
        )
        yield Parameter(
            "GRID",
            "raster",
            "Align to",
            "The output takes this raster's CRS, extent and pixels. Left blank, it takes the first "
            "input's, over the area that all inputs cover.",
            is_optional=True,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output(
            "OUTPUT",
            "Prepared imagery",
            "One raster with named bands, any scale and offset applied.",
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("MASKED_SHARE", "Share of pixels that the quality layers masked")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {name: reader.build_raster_input(name) for name in ("INPUT", "QUALITY", "GRID")}
