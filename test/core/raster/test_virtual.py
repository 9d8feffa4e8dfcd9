"""A resampled virtual raster has the same pixels in every window."""

import numpy as np
import pytest
from osgeo import gdal

from thematica.core.raster.source import configure_gdal
from thematica.core.raster.virtual import has_window_dependent_values

from ...support.engine import open_band_stack
from ...support.files import write_raster


@pytest.fixture
def source(tmp_path):
    configure_gdal()
    values = np.random.default_rng(0).integers(0, 20, (2, 333, 407), "u1")
    return write_raster(tmp_path / "a.tif", values, nodata=0)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("pixel_size", "resampling"),
    [(7, "near"), (13, "near"), (20, "near"), (5, "near"), (10 / 3, "near"), (5, "bilinear")],
)
def test_values_are_independent_of_the_window(tmp_path, source, pixel_size, resampling, is_nested):
    path = str(tmp_path / "resampled.vrt")
    gdal.Translate(path, source, xRes=pixel_size, yRes=pixel_size, resampleAlg=resampling)
    if is_nested:
        inner_path, path = path, str(tmp_path / "outer.vrt")
        gdal.BuildVRT(path, [inner_path])
    stack = open_band_stack(path)
    expected = stack.read_window(stack.grid.window).values
    for window in stack.grid.list_tiles(191, 113):
        rows, cols = window.to_slices(stack.grid.window)
        assert np.array_equal(stack.read_window(window).values, expected[:, rows, cols])


def test_plain_mosaic_is_read_directly(source):
    assert not has_window_dependent_values(gdal.BuildVRT("", [source]))
