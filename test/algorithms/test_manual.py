"""The commands that the README and the manual print."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from qgis.core import Qgis

from ..support.downloads import make_cloud_mask, read_bands, write_landsat, write_sentinel2
from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    make_point_wkt,
    read_map,
    read_raster,
    write_raster,
    write_vector,
)
from ..support.running import create_algorithm, run_processing
from ..support.scene import (
    CLASS_NAMES,
    TRAINING_BOXES,
    make_label_image,
    make_scene_image,
    make_training_features,
)
from ..support.series import TRUE_CLASSES, format_day, make_seasonal_values, write_scenes

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/guide/tutorial.md"
_COMMAND = re.compile(r"qgis_process (?:--\S+ )*(run|help) ([^`\n]+)")


def parse_commands(page):
    """Yield the verb, algorithm name and parameters of each command in `page`."""
    for verb, line in _COMMAND.findall(page.read_text(encoding="utf-8").replace("\\\n", " ")):
        name, *arguments = shlex.split(line, comments=True)
        assert name.startswith("thematica:") and arguments[:1] in ([], ["--"]), line
        values = {}
        for key, value in (word.split("=", 1) for word in arguments[1:]):
            values.setdefault(key, []).append(value)
        parameters = {
            key: value_list if len(value_list) > 1 else value_list[0]
            for key, value_list in values.items()
        }
        yield verb, name.removeprefix("thematica:"), parameters


PAGES = [
    page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")) if any(parse_commands(page))
]
# The pages whose examples are quick, and start from the files below.
RUNNABLE_PAGES = (
    "accuracy",
    "assessment",
    "audit",
    "clustering",
    "smoothing",
    "features",
    "majority",
    "rules",
)
INTERACTIVE_COMMANDS = {("assessment", "assessaccuracy")}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)
def test_commands_name_real_algorithms_and_parameters_with_valid_values(page):
    for verb, name, values in parse_commands(page):
        algorithm = create_algorithm(name)
        assert algorithm, name
        parameters = {parameter.name(): parameter for parameter in algorithm.parameterDefinitions()}
        assert values.keys() <= parameters.keys(), name
        settings = (
            algorithm.declaration.get_parameter_specs()
            if algorithm.groupId() != "workflows"
            else {}
        )
        for key, value in values.items():
            assert isinstance(value, str) or parameters[key].type() == "multilayer", key
            if key in settings:
                settings[key].parse_value(key, value)
            elif str(value).startswith("resources/"):
                assert (ROOT / value).exists()
        for key, parameter in parameters.items():
            is_optional = parameter.flags() & Qgis.ProcessingParameterFlag.Optional
            assert (
                verb == "help"
                or key in values
                or is_optional
                or parameter.defaultValue() is not None
            )


@pytest.fixture(scope="module")
def files(tmp_path_factory, qgis):
    """Small substitutes for the files that the manual's examples start from."""
    directory = tmp_path_factory.mktemp("manual")
    grid = (DEFAULT_GEOTRANSFORM[0], 100, 0, DEFAULT_GEOTRANSFORM[3], 0, -100)
    sentinel = [f"B{number:02}" for number in range(1, 13)] + ["B8A"]
    for name in ("scene", "june", "july", "north", "south", "east"):
        bands = np.concatenate([make_scene_image(seed) for seed in range(4)])
        names = sentinel if name in ("scene", "june", "july") else ()
        write_raster(directory / f"{name}.tif", bands[: len(names) or None], grid, names=names)
    cover = [CLASS_NAMES[index // 3] for index in range(len(TRAINING_BOXES))]
    for name in ("areas", "north_areas", "south_areas"):
        write_vector(
            directory / f"{name}.gpkg", make_training_features(transform=grid, cover=cover)
        )
    points = [(make_point_wkt(col, 12, grid), {"class": col // 20 + 1}) for col in range(60)]
    write_vector(directory / "points.gpkg", points)
    for name in ("map", "2015", "2025"):
        write_raster(directory / f"{name}.tif", make_label_image()[None].astype(np.uint8) + 1, grid)
    fractions = np.stack([make_label_image() == label for label in range(4)]).astype(np.float32)
    write_raster(directory / "probabilities.tif", fractions, grid)
    return directory


@pytest.mark.parametrize("page", RUNNABLE_PAGES)
def test_documented_commands_write_their_outputs(page, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for _, name, values in parse_commands(ROOT / "docs" / "guide" / f"{page}.md"):
        if (page, name) in INTERACTIVE_COMMANDS:
            continue
        run_processing(name, values)
        outputs = [value for key, value in values.items() if key.startswith("OUTPUT")]
        assert outputs and all(Path(path).stat().st_size for path in outputs)


def test_product_examples_write_their_outputs(scene, monkeypatch):
    monkeypatch.chdir(scene.directory)
    downloads = {
        "june.zip": write_sentinel2("downloads"),
        "july.tar": write_landsat("downloads", mission=9, date="2023-07-04"),
    }
    for name, download in downloads.items():
        Path(download.make_archive(name.partition(".")[2])).rename(name)
    for _, name, values in parse_commands(ROOT / "docs/guide/products.md"):
        run_processing(
            name, values | {"METHODS": "maximumlikelihood"} if name == "classify" else values
        )
    for name in ("map.tif", "july_map.tif"):
        codes = read_map(name)
        assert (codes[make_cloud_mask()] == -999).all()
        assert (codes == np.arange(60) // 20 + 1)[codes != -999].mean() > 0.85
    assert list(read_bands("june.tif")) == ["B02", "B03", "B04", "B08", "B11", "B12"]


def test_series_examples_write_their_outputs(scene, monkeypatch):
    monkeypatch.chdir(scene.directory)
    days, later_days = (90, 120, 150, 180), range(85, 190, 17)
    ndvi = make_seasonal_values(days)[:, 0]
    values = np.stack([0.2 * (1 - ndvi), 0.2 * (1 + ndvi)], axis=1)
    clouds = np.arange(48)[:, None] // 12 == np.arange(4)[:, None, None] + np.zeros(60)
    write_scenes(
        scene.directory, np.where(clouds[:, None], 0.7, values), days, ("red", "nir"), prefix="s2"
    )
    write_raster("clouds.tif", clouds.astype(np.uint8), names=list(map(format_day, days)))
    ndvi = make_seasonal_values(later_days, 1)[:, 0]
    names = [f"{band} {format_day(day + 365)}" for band in ("red", "nir") for day in later_days]
    write_raster("season_2024.tif", 0.2 * np.concatenate([1 - ndvi, 1 + ndvi]), names=names)
    header = ",".join(
        ["label", *(f"{band}_{format_day(day)}" for day in days for band in ("red", "nir"))]
    )
    rows = np.column_stack([TRUE_CLASSES[0], values[:, :, 0].reshape(8, -1).T])
    np.savetxt("series.csv", rows, "%g", ",", header=header, comments="")

    for _, name, settings in parse_commands(ROOT / "docs/guide/series.md"):
        run_processing(
            name, settings | {"METHODS": "maximumlikelihood"} if name == "classify" else settings
        )
        assert all(
            Path(path).exists() for key, path in settings.items() if key.startswith("OUTPUT")
        )
    for name in ("map.tif", "map_2024.tif", "table_map.tif"):
        assert (read_map(name) == TRUE_CLASSES).mean() > 0.95, name
    expected = np.nanmedian(np.where(clouds[:, None], np.nan, values), axis=0)
    np.testing.assert_allclose(read_raster("median.tif"), expected)
    assert (read_map("clear.tif") == 3).all()


@pytest.mark.parametrize(
    ("word", "name"),
    [("time series", "timeseries"), ("time series", "composite"), ("composite", "composite")],
)
def test_toolbox_search_finds_the_series_algorithms(word, name):
    assert word in create_algorithm(name).tags()


def test_tutorial_runs_in_a_shell_and_prints_the_quoted_output(tmp_path):
    shutil.copytree(ROOT / "resources" / "sample", tmp_path / "resources" / "sample")
    text = TUTORIAL.read_text(encoding="utf-8")
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    process = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert all((tmp_path / file).exists() for file in re.findall(r"output/\S+", script))
    assert (read_map(tmp_path / "output" / "clean.tif") != -999).sum() == 183_418

    *findings, accuracy = re.findall(r"^> (.+)", text, re.MULTILINE)
    assert all(finding in process.stdout for finding in findings)
    # Another version of scikit-learn grows other trees.
    quoted, actual = (
        re.search(r"accuracy is ([\d.]+)%", source)[1] for source in (accuracy, process.stdout)
    )
    assert float(actual) == pytest.approx(float(quoted), abs=3)
