import numpy as np
import pytest

from thematica.core.feedback import Feedback
from thematica.core.outliers import find_outliers, mask_block_outliers, remove_outliers
from thematica.core.samples.screening import replace_outliers

from ..support.engine import make_gaussian_blobs

OUTLIERS = [-9999, 65535, 1e20, -3.4e38, 1.7e308, 7654321]


def make_samples(sizes=(200, 200, 200)):
    values, labels = make_gaussian_blobs(sizes, separation=8)
    return 2000 + 100 * values.astype(float), labels


@pytest.mark.parametrize("value", OUTLIERS)
@pytest.mark.parametrize(("size", "count"), [(12, 1), (150, 5), (50_000, 1), (50_000, 20)])
def test_outliers_are_found_in_their_band_only(value, size, count):
    values = make_samples([size])[0].T
    values[2, :count] = value
    assert np.array_equal(find_outliers(values), values == value)


def test_outliers_of_different_magnitudes_do_not_hide_each_other():
    values = make_samples()[0][:, 0]
    assert np.array_equal(remove_outliers(np.append(values, OUTLIERS)), values)


@pytest.mark.parametrize("valid_values", [[0, 1], [7], [0, 0, 0, 255]])
def test_fill_is_found_in_binary_and_constant_bands(valid_values):
    values = np.resize(valid_values, 400).astype("int16")
    assert np.array_equal(remove_outliers(np.append(values, -9999)), values)


@pytest.mark.parametrize("seed", range(5))
def test_skewed_and_sparse_bands_have_no_outliers(seed):
    rng, size = np.random.default_rng(seed), 1500
    bands = {
        "hill": np.append(rng.uniform(80, 400, 125), rng.normal(10, 2, size - 125)),
        "flow": np.ceil(rng.pareto(0.6, size)),
        "backscatter": rng.exponential(rng.lognormal(-1.5, 1.5, size)),
        "population": rng.lognormal(3, 2, size).round() * (rng.random(size) < 0.02),
        "mask": 255 * (rng.random(size) < 0.02),
        "wide mask": 65535 * (rng.random(size) < 0.1),
        "one flag": np.arange(size) == 5,
        "fire": np.append(rng.uniform(15_000, 30_000, 4), rng.normal(1000, 100, size - 4)),
    }
    values = np.array(list(bands.values()), float)
    assert not find_outliers(values).any()
    samples = values.T
    assert replace_outliers(samples, np.arange(size) % 3, Feedback()) is samples


@pytest.mark.parametrize("value", OUTLIERS)
def test_outlier_is_replaced_by_a_sample_of_its_class_and_logged(value):
    (values, labels), feedback = make_samples(), Feedback()
    values[199, 2] = values[400] = value
    screened = replace_outliers(values, labels, feedback)
    assert np.flatnonzero((screened != values).any(axis=1)).tolist() == [199, 400]
    assert screened[199, 2] in values[:199, 2]
    assert np.array_equal(screened[199, :2], values[199, :2])
    assert np.array_equal(screened[400], values[401])
    assert feedback.messages[0][1].endswith("nodata would be: 2.")


@pytest.mark.parametrize("class_size", [1, 3, 40])
@pytest.mark.parametrize("value", [65535, 500_000])
def test_extreme_class_is_kept_while_its_value_is_an_outlier_elsewhere(class_size, value):
    values, labels = make_samples((200, 200, class_size))
    values[labels == 2] = value
    values[0, 1] = 65535
    screened = replace_outliers(values, labels, Feedback())
    assert np.array_equal(screened[1:], values[1:])
    assert screened[0].max() < 4000


def test_block_outliers_exclude_known_values_nodata_and_unseen_surfaces():
    rng = np.random.default_rng(0)
    values = rng.integers(100, 110, (2, 40, 40)).astype("uint16")
    values[0, 30:, 30:] = rng.integers(20_000, 40_000, (10, 10))
    values[0, 1, 1] = values[1, 2, 2] = values[0, 3, 3] = 65535
    nodata_mask = np.zeros((40, 40), bool)
    nodata_mask[3, 3] = True
    value_range = np.array([[50.0, 50], [1000, 65535]])
    mask = mask_block_outliers(values, nodata_mask, value_range)
    assert np.argwhere(mask).tolist() == [[1, 1], [3, 3]]
