"""The worker's interpreter: finding it, and what it need not have installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from thematica.core.errors import ThematicaError
from thematica.core.runtime import interpreter

from ..support.models import ProcessingModelBuilder, get_step_output
from ..support.running import build_command, classify_scene, get_scene_error_message, run_processing

OPTIONAL_MODULES = ("sklearn", "numba", "torch", "llvmlite", "threadpoolctl", "joblib")
# QGIS's executable, Python's prefix and the interpreter.
LAYOUTS = {
    "osgeo4w": ("bin/qgis-bin.exe", "apps/Python312", "apps/Python312/python.exe"),
    "osgeo4w-bin": ("bin/qgis-bin.exe", "apps/Python312", "bin/python3.exe"),
    "conda-windows": ("Library/bin/qgis.exe", ".", "python.exe"),
    "macos-3": ("Contents/MacOS/QGIS", "Contents/MacOS", "Contents/MacOS/bin/python3"),
    "macos-4": ("Contents/MacOS/QGIS", "Contents/Frameworks", "Contents/MacOS/python"),
    "linux": ("bin/qgis", ".", "bin/python3"),
}


def write_script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.fixture
def simulate_install(tmp_path, monkeypatch):
    def create_layout(executable, prefix):
        write_script(tmp_path / executable, f'echo > "{tmp_path}/second window"')
        monkeypatch.setattr(sys, "executable", str(tmp_path / executable))
        for name in ("prefix", "exec_prefix", "base_prefix"):
            monkeypatch.setattr(sys, name, str(tmp_path / prefix))
        monkeypatch.setenv("PATH", str(tmp_path / "empty"))
        monkeypatch.delenv("THEMATICA_PYTHON", raising=False)
        interpreter._resolve_interpreter.cache_clear()

    yield create_layout
    interpreter._resolve_interpreter.cache_clear()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_interpreter_is_found_without_starting_qgis_again(tmp_path, simulate_install, layout):
    executable, prefix, python = LAYOUTS[layout]
    write_script(tmp_path / python, f'exec "{sys.executable}" "$@"')
    write_script(
        tmp_path / prefix / "bin" / "python{}.{}".format(*sys.version_info), "echo 2 7 True"
    )
    simulate_install(executable, prefix)
    assert interpreter.find_interpreter() == str(tmp_path / python)
    assert not (tmp_path / "second window").exists()


def test_missing_interpreter_error_names_the_override_variable(simulate_install):
    simulate_install("bin/qgis", ".")
    with pytest.raises(ThematicaError, match="set the environment variable THEMATICA_PYTHON"):
        interpreter.find_interpreter()


def test_interpreter_override_is_used_and_validated(scene, launcher, monkeypatch):
    monkeypatch.setenv("THEMATICA_PYTHON", f'"{os.environ["THEMATICA_PYTHON"]}" ')
    assert (classify_scene(scene).map == scene.expected).all() and launcher.pid
    for invalid_path in (scene.get_path("absent"), scene.raster, "/bin/true"):
        monkeypatch.setenv("THEMATICA_PYTHON", invalid_path)
        assert f"THEMATICA_PYTHON is '{invalid_path}'" in get_scene_error_message(scene)


def test_modules_in_the_working_directory_are_not_imported(scene, monkeypatch):
    Path(scene.get_path("json.py")).write_text("raise SystemExit(9)")
    monkeypatch.chdir(scene.directory)
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"] + os.pathsep)
    assert (
        classify_scene(scene, INPUT=["scene.tif"], OUTPUT="map.tif").map == scene.expected
    ).all()


def test_simple_methods_train_and_all_models_apply_without_optional_packages(scene, monkeypatch):
    report_parameters = {"FOLDS": 3, "OUTPUT_REPORT": scene.get_path("report.html")}
    confidence_output = {"OUTPUT_CONFIDENCE": scene.get_path("confidence.tif")}
    maps = {
        method: classify_scene(scene, method, OUTPUT_MODEL=scene.get_path(f"{method}.thm")).map
        for method in ("minimumdistance", "svm", "randomforest")
    }
    site = scene.directory / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL_MODULES}))"
    )
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    assert "needs the Python package scikit-learn" in get_scene_error_message(scene, "svm")
    assert (
        classify_scene(scene, **report_parameters, **confidence_output).map == scene.expected
    ).all()
    assert (classify_scene(scene, SUBCLASSES=2).map == scene.expected).mean() > 0.95
    assert (
        classify_scene(scene, "minimumdistance", **report_parameters).map == maps["minimumdistance"]
    ).all()
    for method in ("svm", "randomforest"):
        parameters = scene.build_parameters(
            MODEL=scene.get_path(f"{method}.thm"), **report_parameters, **confidence_output
        )
        assert (run_processing("applymodel", parameters).map == maps[method]).all()


def test_no_optional_package_is_imported_into_qgis(scene):
    model = ProcessingModelBuilder()
    for method in ("svm", "randomforest"):
        model.add_step(method, f"thematica:{method}", scene.build_parameters(OUTPUT=None))
        parameters = {"MODEL": get_step_output(method, "OUTPUT_MODEL"), "OUTPUT": scene.output}
        model.add_step(f"{method}2", "thematica:applymodel", parameters | {"INPUT": [scene.raster]})
    process = subprocess.run(
        build_command(model.save_model(scene.get_path("all.model3")), {}),
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, capture_output=True, text=True,
    )  # fmt: skip
    assert process.returncode == 0, process.stderr[-1000:]
    imported = set(re.findall(r"^import time:.*\| +(\w+)", process.stderr, re.MULTILINE))
    assert "thematica" in imported and not imported & set(OPTIONAL_MODULES)
