"""Classifiers on series with gaps, and their models on other years."""

import pickle
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.feedback import Feedback
from thematica.core.model.serialization import load_model
from thematica.core.pipeline.inputs import open_for_training
from thematica.core.raster.source import RasterSource
from thematica.core.series import filled

from ...support.downloads import make_cloud_mask, write_landsat
from ...support.files import write_raster
from ...support.scene import compute_expected_map
from ...support.series import (
    TRUE_CLASSES,
    interpolate_with_numpy,
    make_seasonal_values,
    read_bands,
    run_model_job,
    write_cloudy_series,
    write_scenes,
)

DAYS = np.arange(90, 300, 30)


def test_map_is_that_of_the_series_interpolated_by_numpy(scene, monkeypatch):
    monkeypatch.setattr(filled, "_MAX_READ_VALUES", 5000)
    paths, masks, clouds = write_cloudy_series(scene.directory, DAYS)
    values = np.where(clouds[:, None], np.nan, make_seasonal_values(DAYS))
    values = interpolate_with_numpy(values, DAYS, DAYS).reshape(-1, 48, 60)
    is_valid = (~clouds).sum(axis=0) >= 3
    actual = run_model_job(scene, "train", paths, masks)
    assert np.array_equal(actual, compute_expected_map(values, valid_mask=is_valid))
    assert np.array_equal(read_bands(scene.get_path("count.tif"))[0], (~clouds).sum(axis=0))
    assert not is_valid[0, 0]
    assert np.array_equal(run_model_job(scene, "apply", paths[::-1], masks), actual)
    assert (run_model_job(scene, "apply", paths, masks, MIN_DATES=1) != -999)[
        clouds.sum(0) < 7
    ].all()


