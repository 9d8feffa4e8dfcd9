"""Apply model."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.serialization import read_class_field
from ...options.common import ApplyOptions, SchedulerOptions
from ...options.mrf import SavedContextOptions
from ...options.series import GapOptions
from ...runtime.devices import DeviceOptions
from ..inputs.files import build_file_input
from ..inputs.rasters import build_series_inputs
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_mask_input,
    build_validation_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_accuracy_outputs,
    create_accuracy_value_outputs,
    create_prediction_outputs,
)


class ApplyModel(AlgorithmDeclaration):
    algorithm_id = "applymodel"
    title = "Apply model"
    group_key = "Classify"
    help_text = (
        "Maps imagery with a saved model. Bands are matched to the model's by name where they have "
        "names, and imagery in other units or with another offset is refused. It needs no package "
        "beyond those of QGIS, whichever method made the model, except torch for a CNN."
    )
    keywords = ("predict", "classification", "saved", "thm")
    job_kind = "apply"
    option_classes = (
        ApplyOptions,
        SavedContextOptions,
        DeviceOptions,
        SchedulerOptions,
        GapOptions,
    )

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from parameters.create_series_parameters()
        yield parameters.create_model_parameter("A file saved by any of the classifiers.")
        yield from parameters.create_validation_and_mask_parameters()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_prediction_outputs()
        yield from create_accuracy_outputs()

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield from create_accuracy_value_outputs()
        yield ValueOutput(
            "UNFAMILIAR_SHARE", "Share of mapped pixels outside the training imagery's band ranges"
        )

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        model = build_file_input(reader, "MODEL")
        return {
            **build_series_inputs(reader),
            "MODEL": model,
            "VALIDATION": build_validation_input(
                reader, lambda: read_class_field(model.sources[0].path)
            ),
            "MASK": build_mask_input(reader),
        }
