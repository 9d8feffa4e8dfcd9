import numpy as np
import pytest
from scipy import ndimage

from thematica.core.features.spatial import SpatialFeatures
from thematica.core.raster.source import Pixels

from ...support.scene import make_scene_image

HALO = SpatialFeatures.halo
IMAGE = make_scene_image().astype(np.float32)


def compute_features(features, values, nodata_mask=None, rows=slice(0, 48), cols=slice(0, 60)):
    nodata_mask = np.zeros(values.shape[1:], bool) if nodata_mask is None else nodata_mask
    window = np.s_[:, rows.start : rows.stop + 2 * HALO, cols.start : cols.stop + 2 * HALO]
    pixels = Pixels(
        np.pad(values, [(0, 0), (HALO, HALO), (HALO, HALO)])[window],
        np.pad(nodata_mask, HALO, constant_values=True)[None][window],
    )
    shape = len(features.descriptions), rows.stop - rows.start, cols.stop - cols.start
    features.fill_features(pixels, result := np.empty(shape, np.float32))
    return result


@pytest.fixture(scope="module")
def features():
    return SpatialFeatures.fit([Pixels(IMAGE, None)], 0)


def test_named_features_match_scipy(features):
    names = [name for name, _ in features.descriptions]
    layers = dict(zip(names, compute_features(features, IMAGE), strict=True))
    window = np.outer(*[[1, 2, 3, 4, 3, 2, 1]] * 2) / 256
    np.testing.assert_allclose(
        layers["mean of component 2 within 3 px"][3:-3, 3:-3],
        ndimage.convolve(layers["component 2"], window)[3:-3, 3:-3],
        atol=1e-5,
    )
    first = layers["component 1"] / layers["component 1"].std(ddof=1)
    for name, function in (("opening", ndimage.grey_opening), ("closing", ndimage.grey_closing)):
        np.testing.assert_allclose(
            layers[f"{name} of component 1 over 7 px"], function(first, 7), atol=1e-4
        )
    fractions = [layers[name] ** 2 for name in names if "colour" in name and "31 px" in name]
    np.testing.assert_allclose(sum(fractions), 1, atol=1e-5)


def test_features_are_bitwise_independent_of_the_window(features):
    values = np.tile(IMAGE, (1, 3, 2))
    expected = compute_features(features, values, None, slice(0, 144), slice(0, 120))
    # The first window and its halo have no nodata.
    for rows, cols in (np.s_[50:61, 45:70], np.s_[0:1, 7:120], np.s_[100:144, 119:120]):
        actual = compute_features(features, values, None, rows, cols)
        assert np.array_equal(actual, expected[:, rows, cols])


@pytest.mark.parametrize("fill", [np.nan, -9999, np.inf])
def test_values_at_nodata_have_no_effect(features, fill):
    nodata_mask = np.random.default_rng(0).random((48, 60)) < 0.3
    actual = compute_features(features, np.where(nodata_mask, fill, IMAGE), nodata_mask)
    assert np.isfinite(actual).all()
    assert np.array_equal(actual, compute_features(features, IMAGE, nodata_mask))


def test_features_do_not_depend_on_the_units(features):
    converted = IMAGE.astype(float) * 1e-4 + 1e6
    actual = compute_features(SpatialFeatures.fit([Pixels(converted, None)], 0), converted)
    assert np.quantile(np.abs(actual - compute_features(features, IMAGE)), 0.99) < 1e-3
