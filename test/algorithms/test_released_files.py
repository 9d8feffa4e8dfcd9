"""A model and a transform of format 1, fitted to Landsat counts, give their original results."""

from pathlib import Path

import numpy as np

from ..support.files import read_raster
from ..support.products import LANDSAT8_LEVEL2, write_band_files
from ..support.running import run_processing

FIXTURES = Path(__file__).parents[1] / "fixtures" / "released" / "1"
EXPECTED = dict(np.load(FIXTURES / "landsat.npz"))
BAND_NAMES = ("QA_PIXEL", "SR_B2", "SR_B3", "SR_B4", "SR_B5")


def write_product(scene, bands):
    return write_band_files(scene, LANDSAT8_LEVEL2 + "_{}.TIF", BAND_NAMES, bands)


def test_model_trained_with_a_quality_band_gives_the_same_map_on_valid_pixels(scene):
    bands = EXPECTED["bands"].copy()
    bands[1:, :5] = 0
    parameters = {"INPUT": write_product(scene, bands), "MODEL": str(FIXTURES / "landsat.thm")}
    actual = run_processing("applymodel", parameters | {"OUTPUT": scene.output}).map
    assert np.array_equal(actual[5:], EXPECTED["map"][5:]) and (actual[:5] == -999).all()


def test_transform_gives_the_same_components(scene):
    rasters = write_product(scene, EXPECTED["bands"])
    parameters = {"INPUT": rasters[1:], "TRANSFORM": str(FIXTURES / "landsat.tht")}
    actual = read_raster(run_processing("reduce", parameters | {"OUTPUT": scene.output})["OUTPUT"])
    np.testing.assert_allclose(actual, EXPECTED["components"], atol=1e-5)
