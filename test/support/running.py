"""Running algorithms in the calling thread, in a background task and with qgis_process."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
)
from qgis.PyQt.QtCore import QEventLoop, QTimer

from .files import read_map


class AlgorithmResult(dict):
    """An algorithm's results, with its log and the context that holds its temporary layers."""

    def __init__(self, results, feedback, context):
        super().__init__(results)
        self.log, self.context = feedback.textLog(), context

    @property
    def map(self):
        return read_map(self["OUTPUT"])


def create_context():
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    return context


def create_algorithm(name):
    if not isinstance(name, str):
        return name
    return QgsApplication.processingRegistry().createAlgorithmById(f"thematica:{name}")


def run_processing(name, parameters, feedback=None):
    """Run an algorithm as `processing.run` does, and return an `AlgorithmResult`."""
    algorithm, context, feedback = (
        create_algorithm(name),
        create_context(),
        feedback or QgsProcessingFeedback(),
    )
    is_valid, message = algorithm.checkParameterValues(parameters, context)
    if not is_valid:
        raise QgsProcessingException(message)
    results, succeeded = algorithm.run(parameters, context, feedback, catchExceptions=False)
    assert succeeded, feedback.textLog()
    return AlgorithmResult(results, feedback, context)


def classify_scene(scene, method="maximumlikelihood", **overrides):
    return run_processing(method, scene.build_parameters(**overrides))


def get_error_message(name, parameters):
    """Assert that the run fails with a one-line message and no traceback, and return it."""
    with pytest.raises(QgsProcessingException) as exception_info:
        run_processing(name, parameters)
    message = (
        str(exception_info.value).removeprefix("There were errors executing the algorithm.").strip()
    )
    assert not re.search("Traceback|unexpectedly|\n", message), message
    return message


@contextmanager
def assert_directory_unchanged(scene):
    """Assert that the block leaves the scene's directory unchanged."""
    before = scene.read_directory_contents()
    yield
    after = scene.read_directory_contents()
    # QGIS itself saves statistics beside any raster that it opens, or inside a VRT.
    cache_file_names = {
        name
        for name, content in after.items()
        if name.endswith((".aux.xml", ".vrt")) and re.search(b"<Histograms>|STATISTICS_", content)
    }
    assert after.keys() - cache_file_names == before.keys() - cache_file_names
    assert [name for name in before.keys() - cache_file_names if after[name] != before[name]] == []


def get_scene_error_message(scene, method="maximumlikelihood", **overrides):
    """Return the error message of a run that must leave the scene's directory unchanged."""
    with assert_directory_unchanged(scene):
        return get_error_message(method, scene.build_parameters(**overrides))


def run_in_background(name, parameters, feedback=None):
    """Run an algorithm in a task, as the toolbox does, and return (succeeded, result)."""
    algorithm, context, feedback = (
        create_algorithm(name),
        create_context(),
        feedback or QgsProcessingFeedback(),
    )
    task, loop, task_results = (
        QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback),
        QEventLoop(),
        [],
    )
    task.executed.connect(
        lambda *signal_arguments: (task_results.extend(signal_arguments), loop.quit())
    )
    QTimer.singleShot(300_000, loop.quit)
    QgsApplication.taskManager().addTask(task)
    loop.exec()
    return task_results[0], AlgorithmResult(task_results[1], feedback, context)


def build_command(name, parameters, *flags):
    pairs = [
        f"{key}={value}"
        for key, values in parameters.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    target = name if name.endswith(".model3") else f"thematica:{name}"
    return ["qgis_process", *flags, "run", target, "--", *pairs]


def run_qgis_process(name, parameters):
    process = subprocess.run(
        build_command(name, parameters, "--json"), capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout)["results"]
