"""`embed`, from files to files."""

import json
import zipfile

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.features.pretrained.embedding import Embedding
from thematica.core.features.provenance import describe_provenance_conflict
from thematica.core.jobs.run import run_job

from ....support.engine import open_band_stack
from ....support.files import read_raster, write_raster
from ....support.scene import make_scene_image

NAMES = ("blue", "green", "red", "nir")


@pytest.fixture
def embed_values(tmp_path, encoder):
    """Return a function that embeds an image into NAME.tif and NAME.the, and returns the bands."""

    def run_embed(values, name="output", names=NAMES, transform=None, **settings):
        path = write_raster(tmp_path / f"{name}_input.tif", values, nodata=0, names=names)
        job = {
            "kind": "embed",
            "inputs": {"INPUT": [{"uri": path}], "TRANSFORM": transform and str(transform)},
            "settings": {"ENCODER": encoder, "COMPONENTS": 5, "TOKEN_SIZES": "4;8"} | settings,
            "outputs": {
                "OUTPUT": str(tmp_path / f"{name}.tif"),
                "OUTPUT_TRANSFORM": str(tmp_path / f"{name}.the"),
            },
        }
        run_job(job)
        return read_raster(job["outputs"]["OUTPUT"])

    return run_embed


def test_output_has_the_features_and_the_nodata_of_the_color_bands(tmp_path, embed_values):
    values = make_scene_image()
    values[1, 5:9, 7:30] = values[3, 30:] = 0
    actual = embed_values(values)
    stack = open_band_stack(tmp_path / "output_input.tif")
    reader = Embedding.load(str(tmp_path / "output.the")).features.bind(stack)
    expected = np.where(values[1] == 0, np.nan, reader.read_features(stack.grid.window))
    np.testing.assert_array_equal(actual.data, expected)
    assert [info.label for info in open_band_stack(tmp_path / "output.tif").band_infos] == [
        f"embedding {name}" for name in ("4px 1", "4px 2", "4px 3", "8px 1", "8px 2")
    ]


def test_bands_are_shown_to_the_encoder_in_the_order_given(embed_values):
    values = make_scene_image()
    expected = embed_values(values[[3, 0, 2]], "subset", names=())
    np.testing.assert_allclose(embed_values(values, BANDS="nir, 1, red"), expected, atol=1e-5)


def test_saved_transform_matches_bands_and_identifies_the_fit(tmp_path, embed_values):
    values, transform = make_scene_image(), tmp_path / "first.the"
    expected = embed_values(values, "first")
    actual = embed_values(values[::-1], "second", NAMES[::-1], transform, ENCODER=None)
    assert np.array_equal(actual, expected)
    embed_values(make_scene_image(1), "refitted")
    first, second, refitted = (
        open_band_stack(tmp_path / f"{name}.tif").band_infos[0]
        for name in ("first", "second", "refitted")
    )
    assert not describe_provenance_conflict(first, second)
    assert "run embed again with TRANSFORM" in describe_provenance_conflict(first, refitted)
    with pytest.raises(ThematicaError, match="other units"):
        embed_values(values / 1e4, "reflectance", transform=transform)


@pytest.mark.parametrize("values", [np.full((4, 1, 1), 7), np.full((4, 9, 40), 7)])
def test_constant_image_has_finite_features(embed_values, values):
    assert np.isfinite(embed_values(values.astype(np.uint8)).data).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"TOKEN_SIZES": "7, 7"}, "TOKEN_SIZES must be 1 to 4 different"),
        ({"TOKEN_SIZES": "1"}, "from 2 to 56"),
        ({"COMPONENTS": 1}, "at least one for each of the 2 TOKEN_SIZES"),
        ({"BANDS": "5"}, "BANDS must be from 1 to 4"),
        ({"BANDS": "2-4"}, "BANDS includes 'nir'"),
        ({"ENCODER": "/no/such/directory"}, "ENCODER must be an existing directory"),
    ],
)
def test_invalid_setting_is_reported(embed_values, settings, message):
    values = make_scene_image()
    values[3] = 0
    with pytest.raises(ThematicaError, match=message):
        embed_values(values, **settings)


@pytest.mark.parametrize(
    "entries",
    [
        {"token_sizes": [4, 10**6]},
        {"token_sizes": [4, 8, 16]},
        {"token_sizes": []},
        {"precision": "int4"},
        {"encoder": {"name": "../other", "revision": "0" * 40, "sha256": "0" * 64}},
        {"encoder": {"name": "test/tiny", "revision": "../main", "sha256": "0" * 64}},
    ],
)
def test_damaged_transform_is_refused(tmp_path, embed_values, entries):
    embed_values(make_scene_image())
    path = tmp_path / "damaged.the"
    with zipfile.ZipFile(tmp_path / "output.the") as original, zipfile.ZipFile(path, "w") as copy:
        contents = {name: original.read(name) for name in original.namelist()}
        document = json.loads(contents["model.json"])
        document["features"] |= entries
        for name, content in (contents | {"model.json": json.dumps(document)}).items():
            copy.writestr(name, content)
    with pytest.raises(ThematicaError, match=r"'damaged\.the' is damaged"):
        Embedding.load(str(path))
