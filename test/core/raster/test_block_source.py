"""The block loop and the samplers need only the `BlockSource` and `Executor` interfaces."""

import numpy as np

from thematica.core.bands import BandInfo
from thematica.core.feedback import Feedback
from thematica.core.raster.band_sampling import sample_bands_by_window, sample_bands_on_lattice
from thematica.core.raster.block_source import StorageLayout
from thematica.core.raster.blocks import BlockLoop
from thematica.core.raster.grid import Grid
from thematica.core.raster.source import Pixels

VALUES = np.arange(2 * 30 * 40).reshape(2, 30, 40)


class ArraySource:
    pixel_sample = None
    grid = Grid(40, 30, (0, 1, 0, 0, 0, -1), "")
    band_infos = (BandInfo("first"), BandInfo("second"))
    dtype = VALUES.dtype
    storage_layout = StorageLayout((40, 1), is_striped=True, decodes_full_tiles=False)
    is_window_invariant = True

    def read_window(self, window, halo=0):
        rows, cols = window.to_slices(self.grid.window)
        return Pixels(VALUES[:, rows, cols], None)


class SerialExecutor:
    def map_ordered(self, function, items, feedback):
        self.items = items
        return map(function, items)


def test_block_loop_runs_any_source_on_any_executor():
    executor = SerialExecutor()
    loop = BlockLoop(ArraySource(), 2, shape=(16, 16), executor=executor)
    assert sum(loop.map_blocks(lambda block: block.pixels.values.sum(), Feedback())) == VALUES.sum()
    assert executor.items == loop.list_windows()


def test_samplers_read_any_source():
    expected = VALUES.reshape(2, -1)
    assert np.array_equal(sample_bands_by_window(ArraySource(), 2), expected)
    assert np.array_equal(sample_bands_on_lattice(ArraySource(), 2, Feedback()), expected)
