"""Real faults: QGIS stays alive, earlier files stay intact, and the next run works."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingFeedback, QgsProcessingUtils
from qgis.PyQt.QtCore import Qt

from ..support.files import make_box_wkt, write_raster, write_vector
from ..support.running import (
    assert_directory_unchanged,
    build_command,
    classify_scene,
    get_scene_error_message,
    run_in_background,
)
from ..support.worker import wait_until, write_huge_raster


def build_all_output_parameters(scene, **overrides):
    files = {"MODEL": "model.thm", "REPORT": "report.html", "ACCURACY": "accuracy.csv"}
    outputs = {f"OUTPUT_{name}": scene.get_path(file) for name, file in files.items()}
    return scene.build_parameters(**outputs | overrides)


@contextmanager
def assert_clean_recovery(scene):
    classify_scene(scene, **build_all_output_parameters(scene))
    with assert_directory_unchanged(scene):
        yield
    assert not list(Path(QgsProcessingUtils.tempFolder()).glob("thematica-*"))
    Path(scene.output).unlink()
    assert (classify_scene(scene).map == scene.expected).all()


def create_trigger_feedback(percent, action):
    """Return feedback that calls `action` once at `percent`, and a list for the call's time."""
    feedback, times = QgsProcessingFeedback(), []

    def handle_progress(progress):
        if progress >= percent and not times:
            times.append(time.monotonic())
            action(feedback)

    feedback.progressChanged.connect(handle_progress)
    return feedback, times


def write_noise_inputs(scene):
    """Write inseparable classes, on which a solver converges slowly."""
    values = np.random.default_rng(0).integers(0, 1000, (4, 100, 100), np.uint16)
    halves = [(make_box_wkt(50 * index, 0, 50, 100), {"class": index}) for index in (0, 1)]
    return {
        "INPUT": [write_raster(scene.get_path("noise.tif"), values)],
        "TRAINING": write_vector(scene.get_path("halves.gpkg"), halves),
    }


def test_progress_increases_through_training_assessment_and_prediction(scene):
    write_raster(scene.raster, np.tile(scene.values, (1, 30, 30)))
    feedback, progress_values = QgsProcessingFeedback(), []
    feedback.progressChanged.connect(progress_values.append, Qt.ConnectionType.DirectConnection)
    assert run_in_background("svm", scene.build_parameters(FOLDS=3), feedback)[0]
    assert progress_values == sorted(progress_values) and progress_values[-1] == 100
    assert (np.histogram(progress_values, [8.1, 25.1, 45.1, 99.1])[0] >= 3).all()


@pytest.mark.parametrize("stage", ["training", "mapping"])
def test_cancel_stops_the_worker_promptly(scene, launcher, stage):
    if stage == "training":
        method, percent, overrides = "svm", 7.9, write_noise_inputs(scene) | {"C": 1e5, "GAMMA": 1}
    else:
        method, percent, overrides = "minimumdistance", 45.01, {"INPUT": [write_huge_raster(scene)]}
    feedback, times = create_trigger_feedback(percent, lambda feedback: feedback.cancel())
    with assert_clean_recovery(scene):
        succeeded, result = run_in_background(
            method, build_all_output_parameters(scene, **overrides), feedback
        )
        assert time.monotonic() - times[0] < 10
        assert not succeeded and not launcher.is_alive()
        assert "Mapped" not in result.log and feedback.progress() < percent + 10


def test_killed_worker_is_reported(scene, launcher):
    parameters = build_all_output_parameters(scene, INPUT=[write_huge_raster(scene)])
    feedback, _ = create_trigger_feedback(
        45.01, lambda feedback: os.kill(launcher.pid, signal.SIGKILL)
    )
    with assert_clean_recovery(scene):
        succeeded, result = run_in_background("minimumdistance", parameters, feedback)
        assert not succeeded
        assert "The worker process stopped (Killed, as happens when memory" in result.log


def test_worker_startup_failure_reports_exit_code_and_stderr(scene, launcher):
    launcher.set_preamble('[ "$1" = -c ] || { echo chatter; echo "no such library" >&2; exit 3; }')
    assert "exit code 3: no such library" in get_scene_error_message(scene)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_stopping_qgis_process_leaves_no_worker_and_no_files(scene, launcher, signal_number):
    command = build_command(
        "minimumdistance", build_all_output_parameters(scene, INPUT=[write_huge_raster(scene)])
    )
    with (
        assert_clean_recovery(scene),
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent,
    ):
        try:
            wait_until(lambda: list(scene.directory.glob(".thematica-*/map.tif")))
            parent.send_signal(signal_number)
            stderr = parent.communicate(timeout=10)[1]
        finally:
            parent.kill()
        assert parent.returncode != 0 and "Traceback" not in stderr
        wait_until(lambda: not launcher.is_alive(), 10)


def test_qgis_killed_before_the_worker_starts_leaves_no_files(scene, launcher):
    launcher.set_preamble("kill -KILL $PPID; exit")
    with assert_directory_unchanged(scene):
        assert (
            subprocess.run(
                build_command("minimumdistance", build_all_output_parameters(scene))
            ).returncode
            == -9
        )


