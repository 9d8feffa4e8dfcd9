import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from thematica.core.accuracy.matrix import ErrorMatrix
from thematica.core.errors import ThematicaError
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.clusterers import CLUSTERERS
from thematica.core.model.serialization import VERSION, load_model
from thematica.core.report.page import render_classification_report

from ...support.engine import FAST_SETTINGS, predict_image, train_scene_model
from ...support.model_fixtures import MODEL_FIXTURE_DIRECTORY as FIXTURES

EDGE_VALUES = [None, -1, 0, 3, 10**30, 0.5, float("nan"), "", "x", "\ud800", [], {}, [1], True]


def read_zip_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return str(path)


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    return buffer.getvalue()


def replace_document_entries(entries, **changes):
    return entries | {"model.json": json.dumps(json.loads(entries["model.json"]) | changes)}


def mutate_document(entries, rng):
    document = container = json.loads(entries["model.json"])
    while True:
        keys = list(container) if isinstance(container, dict) else range(len(container))
        key = keys[rng.integers(len(keys))]
        if not (isinstance(container[key], (dict, list)) and container[key] and rng.random() < 0.8):
            break
        container = container[key]
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = EDGE_VALUES[rng.integers(len(EDGE_VALUES))]
    return entries | {"model.json": json.dumps(document)}


def mutate_array(entries, rng):
    name = rng.choice([name for name in entries if name.endswith(".npy")])
    array, choice = np.load(io.BytesIO(entries[name])), rng.integers(6)
    if choice == 0:
        return {key: data for key, data in entries.items() if key != name}
    if choice == 1:
        array = np.atleast_1d(array)[: rng.integers(3)]
    elif choice == 2:
        array = array.astype(rng.choice(["f4", "f8", "i4", "i8", "u1", "O"]))
    elif array.size:
        edge_value = rng.choice([-1, -2, 0, 1, 5, 2**31 - 1, -(2**31), 1e37, np.inf, np.nan])
        with np.errstate(all="ignore"):
            array.flat[rng.integers(array.size)] = np.array(edge_value).astype(array.dtype)
    return entries | {name: encode_npy(array)}


def mutate_bytes(data, rng):
    data, offset = bytearray(data), rng.integers(len(data))
    if rng.random() < 0.2:
        return bytes(data[:offset])
    data[offset] = rng.integers(256)
    return bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", CLASSIFIERS)
def test_mutated_model_file_raises_a_one_line_error_or_is_usable(scene, method):
    settings = {"TREES": 5, "SUBCLASSES": 2, "REJECT_CHI2": 0.01, "PRIORS": "samples"}
    if method == "ensemble":
        settings["FEATURES"] = "spatial"
    train_scene_model(scene, method, **FAST_SETTINGS.get(method, {}) | settings)
    original, path = Path(scene.get_path(f"{method}.thm")), scene.directory / "mutant.thm"
    entries, rng, error_count = read_zip_entries(original), np.random.default_rng(0), 0
    for iteration in range(400):
        if iteration % 4 == 0:
            path.write_bytes(mutate_bytes(original.read_bytes(), rng))
        elif iteration % 4 == 1:
            write_zip(path, mutate_document(entries, rng))
        else:
            write_zip(path, mutate_array(entries, rng))
        try:
            model = load_model(str(path))
        except ThematicaError as error:
            assert "'mutant.thm'" in str(error) and "\n" not in str(error) and len(str(error)) < 200
            error_count += 1
            continue
        values = scene.values[model.band_indices % 4, :12, 15:27]
        classes = model.predictor.classes
        assert predict_image(model, values).labels.max() <= len(classes)
        render_classification_report(
            model, ErrorMatrix.create_unmeasured(classes, "none"), None, []
        ).encode()
    assert error_count > 200


def test_foreign_newer_and_oversized_files_raise(scene):
    train_scene_model(scene, "minimumdistance")
    entries, path = (
        read_zip_entries(scene.get_path("minimumdistance.thm")),
        scene.directory / "odd.thm",
    )
    oversized = entries["marks.npy"].replace(b"(432,), }" + b" " * 9, b"(999999999999,), }")
    for changed, message in (
        ({"other.txt": "text"}, "not a Thematica model"),
        (replace_document_entries(entries, version=VERSION + 1), "newer version"),
        (replace_document_entries(entries, method="future"), "newer version"),
        (entries | {"marks.npy": oversized}, "'marks' has the wrong size"),
    ):
        with pytest.raises(ThematicaError, match=message):
            load_model(write_zip(path, changed))
    with pytest.raises(ThematicaError, match="not a Thematica model"):
        load_model(scene.raster)


@pytest.mark.parametrize(
    "path",
    [pytest.param(x, id=f"{x.parent.name}-{x.stem}") for x in sorted(FIXTURES.glob("*/*.thm"))],
)
def test_models_of_every_format_version_still_predict_the_same(path):
    """These files stand for users' saved models. Never rewrite them; only add."""
    values, expected = np.load(FIXTURES / "pixels.npy"), np.load(path.with_suffix(".npz"))
    model = load_model(str(path))
    prediction = predict_image(model, values)
    assert np.array_equal(prediction.labels, expected["labels"])
    np.testing.assert_allclose(prediction.probabilities, expected["probabilities"], atol=1e-3)
    assert [map_class.name for map_class in model.predictor.classes] == expected["names"].tolist()


def test_every_method_has_a_model_fixture():
    assert {
        load_model(str(path)).predictor.classifier.info.id for path in FIXTURES.glob("*/*.thm")
    } == set(CLASSIFIERS | CLUSTERERS)
