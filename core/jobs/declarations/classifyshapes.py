"""Classify objects by their shapes."""

from __future__ import annotations

from collections.abc import Iterator

from ... import limits
from ...options.objects import ShapeOptions
from ...vector.feature_source import require_field_index
from ..inputs.polygons import SPOOL_INPUT, build_object_input, build_polygon_input, open_polygons
from ..inputs.reader import Input, InputReader, get_text
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_polygon_output,
)


class ClassifyShapes(AlgorithmDeclaration):
    algorithm_id = "classifyshapes"
    title = "Classify shapes (Hopfield memory)"
    group_key = "Knowledge"
    help_text = (
        "Recognises polygons' shapes from a few labelled examples, whatever their position, size "
        "and rotation. The examples are stored in a Hopfield memory, and each object takes the "
        "class of the one that it recalls."
    )
    keywords = ("obia", "associative", "outline", "template", "footprint", "invariant")
    job_kind = "shapes"
    option_classes = (ShapeOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_polygon_parameter("INPUT", "Objects", "Any polygons.")
        yield parameters.create_polygon_parameter(
            "TRAINING", "Examples", "One or more polygons of each shape, from anywhere."
        )
        yield Parameter(
            "CLASS_FIELD",
            "field",
            "Class field",
            "Each example's shape, as text or a whole number.",
            parent="TRAINING",
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_polygon_output(
            "Classified objects", "The objects, with shape_class and likeness."
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("RECOGNISED_SHARE", "Share of objects that got a shape")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        class_field = get_text(reader, "CLASS_FIELD")
        vector = open_polygons(reader, "TRAINING", (class_field,))
        examples = build_polygon_input(vector, limits.MAX_SHAPE_EXAMPLES)
        field_index = require_field_index(vector.source, class_field, "CLASS_FIELD")
        return {
            **SPOOL_INPUT,
            "INPUT": build_object_input(reader, "INPUT"),
            "TRAINING": examples,
            "CLASS_FIELD": Input.from_value(vector.source.fields[field_index].name),
        }
