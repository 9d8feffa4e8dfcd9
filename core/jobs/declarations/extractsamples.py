"""Extract samples."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.common import ExtractOptions
from ...options.series import GapOptions
from ..inputs.rasters import build_series_inputs
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_training_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_layer_output,
)


class ExtractSamples(AlgorithmDeclaration):
    algorithm_id = "extractsamples"
    title = "Extract samples"
    group_key = "Prepare"
    help_text = (
        "Writes the pixels under training areas as points, with their class, feature, scene and "
        "band values. Give one or more such layers to any classifier as its sample layers, to "
        "train on several scenes."
    )
    keywords = ("training", "pixels", "signatures", "scenes", "values")
    job_kind = "extract"
    option_classes = (ExtractOptions, GapOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from parameters.create_series_parameters()
        yield from parameters.create_training_area_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_layer_output(
            "OUTPUT",
            "Samples",
            "A point at the centre of each training pixel.",
            OutputPolicy.REQUIRED,
            "point",
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("SAMPLE_COUNT", "Number of samples")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            **build_series_inputs(reader),
            "TRAINING": build_training_input(reader),
        }
