"""PCA and MNF through Processing."""

import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.decomposition import PCA

from ..support import public
from ..support.features import derive_features, get_feature_error_message, read_band_names
from ..support.files import read_raster, read_table, write_raster
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import compute_expected_map, make_scene_image

NAMES = ["blue", "green", "red", "nir"]


def to_pixel_rows(values):
    return values.reshape(len(values), -1).T.astype(float)


def test_pca_matches_scikit_learn_on_the_valid_pixels_of_the_usable_bands(scene):
    values = np.concatenate([scene.values / 100 + 1e6, np.full((2, 48, 60), 0.1)])
    values[1, :5], values[5] = np.nan, np.nan
    write_raster(scene.raster, values)
    table = scene.get_path("components.csv")
    actual = derive_features("reduce", scene, COMPONENTS=3, OUTPUT_COMPONENTS=table)
    pca = PCA(svd_solver="full").fit(to_pixel_rows(values[:4, 5:]))
    np.testing.assert_allclose(
        to_pixel_rows(actual[:, 5:]), pca.transform(to_pixel_rows(values[:4, 5:]))[:, :3], atol=1e-5
    )
    assert np.isnan(actual[:, :5]).all()
    fractions = [float(row["share"]) for row in read_table(table)]
    np.testing.assert_allclose(fractions, pca.explained_variance_ratio_, rtol=1e-6)
    assert read_band_names(scene.get_path("derived.tif")) == ["PC1", "PC2", "PC3"]


def test_pca_of_a_hyperspectral_scene_keeps_its_units(scene):
    cube = public.get_scene_inputs("indian_pines")["INPUT"]
    expected = PCA(30, svd_solver="full").fit_transform(to_pixel_rows(read_raster(cube[0]).data))
    np.testing.assert_allclose(
        to_pixel_rows(derive_features("reduce", scene, INPUT=cube)), expected, atol=1e-2
    )


def test_index_is_not_dominated_by_count_bands(scene):
    ndvi = scene.get_path("ndvi.tif")
    pixels = to_pixel_rows(
        np.concatenate([scene.values, derive_features("indices", scene, RED=3, NIR=4, OUTPUT=ndvi)])
    )
    expected = PCA(0.8).fit_transform((pixels - pixels.mean(axis=0)) / pixels.std(axis=0, ddof=1))
    actual = derive_features("reduce", scene, INPUT=[scene.raster, ndvi], VARIANCE=0.8)
    np.testing.assert_allclose(to_pixel_rows(actual), expected, atol=1e-5)


def test_mnf_solves_the_generalized_eigenproblem_for_any_tiling(scene):
    values = np.tile(make_scene_image(height=270), 35)
    values[:, 250:260, 100:110] = 0
    masked_values = np.where(values, values, np.nan)
    pixels, differences = (
        array[~np.isnan(array[:, 0])]
        for array in (
            to_pixel_rows(masked_values),
            np.vstack([to_pixel_rows(np.diff(masked_values, axis=axis)) for axis in (1, 2)]),
        )
    )
    axes = eigh(np.cov(pixels.T), np.cov(differences.T) / 2)[1][:, :-3:-1]
    write_raster(scene.raster, values, nodata=0)
    actual = derive_features("reduce", scene, METHOD="mnf", COMPONENTS=2, THREADS=1)
    expected = (to_pixel_rows(masked_values) - pixels.mean(axis=0)) @ axes
    np.testing.assert_allclose(abs(to_pixel_rows(actual)), abs(expected), atol=1e-5)
    write_raster(scene.raster, values, nodata=0, options=["TILED=YES"])
    np.testing.assert_array_equal(
        derive_features("reduce", scene, METHOD="mnf", COMPONENTS=2), actual
    )


def test_saved_transform_matches_bands_by_name_and_checks_their_units(scene):
    transform_path, other = scene.get_path("pca.tht"), make_scene_image(seed=1)
    write_raster(scene.raster, scene.values, names=NAMES)
    run_processing(
        "reduce", {"INPUT": [scene.raster], "COMPONENTS": 2, "OUTPUT_TRANSFORM": transform_path}
    )
    write_raster(scene.raster, other[::-1], names=NAMES[::-1])
    expected = PCA(2).fit(to_pixel_rows(scene.values)).transform(to_pixel_rows(other))
    np.testing.assert_allclose(
        to_pixel_rows(derive_features("reduce", scene, TRANSFORM=transform_path)),
        expected,
        atol=1e-3,
    )
    write_raster(scene.raster, other / 1e4, names=NAMES)
    assert "other units" in get_feature_error_message("reduce", scene, TRANSFORM=transform_path)


def test_model_accepts_only_components_of_the_same_transform(scene):
    transform_path, model, components = (
        scene.get_path(name) for name in ("a.tht", "a.thm", "derived.tif")
    )
    derive_features("reduce", scene, OUTPUT_TRANSFORM=transform_path)
    classify_scene(scene, INPUT=[components], OUTPUT_MODEL=model)
    apply_parameters = {"INPUT": [components], "MODEL": model, "OUTPUT": scene.output}
    write_raster(scene.raster, make_scene_image(seed=1))
    derive_features("reduce", scene)
    assert "another transform" in get_error_message("applymodel", apply_parameters)
    derive_features("reduce", scene, TRANSFORM=transform_path)
    # Maximum likelihood is unchanged by a rotation of the bands.
    expected = compute_expected_map(scene.values, target_values=make_scene_image(seed=1))
    assert np.mean(run_processing("applymodel", apply_parameters).map == expected) > 0.999


@pytest.mark.parametrize(
    ("value", "expected_message"), [(7, "constant"), (np.nan, "nodata everywhere")]
)
def test_image_without_variation_is_rejected(scene, value, expected_message):
    write_raster(scene.raster, np.full((3, 8, 8), float(value)))
    assert expected_message in get_feature_error_message("reduce", scene)
