"""Assess accuracy."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.accuracy import AssessOptions
from ..inputs.rasters import build_thematic_input
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_reference_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_accuracy_table_outputs,
    create_accuracy_value_outputs,
    create_layer_output,
    create_report_output,
)


class AssessAccuracy(AlgorithmDeclaration):
    algorithm_id = "assessaccuracy"
    title = "Assess accuracy"
    group_key = "Accuracy"
    help_text = (
        "Compares any thematic map with reference points, polygons or a raster. A probability "
        "sample, such as one from Design a sample, also gives error-adjusted areas and 95% "
        "confidence intervals (Olofsson et al. 2014; Stehman 2014)."
    )
    keywords = (
        "confusion matrix",
        "error matrix",
        "kappa",
        "area",
        "validation",
        "olofsson",
        "interval",
    )
    job_kind = "assess"
    option_classes = (AssessOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_thematic_parameter("INPUT")
        yield from parameters.create_reference_parameters(
            "Points, polygons or lines whose true class is known."
        )
        yield Parameter(
            "REFERENCE_RASTER",
            "raster",
            "Reference raster",
            "Instead of a reference layer: a thematic map that is taken as the truth.",
            is_optional=True,
        )
        yield Parameter(
            "STRATA",
            "raster",
            "Map of the strata",
            "For a stratified sample that was drawn on another map, and does not carry its strata.",
            is_optional=True,
            is_advanced=True,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_accuracy_table_outputs()
        yield create_layer_output(
            "OUTPUT_PROPORTIONS",
            "Error matrix in proportions",
            "From a probability sample, estimated shares of the map; otherwise of the counts.",
            OutputPolicy.ON_REQUEST,
        )
        yield create_layer_output(
            "OUTPUT_STRATA",
            "Points by stratum",
            "Each stratum's area, and its assessed, unlabelled and lost points.",
            OutputPolicy.ON_REQUEST,
        )
        yield create_layer_output(
            "OUTPUT_ERRORS",
            "Misclassified places",
            "A point on each wrong pixel, with its mapped and reference classes.",
            OutputPolicy.ON_REQUEST,
            "point",
        )
        yield create_report_output("One page with the accuracies, the areas and the error matrix.")

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield from create_accuracy_value_outputs()
        yield ValueOutput("QUANTITY_DISAGREEMENT", "Quantity disagreement")
        yield ValueOutput("ALLOCATION_DISAGREEMENT", "Allocation disagreement")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        rasters = ("INPUT", "REFERENCE_RASTER", "STRATA")
        maps = {name: build_thematic_input(reader, name) for name in rasters}
        return maps | {"REFERENCE": build_reference_input(reader)}