@pytest.mark.parametrize("method", ["randomforest", "knn"])
def test_dates_do_not_change_the_map_of_a_stack_without_gaps(scene, method):
    if method == "randomforest":
        pytest.importorskip("sklearn")
    values = np.random.default_rng(0).integers(100, 900, (4, 2, 48, 60)).astype(np.int16)
    elevation = write_raster(scene.get_path("dem.tif"), values[0, 0] // 7)
    dated = write_scenes(scene.directory, values, (50, 10, 90, 70))
    undated = [
        write_raster(scene.get_path(f"{name}.tif"), v)
        for name, v in zip("abcd", values, strict=True)
    ]
    settings = {"METHOD": method, "TREES": 5, "NEIGHBOURS": 3}
    expected = run_model_job(scene, "train", [*undated[:2], elevation, *undated[2:]], **settings)
    assert np.array_equal(
        run_model_job(scene, "train", [*dated[:2], elevation, *dated[2:]], **settings), expected
    )
    assert np.array_equal(run_model_job(scene, "apply", [elevation, *dated]), expected)
    assert np.array_equal(
        run_model_job(scene, "apply", [*undated[:2], elevation, *undated[2:]]), expected
    )


@pytest.mark.parametrize("date_count", [1, 2])
def test_one_or_two_dates_are_masked_but_not_filled(scene, date_count):
    paths, masks, clouds = write_cloudy_series(scene.directory, DAYS[2 : 2 + date_count])
    actual = run_model_job(scene, "train", paths, masks)
    assert np.array_equal(actual == -999, clouds.any(axis=0))
    assert np.array_equal(run_model_job(scene, "apply", paths, masks), actual)


def test_model_of_two_dates_matches_the_same_dates_in_any_order(scene):
    paths = write_scenes(scene.directory, make_seasonal_values(DAYS[2:4]), DAYS[2:4], ("a", "b"))
    expected = run_model_job(scene, "train", paths)
    assert np.array_equal(run_model_job(scene, "apply", paths[::-1]), expected)


def test_model_applies_by_day_of_season_to_other_years_and_units(scene):
    run_model_job(scene, "train", *write_cloudy_series(scene.directory, DAYS)[:2])
    paths, masks, _ = write_cloudy_series(scene.directory, np.arange(3, 365, 13), 2020, 1, 10_000)
    assert (run_model_job(scene, "apply", paths, masks) == TRUE_CLASSES).mean() > 0.99

    with pytest.raises(
        ThematicaError, match="cover 43% of the model's season, which would run from 2020-04-01"
    ):
        run_model_job(scene, "apply", paths[:11], masks)
    later_paths = write_cloudy_series(scene.directory, DAYS, 2021, scale=10_000)[0]
    with pytest.raises(ThematicaError, match="several years, from 2020-04-01, 2021-04-01"):
        run_model_job(scene, "apply", [*paths, *later_paths])
    paths = write_scenes(
        scene.directory, make_seasonal_values(DAYS)[:, 0], DAYS, ["NDVI"], date(2019, 1, 1)
    )
    with pytest.raises(ThematicaError, match="needs NDVI, EVI, but the series has NDVI"):
        run_model_job(scene, "apply", paths)


def test_ambiguous_dates_are_refused_only_where_gaps_need_them(scene):
    values = make_seasonal_values(DAYS[1:4])[:, 0]
    paths = [write_raster(scene.get_path(f"01-0{n + 5}-2023.tif"), values[n]) for n in range(3)]
    assert (run_model_job(scene, "train", paths) == TRUE_CLASSES).all()
    values[0, 0] = np.nan
    write_raster(paths[0], values[0])
    with pytest.raises(ThematicaError, match="ambiguous"):
        run_model_job(scene, "train", paths)


def test_products_of_two_missions_are_one_series(scene):
    downloads = [
        write_landsat(scene.directory, mission=mission, date=f"2023-06-{day}")
        for mission, day in ((8, 10), (7, 18), (9, 26))
    ]
    sources = [RasterSource(str(download.directory), is_product=True) for download in downloads]
    stack = open_for_training(sources, 1, Feedback()).stack
    assert [info.label for info in stack.band_infos[:2]] == ["blue 2023-06-10", "green 2023-06-10"]
    assert len(stack.bands) == 18
    # A cluster's workers receive the stack as a pickle.
    pixels, copied_pixels = (
        s.read_window(s.grid.window) for s in (stack, pickle.loads(pickle.dumps(stack)))
    )
    assert pixels.nodata_mask[0][make_cloud_mask()].all()
    assert np.array_equal(pixels.values, copied_pixels.values)


def test_cloudy_dates_are_features_only_in_a_single_year(scene):
    def list_dates(days):
        values = make_seasonal_values(np.array(days) % 365)
        values[1, :, :20], values[2, :, 1:] = np.nan, np.nan
        sources = [RasterSource(path) for path in write_scenes(scene.directory, values, days)]
        imagery = open_for_training(sources, 1, Feedback())
        dates = [info.date[5:] for info in imagery.stack.band_infos[::2]]
        return dates, imagery.cloudy_columns

    assert list_dates([90, 120, 150, 180, 210]) == (["04-01", "05-01", "06-30", "07-30"], [2, 3])
    assert list_dates([90, 120, 150, 180, 940]) == (["04-01", "06-30", "07-29"], [])


def test_ensemble_of_a_series_has_temporal_members_and_profiles(scene):
    paths, masks, _ = write_cloudy_series(scene.directory, DAYS)
    actual = run_model_job(scene, "train", paths, masks, METHOD="ensemble", TREES=3, TEMPERATURE=1)
    assert (actual == TRUE_CLASSES).mean() > 0.98
    assert np.array_equal(run_model_job(scene, "apply", paths, masks), actual)
    ensemble = load_model(scene.get_path("model.thm")).predictor.classifier
    feature_counts = {row.title: row.feature_count for row in ensemble.list_contributions()}
    assert feature_counts["Kernel model of the series and its changes"] == 14 + 12
    report = Path(scene.get_path("report.html")).read_text(encoding="utf-8")
    assert "Mean NDVI against Date" in report and "Mean EVI against Date" in report
    assert ">2023-05<" in report


def test_kept_series_model_still_maps_another_year(scene):
    """The file stands for users' saved models. Never rewrite it."""
    shutil.copyfile(
        Path(__file__).parents[2] / "fixtures/series/3.thm", scene.get_path("model.thm")
    )
    paths, masks, _ = write_cloudy_series(scene.directory, np.arange(80, 300, 20), 2031, 1)
    assert (run_model_job(scene, "apply", paths, masks) == TRUE_CLASSES).mean() > 0.98


def test_dated_files_of_different_quantities_are_no_series(scene):
    names = "lights_2020-01-01", "rain_2020-06-01", "heat_2021-03-01"
    values = scene.values[:3] * np.array([1e-4, 1, 1e3])[:, None, None]
    paths = [
        write_raster(scene.get_path(f"{name}.tif"), band)
        for name, band in zip(names, values, strict=True)
    ]
    assert np.array_equal(
        run_model_job(scene, "train", paths), compute_expected_map(scene.values[:3])
    )
