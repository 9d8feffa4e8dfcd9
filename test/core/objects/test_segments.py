import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label

from thematica.core.kernels import region_merging
from thematica.core.objects.regions import build_seed_regions
from thematica.core.operations.segment import segment_imagery
from thematica.core.options.objects import SegmentOptions
from thematica.core.raster.source import RasterSource, configure_gdal

from ...support.files import read_map, write_raster


def make_imagery(bands=3, shape=(150, 170), seed=0):
    random = np.random.default_rng(seed)
    values = ndimage.gaussian_filter(random.normal(0, 900, (bands, *shape)), (0, 3, 3))
    values = (values + random.normal(2000, 30, values.shape)).astype(np.int16)
    values[:, 20:70, 30:90] = 2000
    values[0, 100:104, :120] = -1
    return values


def run_segmentation(directory, values, block_shape=None, **options):
    configure_gdal()
    result = segment_imagery(
        [RasterSource(write_raster(directory / "in.tif", values, nodata=-1))],
        output_path=directory / "out.tif",
        options=SegmentOptions(**options),
        block_shape=block_shape,
    )
    return read_map(result.output_path)


@pytest.mark.parametrize(("bands", "size"), [(3, 1), (3, 4), (3, 40), (20, 10)])
def test_segments_do_not_depend_on_blocks_or_threads(tmp_path, bands, size):
    values = make_imagery(bands)
    expected = run_segmentation(tmp_path, values, min_size=size, thread_count=1)
    assert np.array_equal(
        run_segmentation(tmp_path, values, (48, 37), min_size=size, thread_count=3), expected
    )
    assert expected.max() > 20


def test_a_chain_longer_than_the_halo_widens_the_view(tmp_path):
    values = np.append(np.arange(32.0) ** 2, np.full(600, 500))[None, None]
    expected = run_segmentation(tmp_path, values, min_size=2, scale=0)
    assert np.array_equal(
        run_segmentation(tmp_path, values, (4, 16), min_size=2, scale=0), expected
    )
    assert (expected[0, :32] == 1).all()


def test_certain_seeds_of_a_view_match_the_full_image():
    values = np.random.default_rng(1).integers(0, 6, (2, 200, 200)).astype(np.int16)
    valid = np.ones((200, 200), bool)
    expected, regions, _, _ = build_seed_regions(values, valid, (0, 0), 6, region_merging)
    view_seeds, view_regions, _, uncertain_mask = build_seed_regions(
        values[:, 40:170, 30:180], valid[:130, :150], (40, 30), 6, region_merging
    )
    certain_mask = ~uncertain_mask[view_seeds]
    pairs = np.unique([view_seeds[certain_mask], expected[40:170, 30:180][certain_mask]], axis=1)
    assert pairs.shape[1] == (~uncertain_mask).sum() > 100
    assert np.array_equal(view_regions.sizes[pairs[0]], regions.sizes[pairs[1]])


def test_compiled_backend_gives_the_same_segments(tmp_path, force_backend):
    expected = run_segmentation(tmp_path, make_imagery())
    force_backend("numba")
    assert np.array_equal(run_segmentation(tmp_path, make_imagery()), expected)


def test_segments_are_connected_large_enough_and_unlike_their_neighbours(tmp_path):
    values = make_imagery()
    segments = run_segmentation(tmp_path, values, min_size=25, scale=3)
    assert np.array_equal(segments < 0, values[0] == -1)
    segments = segments.clip(0)
    size = np.bincount(segments.ravel())
    assert label(segments, connectivity=1).max() == segments.max() and size[1:].min() >= 25
    ids = np.arange(len(size))
    means = np.array(
        [ndimage.mean(array, segments, ids) / array[array != -1].std() for array in values]
    )
    a, b = np.hstack([[array[1:].ravel(), array[:-1].ravel()] for array in (segments, segments.T)])
    a, b = (array[(a != b) & (a * b > 0)] for array in (a, b))
    cost = ((means[:, a] - means[:, b]) ** 2).mean(axis=0) * size[a] * size[b] / (size[a] + size[b])
    assert cost.min() > 0.95 * 3**2


def test_noisy_fields_are_recovered_whatever_the_bands_units(tmp_path):
    random = np.random.default_rng(0)
    truth = np.add.outer(np.arange(90) // 30 * 3, np.arange(90) // 30)
    values = np.array([truth % 3, truth // 3]) + random.normal(0, 0.1, (2, 90, 90))
    segments = run_segmentation(tmp_path, values)
    assert np.array_equal(segments, truth + 1)
    values = np.array([values[0] + 1e6, values[1] * 5000, np.full((90, 90), 7)])
    assert np.array_equal(run_segmentation(tmp_path, values), segments)
