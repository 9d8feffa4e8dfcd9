"""Markov random field."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.mrf import MrfOptions
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_mask_input,
    build_table_input,
    build_validation_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_accuracy_table_outputs,
    create_accuracy_value_outputs,
    create_prediction_outputs,
)


class MarkovField(AlgorithmDeclaration):
    algorithm_id = "mrf"
    title = "Markov random field"
    group_key = "Context"
    help_text = (
        "Makes a smooth map from class probabilities: a doubtful pixel leans to its neighbours' "
        "classes, and a confident one holds its own. It can respect edges in the imagery, and use "
        "another date's probabilities. Every classifier can also do this itself, with CONTEXT."
    )
    keywords = ("mrf", "potts", "smoothing", "icm", "simulated annealing", "mean field", "temporal")
    job_kind = "mrf"
    option_classes = (MrfOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield Parameter(
            "INPUT",
            "raster",
            "Class probabilities",
            "A band for each class, as fractions, per cent or any other unit.",
        )
        yield parameters.create_raster_list_parameter(
            "IMAGERY",
            "Imagery whose edges to keep",
            "Neighbours count for less the more their spectra differ, so roads and rivers survive.",
            optional=True,
        )
        yield Parameter(
            "PREVIOUS",
            "raster",
            "Another date's class probabilities",
            "Where it has data, each pixel leans to the classes that it could have turned into.",
            is_optional=True,
            is_advanced=True,
        )
        yield Parameter(
            "TRANSITIONS",
            "vector",
            "Class transitions",
            "How likely each of the other date's classes is to be each class now: a table with the "
            "fields from, to and a weight, or a matrix whose first field names the other date's "
            "class.",
            is_optional=True,
            is_advanced=True,
        )
        yield from parameters.create_validation_and_mask_parameters("is the field named class")

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_prediction_outputs(include_reliability=False)
        yield from create_accuracy_table_outputs()

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        return create_accuracy_value_outputs()

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            name: reader.build_raster_input(name) for name in ("INPUT", "IMAGERY", "PREVIOUS")
        } | {
            "TRANSITIONS": build_table_input(reader, "TRANSITIONS", ("from",)),
            "VALIDATION": build_validation_input(reader, lambda: "class"),
            "MASK": build_mask_input(reader),
        }
