"""The destinations and result values that several algorithms share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum

from .base import GeometryKind, Parameter, ValueOutput
from .parameters import MODEL_FILTER


class OutputPolicy(Enum):
    """Whether an output is optional, and whether a QGIS dialog fills it in."""

    REQUIRED = "required"
    BY_DEFAULT = "by default"
    ON_REQUEST = "on request"


def create_raster_output(
    name: str,
    label: str,
    help_text: str,
    policy: OutputPolicy = OutputPolicy.REQUIRED,
    advanced: bool = False,
) -> Parameter:
    """Return a raster destination."""
    return _apply_policy(
        Parameter(name, "raster_output", label, help_text, is_advanced=advanced), policy
    )


def create_layer_output(
    name: str,
    label: str,
    help_text: str,
    policy: OutputPolicy = OutputPolicy.BY_DEFAULT,
    geometry: GeometryKind = "table",
    advanced: bool = False,
) -> Parameter:
    """Return a destination for a table, or a layer of `geometry`."""
    parameter = Parameter(
        name, "layer_output", label, help_text, is_advanced=advanced, geometry=geometry
    )
    return _apply_policy(parameter, policy)


def create_file_output(
    name: str,
    label: str,
    help_text: str,
    file_filter: str,
    policy: OutputPolicy = OutputPolicy.ON_REQUEST,
) -> Parameter:
    """Return a file destination, whose default extension is the first in `file_filter`."""
    return _apply_policy(
        Parameter(name, "file_output", label, help_text, file_filter=file_filter), policy
    )


def create_polygon_output(label: str, help_text: str, optional: bool = False) -> Parameter:
    """Return OUTPUT, as a layer of polygons."""
    policy = OutputPolicy.BY_DEFAULT if optional else OutputPolicy.REQUIRED
    return create_layer_output("OUTPUT", label, help_text, policy, "polygon")


def create_report_output(help_text: str) -> Parameter:
    """Return OUTPUT_REPORT."""
    return create_file_output(
        "OUTPUT_REPORT", "Report", help_text, "HTML files (*.html)", OutputPolicy.BY_DEFAULT
    )


def create_model_output(
    help_text: str = "The trained classifier, for Apply model.",
    policy: OutputPolicy = OutputPolicy.ON_REQUEST,
) -> Parameter:
    """Return OUTPUT_MODEL."""
    return create_file_output("OUTPUT_MODEL", "Model", help_text, MODEL_FILTER, policy)


def create_map_output() -> Parameter:
    """Return OUTPUT, as a thematic map."""
    help_text = "The classes, with their names and colours."
    return create_raster_output("OUTPUT", "Thematic map", help_text, OutputPolicy.BY_DEFAULT)


def create_count_output(advanced: bool = True) -> Parameter:
    """Return OUTPUT_COUNT."""
    help_text = "The number of dates on which each pixel of a time series is clear."
    return create_raster_output(
        "OUTPUT_COUNT", "Clear dates", help_text, OutputPolicy.ON_REQUEST, advanced
    )


def create_prediction_outputs(include_reliability: bool = True) -> Iterator[Parameter]:
    """Yield the map and the rasters of scores."""
    yield create_map_output()
    outputs = [
        ("OUTPUT_CONFIDENCE", "Confidence", "The probability of each pixel's mapped class."),
        ("OUTPUT_PROBABILITIES", "Class probabilities", "A band for each class, from 0 to 1."),
        (
            "OUTPUT_RELIABILITY",
            "Reliability",
            "From a probabilistic neural network: the share of training pixels that are more "
            "isolated in spectral space than this pixel. It is 0 far from all of them.",
        ),
    ]
    for name, label, help_text in outputs if include_reliability else outputs[:-1]:
        yield create_raster_output(name, label, help_text, OutputPolicy.ON_REQUEST, advanced=True)
    yield create_count_output()


def create_accuracy_table_outputs() -> Iterator[Parameter]:
    """Yield OUTPUT_MATRIX and OUTPUT_ACCURACY."""
    yield create_layer_output(
        "OUTPUT_MATRIX",
        "Error matrix",
        "Pixel counts, with a row for each map class and a column for each reference class.",
    )
    yield create_layer_output(
        "OUTPUT_ACCURACY",
        "Accuracy by class",
        "User's accuracy, producer's accuracy and F1 of each class.",
    )


def create_accuracy_outputs() -> Iterator[Parameter]:
    """Yield the accuracy tables and the report."""
    yield from create_accuracy_table_outputs()
    yield create_report_output("One page with the map, its accuracy and the class signatures.")


def create_accuracy_source_output() -> ValueOutput:
    """Return ACCURACY_SOURCE."""
    return ValueOutput("ACCURACY_SOURCE", "What the accuracy was measured on", str)


def create_accuracy_value_outputs() -> Iterator[ValueOutput]:
    """Yield the values that summarize an error matrix."""
    yield ValueOutput("OVERALL_ACCURACY", "Overall accuracy, from 0 to 1")
    yield ValueOutput("OVERALL_ACCURACY_CI95", "Half-width of its 95% interval")
    yield ValueOutput("KAPPA", "Kappa")
    yield create_accuracy_source_output()


def _apply_policy(parameter: Parameter, policy: OutputPolicy) -> Parameter:
    return replace(
        parameter,
        is_optional=policy is not OutputPolicy.REQUIRED,
        is_created_by_default=policy is not OutputPolicy.ON_REQUEST,
    )
