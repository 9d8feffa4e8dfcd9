"""Any algorithm, by its Processing id and parameters."""

from __future__ import annotations

from typing import Any

from ..feedback import Feedback
from ..jobs import algorithm_runner
from .validation import resolve_feedback


def run_algorithm(
    algorithm_id: str, /, *, feedback: Feedback | None = None, **parameters: Any
) -> dict[str, Any]:
    """Run an algorithm as ``qgis_process`` does, in a worker process, and return its results.

    Args:
        algorithm_id: An id from the algorithm reference, with or without ``thematica:``.
        feedback: Receives progress and messages. By default they go to the "thematica" logger.
        **parameters: Values by Processing parameter name. A layer or file is a string or a path,
            and a parameter that takes several also takes a list. None leaves one unset. An
            optional output is written only if it is given.

    Returns:
        The algorithm's values, and the path of each output, by name.

    Raises:
        ThematicaError: The id or a parameter is unknown, missing or invalid, or the job failed.
    """
    return algorithm_runner.run_algorithm(
        algorithm_id, feedback=resolve_feedback(feedback), **parameters
    )
