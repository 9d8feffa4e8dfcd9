"""Run an algorithm by its Processing id and parameters, without QGIS."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..gdal_errors import disable_gdal_exceptions
from ..outputs.delivery import Destination, OutputKind, stage_outputs
from .client import run_worker_job
from .declarations import list_declarations
from .declarations.base import AlgorithmDeclaration, Parameter
from .inputs.file_reader import FileInputReader

_ID_PREFIX = "thematica:"
_TEMPORARY_OUTPUT = "TEMPORARY_OUTPUT"
_WORKFLOW_DIRECTORY = Path(__file__).parents[2] / "resources" / "workflows"


def run_algorithm(
    algorithm_id: str, /, *, feedback: Feedback | None = None, **parameters: Any
) -> dict[str, Any]:
    """Run an algorithm as ``qgis_process`` does, and return its results by name.

    The job runs in a worker process. Its outputs appear together, or not at all.

    Args:
        algorithm_id: An id from the algorithm reference, with or without ``thematica:``.
        feedback: Receives progress and messages. Raising from its `send` cancels the run.
        **parameters: Values by Processing parameter name. A layer or file is a string or a path,
            and a parameter that takes several also takes a list. ``None`` leaves one unset. An
            optional output is written only if it is given.

    Returns:
        The algorithm's values, and the path of each output.

    Raises:
        ThematicaError: The id or a parameter is unknown, missing or invalid, or the job failed.
    """
    declaration, feedback = _find_declaration(algorithm_id), feedback or Feedback()
    outputs = list(declaration.create_output_parameters())
    values = _normalize_parameters(declaration, parameters)
    # Choosing a mode for this thread avoids GDAL's warning, and leaves the process's unchanged.
    with disable_gdal_exceptions():
        job = declaration.prepare_job(FileInputReader(values, feedback))
        destinations = [
            _build_destination(output, values[output.name])
            for output in outputs
            if values[output.name]
        ]
        with stage_outputs(destinations, job.sources) as staged:
            job_fields = job.build_job(staged.staging, staged.paths)
            with run_worker_job(job_fields, staged.staging, feedback) as result:
                return result.values | staged.deliver(job.convert_tables(result.tables), feedback)


def _find_declaration(algorithm_id: str) -> AlgorithmDeclaration:
    name = str(algorithm_id).removeprefix(_ID_PREFIX)
    declarations = {declaration.algorithm_id: declaration for declaration in list_declarations()}
    if name in declarations:
        return declarations[name]
    if name == "installdependencies":
        raise ThematicaError(
            "installdependencies installs into a QGIS profile, so it runs only in QGIS; in Python, "
            "install scikit-learn, numba or torch with pip."
        )
    if name in (path.stem for path in _WORKFLOW_DIRECTORY.glob("*.model3")):
        raise ThematicaError(
            f"{name} is a Processing model, so it runs only in QGIS; in Python, call run_algorithm "
            "for each of its steps."
        )
    hint = _format_suggestion(name.lower(), declarations, "the algorithms")
    raise ThematicaError(f"There is no algorithm '{algorithm_id}'; {hint}")


def _normalize_parameters(
    declaration: AlgorithmDeclaration, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `parameters` with each input and output as a string or a list of strings."""
    declared = [*declaration.create_input_parameters(), *declaration.create_output_parameters()]
    valid_names = [*(parameter.name for parameter in declared), *declaration.get_parameter_specs()]
    for name in parameters:
        if name not in valid_names:
            hint = _format_suggestion(name.upper(), valid_names, "its parameters")
            raise ThematicaError(f"{declaration.algorithm_id} has no parameter {name}; {hint}")
    values = {
        parameter.name: _normalize_value(parameter, parameters.get(parameter.name))
        for parameter in declared
    }
    required_names = [parameter.name for parameter in declared if not parameter.is_optional]
    if missing_names := [name for name in required_names if not values[name]]:
        raise ThematicaError(f"{declaration.algorithm_id} needs {format_list(missing_names)}.")
    return {**parameters, **values}


def _normalize_value(parameter: Parameter, value: Any) -> str | list[str]:
    """Return a list for a parameter that takes several values, or else a string; empty if unset."""
    is_sequence = isinstance(value, (list, tuple))
    entries = list(value) if is_sequence else [] if value is None else [value]
    for entry in entries:
        if not isinstance(entry, (str, os.PathLike)):
            expected = "a string" if parameter.kind == "field" else "a string or a path"
            raise ThematicaError(
                f"{parameter.name} must be {expected}, not {type(entry).__name__}."
            )
    texts = list(map(os.fspath, entries))
    if parameter.kind.endswith("_list"):
        return texts if is_sequence else list(filter(None, texts))
    if len(texts) > 1:
        raise ThematicaError(f"{parameter.name} takes one value, not {len(texts)}.")
    return "".join(texts)


def _build_destination(parameter: Parameter, target: str) -> Destination:
    """Return the destination. TEMPORARY_OUTPUT is a file in a new temporary directory."""
    kind: OutputKind
    if parameter.kind == "layer_output":
        kind, suffix = "table" if parameter.geometry == "table" else "layer", ".gpkg"
    elif parameter.kind == "raster_output":
        kind, suffix = "raster", ".tif"
    else:
        kind, suffix = "file", re.findall(r"\*(\.\w+)", parameter.file_filter)[0]
    if target == _TEMPORARY_OUTPUT:
        target = str(Path(tempfile.mkdtemp(prefix="thematica-"), parameter.name + suffix))
    return Destination(parameter.name, kind, target)


def _format_suggestion(name: str, valid_names: Collection[str], description: str) -> str:
    """Return a sentence's end that gives the closest of `valid_names`, or else lists them."""
    if matches := get_close_matches(name, valid_names, n=1):
        return f"did you mean {matches[0]}?"
    return f"{description} are {format_list(sorted(valid_names), len(valid_names))}."
