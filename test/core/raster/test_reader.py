import os
import shutil
import tempfile
import weakref
from collections import Counter
from functools import partial

import numpy as np
import pytest
from osgeo import gdal

from thematica.core.feedback import Feedback
from thematica.core.raster import reader, tile_cache
from thematica.core.raster.blocks import BlockLoop
from thematica.core.raster.grid import Window
from thematica.core.raster.source import RasterSource
from thematica.core.raster.stack import BandStack

from ...support.engine import open_band_stack, run_training_job
from ...support.files import read_map, write_raster

JPEG2000 = "JP2OpenJPEG", "REVERSIBLE=YES QUALITY=100 BLOCKXSIZE=64 BLOCKYSIZE=64"
DEFLATE = "GTiff", "TILED=YES COMPRESS=DEFLATE BLOCKXSIZE=64 BLOCKYSIZE=64"


def write_with_layout(path, values, layout):
    driver, options = layout
    if not gdal.GetDriverByName(driver):
        pytest.skip(f"GDAL has no {driver} driver")
    return write_raster(path, values, driver=driver, options=options.split())


def make_noise(band_count, height, width, dtype="u2"):
    return np.random.default_rng(0).integers(0, 250, (band_count, height, width)).astype(dtype)


@pytest.fixture
def get_decode_counts(monkeypatch):
    """A function that returns how often GDAL has read any part of each 64-pixel tile."""
    requested_tiles, read_bands = [], reader._read_bands

    def read_and_count(dataset, numbers, window, out):
        col, row, width, height = window
        rows = range(row // 64, (row + height - 1) // 64 + 1)
        cols = range(col // 64, (col + width - 1) // 64 + 1)
        requested_tiles.extend((tile_row, tile_col) for tile_row in rows for tile_col in cols)
        read_bands(dataset, numbers, window, out)

    # GDAL 3.6's own classes cannot be patched: Python's cache of their methods goes stale.
    monkeypatch.setattr(reader, "_read_bands", read_and_count)
    monkeypatch.setattr(reader, "_MIN_CACHED_TILE_BYTES", 0)
    monkeypatch.setattr(tile_cache, "_open_rings", weakref.WeakValueDictionary())
    return lambda: Counter(requested_tiles)


def assert_blocks_equal(values, paths, thread_count, halo=9):
    stack = open_band_stack(*paths) if isinstance(paths, list) else open_band_stack(paths)
    loop = BlockLoop(stack, thread_count, shape=(50, 30), halo=halo)
    padded = np.pad(values, [(0, 0), (halo, halo), (halo, halo)])
    full_window = loop.stack.grid.window.pad(halo)
    for window, pixels in loop.map_blocks(lambda block: block, Feedback()):
        assert np.array_equal(
            pixels.values, padded[(slice(None), *window.pad(halo).to_slices(full_window))]
        )


@pytest.mark.parametrize("layout", [JPEG2000, DEFLATE])
@pytest.mark.parametrize("thread_count", [1, 5])
def test_blocks_with_halos_decode_each_tile_once(tmp_path, get_decode_counts, layout, thread_count):
    # There are more rows of tiles than the cache holds, so its slots are reused.
    values = make_noise(3, 1000, 150)
    assert_blocks_equal(values, write_with_layout(tmp_path / "scene", values, layout), thread_count)
    assert list(get_decode_counts().values()) == [1] * 16 * 3


def test_training_job_decodes_each_jpeg2000_tile_once(scene, get_decode_counts):
    values = np.tile(scene.values, (1, 6, 6))
    plain_path, maps = write_raster(scene.get_path("plain.tif"), values), []
    for raster in (write_with_layout(scene.get_path("scene.jp2"), values, JPEG2000), plain_path):
        settings = {"CONTEXT": "mrf", "EDGE_AWARE": True, "FOLDS": 2, "THREADS": 3}
        outputs = {"OUTPUT": scene.output}
        run_training_job(
            "maximumlikelihood", [raster], scene.training, "class", outputs, **settings
        )
        assert raster == plain_path or set(get_decode_counts().values()) == {1}
        maps.append(read_map(scene.output))
    assert np.array_equal(*maps)


def test_tile_cache_decodes_again_when_the_disk_is_full(tmp_path, get_decode_counts, monkeypatch):
    values = make_noise(2, 150, 150)
    path = write_with_layout(tmp_path / "scene.tif", values, DEFLATE)
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "r+b"))
    assert_blocks_equal(values, path, 2)
    assert max(get_decode_counts().values()) > 1


@pytest.mark.parametrize("tile_count", [0, 2, 4, 7])
def test_small_tile_cache_gives_the_stored_values(
    tmp_path, get_decode_counts, monkeypatch, tile_count
):
    values = make_noise(2, 150, 300)
    monkeypatch.setattr(tile_cache, "_MAX_DISK_BYTES", tile_count * values[:, :64, :64].nbytes)
    assert_blocks_equal(values, write_with_layout(tmp_path / "scene.tif", values, DEFLATE), 4)
    assert max(get_decode_counts().values()) > 1


