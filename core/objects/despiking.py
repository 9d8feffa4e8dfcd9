"""Removal of isolated outliers, which would dominate the mean of the region that absorbs them."""

from __future__ import annotations

import numpy as np

from ..outliers import mask_block_outliers

_NEIGHBOR_OFFSETS = np.delete(np.indices((3, 3)).reshape(2, -1) - 1, 4, axis=1)
# The corner of a larger patch, which can become a segment, has three outliers as neighbors.
_MAX_OUTLIER_NEIGHBORS = 2


def replace_spikes(
    values: np.ndarray, nodata_mask: np.ndarray, value_range: np.ndarray
) -> np.ndarray:
    """Return (bands, height, width) `values`, each isolated outlier set to its neighbors' median.

    The arguments are those of `mask_block_outliers`. Without outliers, `values` is not copied.
    """
    excluded_mask = mask_block_outliers(values, nodata_mask, value_range)
    if excluded_mask is nodata_mask:
        return values
    outlier_mask = excluded_mask & ~nodata_mask
    rows, columns = np.nonzero(outlier_mask)
    # Indices into masks that are padded by one pixel.
    neighbors = np.array([rows, columns])[:, :, None] + _NEIGHBOR_OFFSETS[:, None] + 1
    is_donor = np.pad(~excluded_mask, 1)[tuple(neighbors)]
    outlier_counts = np.pad(outlier_mask, 1)[tuple(neighbors)].sum(axis=1)
    result = values.copy()
    for index in np.flatnonzero((outlier_counts <= _MAX_OUTLIER_NEIGHBORS) & is_donor.any(axis=1)):
        donor_rows, donor_columns = neighbors[:, index, is_donor[index]] - 1
        result[:, rows[index], columns[index]] = np.median(values[:, donor_rows, donor_columns], 1)
    return result
