from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from osgeo import gdal

from thematica.core.feedback import Feedback
from thematica.core.legend import MapClass
from thematica.core.raster.blocks import BlockLoop
from thematica.core.raster.grid import Grid, PixelTransformer
from thematica.core.raster.source import RasterSource
from thematica.core.raster.stack import BandStack
from thematica.core.raster.writer import MapCoding

from ...support.engine import open_band_stack
from ...support.files import DEFAULT_GEOTRANSFORM, UTM_EPSG, create_spatial_reference, write_raster

sizes = st.integers(1, 70)


@settings(derandomize=True, deadline=None)
@given(sizes, sizes, sizes, sizes)
def test_any_tiling_covers_each_pixel_once(width, height, tile_width, tile_height):
    grid, covered = Grid(width, height, DEFAULT_GEOTRANSFORM, ""), np.zeros((height, width), int)
    windows = grid.list_tiles(tile_width, tile_height)
    for window in windows:
        covered[window.to_slices(grid.window)] += 1
    assert (covered == 1).all() and sum(window.size for window in windows) == width * height


@pytest.mark.parametrize("halo", [0, 3])
def test_blocks_hold_their_window_and_halo(scene, halo):
    padding = [(0, 0), (halo, halo), (halo, halo)]
    padded = np.pad(scene.values.astype(int), padding, constant_values=-1)
    loop = BlockLoop(open_band_stack(scene.raster), 3, shape=(17, 11), halo=halo)
    blocks = list(loop.map_blocks(lambda block: block, Feedback()))
    assert [block.window for block in blocks] == loop.list_windows()
    for window, (values, nodata_mask) in blocks:
        values = values if nodata_mask is None else np.where(nodata_mask, -1, values.astype(int))
        full_window = loop.stack.grid.window.pad(halo)
        assert np.array_equal(
            values, padded[(slice(None), *window.pad(halo).to_slices(full_window))]
        )


@pytest.mark.parametrize("tiled", ["YES", "NO"])
@pytest.mark.parametrize("band_count", [1, 12, 400])
def test_block_size_is_bounded_for_any_raster(tmp_path, tiled, band_count):
    path, options = str(tmp_path / "huge.tif"), ["SPARSE_OK=YES", "BIGTIFF=YES", f"TILED={tiled}"]
    gdal.GetDriverByName("GTiff").Create(
        path, 40_000, 40_000, band_count, gdal.GDT_Float32, options
    )
    width, height = BlockLoop(open_band_stack(path), 2).block_shape
    assert width * height * band_count * 4 < 100 << 20


@pytest.mark.parametrize("layout", ["TILED=YES", "TILED=NO", "COMPRESS=DEFLATE"])
@pytest.mark.parametrize(("band_count", "halo"), [(6, 0), (6, 20), (200, 0)])
@pytest.mark.parametrize("thread_count", [2, 6, 16, 64])
def test_more_threads_get_smaller_blocks_in_the_same_memory(
    tmp_path, layout, band_count, halo, thread_count
):
    path, options = str(tmp_path / "huge.tif"), ["SPARSE_OK=YES", "BIGTIFF=YES", layout]
    gdal.GetDriverByName("GTiff").Create(path, 5_000, 5_000, band_count, gdal.GDT_UInt16, options)
    loop = BlockLoop(open_band_stack(path), thread_count, 52, halo=halo)
    used_count, (width, height) = loop.effective_thread_count, loop.block_shape
    assert (
        used_count * (width + 2 * halo) * (height + 2 * halo) * (2 * band_count + 52) <= 200 << 20
    )
    assert used_count >= min(thread_count, 6 if halo and "DEFLATE" in layout else 12)
    assert used_count == thread_count or halo or band_count > 6
    assert len(loop.list_windows()) >= 2 * used_count


@pytest.mark.parametrize("tiled", ["YES", "NO"])
@pytest.mark.parametrize("band_count", [1, 6, 200])
def test_two_threads_fit_in_memory_for_any_class_count(tmp_path, tiled, band_count):
    path, options = str(tmp_path / "huge.tif"), ["SPARSE_OK=YES", "BIGTIFF=YES", f"TILED={tiled}"]
    gdal.GetDriverByName("GTiff").Create(path, 10_980, 10_980, band_count, gdal.GDT_UInt16, options)
    stack = open_band_stack(path)
    for class_count, halo in product(range(0, 100, 3), (0, 1, 8, 20)):
        assert BlockLoop(stack, 2, 8 * class_count, halo=halo).effective_thread_count == 2


def test_small_raster_has_a_block_for_each_thread(tmp_path):
    stack = open_band_stack(write_raster(tmp_path / "small.tif", np.zeros((700, 700), "u1")))
    assert len(BlockLoop(stack, 8, 4).list_windows()) >= 8
    # A pass without a per-pixel result sums in the same order on any number of threads.
    assert BlockLoop(stack, 8).list_windows() == BlockLoop(stack, 1).list_windows()


@pytest.mark.parametrize("resampling", ["nearest", "bilinear", "cubic", "average"])
@pytest.mark.parametrize("epsg", [32633, 4326])
def test_resampled_values_match_gdal_in_any_window(scene, resampling, epsg):
    values = np.tile(scene.values[:1].astype("f4"), (1, 2, 2))
    transform = (499_800, 13, 0, 5_000_200, 0, -13)
    source_path = write_raster(scene.get_path("wide.tif"), values, transform)
    warped_path = scene.get_path("other.tif")
    gdal.Warp(warped_path, source_path, dstSRS=f"EPSG:{epsg}")
    stack = BandStack([RasterSource(warped_path)], open_band_stack(scene.raster).grid, resampling)
    full_window = stack.read_window(stack.grid.window).values
    for window in stack.grid.list_tiles(23, 9):
        np.testing.assert_allclose(
            stack.read_window(window).values[0],
            full_window[0][window.to_slices(stack.grid.window)],
            rtol=1e-4,
        )
    expected = gdal.Warp(
        "", warped_path, format="MEM", dstSRS="EPSG:32633", xRes=10, yRes=10, errorThreshold=0,
        outputBounds=(500_000, 4_999_520, 500_600, 5_000_000), resampleAlg=resampling,
    ).ReadAsArray()  # fmt: skip
    assert np.isclose(full_window[0], expected, rtol=1e-3).mean() > 0.998


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 260) | st.integers(-(2 * 10**9), 2 * 10**9), min_size=2, unique=True)
)
def test_map_coding_keeps_codes_and_adds_two_distinct_values(codes):
    coding = MapCoding.from_classes([MapClass(code, "") for code in sorted(codes)])
    values = coding.encode_labels(np.arange(len(codes) + 2, dtype=np.uint16)).tolist()
    assert values[:-2] == sorted(codes) and len(set(values)) == len(codes) + 2
    assert values == coding.values.tolist()


def test_pixel_transformer_gives_nan_outside_the_target_crs():
    # The last row lies beyond the pole.
    geographic_grid = Grid(1, 3, (15, 1, 0, 0, 0, 50), create_spatial_reference(4326).ExportToWkt())
    projected_grid = Grid(
        1, 1, (0, 1, 0, 0, 0, 1), create_spatial_reference(UTM_EPSG).ExportToWkt()
    )
    cols, rows = PixelTransformer(geographic_grid, projected_grid)(np.zeros(3), np.arange(3))
    np.testing.assert_allclose(cols, [500_000, 500_000, np.nan])
    assert rows[0] == 0 and np.isnan(rows[2])
