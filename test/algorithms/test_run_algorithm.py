"""`run_algorithm` writes the files and returns the results that Processing does."""

import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsApplication

from thematica.core.errors import ThematicaError
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.clusterers import CLUSTERERS
from thematica.core.jobs.algorithm_runner import run_algorithm

from ..support.downloads import write_landsat
from ..support.encoder import save_tiny_encoder
from ..support.files import make_box_wkt, write_raster, write_vector
from ..support.running import create_algorithm, run_processing
from ..support.scene import Scene, compute_log_likelihoods

# In these parameters, a value such as "{raster}" is replaced by that file of `input_paths`.
IMAGERY = {"INPUT": ["{raster}"]}
LABELS = {"TRAINING": "{areas}", "CLASS_FIELD": "class"}
REFERENCE = {"REFERENCE": "{areas}", "CLASS_FIELD": "class"}
CASES = {
    **{name: IMAGERY | LABELS | {"FOLDS": 0} for name in CLASSIFIERS},
    **dict.fromkeys(CLUSTERERS, IMAGERY),
    "maximumlikelihood": IMAGERY | LABELS | {"FOLDS": 2, "CONTEXT": "mrf", "MASK": "{areas}"},
    "knn": IMAGERY | {"SAMPLES": ["{samples}"], "VALIDATION": "{outlines}"},
    "svm": IMAGERY | LABELS | {"FOLDS": 0, "C": 1, "GAMMA": 0.5},
    "mlp": IMAGERY | LABELS | {"FOLDS": 0, "EPOCHS": 2},
    "cnn": IMAGERY | LABELS | {"FOLDS": 0, "EPOCHS": 1},
    "openproduct": {"PRODUCT": "{product}", "BANDS": "2-4", "EXTENT": "{outlines}"},
    "prepareimagery": IMAGERY | {"BANDS": "2-4", "GRID": "{map}"},
    "extractsamples": IMAGERY | LABELS,
    "classify": IMAGERY | LABELS | {"METHODS": "maximumlikelihood,knn", "EFFORT": "quick"},
    "compareclassifiers": IMAGERY | LABELS | {"METHODS": "maximumlikelihood,knn", "FOLDS": 2},
    "applymodel": IMAGERY | {"MODEL": "{model}", "VALIDATION": "{outlines}"},
    "updatemodel": {"INPUT": ["{brighter}"], "MODEL": "{model}"} | LABELS,
    "labelclusters": {"INPUT": "{map}"} | LABELS,
    "rules": IMAGERY | {"RULES": "@4 < 2400: water; else land", "LAYERS": ["{map}"]},
    "segment": IMAGERY,
    "describeobjects": {"INPUT": "{map}", "IMAGERY": ["{raster}"], "MAP": "{map}"},
    "interpretobjects": {"INPUT": "{areas}", "NETWORK": "wet: class > 2"},
    "classifyshapes": {"INPUT": "{areas}"} | LABELS | {"TRAINING": "{outlines}"},
    "mrf": {"INPUT": "{probabilities}", "IMAGERY": ["{raster}"]},
    "majority": {"INPUT": "{map}", "MIN_SIZE": 5},
    "texture": IMAGERY | {"BANDS": "4"},
    "indices": IMAGERY | {"RED": "3", "NIR": "4"},
    "composite": IMAGERY | {"DATES": "2023-05-01 2023-05-11"},
    "timeseries": IMAGERY | {"DATES": "2023-05-01 2023-05-11", "STEP": 4},
    "reduce": IMAGERY | {"METHOD": "mnf"},
    "embed": IMAGERY | {"ENCODER": "{encoder}", "COMPONENTS": 4},
    "assessaccuracy": {"INPUT": "{map}"} | REFERENCE,
    "designsample": {"INPUT": "{map}", "SAMPLE_SIZE": 200},
    "splitsamples": {"INPUT": "{areas}", "CLASS_FIELD": "class", "BUFFER": 130},
    "audittraining": IMAGERY | LABELS,
    "comparemaps": {"INPUT": "{map}", "SECOND": "{flipped}"} | REFERENCE,
}
TIMING_FIELD = re.compile("second|_s$")
DURATION = re.compile(r"(?i)\d[\d.,]* (m?s|seconds?|minutes?)\b|under a second")
# The last two cells of a ranking's rows are the method's speeds.
TIMING_CELLS = re.compile(r"(<td>[^<]*</td>){2}(?=</tr>)")


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("inputs"))
    likelihoods = np.exp(compute_log_likelihoods(scene.values))
    rasters = {
        "map": scene.expected.astype(np.uint8),
        "flipped": scene.expected[::-1].astype(np.uint8),
        "brighter": scene.values + 10,
        "probabilities": (likelihoods / likelihoods.sum(axis=0)).astype(np.float32),
    }
    paths = {
        name: write_raster(scene.get_path(f"{name}.tif"), values)
        for name, values in rasters.items()
    }
    paths |= {"model": scene.get_path("model.thm"), "samples": scene.get_path("samples.gpkg")}
    if find_spec("transformers"):
        paths["encoder"] = save_tiny_encoder(scene.directory / "encoder")
    paths["product"] = write_landsat(scene.directory).make_archive("tar")
    boxes = [(2, 9, 7, 7), (22, 10, 16, 2), (42, 9, 12, 6)]
    outlines = [(make_box_wkt(*box), {"class": code}) for code, box in enumerate(boxes, start=1)]
    paths["outlines"] = write_vector(scene.get_path("outlines.shp"), outlines, to_epsg=4326)
    inputs = {"INPUT": scene.raster, "TRAINING": scene.training, "CLASS_FIELD": "class"}
    run_algorithm("maximumlikelihood", **inputs, FOLDS=0, OUTPUT_MODEL=paths["model"])
    run_algorithm("extractsamples", **inputs, OUTPUT=paths["samples"])
    return paths | {"raster": scene.raster, "areas": scene.training}


