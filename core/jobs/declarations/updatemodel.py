"""Update model."""

from __future__ import annotations

from collections.abc import Iterator

from ...estimators.capabilities import SupportsPartialFit
from ...estimators.classifiers import CLASSIFIERS
from ...options.common import ApplyOptions
from ...options.mrf import SavedContextOptions
from ...options.series import GapOptions
from ...runtime.devices import DeviceOptions
from ..inputs.files import build_file_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_accuracy_outputs,
    create_accuracy_value_outputs,
    create_model_output,
    create_prediction_outputs,
)
from .supervised import collect_training_inputs


class UpdateModel(AlgorithmDeclaration):
    algorithm_id = "updatemodel"
    title = "Update model"
    group_key = "Classify"
    help_text = (
        "Adds training areas to a saved model, without its old training data. They may bring new "
        "classes; the old classes keep their codes. Pixels that the model has already learnt are "
        "skipped, so you can add polygons to the old layer and give all of it."
    )
    keywords = ("incremental", "online learning", "retrain", "add class", "thm")
    job_kind = "update"
    option_classes = (ApplyOptions, SavedContextOptions, DeviceOptions, GapOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        updatable_ids = ", ".join(
            name for name, method in CLASSIFIERS.items() if issubclass(method, SupportsPartialFit)
        )
        yield parameters.create_model_parameter(f"A file saved by one of: {updatable_ids}.")
        yield from parameters.create_series_parameters(optional=True)
        yield from parameters.create_training_area_parameters(optional=True)
        yield parameters.create_samples_parameter()
        yield from parameters.create_validation_and_mask_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_model_output(policy=OutputPolicy.BY_DEFAULT)
        yield from create_prediction_outputs()
        yield from create_accuracy_outputs()

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        return create_accuracy_value_outputs()

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return collect_training_inputs(reader) | {"MODEL": build_file_input(reader, "MODEL")}
