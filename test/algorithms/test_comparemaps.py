import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from ..support.files import make_box_wkt, make_point_wkt, read_legend, write_raster, write_vector
from ..support.running import get_error_message, run_processing
from ..support.samples import (
    add_label_noise,
    get_pixel_indices,
    label_sample_points,
    read_column,
    write_named_map,
)

TRUTH = np.broadcast_to(np.arange(60) // 20 + 1, (48, 60)).astype(np.uint8)
FIRST, SECOND = add_label_noise(TRUTH, 0.4, 0), add_label_noise(TRUTH, 0.25, 1)
GAINS = (SECOND == TRUTH).astype(int) - (FIRST == TRUTH)
NAMES = ["", "crop", "forest", "water"]


@pytest.fixture
def maps(tmp_path):
    """Two maps; the second has reversed class codes and nodata in its last row."""
    second = np.where(np.arange(48)[:, None] < 47, 4 - SECOND, 0)
    return {
        "INPUT": write_named_map(tmp_path / "first.tif", FIRST, NAMES),
        "SECOND": write_named_map(tmp_path / "second.tif", second, ["", *NAMES[:0:-1]], nodata=0),
    }


def test_change_matrix_table_and_map_agree_with_a_cross_tabulation(tmp_path, maps):
    files = {"OUTPUT": "c.tif", "OUTPUT_MATRIX": "m.gpkg", "OUTPUT_CHANGES": "c.gpkg"}
    result = run_processing(
        "comparemaps", maps | {key: str(tmp_path / name) for key, name in files.items()}
    )
    expected = metrics.confusion_matrix(FIRST[:47].ravel(), SECOND[:47].ravel())
    actual = [read_column(result["OUTPUT_MATRIX"], f"to_{name}") for name in NAMES[1:]]
    assert np.array_equal(actual, expected.T)
    assert read_column(result["OUTPUT_CHANGES"], "area_ha") == pytest.approx(expected.ravel() / 100)
    assert result["CHANGED_SHARE"] == pytest.approx(np.mean(FIRST[:47] != SECOND[:47]))
    assert result["MCNEMAR_P"] is None and (result.map[47] == -999).all()
    names = read_legend(result["OUTPUT"])
    assert [names[code] for code in result.map[:47].ravel()] == [
        "No change" if start == end else f"{NAMES[start]} → {NAMES[end]}"
        for start, end in zip(FIRST[:47].ravel(), SECOND[:47].ravel(), strict=True)
    ]


def test_points_get_the_exact_binomial_test(tmp_path, maps):
    points = [
        (make_point_wkt(col, row), {"class": NAMES[TRUTH[row, col]]})
        for row in (0, 1, 2, 47)
        for col in range(60)
    ]
    report = tmp_path / "r.html"
    files = {"REFERENCE": write_vector(tmp_path / "r.gpkg", points), "OUTPUT_REPORT": str(report)}
    result = run_processing("comparemaps", maps | files)
    improved_count, worsened_count = int(np.sum(GAINS[:3] > 0)), int(np.sum(GAINS[:3] < 0))
    assert result["MCNEMAR_P"] == pytest.approx(
        stats.binomtest(improved_count, improved_count + worsened_count).pvalue
    )
    assert result["MCNEMAR_CHI2"] == pytest.approx(
        (improved_count - worsened_count) ** 2 / (improved_count + worsened_count)
    )
    assert result["FIRST_ACCURACY"] == pytest.approx(np.mean(FIRST[:3] == TRUTH[:3]))
    assert "exact test" in report.read_text()


def test_polygon_is_one_sampling_unit(tmp_path, maps):
    boxes = [(make_box_wkt(20 * index, 0, 20, 40), {"class": index + 1}) for index in range(3)]
    result = run_processing(
        "comparemaps", maps | {"REFERENCE": write_vector(tmp_path / "r.gpkg", boxes)}
    )
    gains = GAINS[:40].reshape(40, 3, 20).mean(axis=(0, 2))
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    assert result["DIFFERENCE_CI95"] == pytest.approx((high - low) / 2)
    # Three polygons cannot give significance, whatever their pixel count.
    assert result["MCNEMAR_P"] > 0.05


def test_stratified_sample_is_weighted(tmp_path, maps):
    strata = write_raster(tmp_path / "strata.tif", (1 + (GAINS[:47] < 0)).astype(np.uint8))
    sample = str(tmp_path / "s.gpkg")
    run_processing(
        "designsample",
        {"INPUT": strata, "ALLOCATION": "equal", "SAMPLE_SIZE": 500, "OUTPUT": sample},
    )
    gains = GAINS[get_pixel_indices(label_sample_points(sample, TRUTH))]
    result = run_processing("comparemaps", maps | {"REFERENCE": sample})
    assert result["DIFFERENCE"] == pytest.approx(
        np.average(gains, weights=read_column(sample, "weight"))
    )
    assert gains.mean() < 0 and "The second map is more accurate" in result.log


def test_maps_without_common_names_or_extent_are_rejected(tmp_path, maps):
    french_map = write_named_map(tmp_path / "fr.tif", SECOND, ["", "culture", "forêt", "eau"])
    assert "MATCH_CLASSES=code" in get_error_message("comparemaps", maps | {"SECOND": french_map})
    disjoint_map = write_raster(tmp_path / "far.tif", SECOND, (0, 10, 0, 0, 0, -10))
    assert "does not overlap" in get_error_message("comparemaps", maps | {"SECOND": disjoint_map})


def test_unclassified_pixels_are_reported_separately_from_change(tmp_path):
    first, second = FIRST.copy(), SECOND.copy()
    first[:6], second[3:12] = 0, 0
    names = ["Unclassified", *NAMES[1:]]
    parameters = {
        "INPUT": write_named_map(tmp_path / "first.tif", first, names),
        "SECOND": write_named_map(tmp_path / "second.tif", second, names),
        "OUTPUT": str(tmp_path / "change.tif"),
        "OUTPUT_CHANGES": str(tmp_path / "changes.gpkg"),
        "OUTPUT_REPORT": str(tmp_path / "report.html"),
    }
    result = run_processing("comparemaps", parameters)
    is_changed = FIRST[12:] != SECOND[12:]
    assert result["CHANGED_SHARE"] == pytest.approx(is_changed.mean())
    assert result["CHANGED_HA"] == pytest.approx(is_changed.sum() / 100)
    assert (result["UNCLASSIFIED_SHARE"], result["UNCLASSIFIED_HA"]) == pytest.approx((0.25, 7.2))
    assert (result.map[:12] == -999).all() and ((result.map[12:] > 0) == is_changed).all()
    assert not any("Unclassified" in name for name in read_legend(result["OUTPUT"]).values())
    is_compared = ~np.isnan(read_column(result["OUTPUT_CHANGES"], "change"))
    assert read_column(result["OUTPUT_CHANGES"], "pixels")[~is_compared].sum() == 720
