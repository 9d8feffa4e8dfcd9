"""Reduce bands."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.features import ReduceOptions
from ..inputs.files import build_file_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_file_output,
    create_layer_output,
    create_raster_output,
)

_TRANSFORM_FILE_FILTER = "Thematica transforms (*.tht)"


class Reduce(AlgorithmDeclaration):
    algorithm_id = job_kind = "reduce"
    title = "Reduce bands (PCA, MNF)"
    group_key = "Features"
    help_text = (
        "Turns many bands into a few components, by principal component analysis or the minimum "
        "noise fraction transform, using every valid pixel. Save the transform to give another "
        "image the same components."
    )
    keywords = ("pca", "mnf", "principal", "components", "dimensionality", "hyperspectral")
    option_classes = (ReduceOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_imagery_parameter()
        yield Parameter(
            "TRANSFORM",
            "file",
            "Saved transform",
            "Applied instead of fitting a new one, whatever the method and scaling are set to. "
            "Bands are matched and checked as for a model.",
            is_optional=True,
            file_filter=_TRANSFORM_FILE_FILTER,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output(
            "OUTPUT", "Components", "A named band for each component kept.", OutputPolicy.BY_DEFAULT
        )
        yield create_file_output(
            "OUTPUT_TRANSFORM",
            "Transform",
            "The fitted transform, to apply to other imagery.",
            _TRANSFORM_FILE_FILTER,
        )
        yield create_layer_output(
            "OUTPUT_COMPONENTS",
            "Variances and weights",
            "A row for every component: its variance, its share and each band's weight.",
            OutputPolicy.ON_REQUEST,
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("VARIANCE_SHARE", "Share of variance in the components kept")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            "INPUT": reader.build_raster_input("INPUT"),
            "TRANSFORM": build_file_input(reader, "TRANSFORM")
            if reader.get_value("TRANSFORM")
            else None,
        }
