"""Split samples."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.common import SplitOptions
from ..inputs.reader import Input, InputReader
from ..inputs.split_features import build_split_inputs
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_layer_output,
)


class SplitSamples(AlgorithmDeclaration):
    algorithm_id = "splitsamples"
    title = "Split samples"
    group_key = "Accuracy"
    help_text = (
        "Divides labelled features into a training and a validation layer, with a like share of "
        "every class. It can hold out whole spatial blocks, and keep training a distance away "
        "from validation, so that the accuracy says more about new places."
    )
    keywords = ("train", "test", "validation", "hold out", "spatial blocks", "buffer")
    job_kind = "split"
    option_classes = (SplitOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield Parameter(
            "INPUT",
            "vector",
            "Labelled features",
            "Polygons, points or lines whose class is known.",
        )
        yield Parameter(
            "CLASS_FIELD",
            "field",
            "Class field",
            "Each class is divided in the same proportion.",
            parent="INPUT",
        )
        yield Parameter(
            "GROUP_FIELD",
            "field",
            "Group field",
            "Features with equal values stay together. For a layer from Extract samples, it is "
            "feature unless you choose another.",
            is_optional=True,
            is_advanced=True,
            parent="INPUT",
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        training_help = "The features to train on, less what the buffer takes."
        yield create_layer_output(
            "OUTPUT_TRAINING", "Training", training_help, OutputPolicy.REQUIRED, "any"
        )
        validation_help = "The held-out features."
        yield create_layer_output(
            "OUTPUT_VALIDATION",
            "Validation",
            validation_help,
            OutputPolicy.REQUIRED,
            "any",
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("TRAINING_COUNT", "Features for training")
        yield ValueOutput("VALIDATION_COUNT", "Features for validation")
        yield ValueOutput("EXCLUDED_COUNT", "Features in neither layer")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return build_split_inputs(reader)