@pytest.mark.parametrize(
    ("name", "file", "kilobytes"),
    [
        ("OUTPUT", "map.tif", 20),
        ("OUTPUT", "map.gpkg", 100),
        ("OUTPUT", "map.img", 60),
        ("OUTPUT_PROBABILITIES", "probabilities.tif", 200),
        ("OUTPUT_REPORT", "report.html", 1),
        ("OUTPUT_MODEL", "model.thm", 1),
    ],
)
def test_file_size_limit_is_a_clean_failure(scene, launcher, name, file, kilobytes):
    values = np.random.default_rng(0).permuted(np.tile(scene.values, (1, 10, 10)), axis=2)
    values[:, :48, :60] = scene.values
    overrides = {"INPUT": [write_raster(scene.get_path("large.tif"), values)], "OUTPUT": None}
    Path(scene.get_path(file)).write_text("earlier")
    launcher.set_preamble(f"ulimit -f {kilobytes}")
    message = get_scene_error_message(scene, **overrides | {name: scene.get_path(file)})
    assert "written" in message and ".thematica-" not in message


def require_command(*prefix):
    if not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip(f"{prefix[0]} cannot be used here")
    return list(prefix)


def parse_error_line(process):
    """Return the error that qgis_process prints, which it repeats for each of its logs."""
    assert process.returncode == 1 and "Traceback" not in process.stdout + process.stderr
    (line,) = [line for line in process.stderr.splitlines() if line.startswith("ERROR:\t")]
    return line.removeprefix("ERROR:\t")


@pytest.mark.parametrize(
    ("name", "file"),
    [("OUTPUT", "a.tif"), ("OUTPUT_MATRIX", "a.csv"), ("OUTPUT_MATRIX", "a.gpkg")],
)
def test_full_disk_is_a_clean_failure(scene, name, file):
    disk = scene.directory / "disk"
    disk.mkdir()
    # The disk exists only in the command's own mount namespace, and the earlier file fills it.
    script = (
        'mount -t tmpfs -o size=4k none "$0" && cd "$0" || exit 77; '
        f'echo earlier > {file}; "$@" > /dev/null; code=$?; ls -A; cat {file}; exit $code'
    )
    command = build_command(
        "minimumdistance", scene.build_parameters(FOLDS=3, **{name: disk / file})
    )
    command = [*require_command("unshare", "-rm"), "sh", "-c", script, disk, *command]
    with assert_directory_unchanged(scene):
        process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode == 77:
        pytest.skip("a small disk cannot be mounted here")
    assert parse_error_line(process).startswith(f"'{file}' could not be written")
    assert process.stdout.split() == [file, "earlier"]


@pytest.mark.parametrize("read_only_name", [".", "map.tif"])
def test_read_only_directory_or_file_is_rejected(scene, read_only_name):
    # Root may write anywhere, unless it gives up that capability.
    drop_capability_command = (
        "setpriv",
        "--bounding-set=-dac_override",
        "--inh-caps=-dac_override",
    )
    prefix = require_command(*drop_capability_command) if os.geteuid() == 0 else []
    Path(scene.output).write_text("earlier")
    (scene.directory / read_only_name).chmod(0o555)
    command = build_command("minimumdistance", scene.build_parameters())
    with assert_directory_unchanged(scene):
        process = subprocess.run([*prefix, *command], capture_output=True, text=True)
    (scene.directory / read_only_name).chmod(0o755)
    assert parse_error_line(process) == f"'{scene.output}' cannot be written: Permission denied."


@pytest.mark.parametrize(
    ("file", "driver", "options"),
    [
        ("cut.tif", "GTiff", []),
        ("cut.tif", "GTiff", ["INTERLEAVE=BAND"]),
        ("cut.tif", "GTiff", ["TILED=YES"]),
        ("cut.tif", "GTiff", ["COMPRESS=DEFLATE"]),
        ("cut.bsq", "ENVI", []),
        ("cut.bil", "ENVI", ["INTERLEAVE=BIL"]),
        ("cut.bil", "EHdr", []),
        ("cut.img", "HFA", []),
    ],
    ids=str,
)
def test_truncated_raster_is_rejected(scene, file, driver, options):
    values = np.tile(scene.values, (1, 10, 10))
    path = write_raster(scene.get_path(file), values, driver=driver, options=options)
    os.truncate(path, int(Path(path).stat().st_size * 0.9))
    message = get_scene_error_message(scene, INPUT=[path])
    assert "cut" in message and ("incomplete" in message or "cannot be opened" in message)


def test_damaged_model_is_rejected(scene):
    model = Path(classify_scene(scene, OUTPUT_MODEL=scene.get_path("model.thm"))["OUTPUT_MODEL"])
    model.write_bytes(model.read_bytes()[:-200])
    assert "'model.thm'" in get_scene_error_message(scene, "applymodel", MODEL=str(model))


@pytest.mark.parametrize(
    ("method", "overrides", "expected_message"),
    [
        ("svm", {"CLASS_FIELD": "kind"}, "has no field 'kind'"),
        ("svm", {"PRIORS": "7=1"}, "PRIORS"),
        ("applymodel", {"MODEL": "absent.thm"}, "absent.thm"),
    ],
)
def test_invalid_command_line_input_gives_one_error_line(
    scene, method, overrides, expected_message
):
    line = build_command(method, scene.build_parameters(**overrides))
    with assert_directory_unchanged(scene):
        assert expected_message in parse_error_line(
            subprocess.run(line, capture_output=True, text=True)
        )
