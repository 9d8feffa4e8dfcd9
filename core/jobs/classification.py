"""Decoding and encoding shared by the jobs that train, map or measure accuracy."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..accuracy.matrix import ErrorMatrix, convert_nan_to_none
from ..errors import ThematicaError
from ..parameters import get_parameter_specs
from ..pipeline.arguments import InputTable, MapPaths, TrainingInputs, TrainingPaths
from ..runtime.devices import DeviceOptions
from ..tables import Table
from .job import Job, Result

_FILE_OUTPUTS = {"OUTPUT_MODEL", "OUTPUT_REPORT", "OUTPUT_RULES"}


def decode_training_inputs(job: Job) -> TrainingInputs:
    """Decode the imagery, the training data, the validation layer and the mask."""
    return TrainingInputs(
        sources=job.get_series_sources(),
        geometries=job.get_geometries("TRAINING"),
        sample_tables=job.get_sample_tables("SAMPLES"),
        validation=job.get_geometries("VALIDATION"),
        mask_shapes=job.inputs.get("MASK"),
    )


def decode_input_table(job: Job, name: str) -> InputTable | None:
    """Decode the attribute table of input `name`, or return None if it is unset."""
    entry = job.inputs.get(name)
    return None if entry is None else InputTable(entry["columns"], entry["rows"])


def decode_device(job: Job) -> str:
    """Return the DEVICE setting. The operation checks that the device is available."""
    spec = get_parameter_specs(DeviceOptions)["DEVICE"]
    return str(spec.parse_value("DEVICE", job.settings.get("DEVICE")))


def decode_map_paths(job: Job) -> MapPaths:
    """Decode the paths of the class map and its probability rasters."""
    return MapPaths(
        classes=job.outputs.get("OUTPUT"),
        confidence=job.outputs.get("OUTPUT_CONFIDENCE"),
        probabilities=job.outputs.get("OUTPUT_PROBABILITIES"),
        reliability=job.outputs.get("OUTPUT_RELIABILITY"),
        counts=job.outputs.get("OUTPUT_COUNT"),
    )


def decode_training_paths(job: Job) -> TrainingPaths:
    """Decode the paths of every file that a training job can write."""
    return TrainingPaths(
        maps=decode_map_paths(job),
        model=job.outputs.get("OUTPUT_MODEL"),
        report=job.outputs.get("OUTPUT_REPORT"),
        rules=job.outputs.get("OUTPUT_RULES"),
    )


def validate_outputs(job: Job, *, is_cross_validated: bool = False) -> None:
    """Reject a job that would neither write a file nor measure accuracy."""
    writes_files = decode_map_paths(job).has_outputs or _FILE_OUTPUTS & set(job.outputs)
    if not (writes_files or is_cross_validated or "VALIDATION" in job.inputs):
        raise ThematicaError(
            "This run would produce nothing; set OUTPUT for a map, or VALIDATION for accuracy."
        )


def encode_tables(job: Job, builders: Mapping[str, Callable[[], Table]]) -> dict[str, Table]:
    """Build the tables that `job` requests. `builders` is keyed by output name."""
    return {name: build_table() for name, build_table in builders.items() if name in job.outputs}


def encode_accuracy(job: Job, matrix: ErrorMatrix) -> Result:
    """Return the accuracy values, and the accuracy tables that `job` requests."""
    values = {
        "OVERALL_ACCURACY": convert_nan_to_none(matrix.overall_accuracy),
        "OVERALL_ACCURACY_CI95": convert_nan_to_none(matrix.overall_ci95),
        "KAPPA": convert_nan_to_none(matrix.kappa),
        "ACCURACY_SOURCE": matrix.source,
    }
    builders = {
        "OUTPUT_MATRIX": matrix.build_matrix_table,
        "OUTPUT_ACCURACY": matrix.build_accuracy_table,
    }
    return Result(values, encode_tables(job, builders))
