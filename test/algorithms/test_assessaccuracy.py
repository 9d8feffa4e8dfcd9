"""Assessment against published examples, GRASS, scikit-learn and closed forms."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from sklearn import metrics

from thematica.benchmarks.grass import Session

from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    make_box_wkt,
    make_point_wkt,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.samples import (
    GEOTRANSFORM_30M,
    OLOFSSON_ERROR_MATRIX,
    add_label_noise,
    execute_sql,
    get_pixel_indices,
    label_sample_points,
    read_column,
    write_named_map,
    write_olofsson_map,
)
from ..support.scene import make_label_image

TRUTH = np.broadcast_to(np.arange(60) // 20 + 1, (48, 60)).astype(np.uint8)
MAPPED = add_label_noise(TRUTH, 0.3, 0)


def assess_accuracy(directory, raster, **parameters):
    tables = {
        "OUTPUT_ACCURACY": str(directory / "a.gpkg"),
        "OUTPUT_MATRIX": str(directory / "m.gpkg"),
    }
    return run_processing("assessaccuracy", {"INPUT": raster} | tables | parameters)


def read_matrix_counts(result):
    rows = read_table(result["OUTPUT_MATRIX"])
    return [[value for key, value in row.items() if key.startswith("ref_")] for row in rows]


@pytest.fixture(scope="module")
def labeled_sample(qgis, tmp_path_factory):
    directory = tmp_path_factory.mktemp("drawn")
    raster, path = write_raster(directory / "first.tif", MAPPED), str(directory / "sample.gpkg")
    run_processing("designsample", {"INPUT": raster, "SAMPLE_SIZE": 300, "OUTPUT": path})
    return raster, path, label_sample_points(path, TRUTH)


def test_estimates_match_olofsson_et_al(tmp_path):
    raster, codes = write_olofsson_map(tmp_path)
    points = [
        (
            make_point_wkt(col, int((codes[:, 0] == mapped).argmax()), GEOTRANSFORM_30M),
            {"class": int(truth)},
        )
        for mapped, row in enumerate(OLOFSSON_ERROR_MATRIX, start=1)
        for col, truth in enumerate(np.repeat([1, 2, 3, 4], row))
    ]
    result = assess_accuracy(
        tmp_path, raster, REFERENCE=write_vector(tmp_path / "r.gpkg", points), DESIGN="stratified",
        OUTPUT_REPORT=str(tmp_path / "r.html"), OUTPUT_PROPORTIONS=str(tmp_path / "p.csv"),
    )  # fmt: skip
    table = result["OUTPUT_ACCURACY"]
    assert read_matrix_counts(result) == OLOFSSON_ERROR_MATRIX
    assert read_column(table, "area_ha").round().tolist() == [21158, 11686, 285770, 581386]
    assert read_column(table, "area_ha_ci95").round().tolist() == [6158, 3756, 15510, 16282]
    assert read_column(table, "users_accuracy").round(4).tolist() == [0.88, 0.7333, 0.9273, 0.9631]
    assert read_column(table, "producers_accuracy").round(4).tolist() == [
        0.7487,
        0.8472,
        0.9345,
        0.9616,
    ]
    assert result["OVERALL_ACCURACY"] == pytest.approx(0.946512, abs=1e-6)
    assert result["OVERALL_ACCURACY_CI95"] / 1.96 == pytest.approx(0.009430, abs=1e-6)
    assert read_column(result["OUTPUT_PROPORTIONS"], "ref_1")[0] == pytest.approx(0.02 * 66 / 75)
    notes = [row["note"] for row in read_table(table)]
    assert "3 omission errors" in notes[0] and notes[2] is None
    page = Path(result["OUTPUT_REPORT"]).read_text()
    assert "21,158\xa0±\xa06,158" in page and not re.search(r'(src|href)="(?!data:)', page)


@pytest.mark.parametrize("strata_source", ["raster", "fields"])
def test_estimates_match_stehman(tmp_path, strata_source):
    mapped = ["AAAAAAABBB", "ABBBBBBBBB", "BBCCCCCCBB", "DDDDDDDDDD"]
    truth = ["AAAAACBABC", "ABBBBBAABB", "CCCCCDDBBA", "DDDDDDDCCB"]
    strata = np.repeat(np.arange(1, 5, dtype=np.uint8), [40000, 30000, 20000, 10000]).reshape(
        -1, 100
    )
    codes, points = np.ones_like(strata), []
    for stratum, row in enumerate([0, 400, 700, 900]):
        codes[row, :10] = [" ABCD".index(letter) for letter in mapped[stratum]]
        design = {"stratum": stratum, "stratum_px": 40000 - 10000 * stratum}
        for col, letter in enumerate(truth[stratum]):
            points.append(
                (
                    make_point_wkt(col, row),
                    {"class": letter} | (design if strata_source == "fields" else {}),
                )
            )
    result = assess_accuracy(
        tmp_path, write_named_map(tmp_path / "map.tif", codes, ["", *"ABCD"]),
        REFERENCE=write_vector(tmp_path / "r.gpkg", points),
        STRATA=write_raster(tmp_path / "strata.tif", strata) if strata_source == "raster" else None,
    )  # fmt: skip
    first, second, *_ = read_table(result["OUTPUT_ACCURACY"])
    actual = [
        (row[name], row[f"{name}_ci95" if name.islower() else f"{name}_CI95"] / 1.96)
        for row, name in [
            (result, "OVERALL_ACCURACY"),
            (first, "area_share"),
            (second, "users_accuracy"),
            (second, "producers_accuracy"),
        ]
    ]
    expected = [[0.63, 0.0846], [0.35, 0.0822], [0.5745, 0.1248], [0.7941, 0.1165]]
    assert np.round(actual, 4).tolist() == expected


def test_matrix_and_kappa_match_grass(tmp_path):
    if shutil.which("grass") is None:
        pytest.skip("GRASS is not installed, so there is no r.kappa to compare with")
    mapped, truth = MAPPED.copy(), add_label_noise(TRUTH, 0.1, 1)
    mapped[:5], truth[:, :7], truth[40:] = 9, 9, 2
    files = {
        name: write_raster(tmp_path / f"{name}.tif", codes, nodata=9)
        for name, codes in (("map", mapped), ("truth", truth))
    }
    session, report = Session(tmp_path / "grass"), tmp_path / "kappa.txt"
    for name, path in files.items():
        session.run("r.in.gdal", "-o", f"input={path}", f"output={name}")
    session.run("g.region", "raster=map")
    session.run("r.kappa", "-w", "classification=map", "reference=truth", f"output={report}")
    text = report.read_text()
    rows = re.findall(r"^\D*[123]\t(\d+)\t(\d+)\t(\d+)\t", text, re.MULTILINE)
    result = assess_accuracy(tmp_path, files["map"], REFERENCE_RASTER=files["truth"])
    assert read_matrix_counts(result) == np.array(rows, int).tolist()
    kappa = re.search(r"Kappa\s+Kappa Variance\s+([\d.]+)", text)[1]
    assert result["KAPPA"] == pytest.approx(float(kappa), abs=1e-6)


def compute_zone_hectares(latitudes, degrees):
    """Return the WGS 84 areas between `latitudes`, over `degrees` of longitude."""
    e, sine = 0.0818191908426, np.sin(np.radians(latitudes))
    zone_integral = sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e
    return -np.diff(zone_integral) * 6356752.314245**2 * np.radians(degrees) / 2e4


@pytest.mark.parametrize("epsg", [4326, 3857, 2264])
def test_areas_are_true_in_degrees_web_mercator_and_feet(tmp_path, epsg):
    edges = np.arange(41)
    if epsg == 4326:
        transform, rows = (10, 0.5, 0, 70, 0, -0.5), compute_zone_hectares(70 - edges / 2, 5)
    elif epsg == 3857:
        transform = (0, 5e4, 0, 9e6, 0, -5e4)
        latitudes = np.degrees(np.arctan(np.sinh((9e6 - 5e4 * edges) / 6378137)))
        rows = compute_zone_hectares(latitudes, np.degrees(5e5 / 6378137))
    else:
        transform, rows = (
            (2e6, 100, 0, 7e5, 0, -100),
            np.full(40, 10 * (100 * 1200 / 3937) ** 2 / 1e4),
        )
    # The map's boundary is not the true one, so each pixel's own area matters.
    mapped, truth = (
        np.repeat(1 + (edges[:40, None] >= row), 10, 1).astype(np.uint8) for row in (30, 12)
    )
    raster, sample = (
        write_raster(tmp_path / "map.tif", mapped, transform, epsg),
        str(tmp_path / "s.gpkg"),
    )
    run_processing("designsample", {"INPUT": raster, "SAMPLE_SIZE": 400, "OUTPUT": sample})
    label_sample_points(sample, truth, transform)
    result = assess_accuracy(tmp_path, raster, REFERENCE=sample)
    expected = [rows[:12].sum(), rows[12:].sum()]
    np.testing.assert_allclose(read_column(result["OUTPUT_ACCURACY"], "area_ha"), expected, 1e-4)
    assert not read_column(result["OUTPUT_ACCURACY"], "area_ha_ci95").any()
    second = write_raster(tmp_path / "second.tif", truth, transform, epsg)
    changed_hectares = run_processing("comparemaps", {"INPUT": raster, "SECOND": second})[
        "CHANGED_HA"
    ]
    assert changed_hectares == pytest.approx(rows[12:30].sum(), 1e-4)


def test_polygon_reference_gives_counts_and_error_points_but_no_areas(tmp_path):
    mapped = np.where(np.arange(48)[:, None] == 3, 0, MAPPED)
    raster = write_named_map(tmp_path / "map.tif", mapped, ["Unclassified", "<b>a</b>", "b", "c"])
    boxes = [
        (make_box_wkt(20 * index, 0, 20, 9), {"truth": name})
        for index, name in enumerate(["<B>a</b>", "b ", "3"])
    ]
    result = assess_accuracy(
        tmp_path, raster, REFERENCE=write_vector(tmp_path / "r.gpkg", boxes, to_epsg=4326),
        CLASS_FIELD="truth", OUTPUT_ERRORS=str(tmp_path / "e.gpkg"),
        OUTPUT_REPORT=str(tmp_path / "r.html"),
    )  # fmt: skip
    expected = metrics.confusion_matrix(mapped[:9].ravel(), TRUTH[:9].ravel(), labels=[1, 2, 3, 0])
    assert read_matrix_counts(result) == expected[:, :3].tolist()
    quantity = np.abs(expected.sum(axis=0) - expected.sum(axis=1)).sum() / 2 / 540
    assert result["QUANTITY_DISAGREEMENT"] == pytest.approx(quantity)
    assert result["ALLOCATION_DISAGREEMENT"] == pytest.approx(1 - expected.trace() / 540 - quantity)
    assert "area_ha" not in read_table(result["OUTPUT_ACCURACY"])[0]
    assert result["OVERALL_ACCURACY_CI95"] is None
    errors = read_table(result["OUTPUT_ERRORS"])
    assert np.array_equal(get_pixel_indices(errors), np.nonzero(mapped[:9] != TRUTH[:9]))
    assert [row["map_code"] or 0 for row in errors] == mapped[get_pixel_indices(errors)].tolist()
    assert "<b>" not in Path(result["OUTPUT_REPORT"]).read_text()


def test_reference_raster_is_aligned_and_matched_by_name(tmp_path):
    raster = write_named_map(tmp_path / "map.tif", MAPPED, ["", "crop", "forest", "water"])
    coarse = (DEFAULT_GEOTRANSFORM[0], 20, 0, DEFAULT_GEOTRANSFORM[3], 0, -20)
    truth = write_named_map(
        tmp_path / "t.tif", 4 - TRUTH[:20:2, ::2], ["", "Water", "Forest", "Crop"], transform=coarse
    )
    result = assess_accuracy(
        tmp_path, raster, REFERENCE_RASTER=truth, OUTPUT_ERRORS=str(tmp_path / "e.csv")
    )
    assert (
        read_matrix_counts(result)
        == metrics.confusion_matrix(MAPPED[:20].ravel(), TRUTH[:20].ravel()).tolist()
    )
    error_indices = np.nonzero(MAPPED[:20] != TRUTH[:20])
    assert np.array_equal(get_pixel_indices(read_table(result["OUTPUT_ERRORS"])), error_indices)


def test_simple_sample_gives_proportions_and_counts_two_points_in_a_pixel(tmp_path):
    rows, cols = np.random.default_rng(0).integers(0, 48, (2, 200))
    points = [
        (make_point_wkt(col, row), {"class": int(TRUTH[row, col])})
        for row, col in zip(rows, cols, strict=True)
    ]
    result = assess_accuracy(
        tmp_path, write_raster(tmp_path / "map.tif", MAPPED, epsg=None), DESIGN="simple",
        REFERENCE=write_vector(tmp_path / "r.gpkg", points, epsg=None),
    )  # fmt: skip
    accuracy = (MAPPED == TRUTH)[rows, cols].mean()
    assert result["OVERALL_ACCURACY"] == pytest.approx(accuracy)
    variance = accuracy * (1 - accuracy) / 199 * (1 - 200 / TRUTH.size)
    assert result["OVERALL_ACCURACY_CI95"] == pytest.approx(1.96 * variance**0.5)
    table = result["OUTPUT_ACCURACY"]
    assert read_column(table, "area_share") == pytest.approx(
        np.bincount(TRUTH[rows, cols])[1:] / 200
    )
    assert np.isnan(read_column(table, "area_ha")).all()


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("UPDATE sample SET class = NULL WHERE stratum = 2", "No labelled point lies in '2'"),
        ("DELETE FROM sample WHERE stratum = 2", "has lost every point of strata"),
    ],
)
def test_unsampled_stratum_prevents_area_estimates(
    tmp_path, labeled_sample, statement, expected_message
):
    sample = str(shutil.copy(labeled_sample[1], tmp_path))
    execute_sql(sample, statement)
    result = assess_accuracy(
        tmp_path, labeled_sample[0], REFERENCE=sample, OUTPUT_REPORT=str(tmp_path / "r.html")
    )
    assert np.isnan(read_column(result["OUTPUT_ACCURACY"], "area_ha")).all()
    assert expected_message in result.log and "sampled strata only" in result["ACCURACY_SOURCE"]


def test_unlabeled_points_are_counted_and_their_stratum_keeps_its_weight(tmp_path, labeled_sample):
    raster, sample, rows = (
        labeled_sample[0],
        str(shutil.copy(labeled_sample[1], tmp_path)),
        labeled_sample[2],
    )
    execute_sql(sample, "UPDATE sample SET class = ' ' WHERE stratum = 1 AND point > 100")
    result = assess_accuracy(
        tmp_path, raster, REFERENCE=sample, OUTPUT_STRATA=str(tmp_path / "s.csv")
    )
    labeled_rows = [row for row in rows if row["stratum"] != 1 or row["point"] <= 100]
    assert read_column(result["OUTPUT_STRATA"], "unlabelled").tolist() == [
        300 - len(labeled_rows),
        0,
        0,
    ]
    area = sum(
        np.sum(code == MAPPED) / 100
        * np.mean([row["class"] == "1" for row in labeled_rows if row["stratum"] == code])
        for code in (1, 2, 3)
    )  # fmt: skip
    assert read_column(result["OUTPUT_ACCURACY"], "area_ha")[0] == pytest.approx(area)


def test_validation_weights_a_probability_sample_and_includes_training_pixels(
    scene, labeled_sample
):
    _, sample, rows = labeled_sample
    mask = write_vector(scene.get_path("mask.gpkg"), [(make_box_wkt(0, 0, 60, 40), {"id": 1})])
    result = classify_scene(
        scene, VALIDATION=sample, MASK=mask, OUTPUT_ACCURACY=scene.get_path("c.gpkg")
    )
    pixel_indices = get_pixel_indices(rows)
    weights = read_column(sample, "weight") * (pixel_indices[0] < 40)
    is_correct = (scene.expected == TRUTH)[pixel_indices]
    assert result["OVERALL_ACCURACY"] == pytest.approx(np.average(is_correct, weights=weights))
    overlap_count = np.sum((make_label_image()[pixel_indices] > 0) & (pixel_indices[0] < 40))
    assert f"probability sample: {overlap_count}." in result.log
    table = result["OUTPUT_ACCURACY"]
    assert read_column(table, "area_ha") == pytest.approx(
        np.bincount(TRUTH[pixel_indices], weights)[1:] / 100
    )
    reassessment = assess_accuracy(scene.directory, scene.output, REFERENCE=sample)
    assert read_table(reassessment["OUTPUT_ACCURACY"]) == read_table(table)


def test_sample_exported_to_csv_gives_the_same_areas(tmp_path, labeled_sample):
    raster, sample, rows = labeled_sample
    gdal.VectorTranslate(
        str(tmp_path / "s.csv"), sample, layerCreationOptions=["SEPARATOR=SEMICOLON"]
    )
    path = tmp_path / "s.csv"
    path.write_text(path.read_text().replace(".", ","))
    result = assess_accuracy(tmp_path, raster, REFERENCE=str(path))
    expected = np.bincount(TRUTH[get_pixel_indices(rows)], read_column(sample, "weight"))[1:] / 100
    assert read_column(result["OUTPUT_ACCURACY"], "area_ha") == pytest.approx(expected)


def test_design_inconsistent_with_the_reference_is_rejected(tmp_path, labeled_sample):
    raster, sample, _ = labeled_sample
    boxes = write_vector(tmp_path / "b.gpkg", [(make_box_wkt(0, 0, 9, 9), {"class": 1})])
    foreign_sample = [
        (make_point_wkt(col, 0), {"class": 1, "stratum": col % 2}) for col in range(20)
    ]
    foreign_sample = write_vector(tmp_path / "f.gpkg", foreign_sample)
    for parameters, expected_message in [
        ({}, "Give either"),
        ({"REFERENCE": raster}, "as REFERENCE_RASTER"),
        ({"REFERENCE": sample, "DESIGN": "simple"}, "is stratified"),
        ({"REFERENCE": boxes, "DESIGN": "simple"}, "must be single points"),
        ({"REFERENCE": foreign_sample, "DESIGN": "stratified"}, "give their map as STRATA"),
    ]:
        assert expected_message in get_error_message(
            "assessaccuracy", {"INPUT": raster} | parameters
        )
