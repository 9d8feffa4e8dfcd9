"""Compare two maps."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.accuracy import MapPairOptions
from ..inputs.rasters import build_thematic_input
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_reference_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_layer_output,
    create_raster_output,
    create_report_output,
)


class CompareMaps(AlgorithmDeclaration):
    algorithm_id = "comparemaps"
    title = "Compare two maps"
    group_key = "Accuracy"
    help_text = (
        "Cross-tabulates two thematic maps into a change matrix and a map of the changes. With a "
        "reference layer, McNemar's test says whether one map is more accurate than the other."
    )
    keywords = (
        "change detection",
        "transition",
        "cross-tabulation",
        "mcnemar",
        "difference",
        "from-to",
    )
    job_kind = "comparemaps"
    option_classes = (MapPairOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_thematic_parameter("INPUT", "First map")
        yield parameters.create_thematic_parameter("SECOND", "Second map")
        yield from parameters.create_reference_parameters(
            "Points or polygons whose true class is known, to test which map is more accurate. "
            "Class codes are the first map's."
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output(
            "OUTPUT",
            "Change map",
            "0 where the maps agree, and a named class for each kind of change. Nodata where "
            "either map is unclassified.",
            OutputPolicy.BY_DEFAULT,
        )
        yield create_layer_output(
            "OUTPUT_MATRIX",
            "Change matrix",
            "Pixel counts, with a row for each class of the first map and a column for the second.",
        )
        yield create_layer_output(
            "OUTPUT_CHANGES", "Changes", "A row for each pair of classes, with its area."
        )
        yield create_report_output("One page with both maps, their differences and the test.")

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        for name, label in {
            "CHANGED_SHARE": "Share of the classified area where the maps differ",
            "CHANGED_HA": "Hectares where the maps differ",
            "UNCLASSIFIED_SHARE": "Share of the area that is unclassified in either map",
            "UNCLASSIFIED_HA": "Hectares that are unclassified in either map",
            "FIRST_ACCURACY": "Overall accuracy of the first map",
            "SECOND_ACCURACY": "Overall accuracy of the second map",
            "DIFFERENCE": "The second map's accuracy less the first's",
            "DIFFERENCE_CI95": "Half-width of its 95% interval",
            "MCNEMAR_CHI2": "McNemar's statistic",
            "MCNEMAR_P": "McNemar's p-value",
        }.items():
            yield ValueOutput(name, label)

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        maps = {name: build_thematic_input(reader, name) for name in ("INPUT", "SECOND")}
        return maps | {"REFERENCE": build_reference_input(reader)}
