"""Telling an alpha band from near infrared with the same label."""

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter

from thematica.core.raster.source import Raster, RasterSource, configure_gdal

from ...support.files import write_raster

SIZE = 400


def get_alpha_number(tmp_path, fourth_band):
    configure_gdal()
    values = np.array([np.full(fourth_band.shape, 90)] * 3 + [fourth_band.clip(0, 255)], "u1")
    path = write_raster(tmp_path / "a.tif", values, options=["PHOTOMETRIC=RGB", "ALPHA=YES"])
    return Raster(RasterSource(path)).alpha_band_number


def make_feather(width):
    rows, cols = np.indices((SIZE, SIZE)) - SIZE / 2
    return np.minimum(distance_transform_edt(np.hypot(rows, cols) < 190) / width, 1) * 255


@pytest.mark.parametrize("width", [1, 4, 30, 90, 150, 188])
def test_feathered_alpha_is_a_mask(tmp_path, width):
    assert get_alpha_number(tmp_path, make_feather(width)) == 4


def test_lossy_alpha_is_a_mask(tmp_path):
    noise = np.random.default_rng(0).normal(0, 2, (SIZE, SIZE))
    assert get_alpha_number(tmp_path, make_feather(2) + noise) == 4


@pytest.mark.parametrize("blur", [0, 1, 4])
@pytest.mark.parametrize(
    ("saturated_slice", "fill"),
    [(np.s_[SIZE // 2], 255), (np.s_[:, :250], 255), (np.s_[5:], 0), (np.s_[100:300], 0)],
)
def test_near_infrared_is_a_feature(tmp_path, saturated_slice, fill, blur):
    values = gaussian_filter(np.random.default_rng(0).normal(130, 40, (SIZE, SIZE)), blur)
    values = 130 + 40 * (values - 130) / values.std()
    values[saturated_slice] = fill
    assert get_alpha_number(tmp_path, values) is None


@pytest.mark.parametrize("size", [48, SIZE])
@pytest.mark.parametrize("blur", [1, 2, 4])
def test_blurred_ragged_footprint_is_a_mask(tmp_path, size, blur):
    footprint = gaussian_filter(np.random.default_rng(0).normal(size=(size, size)), 8) > -0.01
    assert get_alpha_number(tmp_path, gaussian_filter(footprint * 255.0, blur).round()) == 4
