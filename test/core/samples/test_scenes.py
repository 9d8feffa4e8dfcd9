import numpy as np
import pytest
from osgeo import gdal

from thematica.core.bands import BandInfo
from thematica.core.samples.sample_tables import JoinedSampleTable
from thematica.core.samples.scenes import describe_scene_mismatch

from ...support import public
from ...support.engine import make_gaussian_blobs, rasterize_with_gdal


def describe_difference(*scenes):
    """Each scene is (samples, bands) values and their classes."""
    values, labels = (np.concatenate(arrays) for arrays in zip(*scenes, strict=True))
    layers = np.repeat(np.arange(len(scenes)), [len(y) for _, y in scenes])
    bands = [BandInfo(f"b{band}") for band in range(values.shape[1])]
    joined = JoinedSampleTable(
        None, [], [], ["a"] * len(labels), layers, bands, np.arange(len(bands)), values,
        None, None, None,
    )  # fmt: skip
    return describe_scene_mismatch(joined, labels, np.arange(len(labels)))


def read_labeled_samples(name):
    inputs = public.get_scene_inputs(name)
    arrays = [gdal.Open(path).ReadAsArray() for path in inputs["INPUT"]]
    values = np.vstack([array.reshape(-1, *array.shape[-2:]) for array in arrays]).astype(float)
    label_image = rasterize_with_gdal(inputs["INPUT"][0], inputs["TRAINING"], inputs["CLASS_FIELD"])
    valid_mask = (label_image > 0) & (values >= 0).all(axis=0)
    return values[:, valid_mask].T, label_image[valid_mask]


@pytest.mark.parametrize("name", public.SCENES)
def test_subsets_of_a_scene_mismatch_only_in_other_units(name):
    X, y = read_labeled_samples(name)
    subsets = np.array_split(np.arange(len(y)), 4)
    subsets += [np.flatnonzero(y == label) for label in np.unique(y)[:7]]
    for index, subset in enumerate(subsets):
        for other in subsets[:index]:
            assert not describe_difference((X[subset], y[subset]), (X[other], y[other]))
    for half in np.array_split(np.arange(len(y)), 2):
        for factor in (1e-4, 1 / 255, 40, 1e4):
            assert describe_difference((X, y), (X[half] * factor, y[half]))


@pytest.mark.parametrize(
    ("name", "offset"), [("amazon_sentinel2", 0.1), ("chiapas_landsat7", 1000)]
)
def test_sentinel2_offset_is_found_from_one_common_class(name, offset):
    X, y = read_labeled_samples(name)
    for label in np.unique(y):
        assert describe_difference((X, y), (X[y == label] + offset, y[y == label]))


def test_two_seasons_have_no_mismatch():
    inputs = public.get_scene_inputs("chiapas_landsat7")
    label_image = rasterize_with_gdal(inputs["INPUT"][0], inputs["TRAINING"], inputs["CLASS_FIELD"])
    paths = sorted(public.get_scene_directory("chiapas_landsat7").glob("LE*.gtif"))
    november, april = (gdal.Open(str(path)).ReadAsArray().astype(float) for path in paths)
    labeled_mask = label_image > 0
    clear_mask = labeled_mask & (april[7] < 2)
    for valid_mask in (labeled_mask, clear_mask):
        assert not describe_difference(
            (november[:7, labeled_mask].T, label_image[labeled_mask]),
            (april[:7, valid_mask].T, label_image[valid_mask]),
        )


def test_mismatch_is_found_from_few_points_one_band_or_no_common_class():
    (X, y), (other_values, other_labels) = (
        make_gaussian_blobs(),
        make_gaussian_blobs((4, 4, 4), seed=1),
    )
    X, other_values = X + 20, other_values + 20
    assert not describe_difference(
        (X, y), (other_values, other_labels), (other_values, other_labels + 3)
    )
    assert "'b2'" in describe_difference(
        (X, y), (other_values, other_labels), (other_values * [1, 1, 1e-4, 1], other_labels)
    )
    assert describe_difference((X, y), (other_values * 1e4, other_labels + 3))
