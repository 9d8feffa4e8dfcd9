import numpy as np
import pytest
from osgeo import gdal

from thematica.core.features.band_ranges import QUANTILE_LEVELS, BandRanges

from ...support import public

MULTISPECTRAL = [name for name in public.SCENES if name != "indian_pines"]


def read_image(paths):
    arrays = [gdal.Open(str(path)).ReadAsArray() for path in paths]
    values = np.vstack([array.reshape(-1, *array.shape[-2:]) for array in arrays]).astype(float)
    return values[values.std(axis=(1, 2)) > 0]


def describe_image_mismatch(training_values, actual_values):
    training_values, actual_values = (
        values[:, (values >= 0).all(axis=0)] for values in (training_values, actual_values)
    )
    bands = np.arange(len(training_values))
    return BandRanges.from_training_data(training_values, training_values).describe_mismatch(
        actual_values, bands, [f"b{band}" for band in bands]
    )


@pytest.mark.parametrize("name", public.SCENES)
def test_quarters_of_one_scene_have_no_mismatch(name):
    values = read_image(public.get_scene_inputs(name)["INPUT"])
    quarters = [
        quarter for half in np.array_split(values, 2, 1) for quarter in np.array_split(half, 2, 2)
    ]
    assert not any(
        describe_image_mismatch(first, second) for first in quarters for second in quarters
    )


def test_two_seasons_have_no_mismatch():
    november, april = (
        read_image([path])[:7]
        for path in sorted(public.get_scene_directory("chiapas_landsat7").glob("LE*.gtif"))
    )
    assert not describe_image_mismatch(november, april) and not describe_image_mismatch(
        april, november
    )


@pytest.mark.parametrize("name", MULTISPECTRAL)
@pytest.mark.parametrize("factor", [1e-4, 1 / 255, 40, 10_000])
def test_other_units_are_a_mismatch_even_in_one_band(name, factor):
    values = read_image(public.get_scene_inputs(name)["INPUT"])
    assert describe_image_mismatch(values, values * factor)
    changed = values.copy()
    changed[2] *= factor
    assert describe_image_mismatch(values, changed).startswith(
        "'b2'"
    ) and "'b3'" not in describe_image_mismatch(values, changed)


@pytest.mark.parametrize("name", ["amazon_sentinel2", "chiapas_landsat7"])
def test_sentinel2_offset_is_a_mismatch_between_scene_halves(name):
    values = read_image(public.get_scene_inputs(name)["INPUT"])
    offset = 0.1 if values.max() < 10 else 1000
    for first in np.array_split(values, 2, 1):
        for second in np.array_split(values, 2, 1):
            assert describe_image_mismatch(first, second + offset) and describe_image_mismatch(
                first + offset, second
            )


def make_reflectance(seed, cloud_fraction=0.0):
    """Return (4, 3000) counts of crop, forest and water, partly under cloud."""
    random = np.random.default_rng(seed)
    class_means = [(800, 1000, 1400, 2500), (350, 600, 400, 3300), (650, 750, 450, 250)]
    pixels = random.normal(np.tile(np.transpose(class_means), 1000), 50)
    cloud_count = int(cloud_fraction * 3000)
    pixels[:, :cloud_count] = random.uniform(3000, 9000, cloud_count)
    return pixels


def describe_mismatch(training_pixels, actual_pixels):
    bands = np.arange(len(training_pixels))
    ranges = BandRanges.from_training_data(training_pixels, training_pixels[:, 1000:2000])
    return ranges.describe_mismatch(actual_pixels, bands, [f"b{band}" for band in bands])


@pytest.mark.parametrize("unit", [1, 1e-4])
@pytest.mark.parametrize("bands", [[0, 1, 2, 3], [2, 3], [2], [0, 1, 2, 3, 4, 5, 6], [4, 2, 3, 6]])
@pytest.mark.parametrize("cloud_fractions", [(0, 0), (0.05, 0), (0.3, 0), (0, 0.3), (0.3, 0.1)])
def test_offset_is_found_despite_cloud_and_unshifted_bands(unit, bands, cloud_fractions):
    def make_scene(seed, offset):
        # Elevation, slope and an index.
        extras = np.random.default_rng(seed).normal([[300], [12], [0.4]], 0.2, (3, 3000))
        optical = (make_reflectance(seed, cloud_fractions[seed]) + offset) * unit
        return np.vstack([optical, extras])[bands]

    unshifted, shifted = make_scene(0, 0), make_scene(1, 1000)
    assert describe_mismatch(unshifted, shifted) and describe_mismatch(shifted, unshifted)
    assert not describe_mismatch(unshifted, make_scene(1, 0))
    assert not describe_mismatch(shifted, make_scene(0, 1000))


@pytest.mark.parametrize("value", [0, -9999, 65535, 1e20])
@pytest.mark.parametrize("pixel_count", [1, 150])
def test_fill_neither_hides_nor_causes_a_mismatch(value, pixel_count):
    def add_fill(pixels):
        return np.hstack([pixels, np.full((4, pixel_count), value)])

    training, actual = make_reflectance(0), make_reflectance(1)
    assert not describe_mismatch(add_fill(training), actual)
    assert not describe_mismatch(training, add_fill(actual))
    for changed in (actual + 1000, actual / 10_000):
        assert describe_mismatch(add_fill(training), changed)
        assert describe_mismatch(training, add_fill(changed))
    if value or pixel_count > 1:
        expected = np.quantile(training, QUANTILE_LEVELS, axis=1)
        np.testing.assert_allclose(
            BandRanges.from_training_data(add_fill(training), training).quantiles, expected
        )


def test_cloud_neither_hides_nor_causes_a_unit_mismatch():
    water = np.random.default_rng(0).normal(300, 10, (4, 3000))
    cloudy = np.hstack([water, make_reflectance(0, 1)[:, :600]])
    assert not describe_mismatch(cloudy, water) and not describe_mismatch(water, cloudy)
    assert describe_mismatch(cloudy, water * 20)


def test_range_keeps_sea_level_flags_and_a_saturated_class():
    pixels = np.vstack([make_reflectance(0), np.linspace(-200, 900, 3000), np.arange(3000) == 5])
    pixels[4, pixels[4] < 50] = 0
    pixels[:4, -100:] = 65535
    assert not BandRanges.from_training_data(pixels, pixels[:, -200:]).count_out_of_range(
        pixels, np.arange(6)
    )


def test_outlier_in_a_training_pixel_does_not_widen_the_range():
    pixels = make_reflectance(0)
    pixels[1, 7] = 30_000
    assert (
        BandRanges.from_training_data(pixels, pixels[:, :500]).quantiles[-1, 1]
        == np.sort(pixels[1])[-2]
    )
