"""Co-occurrence measures and grey levels, on arrays."""

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.features.quantization import GrayLevelQuantizer
from thematica.core.kernels import select_backend
from thematica.core.kernels.glcm import MEASURES, Cooccurrence

from ...support.haralick import compute_reference_texture


def make_gray_levels(level_count, shape):
    gray_levels = (
        np.random.default_rng(level_count).integers(0, level_count, shape).astype(np.int16)
    )
    gray_levels[:3, :4], gray_levels[-3:, -3:] = level_count - 1, -1
    gray_levels[4, 2] = -1
    gray_levels[-1, -1] = 0
    return gray_levels


@pytest.mark.parametrize(
    ("level_count", "window_size", "direction", "distance", "shape"),
    [
        (8, 5, "all", 1, (9, 10)),
        (2, 3, "horizontal", 2, (8, 8)),
        (32, 7, "rising", 3, (8, 9)),
        (5, 5, "falling", 1, (8, 8)),
        (256, 51, "vertical", 1, (5, 4)),
    ],
)
def test_measures_match_scikit_image_with_and_without_numba(
    level_count, window_size, direction, distance, shape
):
    gray_levels = make_gray_levels(level_count, shape)
    padded = np.pad(gray_levels, window_size // 2, constant_values=-1)
    numpy_result, numba_result = (
        Cooccurrence(level_count, window_size, direction, distance, backend)(padded, MEASURES)
        for backend in (None, select_backend("glcm"))
    )
    expected = compute_reference_texture(
        gray_levels, level_count, window_size, MEASURES, direction, distance
    )
    np.testing.assert_allclose(numpy_result, expected, rtol=1e-8, atol=1e-8)
    np.testing.assert_array_equal(numba_result, numpy_result)


def test_quantizer_ignores_outliers():
    sample = np.random.default_rng(0).uniform(0, 1, 10_000)
    sample[:20] = 1e6
    quantizer = GrayLevelQuantizer.fit(sample, 32)
    assert (quantizer.low, quantizer.high) == pytest.approx((0, 1), abs=0.02)
    assert GrayLevelQuantizer.from_recipe(str(quantizer)) == quantizer


def test_quantizer_gives_each_integer_of_a_narrow_range_a_level():
    sample = np.arange(100, 120)
    assert np.array_equal(
        GrayLevelQuantizer.fit(sample, 32).quantize_values(sample, None), sample - 100
    )
    assert np.array_equal(GrayLevelQuantizer.fit(sample, 256).quantize_values(sample, None), sample)


@pytest.mark.parametrize("text", ["-0.5 to 40", " -0,5 TO 40", "-.5-40", "[-0.5, 40]", "-0.5,40"])
def test_quantizer_parses_common_range_formats(text):
    assert GrayLevelQuantizer.from_range_text(text, 8) == GrayLevelQuantizer(8, -0.5, 40)


@pytest.mark.parametrize("text", ["40 to 1", "40", "0,1,2", "0 to 4,000"])
def test_quantizer_rejects_an_ambiguous_range(text):
    with pytest.raises(ThematicaError, match="RANGE"):
        GrayLevelQuantizer.from_range_text(text, 8)
