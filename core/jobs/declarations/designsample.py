"""Design a sample."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.accuracy import DesignOptions
from ..inputs.rasters import build_thematic_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_layer_output,
    create_report_output,
)


class DesignSample(AlgorithmDeclaration):
    algorithm_id = "designsample"
    title = "Design a sample"
    group_key = "Accuracy"
    help_text = (
        "Draws random points on a thematic map, as many as a target precision needs. Type each "
        "point's true class in its field class, and give the layer to Assess accuracy, or to a "
        "classifier as its validation layer, for areas and accuracies with confidence intervals."
    )
    keywords = ("stratified", "random", "points", "sample size", "reference", "validation")
    job_kind = "designsample"
    option_classes = (DesignOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_thematic_parameter("INPUT")

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_layer_output(
            "OUTPUT",
            "Sample",
            "Points at pixel centres, in random order, with their stratum and weight.",
            OutputPolicy.REQUIRED,
            "point",
        )
        yield create_report_output(
            "One page with the strata, their points and the precision to expect."
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("SAMPLE_COUNT", "Number of points")
        yield ValueOutput(
            "EXPECTED_STANDARD_ERROR", "Expected standard error of the overall accuracy"
        )

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {"INPUT": build_thematic_input(reader, "INPUT")}
