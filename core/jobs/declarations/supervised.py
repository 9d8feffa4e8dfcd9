"""The algorithm of a supervised method, made from the method's declaration."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...estimators.capabilities import SupportsRuleExport
from ...estimators.classifiers.base import Classifier
from ...options.common import TrainOptions
from ...options.mrf import get_context_class
from ...options.series import GapOptions
from ...parameters import ParameterSpec
from ...runtime.devices import DeviceOptions
from ..inputs.rasters import build_series_inputs
from ..inputs.reader import Input, InputReader, get_text
from ..inputs.sample_tables import build_samples_input
from ..inputs.vectors import (
    build_mask_input,
    build_training_input,
    build_validation_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_accuracy_outputs,
    create_accuracy_value_outputs,
    create_model_output,
    create_prediction_outputs,
)
from .rules import create_rules_output

KEYWORDS = "supervised", "classification", "land cover", "land use", "lulc"


class Supervised(AlgorithmDeclaration):
    job_kind = "train"

    def __init__(self, method: type[Classifier]) -> None:
        self._method = method
        self.algorithm_id, self.title = method.info.id, method.info.title
        self.group_key, self.help_text = method.info.group, method.info.help
        self.option_classes = (
            method,
            TrainOptions,
            get_context_class(method.info),
            DeviceOptions,
            GapOptions,
        )
        self.keywords = (*KEYWORDS, *method.info.tags)

    def get_parameter_specs(self) -> dict[str, ParameterSpec]:
        specs = super().get_parameter_specs()
        if not self._method.info.is_ensemble:
            specs["FEATURES"] = replace(specs["FEATURES"], default="spectral")
        return specs

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from create_training_parameters()
        yield from parameters.create_validation_and_mask_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_prediction_outputs(self._method.info.measures_reliability)
        yield create_model_output()
        if issubclass(self._method, SupportsRuleExport):
            yield create_rules_output()
        yield from create_accuracy_outputs()

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        return create_accuracy_value_outputs()

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return collect_training_inputs(reader)


def create_training_parameters() -> Iterator[Parameter]:
    """Yield the imagery, the training areas and the sample layers, each optional."""
    yield from parameters.create_series_parameters(optional=True)
    yield from parameters.create_training_area_parameters(optional=True)
    yield parameters.create_samples_parameter()


def collect_training_inputs(reader: InputReader) -> dict[str, Input | None]:
    """Return the inputs of an algorithm that trains a model and may validate its map."""
    return {
        **build_series_inputs(reader),
        "TRAINING": build_training_input(reader),
        "SAMPLES": build_samples_input(reader),
        "VALIDATION": build_validation_input(
            reader, lambda: get_text(reader, "CLASS_FIELD") or "class"
        ),
        "MASK": build_mask_input(reader),
    }
