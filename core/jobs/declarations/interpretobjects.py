"""Interpret objects with a semantic network."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.objects import InterpretOptions
from ..inputs.files import build_text_input
from ..inputs.polygons import SPOOL_INPUT, build_object_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_polygon_output,
)


class InterpretObjects(AlgorithmDeclaration):
    algorithm_id = "interpretobjects"
    title = "Interpret objects with a semantic network"
    group_key = "Knowledge"
    help_text = (
        "Names objects by what you know of them: a river is elongated water, and an island is "
        "land inside water. Each object gets the most specific concept that fits it, a score and "
        "the reason."
    )
    keywords = ("obia", "expert", "fuzzy", "ontology", "concept", "relation", "symbolic")
    job_kind = "interpret"
    option_classes = (InterpretOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_polygon_parameter(
            "INPUT", "Objects", "Any polygons. Relations need the fields from Describe objects."
        )
        yield parameters.create_text_parameter(
            "NETWORK",
            "Semantic network",
            "Concepts and their constraints, such as: water: class = water; river: is a water; "
            "elongation rises from 5 to 15; island: class = land; inside water.",
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_polygon_output(
            "Interpreted objects", "The objects, with concept, score and reason."
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("INTERPRETED_SHARE", "Share of objects that got a concept")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            "INPUT": build_object_input(reader, "INPUT"),
            "NETWORK": build_text_input(reader, "NETWORK"),
            **SPOOL_INPUT,
        }
