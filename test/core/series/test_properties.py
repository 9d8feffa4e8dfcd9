"""Composites and regular series equal numpy's on seeded random stacks with gaps."""

import numpy as np
import pytest
from scipy.signal import savgol_filter

from thematica.core.kernels.temporal import build_sorting_network
from thematica.core.raster import blocks

from ...support.files import write_raster
from ...support.series import format_day, interpolate_with_numpy, run_series_job, write_scenes

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")


@pytest.fixture(params=range(4))
def stack(request, tmp_path, force_backend, monkeypatch):
    """Shuffled files, their masks, the days and the (dates, 2, height, width) expected values."""
    rng = np.random.default_rng(request.param)
    force_backend("numba" if request.param == 0 else "numpy")
    monkeypatch.setattr(blocks, "_MAX_BLOCK_PIXELS", 70)
    days = np.sort(rng.choice(400, rng.integers(6, 20), replace=False))
    dtype = (np.int16, np.float32, np.float64)[request.param % 3]
    values = rng.uniform(100, 9000, (len(days), 2, *rng.integers(9, 16, 2))).astype(dtype)
    values[rng.random(values.shape) < 0.05] = -9999
    clouds = rng.random(values[:, 0].shape) < rng.random(values.shape[2:]) * 1.1
    clouds[rng.integers(len(days))] = True
    paths = write_scenes(tmp_path, values, days, ("red", "nir"), nodata=-9999)
    masks = write_scenes(tmp_path, clouds.astype(np.uint8), days, prefix="cloud")
    expected = np.where((values == -9999) | clouds[:, None], np.nan, values.astype(float))
    return rng.permutation(paths), rng.permutation(masks), days, expected


def test_percentiles_and_counts_equal_numpy(stack, tmp_path):
    paths, masks, days, values = stack
    actual, names, counts = run_series_job("composite", tmp_path, paths, masks)
    np.testing.assert_allclose(actual, np.nanmedian(values, axis=0), rtol=1e-6)
    assert names == ["red", "nir"]
    assert np.array_equal(counts[0], (~np.isnan(values)).sum(axis=0).min(axis=0))

    actual, names, _ = run_series_job(
        "composite",
        tmp_path,
        paths,
        masks,
        METHOD="percentile",
        PERCENTILE=days[1] % 101,
        PERIOD="month",
    )
    months = np.array([format_day(day)[:7] for day in days])
    expected = [
        np.nanpercentile(values[months == m], days[1] % 101, axis=0) for m in np.unique(months)
    ]
    np.testing.assert_allclose(actual, np.concatenate(expected), rtol=1e-6)
    assert names[::2] == [f"red {month}-15" for month in np.unique(months)]


@pytest.mark.parametrize("method", ["medoid", "greenest"])
def test_selected_dates_equal_a_search_of_each_pixel(stack, tmp_path, method):
    paths, masks, _, values = stack
    actual, _, counts = run_series_job("composite", tmp_path, paths, masks, METHOD=method)
    for row, col in np.ndindex(values.shape[2:]):
        spectra = values[:, :, row, col]
        spectra = spectra[~np.isnan(spectra).any(axis=1)]
        costs = np.linalg.norm(spectra[:, None] - spectra, axis=2).sum(axis=1)
        if method == "greenest":
            costs = (spectra[:, 0] - spectra[:, 1]) / spectra.sum(axis=1)
        expected = spectra[costs.argmin()] if len(spectra) else np.nan
        np.testing.assert_allclose(actual[:, row, col], expected, rtol=1e-6)
        assert counts[0, row, col] == len(spectra)


def test_regular_series_and_its_metrics_equal_numpy(stack, tmp_path):
    paths, masks, days, values = stack
    target_days = np.arange(-10, 421, 20)
    settings = {"STEP": 20, "START": format_day(-10), "END": format_day(420)}
    filled = interpolate_with_numpy(values, days, target_days)
    actual, names, _ = run_series_job("timeseries", tmp_path, paths, masks, **settings)
    np.testing.assert_allclose(actual.reshape(filled.shape), filled, atol=0.01)
    assert names[:3] == ["red 2022-12-22", "nir 2022-12-22", "red 2023-01-11"]

    settings |= {"SMOOTHING": "savgol", "METRICS": "p25, Median; amplitude std min"}
    smooth = savgol_filter(np.nan_to_num(filled), 5, 2, axis=0) + 0 * filled
    expected = [
        *np.percentile(smooth, (25, 50), axis=0),
        np.ptp(smooth, 0),
        smooth.std(0),
        smooth.min(0),
    ]
    actual, names, _ = run_series_job("timeseries", tmp_path, paths, masks, **settings)
    np.testing.assert_allclose(actual, np.concatenate(expected), atol=0.02)
    assert names[:3] == ["red p25", "nir p25", "red median"]


def test_harmonics_and_peak_recover_a_known_wave(tmp_path):
    days = np.arange(40, 400, 10)
    wave = 0.5 + 0.3 * np.cos(2 * np.pi * (days - 200) / 365.25)
    paths = write_scenes(
        tmp_path, wave[:, None, None, None] * np.ones((1, 1, 2, 2)), days, ["NDVI"]
    )
    actual, names, _ = run_series_job("timeseries", tmp_path, paths, METRICS="peak harmonics")
    assert names[:3] == ["NDVI peak", "NDVI annual amplitude", "NDVI annual phase"]
    np.testing.assert_allclose(actual[:4, 0, 0], [201, 0.3, 360 * 200 / 365.25, 0], atol=1e-6)


def test_whittaker_halves_a_wave_whose_period_is_the_window(tmp_path):
    days = np.arange(0, 400, 5)
    values = np.cos(2 * np.pi * days / 40)[:, None, None] * np.ones((1, 2, 2))
    path = write_raster(tmp_path / "cube.tif", values, names=list(map(format_day, days)))
    actual = run_series_job("timeseries", tmp_path, [path], SMOOTHING="whittaker", WINDOW=40)[0]
    np.testing.assert_allclose(actual[30:50], values[30:50] / 2, atol=1e-3)


def test_sorting_network_sorts_every_length():
    rng = np.random.default_rng(0)
    for length in range(1, 70):
        rows = list(rng.random((length, 200)))
        for low, high in build_sorting_network(length):
            rows[low], rows[high] = (
                np.minimum(rows[low], rows[high]),
                np.maximum(rows[low], rows[high]),
            )
        assert (np.diff(rows, axis=0) >= 0).all()
