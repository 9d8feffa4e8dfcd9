import numpy as np
import pytest

from ..support.files import read_table, write_raster
from ..support.running import get_error_message, run_processing
from ..support.samples import (
    GEOTRANSFORM_30M,
    OLOFSSON_PIXEL_COUNTS,
    get_pixel_indices,
    read_column,
    write_named_map,
    write_olofsson_map,
)

# Unclassified, three classes and nodata.
CODES = np.random.default_rng(0).choice(5, (300, 400), p=[0.02, 0.7, 0.2, 0.0001, 0.0799])
NAMES = ["Unclassified", "forest", "crop", "water"]


def test_sample_size_matches_olofsson_et_al(tmp_path):
    raster, codes = write_olofsson_map(tmp_path)
    sample, report = str(tmp_path / "s.shp"), tmp_path / "r.html"
    parameters = {"EXPECTED_ACCURACY": "70%, 60%, 90%, 95%", "OUTPUT_REPORT": str(report)}
    assert (
        run_processing("designsample", {"INPUT": raster, "OUTPUT": sample} | parameters)[
            "SAMPLE_COUNT"
        ]
        == 641
    )
    strata = read_column(sample, "stratum").astype(int)
    assert np.bincount(strata)[1:].tolist() == [50, 50, 179, 362]
    assert (codes[get_pixel_indices(read_table(sample), GEOTRANSFORM_30M)] == strata).all()
    assert np.bincount(strata, read_column(sample, "weight"))[1:] == pytest.approx(
        OLOFSSON_PIXEL_COUNTS
    )
    assert "580,500" in report.read_text()


def test_equal_allocation_covers_unclassified_and_ignores_tiling_and_threads(tmp_path):
    tables = []
    for thread_count, options in [(1, []), (3, ["TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=32"])]:
        raster = write_named_map(
            tmp_path / f"{thread_count}.tif", CODES, NAMES, nodata=4, options=options
        )
        sample = str(tmp_path / f"{thread_count}.gpkg")
        parameters = {"SAMPLE_SIZE": 300 + int(np.sum(CODES == 3)), "ALLOCATION": "equal"}
        run_processing(
            "designsample",
            {"INPUT": raster, "OUTPUT": sample, "THREADS": thread_count} | parameters,
        )
        tables.append(read_table(sample))
    assert tables[0] == tables[1]
    pixel_indices = get_pixel_indices(tables[0])
    assert np.bincount(CODES[pixel_indices]).tolist() == [100, 100, 100, np.sum(CODES == 3)]
    assert [row["strat_name"] for row in tables[0]] == [
        NAMES[code] for code in CODES[pixel_indices]
    ]
    assert len(set(zip(*pixel_indices, strict=True))) == len(tables[0])


def test_simple_sample_has_the_binomial_size_and_one_weight(tmp_path):
    raster, sample = (
        write_raster(tmp_path / "m.tif", CODES.astype(np.int16), nodata=4),
        str(tmp_path / "s.csv"),
    )
    parameters = {"DESIGN": "simple", "STANDARD_ERROR": 0.02, "EXPECTED_ACCURACY": "0,8"}
    run_processing("designsample", {"INPUT": raster, "OUTPUT": sample} | parameters)
    assert read_column(sample, "weight") == pytest.approx([np.sum(CODES != 4) / 400] * 400)
    assert CODES[get_pixel_indices(read_table(sample))].max() < 4


@pytest.mark.parametrize(
    ("parameters", "expected_message"),
    [
        ({"SAMPLE_SIZE": 5}, "at least 8"),
        ({"EXPECTED_ACCURACY": "Forest=0.9; crop=0.8"}, "no value for 'water'"),
        ({"EXPECTED_ACCURACY": "1"}, "below 1"),
    ],
)
def test_impossible_designs_are_rejected(tmp_path, parameters, expected_message):
    files = {
        "INPUT": write_named_map(tmp_path / "m.tif", CODES, NAMES, nodata=4),
        "OUTPUT": "memory:",
    }
    assert expected_message in get_error_message("designsample", files | parameters)
