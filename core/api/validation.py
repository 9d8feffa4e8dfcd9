"""Argument validation, error messages and default feedback for the API's functions."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import ThematicaError
from ..feedback import Feedback
from ..outputs.delivery import Destination, StagedOutputs, stage_outputs
from ..parameters import get_parameter_specs
from ..raster.source import configure_gdal
from ..runtime.devices import DeviceOptions
from ..vector.data_source import Source

StrPath = str | os.PathLike[str]

_LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING}
# An upper-case word, unless it is in a quoted value such as a file name.
_PARAMETER_NAME = re.compile(r"(?<!\w)'[^']*'|\b[A-Z][A-Z_]*\b")


@contextmanager
def enter_engine_context(*parameterized: Any, **keywords: str) -> Iterator[None]:
    """Configure GDAL, and rename the Processing parameters in errors to Python keywords.

    Args:
        parameterized: Dataclasses, or instances, whose parameter fields are keywords of the caller.
        keywords: The keyword for each other Processing parameter name.
    """
    configure_gdal()
    try:
        yield
    except ThematicaError as error:
        for parameter_class in parameterized:
            for field in dataclasses.fields(parameter_class):
                keywords.setdefault(field.metadata.get("name", field.name), field.name)
        error.args = (
            _PARAMETER_NAME.sub(lambda match: keywords.get(match[0], match[0]), str(error)),
        )
        raise


@contextmanager
def stage_named_outputs(
    destinations: Sequence[Destination], sources: Iterable[Source] = ()
) -> Iterator[StagedOutputs]:
    """Like `stage_outputs`, but the error for an invalid destination starts with its name."""
    names = tuple(destination.name for destination in destinations)
    with stage_outputs([], sources) as outputs:
        for destination in destinations:
            try:
                outputs.add_destination(destination)
            except ThematicaError as error:
                if str(error).startswith(names):
                    raise
                raise ThematicaError(f"{destination.name}: {error}") from None
        outputs.staging.create_directories()
        yield outputs


def require_type(name: str, value: object, expected_type: type, expected: str) -> None:
    """Raise `ThematicaError` unless argument `name` is an `expected_type`, called `expected`."""
    if not isinstance(value, expected_type):
        actual = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise ThematicaError(f"{name} must be {expected}, not {actual}.")


def parse_path(name: str, value: object) -> str:
    """Return argument `name` as a non-empty string."""
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path:
        raise ThematicaError(f"{name} must be a path, not {value!r}.")
    return path


def parse_device(device: object) -> str:
    """Return the argument `device` as "auto", "cpu" or "cuda"."""
    return str(get_parameter_specs(DeviceOptions)["DEVICE"].parse_value("device", device))


def resolve_feedback(feedback: Feedback | None) -> Feedback:
    """Return `feedback`, or by default one that writes to the "thematica" logger."""
    if feedback is None:
        return Feedback(_log_message)
    require_type("feedback", feedback, Feedback, "a Feedback")
    return feedback


def _log_message(kind: str, value: object) -> None:
    if kind in _LOG_LEVELS:
        logging.getLogger("thematica").log(_LOG_LEVELS[kind], "%s", value)
