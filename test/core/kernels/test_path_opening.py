from itertools import product

import numpy as np

from thematica.core.kernels.path_opening import HALO, PATH_LENGTH, measure_line_strength


def compute_best_path_mean(image, row, col):
    """Enumerate every left-to-right path of `PATH_LENGTH` pixels through a pixel."""

    def shift_rows(offset):
        return np.roll(image, offset, axis=0)

    sides = np.maximum(
        *(np.minimum(shift_rows(2 * sign), shift_rows(3 * sign)) for sign in (1, -1))
    )
    contrasts = (image - sides).clip(0)
    steps = np.array(list(product((-1, 0, 1), repeat=PATH_LENGTH - 1)))
    rows, cols = np.pad(steps.cumsum(axis=1), [(0, 0), (1, 0)]), np.arange(PATH_LENGTH)
    return max(
        contrasts[rows - rows[:, [index]] + row, cols - index + col].mean(axis=1).max()
        for index in cols
    )


def test_strength_is_the_best_mean_contrast_of_any_path():
    image = np.random.default_rng(0).integers(0, 24, (2 * HALO + 2,) * 2) / 23
    actual = measure_line_strength(image)
    for row, col in ((0, 0), (1, 1)):
        expected = max(
            compute_best_path_mean(image, HALO + row, HALO + col),
            compute_best_path_mean(image.T, HALO + col, HALO + row),
        )
        np.testing.assert_allclose(actual[row, col], expected, atol=1e-6)
