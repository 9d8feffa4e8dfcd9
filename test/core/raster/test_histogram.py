"""Counting pairs of bytes, against a slow loop."""

import numpy as np
import pytest

from thematica.core.feedback import Feedback
from thematica.core.raster.histogram import NODATA_BIN, count_byte_pairs
from thematica.core.raster.source import RasterSource
from thematica.core.raster.stack import BandStack

from ...support.files import write_raster


@pytest.mark.parametrize("shape", [(40, 30), (33, 31)])
@pytest.mark.parametrize("nodata", [None, 0, 255])
@pytest.mark.parametrize("codes", [[0], [0, 1, 6, 255], list(range(15)), list(range(256))])
def test_every_pair_of_values_or_nodata_is_counted(tmp_path, shape, nodata, codes):
    maps = np.random.default_rng(0).choice(codes, (2, *shape)).astype(np.uint8)
    stacks = (
        BandStack([RasterSource(write_raster(tmp_path / f"{number}.tif", values, nodata=nodata))])
        for number, values in enumerate(maps)
    )
    expected = np.zeros((257, 257), int)
    for pair in maps.reshape(2, -1).T.tolist():
        expected[tuple(NODATA_BIN if value == nodata else value for value in pair)] += 1
    assert np.array_equal(count_byte_pairs(*stacks, 2, Feedback()), expected)
