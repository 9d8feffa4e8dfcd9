"""Tables of labeled series, and the samples that are extracted from a series."""

from contextlib import nullcontext

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.feedback import Feedback
from thematica.core.jobs import algorithm_runner
from thematica.core.jobs.run import run_job
from thematica.core.model.serialization import load_model

from ...support.files import read_map, write_raster
from ...support.series import (
    TRUE_CLASSES,
    format_day,
    interpolate_with_numpy,
    make_seasonal_values,
    write_cloudy_series,
    write_scenes,
)

DAYS = np.arange(90, 300, 30)
# (dates, variables, rows)
VALUES = make_seasonal_values(DAYS)[:, :, 0].astype(float)
VALUES[np.arange(60) % 7, :, np.arange(60)] = np.nan


@pytest.fixture
def run_algorithm(monkeypatch):
    """`run_algorithm`, with its job in this process."""
    monkeypatch.setattr(
        algorithm_runner,
        "run_worker_job",
        lambda job, _, feedback: nullcontext(run_job(job, feedback)),
    )
    return algorithm_runner.run_algorithm


def write_table(path, is_dated, delimiter=",", decimal_mark=".", has_season=True):
    """Write 60 series of two years at 30 locations, with a gap in each."""
    steps = [format_day(day) if is_dated else f"{step + 1:02}" for step, day in enumerate(DAYS)]
    header = ["id", "label", "longitude", "latitude", *(["start_date", "end_date"] * has_season)]
    lines = [[*header, *(f"{name}_{step}" for name in ("NDVI", "EVI") for step in steps)]]
    for row in range(60):
        season = [format_day(day - 365 * (row % 2)) for day in DAYS[[0, -1]]] * has_season
        numbers = [
            str(x).replace("nan", "NA").replace(".", decimal_mark)
            for x in VALUES[:, :, row].T.ravel()
        ]
        lines.append([row, "abc"[row // 20], row // 2, 45, *season, *numbers])
    path.write_text("".join(delimiter.join(map(str, line)) + "\n" for line in lines))
    return path


@pytest.mark.parametrize(
    "layout",
    [
        {"is_dated": True},
        {"is_dated": False},
        {"is_dated": False, "delimiter": ";", "decimal_mark": ","},
    ],
)
def test_table_is_interpolated_and_cross_validated_by_location(layout, tmp_path, run_algorithm):
    path = write_table(tmp_path / "series.csv", **layout)
    result = run_algorithm("minimumdistance", SAMPLES=path, OUTPUT_MODEL=tmp_path / "model.thm")
    assert result["OVERALL_ACCURACY"] == 1 and "group" in result["ACCURACY_SOURCE"]
    model = load_model(str(tmp_path / "model.thm"))
    assert model.band_labels[:2] == ["NDVI 2023-04-01", "NDVI 2023-05-01"]
    expected = interpolate_with_numpy(VALUES, DAYS, DAYS).T.reshape(3, 20, -1).mean(axis=1)
    np.testing.assert_allclose(model.signatures.means, expected, atol=1e-6)


def test_table_maps_a_cube_with_fewer_variables_in_other_units(tmp_path, run_algorithm):
    days = np.arange(80, 300, 16)
    cube = write_raster(
        tmp_path / "ndvi.tif",
        (make_seasonal_values(days, 1)[:, 0] * 10_000).astype(np.int16),
        names=[format_day(day + 365) for day in days],
    )
    feedback, table = Feedback(), write_table(tmp_path / "series.csv", False)
    run_algorithm(
        "knn", SAMPLES=table, INPUT=cube, FOLDS=0, OUTPUT=tmp_path / "map.tif", feedback=feedback
    )
    assert np.array_equal(read_map(tmp_path / "map.tif"), TRUE_CLASSES)
    assert ("warning", "Bands dropped because INPUT lacks them: EVI.") in feedback.messages


def test_numbered_columns_need_dates_of_one_season(tmp_path, run_algorithm):
    path = write_table(tmp_path / "series.csv", False, has_season=False)
    with pytest.raises(ThematicaError, match="7 numbered dates, such as 'NDVI_01'"):
        run_algorithm("knn", SAMPLES=path)
    assert run_algorithm("knn", SAMPLES=path, DATES=" ".join(map(format_day, DAYS)))["KAPPA"] == 1
    path.write_text(write_table(path, False).read_text().replace("2022-04-01", "2022-01-01", 1))
    with pytest.raises(ThematicaError, match=r"mixes seasons.* one from 2022-01-01"):
        run_algorithm("knn", SAMPLES=path)


def test_samples_of_two_years_train_and_update_one_model(scene, run_algorithm):
    tables, model = [], scene.get_path("model.thm")
    for year, days in ((2023, DAYS), (2019, np.arange(85, 290, 12))):
        paths, masks, _ = write_cloudy_series(scene.directory, days, year, year)
        series = {"INPUT": paths, "QUALITY": masks}
        tables.append(scene.get_path(f"{year}.gpkg"))
        run_algorithm(
            "extractsamples",
            **series,
            TRAINING=scene.training,
            CLASS_FIELD="class",
            OUTPUT=tables[-1],
        )
    result = run_algorithm("minimumdistance", SAMPLES=tables, HOLD_OUT="scene")
    assert result["OVERALL_ACCURACY"] > 0.98

    run_algorithm("minimumdistance", SAMPLES=tables[0], FOLDS=0, OUTPUT_MODEL=model)
    run_algorithm("updatemodel", MODEL=model, SAMPLES=tables[1], **series, OUTPUT=scene.output)
    assert (read_map(scene.output) == TRUE_CLASSES).mean() > 0.98


def test_rules_of_a_tree_apply_to_the_scenes_that_it_was_trained_on(scene, run_algorithm):
    pytest.importorskip("sklearn")
    paths, rules = (
        write_scenes(scene.directory, make_seasonal_values(DAYS), DAYS),
        scene.get_path("rules.txt"),
    )
    run_algorithm("decisiontree", **scene.build_parameters(INPUT=paths), OUTPUT_RULES=rules)
    run_algorithm("rules", INPUT=paths[::-1], RULES=rules, OUTPUT=scene.get_path("ruled.tif"))
    assert np.array_equal(read_map(scene.get_path("ruled.tif")), read_map(scene.output))
