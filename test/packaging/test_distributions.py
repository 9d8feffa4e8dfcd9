"""The zip and the pip package, used outside the checkout."""

import configparser
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ..support.engine import run_training_job
from ..support.files import read_map, write_raster, write_vector
from ..support.running import build_command
from ..support.scene import CLASS_NAMES, make_scene_image, make_training_features

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = ROOT / "scripts" / "package.py"
package = runpy.run_path(str(SCRIPT))
PUBLISHER = {"author": "Zoë", "homepage": "https://example.org/a%20b"}
TRUE_CODES = [1] * 20 + [2] * 20 + [3] * 20


def list_files(root, *directories):
    paths = (path for directory in directories for path in (root / directory).rglob("*"))
    return {
        path.relative_to(root).as_posix()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts and not path.match("*.aux.xml")
    }


def build_isolated_environment(**variables):
    """Return the environment without the checkout on any search path."""
    plugin_path = os.environ["QGIS_PLUGINPATH"]
    entries = [
        entry
        for entry in os.environ["PYTHONPATH"].split(os.pathsep)
        if entry and entry != plugin_path
    ]
    environment = {key: value for key, value in os.environ.items() if key != "QGIS_PLUGINPATH"}
    return environment | {"PYTHONPATH": os.pathsep.join(entries)} | variables


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def zip_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "thematica.zip"
    package["build_zip"](path, PUBLISHER)
    return path


def test_zip_contains_plugin_and_publisher_but_no_development_files(zip_path):
    with zipfile.ZipFile(zip_path) as archive:
        names = {name.removeprefix("thematica/") for name in archive.namelist()}
        metadata = configparser.ConfigParser()
        metadata.read_string(archive.read("thematica/metadata.txt").decode())
    nested_names = {name for name in names if "/" in name}
    assert nested_names == list_files(ROOT, "algorithms", "core", "gui", "resources")
    assert PUBLISHER.items() <= dict(metadata["general"]).items()
    assert not list(package["find_violations"](zip_path))


def test_zip_classifies_sample_data_in_a_clean_profile(zip_path, tmp_path):
    profile = tmp_path / "profiles" / "default"
    shutil.unpack_archive(zip_path, profile / "python" / "plugins")
    sample = profile / "python" / "plugins" / "thematica" / "resources" / "sample"
    options = {
        "env": build_isolated_environment(QGIS_CUSTOM_CONFIG_PATH=str(tmp_path)),
        "cwd": tmp_path,
    }
    run_command("qgis_process", "plugins", "enable", "thematica", **options)
    parameters = {
        "INPUT": sorted(sample.glob("band?.tif")),
        "TRAINING": sample / "polygons.gpkg",
        "CLASS_FIELD": "id",
        "VALIDATION": sample / "points.gpkg",
        "OUTPUT": "map.tif",
        "OUTPUT_REPORT": "report.html",
    }
    response = json.loads(
        run_command(*build_command("maximumlikelihood", parameters, "--json"), **options)
    )
    assert response["results"]["OVERALL_ACCURACY"] > 0.4
    assert set(read_map(tmp_path / "map.tif").ravel()) == {-999, *range(1, 8)}
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_every_packaging_violation_is_reported(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "bad.zip", "w") as archive:
        archive.writestr("thematica/metadata.txt", "[general]\nname=Thematica")
        archive.writestr("thematica/tool", b"\x7fELF")
        archive.writestr("thematica/large.tif", bytes(25_000_000))
        archive.writestr("thematica/loader.py", "import pickle")
        archive.write(ROOT / ".bandit", "thematica/.bandit")
    violations = "; ".join(package["find_violations"](path))
    for expected_violation in (
        "larger than",
        "tool is a binary",
        "has no version",
        "has no LICENSE",
    ):
        assert expected_violation in violations
    assert not package["run_bandit"](path)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["--author", "Zoë"], "also needs --email"), (["--email", "zoe"], "an e-mail address")],
)
def test_incomplete_publisher_is_rejected(arguments, expected_message):
    process = subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)
    assert process.returncode == 2 and expected_message in process.stderr


@pytest.fixture(scope="module", params=["git", "wheel"])
def site_directory(request, tmp_path_factory):
    """Return a directory into which pip has installed the package, from a git URL or a wheel."""
    directory = tmp_path_factory.mktemp("pip")
    clone, site = directory / "any name", directory / "site"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".git", ".*cache", "__pycache__", "output")
    )
    pip = [sys.executable, "-m", "pip"]
    offline_options = ["--no-index", "--no-build-isolation", "--no-deps"]
    if request.param == "git":
        git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
            run_command(*git, *step)
        requirement = f"git+{clone.as_uri()}"
    else:
        run_command(*pip, "wheel", *offline_options, "--wheel-dir", directory, clone)
        [requirement] = directory.glob("*.whl")
    run_command(*pip, "install", *offline_options, "--no-compile", "--target", site, requirement)
    return site


def run_documented_example(function_name, site_directory, working_directory):
    """Run the manual's Python example that calls `function_name`, with QGIS unimportable."""
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    [example] = [example for example in examples if f"{function_name}(" in example]
    return run_command(
        sys.executable,
        "-c",
        f"import sys; sys.modules['qgis'] = None\n{example}",
        env=build_isolated_environment(PYTHONPATH=str(site_directory)),
        cwd=working_directory,
    )


def test_pip_installs_only_the_typed_engine(site_directory):
    expected = list_files(ROOT, "core", "resources") | {"__init__.py", "py.typed"}
    assert list_files(site_directory / "thematica", ".") == expected


@pytest.mark.parametrize("function_name", ["predict_raster", "run_algorithm"])
def test_documented_example_trains_validates_and_maps(function_name, site_directory, tmp_path):
    for name, band in zip(("B02", "B03", "B04", "B08"), make_scene_image(), strict=True):
        write_raster(tmp_path / f"{name}.tif", band[None])
    features = make_training_features(cover=[name for name in CLASS_NAMES for _ in range(3)])
    write_vector(tmp_path / "areas.gpkg", features)
    run_documented_example(function_name, site_directory, tmp_path)
    assert (read_map(tmp_path / "map.tif") == TRUE_CODES).mean() > 0.85
    assert "forest" in (tmp_path / "matrix.csv").read_text(encoding="utf-8")


def test_documented_job_applies_a_model(scene, site_directory, tmp_path):
    model = {"OUTPUT_MODEL": scene.get_path("model.thm")}
    run_training_job("maximumlikelihood", [scene.raster], scene.training, "class", model)
    assert 0 <= float(run_documented_example("run_job", site_directory, tmp_path)) < 0.1
    assert (read_map(scene.output) == TRUE_CODES).mean() > (scene.expected == TRUE_CODES).mean()