def test_tile_caches_bound_temporary_files_and_disk_space(tmp_path, get_decode_counts, monkeypatch):
    values, descriptors, create_file = make_noise(20, 500, 150), [], tempfile.TemporaryFile
    paths = [
        write_with_layout(tmp_path / f"{index}.tif", band, DEFLATE)
        for index, band in enumerate(values)
    ]

    def create_tracked_file(**options):
        file = create_file(**options)
        descriptors.append(os.dup(file.fileno()))
        return file

    disk = shutil.disk_usage(tmp_path)._replace(free=values.nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: disk)
    monkeypatch.setattr(tempfile, "TemporaryFile", create_tracked_file)
    assert_blocks_equal(values, paths, 1)
    sizes = [os.fstat(descriptor).st_size for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    assert len(sizes) == 4 and 0 < sum(sizes) <= disk.free / 4


def test_a_virtual_raster_of_jpeg_2000_is_decoded_once(tmp_path, get_decode_counts):
    values, path = make_noise(2, 200, 200), str(tmp_path / "stack.vrt")
    bands = [
        write_with_layout(tmp_path / f"{index}.jp2", band, JPEG2000)
        for index, band in enumerate(values)
    ]
    gdal.BuildVRT(path, bands, separate=True)
    assert_blocks_equal(values, path, 3)
    assert set(get_decode_counts().values()) == {1}


def read_by_blocks(stack, thread_count, shape=None):
    loop = BlockLoop(stack, thread_count, 4, shape)
    full_window = loop.stack.grid.window
    values = np.zeros(
        (len(loop.stack.bands), full_window.height, full_window.width), loop.stack.dtype
    )
    for window, pixels in loop.map_blocks(lambda block: block, Feedback()):
        values[(slice(None), *window.to_slices(full_window))] = pixels.values
    return values


def test_resampled_virtual_raster_is_independent_of_thread_count(tmp_path):
    path, source = (
        str(tmp_path / "7m.vrt"),
        write_raster(tmp_path / "a.tif", make_noise(3, 700, 900)),
    )
    gdal.Translate(path, source, xRes=7, yRes=7)
    assert np.array_equal(
        read_by_blocks(open_band_stack(path), 1), read_by_blocks(open_band_stack(path), 16)
    )


def test_interpolated_band_is_independent_of_thread_count(tmp_path):
    fine = write_raster(tmp_path / "a.tif", make_noise(1, 500, 600), options=["TILED=YES"])
    other = str(tmp_path / "b.tif")
    gdal.Warp(other, fine, dstSRS="EPSG:3035", xRes=23, yRes=23)
    stack = BandStack([RasterSource(fine), RasterSource(other)], resampling="bilinear")
    assert np.array_equal(read_by_blocks(stack, 1), read_by_blocks(stack, 16), equal_nan=True)


def test_warped_virtual_raster_is_independent_of_block_shape(tmp_path):
    path, source = (
        str(tmp_path / "w.vrt"),
        write_raster(tmp_path / "a.tif", make_noise(3, 700, 900)),
    )
    gdal.Warp(path, source, format="VRT", dstSRS="EPSG:3035", resampleAlg="bilinear")
    assert np.array_equal(
        read_by_blocks(open_band_stack(path), 1),
        read_by_blocks(open_band_stack(path), 1, (256, 64)),
    )


@pytest.mark.parametrize(("band_count", "dtype"), [(3, "u1"), (6, "u2"), (5, "i2")])
@pytest.mark.parametrize("tiled", ["YES", "NO"])
def test_compiled_separation_of_bands_gives_the_stored_values(
    tmp_path, monkeypatch, force_backend, band_count, dtype, tiled
):
    kernel = pytest.importorskip("thematica.core.kernels.compiled.deinterleave")
    calls, split_bands = [], kernel.split_interleaved_bands
    monkeypatch.setattr(
        kernel, "split_interleaved_bands", lambda *arguments: calls.append(split_bands(*arguments))
    )
    force_backend("numba")
    values, window = make_noise(band_count, 300, 280, dtype), Window(3, 250, 271, 41)
    options = [f"TILED={tiled}", "INTERLEAVE=PIXEL"]
    stack = open_band_stack(write_raster(tmp_path / "scene.tif", values, options=options))
    expected = values[(slice(None), *window.to_slices(stack.grid.window))]
    assert np.array_equal(stack.read_window(window).values, expected) and len(calls) == 1
    assert np.array_equal(
        stack.select_bands([2, 0, 1]).read_window(window).values, expected[[2, 0, 1]]
    )
