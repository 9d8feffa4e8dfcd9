"""The typed Python API, compared with closed forms and with the algorithms."""

import logging
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr

import thematica as tm
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.clusterers import CLUSTERERS

from .support.files import make_box_wkt, read_map, read_raster, write_raster, write_vector
from .support.scene import CLASS_NAMES, make_label_image, make_training_features

EXAMPLE = """
import thematica as tm

image = tm.open_stack(["B02.tif", "B03.tif", "B04.tif", "B08.tif"])
samples = tm.extract_samples(image, "areas.gpkg", class_field="cover")
matrix = tm.cross_validate(tm.RandomForest(tree_count=300), samples, fold_count=5)
model = tm.train_model(tm.RandomForest(tree_count=300), samples)
model.save("cover.thm")
tm.predict_raster(model, image, output_path="map.tif")
"""


@pytest.fixture
def image(scene):
    return tm.open_stack(Path(scene.raster))


@pytest.fixture
def samples(scene, image):
    return tm.extract_samples(image, Path(scene.training), class_field="class")


@pytest.fixture
def model(samples):
    return tm.train_model(tm.MaximumLikelihood(), samples)


def run_python(code, directory):
    setup = f"import sys; sys.path[:0] = {sys.path!r}; sys.modules['qgis'] = None\n"
    process = subprocess.run(
        [sys.executable, "-c", setup + code], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def get_error_message(call):
    try:
        call()
    except tm.ThematicaError as error:
        return str(error)
    return ""


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_example_runs_without_qgis(scene):
    pytest.importorskip("sklearn")
    directory = scene.directory / "example"
    directory.mkdir()
    for name, band in zip(("B02", "B03", "B04", "B08"), scene.values, strict=True):
        write_raster(directory / f"{name}.tif", band[None])
    features = [(wkt, {"cover": row["class"]}) for wkt, row in make_training_features(CLASS_NAMES)]
    write_vector(directory / "areas.gpkg", features)
    assert float(run_python(EXAMPLE + "print(matrix.overall_accuracy)", directory)) > 0.9
    assert (read_map(str(directory / "map.tif")) == scene.expected).mean() > 0.9
    assert [entry.name for entry in tm.load_model(directory / "cover.thm").classes] == [
        *CLASS_NAMES
    ]


def test_importing_the_package_imports_no_engine_module(tmp_path):
    modules = run_python("import thematica; print(*sys.modules)", tmp_path).split()
    assert not [name for name in modules if name.startswith(("thematica.", "osgeo", "numpy"))]


def test_every_public_name_resolves_and_every_method_is_public():
    assert sorted(tm.__all__) == sorted(name for names in tm._EXPORTS.values() for name in names)
    assert set(tm.__all__) <= set(dir(tm))
    exported = {getattr(tm, name) for name in tm.__all__}
    assert {*CLASSIFIERS.values(), *CLUSTERERS.values()} <= exported
    assert not hasattr(tm, "train_modle")


def test_samples_are_the_pixels_under_the_features(scene, image, samples):
    label_image = make_label_image()
    expected = np.column_stack([label_image[label_image > 0], scene.values[:, label_image > 0].T])
    actual = np.column_stack([samples.labels, samples.values])
    assert sorted(actual.tolist()) == sorted(expected.tolist())
    assert (len(samples), len(set(samples.groups))) == (len(expected), 9)
    assert samples.band_names == image.band_names
    assert (image.grid.height, image.grid.width) == label_image.shape


def test_saved_model_maps_by_the_gaussian_formula(scene, image, model):
    model.save(scene.directory / "model.thm")
    loaded = tm.load_model(scene.directory / "model.thm")
    result = tm.predict_raster(loaded, image, output_path=Path(scene.output))
    np.testing.assert_array_equal(read_map(scene.output), scene.expected)
    assert (result.matrix, result.out_of_range_fraction) == (None, 0)


@pytest.mark.parametrize(
    ("classifier", "keywords", "parameters"),
    [
        (tm.MaximumLikelihood(), {"context": "mrf"}, {"CONTEXT": "mrf"}),
        (tm.NearestNeighbors(), {"reject_threshold": 0.7}, {"REJECT": 0.7}),
        (tm.SupportVectorMachine(), {"priors": "1=1; 2=4; 3=1"}, {"PRIORS": "1=1; 2=4; 3=1"}),
        (tm.RandomForest(tree_count=20), {"seed": 7}, {"TREES": 20, "SEED": 7}),
    ],
    ids=["maximumlikelihood", "knn", "svm", "randomforest"],
)
def test_model_matrix_and_map_equal_the_algorithms(
    scene, image, samples, classifier, keywords, parameters
):
    for module in classifier.info.required_packages:
        pytest.importorskip(module)
    paths = {
        "OUTPUT_MODEL": scene.get_path("expected.thm"),
        "OUTPUT_PROBABILITIES": scene.get_path("expected.tif"),
        "OUTPUT_MATRIX": scene.get_path("expected.csv"),
    }
    values = tm.run_algorithm(
        classifier.info.id, **scene.build_parameters(FOLDS=3, **parameters, **paths)
    )
    matrix = tm.cross_validate(classifier, samples, fold_count=3, **keywords)
    tm.write_table(matrix.build_matrix_table(), scene.get_path("actual.csv"))
    model = tm.train_model(classifier, samples, **keywords)
    model.save(scene.get_path("actual.thm"))
    map_path, probabilities_path = scene.get_path("actual_map.tif"), scene.get_path("actual.tif")
    tm.predict_raster(model, image, output_path=map_path, probabilities_path=probabilities_path)

    assert matrix.source == values["ACCURACY_SOURCE"]
    assert (scene.directory / "actual.csv").read_text() == Path(paths["OUTPUT_MATRIX"]).read_text()
    assert read_archive(scene.get_path("actual.thm")) == read_archive(paths["OUTPUT_MODEL"])
    np.testing.assert_array_equal(read_map(map_path), read_map(scene.output))
    np.testing.assert_array_equal(
        read_raster(probabilities_path), read_raster(paths["OUTPUT_PROBABILITIES"])
    )
    assert not classifier.n_bands_, "the caller's classifier must stay unfitted"


def test_predict_raster_applies_the_mask_and_the_validation_layer(scene, image, model):
    mask_path = write_vector(scene.directory / "mask.gpkg", [(make_box_wkt(0, 0, 60, 14), {})])
    features = [(make_box_wkt(20 * index, 9, 20, 4), {"class": index + 1}) for index in range(3)]
    validation_path = write_vector(scene.directory / "validation.gpkg", features)
    result = tm.predict_raster(
        model, image, output_path=scene.output, mask_path=mask_path, validation_path=validation_path
    )
    actual = read_map(scene.output)
    np.testing.assert_array_equal(actual[:14], scene.expected[:14])
    assert (actual[14:] == -999).all()
    expected_accuracy = (scene.expected[9:13] == np.arange(60) // 20 + 1).mean()
    assert result.matrix.overall_accuracy == pytest.approx(expected_accuracy)


def test_stack_opens_memory_rasters_and_survives_a_directory_change(scene, model, monkeypatch):
    monkeypatch.chdir(scene.directory)
    relative_image = tm.open_stack("scene.tif")
    monkeypatch.chdir(scene.directory.parent)
    gdal.Translate("/vsimem/scene.tif", scene.raster)
    try:
        for image in (relative_image, tm.open_stack("/vsimem/scene.tif")):
            tm.predict_raster(model, image, output_path=scene.output)
            np.testing.assert_array_equal(read_map(scene.output), scene.expected)
    finally:
        gdal.Unlink("/vsimem/scene.tif")


def test_write_table_writes_a_geopackage(scene, samples):
    matrix = tm.cross_validate(tm.MinimumDistance(), samples, fold_count=3)
    table = matrix.build_accuracy_table()
    tm.write_table(table, scene.directory / "accuracy.gpkg")
    dataset = ogr.Open(scene.get_path("accuracy.gpkg"))
    assert [field.name for field in dataset[0].schema] == list(table.columns)


def test_interrupted_prediction_changes_no_file(scene, image, model):
    Path(scene.output).write_text("earlier map")
    contents = scene.read_directory_contents()

    def raise_interrupt(kind, value):
        if str(value).startswith("Mapped"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tm.predict_raster(
            model,
            image,
            output_path=scene.output,
            confidence_path=scene.get_path("confidence.tif"),
            feedback=tm.Feedback(raise_interrupt),
        )
    assert scene.read_directory_contents() == contents


def test_warnings_are_logged_by_default(scene, caplog):
    values = np.concatenate([scene.values, np.ones_like(scene.values[:1])])
    image = tm.open_stack(write_raster(scene.directory / "constant.tif", values))
    with caplog.at_level(logging.WARNING, "thematica"):
        samples = tm.extract_samples(image, scene.training, class_field="class")
        tm.train_model(tm.MinimumDistance(), samples)
    assert "constant in the training pixels" in caplog.text


def test_invalid_arguments_are_named_and_change_no_file(scene, image, samples, model):
    classifier, missing_path = tm.MinimumDistance(), scene.get_path("missing.gpkg")
    scaled_image = tm.open_stack(write_raster(scene.directory / "scaled.tif", scene.values / 1e4))
    contents = scene.read_directory_contents()

    def predict(image=image, **keywords):
        return tm.predict_raster(model, image, **{"output_path": scene.output} | keywords)

    cases = [
        ("paths", lambda: tm.open_stack([])),
        ("paths", lambda: tm.open_stack(None)),
        ("paths", lambda: tm.open_stack([scene.raster, missing_path])),
        ("image", lambda: tm.extract_samples(scene.raster, scene.training, class_field="class")),
        ("vector_path", lambda: tm.extract_samples(image, missing_path, class_field="class")),
        ("class_field", lambda: tm.extract_samples(image, scene.training, class_field="cover")),
        ("class_field", lambda: tm.extract_samples(image, scene.training, class_field=1)),
        ("tree_count", lambda: tm.RandomForest(tree_count=0)),
        ("tree_cuont", lambda: tm.RandomForest(tree_cuont=5)),
        ("classifier", lambda: tm.train_model(tm.MinimumDistance, samples)),
        ("classifier", lambda: tm.train_model(tm.KMeans(), samples)),
        ("samples", lambda: tm.train_model(classifier, samples.values)),
        ("priors", lambda: tm.train_model(classifier, samples, priors="ice=2")),
        ("context", lambda: tm.train_model(classifier, samples, context="smooth")),
        ("device", lambda: tm.train_model(classifier, samples, device="tpu")),
        ("feedback", lambda: tm.train_model(classifier, samples, feedback=print)),
        ("fold_count", lambda: tm.cross_validate(classifier, samples, fold_count=1)),
        ("block_size", lambda: tm.cross_validate(classifier, samples, block_size=-1)),
        ("path", lambda: tm.load_model(missing_path)),
        ("path", lambda: tm.load_model(scene.raster)),
        ("path", lambda: model.save(scene.raster)),
        ("path", lambda: model.save(scene.directory / "missing" / "model.thm")),
        ("model", lambda: tm.predict_raster(classifier, image, output_path=scene.output)),
        ("output_path", lambda: predict(output_path=None)),
        ("output_path", lambda: predict(output_path=scene.raster)),
        ("output_path", lambda: predict(output_path=scene.get_path("map.xyz"))),
        ("output_path", lambda: predict(output_path=scene.directory / "missing" / "map.tif")),
        ("confidence_path", lambda: predict(confidence_path=scene.output)),
        ("reliability_path", lambda: predict(reliability_path=scene.get_path("r.tif"))),
        ("mask_path", lambda: predict(mask_path=missing_path)),
        ("validation_path", lambda: predict(validation_path=missing_path)),
        ("thread_count", lambda: predict(thread_count=-1)),
        ("allow_mismatch", lambda: predict(scaled_image)),
        ("table", lambda: tm.write_table([], scene.get_path("table.csv"))),
    ]
    messages = [(name, get_error_message(call)) for name, call in cases]
    unnamed = [
        (index, name, message)
        for index, (name, message) in enumerate(messages)
        if not re.search(rf"\b{name}\b", message.replace(str(scene.directory), ""))
    ]
    assert not unnamed, unnamed
    assert scene.read_directory_contents() == contents
