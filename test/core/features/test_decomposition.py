"""The transform file."""

import json
import zipfile

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.features.decomposition import Decomposition
from thematica.core.jobs.run import run_job
from thematica.core.model.serialization import load_model


@pytest.fixture
def transform_path(scene):
    path = scene.directory / "pca.tht"
    inputs, outputs = {"INPUT": [{"uri": scene.raster}]}, {"OUTPUT_TRANSFORM": str(path)}
    run_job({"kind": "reduce", "inputs": inputs, "settings": {}, "outputs": outputs})
    return path


def test_load_raises_or_is_unaffected_for_any_damaged_byte(transform_path):
    original_bytes, axes, error_count = (
        transform_path.read_bytes(),
        Decomposition.load(transform_path).axes,
        0,
    )
    for offset in range(0, len(original_bytes), 5):
        for data in (
            original_bytes[:offset],
            original_bytes[:offset]
            + bytes([original_bytes[offset] ^ 255])
            + original_bytes[offset + 1 :],
        ):
            transform_path.write_bytes(data)
            try:
                assert np.array_equal(Decomposition.load(transform_path).axes, axes)
            except ThematicaError as error:
                error_count += "pca.tht" in str(error)
    assert error_count > len(original_bytes) / 5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kept": 9}, "damaged"),
        ({"bands": []}, "damaged"),
        ({"method": "ica"}, "damaged"),
        ({"version": 3}, "newer"),
        ({"format": "thematica-model"}, "not a Thematica transform"),
    ],
)
def test_load_rejects_an_invalid_document(transform_path, change, cause):
    with zipfile.ZipFile(transform_path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["model.json"] = json.dumps(json.loads(entries["model.json"]) | change)
    with zipfile.ZipFile(transform_path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    with pytest.raises(ThematicaError, match=cause):
        Decomposition.load(transform_path)


def test_load_model_rejects_a_transform_file(transform_path):
    with pytest.raises(ThematicaError, match="not a Thematica model"):
        load_model(transform_path)
