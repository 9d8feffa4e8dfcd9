"""The encoder's three channels, from each kind of imagery."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

from thematica.core.errors import ThematicaError
from thematica.core.features.pretrained.channels import ChannelMapping
from thematica.core.feedback import Feedback

from ....support.engine import open_band_stack
from ....support.files import write_raster

VALUES = np.random.default_rng(0).integers(1, 250, (5, 40, 50), "u1")


def apply_stretch(values):
    low, high = np.percentile(values, [1, 99], axis=(1, 2), keepdims=True)
    return ((values - low) / (high - low)).clip(0, 1)


def read_channels(directory, values, **options):
    stack = open_band_stack(write_raster(directory / "image.tif", values, **options))
    mapping = ChannelMapping.fit(stack, None, 1, Feedback())
    return mapping.read_channels(stack, stack.grid.window)


@pytest.mark.parametrize(
    ("values", "names", "expected_indices"),
    [
        (VALUES[:1], (), [0, 0, 0]),
        (VALUES[:3] * np.uint16(200), (), [0, 1, 2]),
        (VALUES * 1e-4 - 5, ("blue", "green", "red", "nir", "swir1"), [2, 1, 0]),
        (VALUES, ("450 nm", "485 nm", "560 nm", "660 nm", "800 nm"), [3, 2, 1]),
    ],
)
def test_channels_are_the_stretched_color_bands(tmp_path, values, names, expected_indices):
    image, _ = read_channels(tmp_path, values, names=names)
    np.testing.assert_allclose(image, apply_stretch(VALUES[expected_indices]), atol=0.005)


def test_two_bands_in_different_units_weigh_equally_in_the_third_channel(tmp_path):
    image, _ = read_channels(tmp_path, VALUES[:2] * [[[1e3]], [[1e-3]]])
    expected = apply_stretch(np.array([*VALUES[:2], VALUES[:2].mean(axis=0)]))
    np.testing.assert_allclose(image, expected, atol=0.02)


def test_many_bands_are_reduced_to_principal_components(tmp_path):
    weights = np.random.default_rng(1).normal(0, 1, (30, 5)) * [8, 4, 2, 0.5, 0.2]
    values = np.tensordot(weights, VALUES, 1)
    image, _ = read_channels(
        tmp_path, values, names=[f"{420 + 15 * band} nm" for band in range(30)]
    )
    components = PCA(3, whiten=True).fit_transform(apply_stretch(values).reshape(30, -1).T).T
    expected = np.array([[1, 0.6, 0.4], [1, 0, -0.4], [1, -0.6, 0.4]]) @ components
    assert np.corrcoef(image.reshape(3, -1), expected)[:3, 3:].diagonal().min() > 0.99


def test_untagged_fill_does_not_change_the_stretch(tmp_path):
    values = VALUES[:3].astype(np.float32)
    values[:, 0] = np.finfo(np.float32).min
    image, _ = read_channels(tmp_path, values)
    np.testing.assert_allclose(image[:, 1:], apply_stretch(VALUES[:3, 1:]), atol=0.01)


def test_nodata_takes_the_nearest_pixel_even_if_the_sample_misses_the_data(tmp_path):
    values = np.zeros((1, 40, 3000), np.uint8)
    values[:, :, :50] = VALUES[0]
    image, valid_mask = read_channels(tmp_path, values, nodata=0)
    assert np.array_equal(valid_mask, values[0] > 0)
    expected = np.pad(apply_stretch(VALUES[[0, 0, 0]]), [(0, 0), (0, 0), (0, 2950)], "edge")
    np.testing.assert_allclose(image, expected, atol=0.005)
    with pytest.raises(ThematicaError, match="nodata everywhere"):
        read_channels(tmp_path, values * 0, nodata=0)
