import numpy as np
import pytest

from thematica.core.bands import BandInfo
from thematica.core.features.band_order import find_better_order, find_numbering_shift
from thematica.core.features.band_ranges import BandRanges

from ...support import public
from .test_band_ranges import MULTISPECTRAL, read_image


def find_order(training_pixels, actual_pixels):
    expected, actual = (
        BandRanges.from_pixels(training_pixels),
        BandRanges.from_pixels(actual_pixels),
    )
    order = find_better_order(expected, actual, np.arange(len(training_pixels)))
    return None if order is None else order.tolist()


def make_pixels(class_means, seed=0):
    means = np.repeat(np.transpose(class_means), 300, axis=1)
    return np.random.default_rng(seed).normal(means, 4)


@pytest.mark.parametrize("name", MULTISPECTRAL)
def test_swapped_bands_are_found_between_halves_of_a_scene(name):
    halves = np.array_split(read_image(public.get_scene_inputs(name)["INPUT"]), 2, 1)
    north, south = (half[:, (half >= 0).all(axis=0)] for half in halves)
    swapped = [2, 1, 0, *range(3, len(north))]
    assert find_order(north, south) is None and find_order(south, north) is None
    assert find_order(north, south[swapped]) == swapped


def test_swap_is_found_when_bands_have_equal_histograms():
    class_means = [(100, 50, 75), (50, 75, 100), (75, 100, 50)]
    assert find_order(make_pixels(class_means), make_pixels(class_means, 1)) is None
    assert find_order(make_pixels(class_means), make_pixels(class_means, 1)[::-1]) is not None


def test_scene_of_one_known_class_keeps_its_order():
    class_means = [(120, 80, 40), (120, 85, 45), (40, 80, 125)]
    assert find_order(make_pixels(class_means), make_pixels(class_means[2:], 1)) is None


def test_index_series_of_another_year_keeps_its_order():
    early_year = make_pixels([(80, 60, 40), (70, 55, 30)]) / 100
    late_year = make_pixels([(62, 77, 42), (52, 73, 33)], 1) / 100
    assert find_order(early_year, late_year) is None
    assert find_order(early_year, early_year[::-1]) == [2, 1, 0]


@pytest.mark.parametrize("band_count", [5, 12, 60])
def test_any_shuffle_of_many_bands_is_found(band_count):
    random = np.random.default_rng(0)
    class_means = random.permutation(band_count) * 30 + np.array([[100], [140]])
    order = random.permutation(band_count)
    actual_order = find_order(make_pixels(class_means), make_pixels(class_means, 1)[order])
    assert actual_order == np.argsort(order).tolist()


@pytest.mark.parametrize("name", ["amazon_landsat5", "nc_landsat7"])
def test_shifted_band_numbers_are_found_between_halves_of_a_scene(name):
    halves = np.array_split(read_image(public.get_scene_inputs(name)["INPUT"])[:5], 2, 1)
    north, south = (half[:, (half >= 0).all(axis=0)] for half in halves)
    bands = [BandInfo.from_names("", f"B{number}") for number in (2, 3, 4, 5)]
    for training_start, start in ((0, 0), (1, 1), (0, 1), (1, 0)):
        ranges = map(BandRanges.from_pixels, (north[training_start:][:4], south[start:][:4]))
        assert find_numbering_shift(bands, bands, *ranges) == start - training_start
