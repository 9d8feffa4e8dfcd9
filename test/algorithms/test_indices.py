"""Spectral indices through Processing."""

import numpy as np
import pytest

from ..support.features import derive_features, get_feature_error_message, read_band_names
from ..support.files import write_raster

NAMES = ["Blue", "Green", "Red", "Red edge", "NIR", "SWIR 1", "SWIR 2"]
COUNTS = np.random.default_rng(0).integers(200, 900, (7, 12, 15)).astype("u2")
COUNTS[4] += 2000
B, G, R, E, N, S1, S2 = COUNTS * 1e-4
EXPECTED_INDICES = {
    "NDVI": (N - R) / (N + R),
    "GNDVI": (N - G) / (N + G),
    "NDRE": (N - E) / (N + E),
    "SR": N / R,
    "ARVI": (N - (R - (B - R))) / (N + (R - (B - R))),
    "VARI": (G - R) / np.where(abs(G + R - B) < 1e-9, np.nan, G + R - B),
    "EVI": 2.5 * (N - R) / (N + 6 * R - 7.5 * B + 1),
    "EVI2": 2.5 * (N - R) / (N + 2.4 * R + 1),
    "SAVI": 1.5 * (N - R) / (N + R + 0.5),
    "OSAVI": (N - R) / (N + R + 0.16),
    "MSAVI": (2 * N + 1 - np.sqrt((2 * N + 1) ** 2 - 8 * (N - R))) / 2,
    "NDWI": (G - N) / (G + N),
    "MNDWI": (G - S1) / (G + S1),
    "NDSI": (G - S1) / (G + S1),
    "NDMI": (N - S1) / (N + S1),
    "NDBI": (S1 - N) / (S1 + N),
    "BSI": ((S1 + R) - (N + B)) / ((S1 + R) + (N + B)),
    "NBR": (N - S2) / (N + S2),
    "NBR2": (S1 - S2) / (S1 + S2),
    "BAI": 1 / ((0.1 - R) ** 2 + (0.06 - N) ** 2),
}


def test_every_index_matches_its_formula_on_a_file_that_declares_its_scale(scene):
    write_raster(scene.raster, COUNTS + 1000, names=NAMES, scale=1e-4, offset=-0.1)
    actual = derive_features("indices", scene, INDICES=" ".join(EXPECTED_INDICES))
    np.testing.assert_allclose(actual, list(EXPECTED_INDICES.values()), rtol=1e-6, atol=1e-7)
    assert read_band_names(scene.get_path("derived.tif")) == list(EXPECTED_INDICES)


def test_index_is_nodata_only_where_an_input_band_is_nodata_or_the_formula_is_undefined(scene):
    counts = COUNTS.copy()
    counts[1, 0, 0], counts[2, 1, 1], counts[:, 2, 2] = 9999, 0, 0
    write_raster(scene.raster, counts, nodata=9999)
    actual = derive_features("indices", scene, INDICES="ndwi,sr", GREEN=2, RED="3", NIR=5)
    assert np.argwhere(np.isnan(actual)).tolist() == [[0, 0, 0], [0, 2, 2], [1, 1, 1], [1, 2, 2]]
    np.testing.assert_allclose(actual[0, 3:], EXPECTED_INDICES["NDWI"][3:], rtol=1e-6)


@pytest.mark.parametrize("name", ["ndvi.gpkg", "ndvi.img"])
def test_other_formats_keep_values_and_nodata(scene, name):
    write_raster(scene.raster, COUNTS * (np.arange(15) > 0), names=NAMES, nodata=0)
    actual = derive_features("indices", scene, OUTPUT=scene.get_path(name))[0]
    np.testing.assert_allclose(actual[:, 1:], EXPECTED_INDICES["NDVI"][:, 1:], rtol=1e-6)
    assert np.isnan(actual[:, 0]).all()


def test_index_with_constants_rejects_unscaled_counts(scene):
    write_raster(scene.raster, COUNTS, names=NAMES)
    assert "needed for EVI, but" in get_feature_error_message("indices", scene, INDICES="ndvi, evi")
    assert "do not give reflectance" in get_feature_error_message(
        "indices", scene, SCALE=1e-4, OFFSET=-1000
    )
    actual = derive_features("indices", scene, INDICES="evi", SCALE=1e-4)
    np.testing.assert_allclose(actual[0], EXPECTED_INDICES["EVI"], rtol=1e-6)


def test_landsat_level_2_counts_are_converted_to_reflectance(scene):
    product = "LC08_L2SP_016035_20200101_20200823_02_T1_SR"
    rasters = [
        write_raster(
            scene.get_path(f"{product}_{name}.TIF"), ((band + 0.2) / 2.75e-5).round().astype("u2")
        )
        for name, band in (("B5", N), ("B4", R))
    ]
    actual = derive_features("indices", scene, INPUT=rasters, INDICES="ndvi savi")
    np.testing.assert_allclose(
        actual, [EXPECTED_INDICES["NDVI"], EXPECTED_INDICES["SAVI"]], atol=2e-4
    )


def test_sentinel2_counts_with_ambiguous_offset_require_explicit_offset(scene):
    write_raster(scene.raster, COUNTS[[2, 4]] + 1000, names=["B04", "B8A"])
    assert "OFFSET=-0.1" in get_feature_error_message("indices", scene)
    actual = derive_features("indices", scene, SCALE=1e-4, OFFSET=-0.1)
    np.testing.assert_allclose(actual[0], EXPECTED_INDICES["NDVI"], rtol=1e-6)


def test_bands_in_different_units_are_rejected(scene):
    write_raster(scene.raster, np.array([R, COUNTS[4]]), names=["red", "nir"])
    assert "different units" in get_feature_error_message("indices", scene)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [({}, "set RED to its number"), ({"RED": 3, "NIR": 3}, "both band 3"), ({"RED": 9}, "1 to 4")],
)
def test_unidentified_or_invalid_bands_are_rejected(scene, settings, expected_message):
    assert expected_message in get_feature_error_message("indices", scene, **settings)
