"""Access to the image around training samples, for methods that use neighbors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

# (corners, patch_size, function) yields function(values, nodata_mask) for each square patch with
# that first row and column. `values` is (bands, patch_size, patch_size); `nodata_mask` is true
# where any band is nodata or outside the image.
PatchReadFunction = Callable[
    [np.ndarray, int, Callable[[np.ndarray, np.ndarray], Any]], Iterator[Any]
]


class PatchSource(NamedTuple):
    """Each sample's (row, column) in an image, and a way to read that image."""

    coordinates: np.ndarray
    read_patches: PatchReadFunction
