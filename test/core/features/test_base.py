"""Each `FeatureTransform` against its formula, through the common writer."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from osgeo import gdal

from thematica.core.features.base import write_transformed_raster
from thematica.core.features.decomposition import Decomposition
from thematica.core.features.index_transform import IndexTransform
from thematica.core.features.texture import TextureTransform
from thematica.core.feedback import Feedback

from ...support.engine import open_band_stack
from ...support.files import write_raster

# Larger than one of texture's tiles. 0 is nodata.
STORED = np.random.default_rng(0).integers(0, 100, (2, 140, 30), "u2")
VALUES = np.where(STORED == 0, np.nan, STORED)


def make_index_case():
    red, nir = VALUES * 0.01
    transform = IndexTransform(["savi"], ["red", "nir"], np.array([(0.01, 0), (0.01, 0)]))
    return transform, [1.5 * (nir - red) / (nir + red + 0.5)]


def make_texture_case():
    samples = list(STORED.reshape(2, -1))
    transform = TextureTransform(["a", "b"], samples, measures=["local_max"], window_size=3)
    windows = sliding_window_view(np.pad(STORED, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    return transform, np.where(STORED == 0, np.nan, windows.max(axis=(3, 4)))


def make_decomposition_case():
    mean, axes = np.array([40.0, 60.0]), np.array([[0.6, 0.8], [-0.8, 0.6]])
    transform = Decomposition("pca", [], np.arange(2), None, mean, axes, np.array([2.0, 1.0]), 1)
    return transform, [0.6 * (VALUES[0] - 40) + 0.8 * (VALUES[1] - 60)]


@pytest.mark.parametrize("make_case", [make_index_case, make_texture_case, make_decomposition_case])
def test_written_transform_matches_its_formula(tmp_path, make_case):
    transform, expected = make_case()
    stack = open_band_stack(write_raster(tmp_path / "input.tif", STORED, nodata=0))
    path = str(tmp_path / "output.tif")
    write_transformed_raster(path, stack, transform, thread_count=2, feedback=Feedback())
    actual = gdal.Open(path).ReadAsArray().reshape(-1, *STORED.shape[1:])
    assert actual.dtype == transform.dtype
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert [band.label for band in open_band_stack(path).band_infos] == [
        band.label for band in transform.output_bands
    ]
