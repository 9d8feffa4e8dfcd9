"""Audit training data."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.audit import AuditOptions
from ...options.series import GapOptions
from ..inputs.rasters import build_series_inputs
from ..inputs.reader import Input, InputReader
from ..inputs.sample_tables import build_samples_input
from ..inputs.vectors import (
    build_training_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    OutputPolicy,
    create_layer_output,
    create_raster_output,
    create_report_output,
)


class AuditTraining(AlgorithmDeclaration):
    algorithm_id = "audittraining"
    title = "Audit training data"
    group_key = "Accuracy"
    help_text = (
        "Checks training areas before you classify. It finds features that look mislabelled, "
        "classes that hold two kinds of surface, overlap or have too few pixels, and places "
        "unlike any class, where one may be missing. Findings are plain sentences, the most "
        "important first."
    )
    keywords = (
        "separability", "jeffries-matusita", "transformed divergence", "signatures", "scatter",
        "outliers", "mislabelled", "quality",
    )  # fmt: skip
    job_kind = "audit"
    option_classes = (AuditOptions, GapOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from parameters.create_series_parameters(optional=True)
        yield from parameters.create_training_area_parameters(optional=True)
        yield parameters.create_samples_parameter()

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_report_output(
            "One page with the findings, signatures, scatter plots and separability."
        )
        yield create_layer_output(
            "OUTPUT_SUSPECTS",
            "Suspect features",
            "The training features that look mislabelled, with the likelier class.",
            geometry="any",
        )
        yield create_layer_output(
            "OUTPUT_PLACES",
            "Unfamiliar places",
            "Points in patches unlike any class, where the next samples should go.",
            geometry="point",
        )
        yield create_layer_output(
            "OUTPUT_SEPARABILITY",
            "Separability",
            "Jeffries-Matusita distance and transformed divergence for each pair of classes.",
            OutputPolicy.ON_REQUEST,
        )
        yield create_layer_output(
            "OUTPUT_FINDINGS", "Findings", "A row for each finding.", OutputPolicy.ON_REQUEST
        )
        yield create_raster_output(
            "OUTPUT_UNFAMILIARITY",
            "Unfamiliarity",
            "How far each place is from the nearest training sample. Above 1, it is unlike all.",
            OutputPolicy.ON_REQUEST,
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("FINDINGS", "Findings, one a line", str)
        yield ValueOutput("PROBLEM_COUNT", "Number of problems")
        yield ValueOutput("SUSPECT_COUNT", "Number of suspect features")
        yield ValueOutput("UNFAMILIAR_SHARE", "Share of the image unlike any class")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            **build_series_inputs(reader),
            "TRAINING": build_training_input(reader),
            "SAMPLES": build_samples_input(reader),
        }
