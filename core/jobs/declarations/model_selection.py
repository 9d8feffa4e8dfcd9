"""Classify, and Compare classifiers."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.common import FitOptions, TrainOptions
from ...options.model_selection import ClassifyOptions, CompareOptions
from ...options.series import GapOptions
from ...runtime.devices import DeviceOptions
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_accuracy_outputs,
    create_accuracy_source_output,
    create_accuracy_value_outputs,
    create_layer_output,
    create_model_output,
    create_prediction_outputs,
    create_report_output,
)
from .supervised import KEYWORDS, collect_training_inputs, create_training_parameters


class Classify(AlgorithmDeclaration):
    algorithm_id = job_kind = "classify"
    title = "Classify"
    group_key = "Classify"
    help_text = (
        "Makes a thematic map from imagery and training areas. It maps with the ensemble, which "
        "sees each pixel's spectrum and surroundings, unless another method does clearly better on "
        "held-out areas, and says why. The accuracy is measured on areas that had no say in the "
        "choice."
    )
    keywords = (*KEYWORDS, "automatic", "best", "beginner")
    option_classes = (ClassifyOptions, TrainOptions, DeviceOptions, GapOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from create_training_parameters()
        yield from parameters.create_validation_and_mask_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_prediction_outputs(include_reliability=False)
        yield create_model_output()
        yield from create_accuracy_outputs()
        yield _create_ranking_output("OUTPUT_RANKING", OutputPolicy.ON_REQUEST)

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield from create_accuracy_value_outputs()
        yield from _create_selection_outputs("chosen")
        yield ValueOutput("CHOSEN_FEATURES", "Its features: spectral, spatial or pretrained", str)
        yield ValueOutput("REASON", "Why it was chosen", str)

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return collect_training_inputs(reader)


class CompareClassifiers(AlgorithmDeclaration):
    algorithm_id = job_kind = "compareclassifiers"
    title = "Compare classifiers"
    group_key = "Accuracy"
    help_text = (
        "Cross-validates several methods on the same folds and ranks them, with their times. Each "
        "difference from the best has a 95% interval that counts a polygon, not a pixel, as one "
        "observation, so it shows which differences are real."
    )
    keywords = ("ranking", "benchmark", "cross-validation", "paired", "model selection")
    option_classes = (CompareOptions, FitOptions, DeviceOptions, GapOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        return create_training_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield _create_ranking_output("OUTPUT", OutputPolicy.BY_DEFAULT)
        yield create_report_output(
            "One page with the ranking, its intervals and each method's accuracy by class.",
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield from _create_selection_outputs("most accurate")
        yield create_accuracy_source_output()

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return collect_training_inputs(reader)


def _create_ranking_output(name: str, policy: OutputPolicy) -> Parameter:
    help_text = "A row for each method and context, the most accurate first."
    return create_layer_output(
        name, "Ranking", help_text, policy, advanced=policy is OutputPolicy.ON_REQUEST
    )


def _create_selection_outputs(adjective: str) -> Iterator[ValueOutput]:
    yield ValueOutput("METHOD", f"The {adjective} method's algorithm, such as svm", str)
    yield ValueOutput("CHOSEN_CONTEXT", "Its context: none or mrf", str)
