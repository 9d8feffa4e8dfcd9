"""Label clusters."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.clustering import LabelOptions
from ..inputs.rasters import build_thematic_input
from ..inputs.reader import Input, InputReader, get_text
from ..inputs.vectors import (
    build_mask_input,
    build_table_input,
    build_training_input,
    build_validation_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_accuracy_table_outputs,
    create_accuracy_value_outputs,
    create_layer_output,
    create_prediction_outputs,
    create_report_output,
)


class LabelClusters(AlgorithmDeclaration):
    algorithm_id = "labelclusters"
    title = "Label clusters"
    group_key = "Unsupervised"
    help_text = (
        "Turns a map of clusters into a map of classes. Each cluster takes the commonest class of "
        "the training pixels in it, or the class that a table gives it. Mixed and unlabelled "
        "clusters are reported, with the map's accuracy."
    )
    keywords = ("unsupervised", "recode", "reclassify", "information classes", "hybrid")
    job_kind = "labelclusters"
    option_classes = (LabelOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_thematic_parameter("INPUT", "Map of clusters")
        # Clusters are the subclasses here.
        yield from (
            parameter
            for parameter in parameters.create_training_area_parameters(optional=True)
            if parameter.name != "SUBCLASS_FIELD"
        )
        yield Parameter(
            "TABLE",
            "vector",
            "Table of classes",
            "Instead of training areas: a table with the fields cluster and class, and perhaps "
            "class_name for numeric classes. An edited OUTPUT_CLUSTERS will do.",
            is_optional=True,
        )
        yield from parameters.create_validation_and_mask_parameters(
            "has the name of the training layer's class field, or else is the field named class"
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_prediction_outputs(include_reliability=False)
        yield create_layer_output(
            "OUTPUT_CLUSTERS",
            "Clusters and their classes",
            "Each cluster's class and purity, and whether it is mixed or unlabelled.",
        )
        yield from create_accuracy_table_outputs()
        yield create_report_output("One page with the map, each cluster's votes and the accuracy.")

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield from create_accuracy_value_outputs()
        yield ValueOutput("MIXED_CLUSTERS", "Number of mixed clusters")
        yield ValueOutput("UNLABELLED_CLUSTERS", "Number of unlabelled clusters")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            "INPUT": build_thematic_input(reader, "INPUT"),
            "TRAINING": build_training_input(reader),
            "TABLE": build_table_input(reader, "TABLE", ("cluster",)),
            "VALIDATION": build_validation_input(
                reader, lambda: get_text(reader, "CLASS_FIELD") or "class"
            ),
            "MASK": build_mask_input(reader),
        }
