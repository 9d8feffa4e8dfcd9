"""Expert rules."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.rules import RuleOptions
from ..inputs.files import build_text_input
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_mask_input,
    build_validation_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_accuracy_table_outputs,
    create_accuracy_value_outputs,
    create_file_output,
    create_map_output,
)


class Rules(AlgorithmDeclaration):
    algorithm_id = job_kind = "rules"
    title = "Expert rules"
    group_key = "Knowledge"
    help_text = (
        "Maps by conditions that you write, with no training data. Each pixel takes the class of "
        "the first rule that holds, as in: nir under 5%: water; red under 10%: vegetation; else "
        "bare. Conditions can use bands, indices such as ndvi, and other maps' classes and "
        "probabilities. Indent rules under a condition to nest them."
    )
    keywords = (
        "decision tree",
        "thresholds",
        "knowledge",
        "expert system",
        "hybrid",
        "density slice",
    )
    option_classes = (RuleOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_imagery_parameter()
        yield parameters.create_text_parameter(
            "RULES",
            "Rules",
            "A condition, a colon and a class on each line, or between semicolons. Bands go by "
            "name, or by number as @4. A line such as wet = green - nir names a value.",
        )
        yield parameters.create_raster_list_parameter(
            "LAYERS",
            "Other layers",
            "Elevation, other maps or class probabilities, which SCALE and OFFSET leave alone. "
            "Rules use them by name, as in dem > 800 and landcover is forest.",
            optional=True,
        )
        yield from parameters.create_validation_and_mask_parameters("is the field named class")

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_map_output()
        yield from create_accuracy_table_outputs()

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        return create_accuracy_value_outputs()

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        rasters = {name: reader.build_raster_input(name) for name in ("INPUT", "LAYERS")}
        legends = [
            legend
            for name in rasters
            for legend in reader.read_legends(name, single_band_only=True)
        ]
        return rasters | {
            "LEGENDS": Input.from_value(legends),
            "RULES": build_text_input(reader, "RULES"),
            "VALIDATION": build_validation_input(reader, lambda: "class"),
            "MASK": build_mask_input(reader),
        }


def create_rules_output() -> Parameter:
    """Return OUTPUT_RULES, for a method that can export its rules."""
    return create_file_output(
        "OUTPUT_RULES",
        "Rules",
        "The tree as text, to edit and to apply with Expert rules.",
        "Text files (*.txt)",
    )