def build_output_paths(algorithm_id, directory):
    directory.mkdir()
    algorithm = create_algorithm(algorithm_id)
    return {
        output.name(): str(directory / f"{output.name()}.{output.defaultFileExtension()}")
        for output in algorithm.destinationParameterDefinitions()
        if output.name() != "OUTPUT_RELIABILITY" or algorithm_id == "pnn"
    }


def read_content(path, algorithm_id):
    """Return what a file holds, without its timestamps and measured durations."""
    if path.suffix == ".gpkg":
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
        layer = dataset.GetLayer()
        crs = layer.GetSpatialRef()
        rows = [
            (
                {
                    name: value
                    for name, value in row.items().items()
                    if not TIMING_FIELD.search(name)
                },
                row.geometry() and row.geometry().ExportToIsoWkb(),
            )
            for row in layer
        ]
        fields = [(field.name, field.type) for field in layer.schema]
        return layer.GetName(), layer.GetGeomType(), crs and crs.ExportToProj4(), fields, rows
    if path.suffix in (".thm", ".tht", ".the"):
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    if path.suffix == ".html":
        pattern = TIMING_CELLS if algorithm_id == "compareclassifiers" else DURATION
        return pattern.sub("", path.read_text(encoding="utf-8"))
    return path.read_bytes()


def test_every_processing_algorithm_is_compared_or_refused():
    provider = QgsApplication.processingRegistry().providerById("thematica")
    excluded_ids = {
        algorithm.name()
        for algorithm in provider.algorithms()
        if algorithm.groupId() == "workflows" or algorithm.name() == "installdependencies"
    }
    assert {algorithm.name() for algorithm in provider.algorithms()} - excluded_ids == set(CASES)
    for algorithm_id in excluded_ids:
        with pytest.raises(ThematicaError, match=f"^{algorithm_id} .* only in QGIS"):
            run_algorithm(algorithm_id)


@pytest.mark.parametrize("algorithm_id", CASES)
def test_files_and_results_equal_those_of_processing(algorithm_id, input_paths, tmp_path):
    if algorithm_id == "embed" and "encoder" not in input_paths:
        pytest.skip("transformers is not installed")
    parameters = {
        name: [entry.format_map(input_paths) for entry in value]
        if isinstance(value, list)
        else str(value).format_map(input_paths)
        for name, value in CASES[algorithm_id].items()
    }
    if algorithm_id in CLASSIFIERS:
        for package in CLASSIFIERS[algorithm_id].info.required_packages:
            if not find_spec(package):
                pytest.skip(f"{package} is not installed")
    directories = tmp_path / "processing", tmp_path / "python"
    expected_paths, actual_paths = (build_output_paths(algorithm_id, path) for path in directories)
    # Each run mostly waits for its worker process.
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_algorithm, algorithm_id, **parameters, **actual_paths)
        expected = run_processing(algorithm_id, parameters | expected_paths)
    assert future.result() == {name: actual_paths.get(name, expected[name]) for name in expected}

    expected_files, actual_files = (sorted(path.iterdir()) for path in directories)
    assert [path.name for path in actual_files] == [path.name for path in expected_files]
    for actual_file, expected_file in zip(actual_files, expected_files, strict=True):
        assert read_content(actual_file, algorithm_id) == read_content(
            expected_file, algorithm_id
        ), actual_file.name
