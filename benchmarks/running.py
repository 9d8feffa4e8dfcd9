"""The time that an algorithm takes in a QGIS that is already running, as from the toolbox."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .command import Usage, measure_command
from .paths import create_scratch_directory


def run_in_qgis(algorithm: str, rasters: Sequence[Path], parameters: Mapping[str, object]) -> Usage:
    """Like `process`, without QGIS's start. Opening the layers and starting the worker count."""
    values = json.dumps(
        {"INPUT": rasters[0] if len(rasters) == 1 else rasters, **parameters}, default=str
    )
    with create_scratch_directory() as directory:
        result_path = Path(directory, "seconds.txt")
        usage = measure_command(
            [sys.executable, "-m", __name__, algorithm, values, str(result_path)]
        )
        return replace(usage, seconds=float(result_path.read_text()))


def main(name: str, parameters: str, result_path: str) -> None:
    from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

    import thematica

    application = QgsApplication([], False)
    application.initQgis()
    plugin = thematica.classFactory(None)
    plugin.initProcessing()
    start = time.perf_counter()
    algorithm = application.processingRegistry().createAlgorithmById(f"thematica:{name}")
    values, context = json.loads(parameters), QgsProcessingContext()
    feedback = QgsProcessingFeedback()
    valid, problem = algorithm.checkParameterValues(values, context)
    if not valid or not algorithm.run(values, context, feedback)[1]:
        sys.exit(problem or feedback.textLog())
    Path(result_path).write_text(str(time.perf_counter() - start))
    del algorithm, context
    plugin.unload()
    application.exitQgis()


if __name__ == "__main__":
    main(*sys.argv[1:])
