"""Validation of the arguments that Python users pass to `fit` and `predict`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import limits
from ..errors import ThematicaError
from ..parameters import ParameterSpec

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_FIT_OPTION_SPECS = {
    "scaling": ParameterSpec(str, "", "auto", "", options=("auto", "none", "standard")),
    "seed": ParameterSpec(int, "", 0, "", min_value=0, max_value=2**31 - 1),
    "thread_count": ParameterSpec(int, "", 1, "", min_value=1, max_value=limits.MAX_THREADS),
}


def validate_fit_option(name: str, value: object) -> Any:
    """Return the normalized value of the `fit` keyword `name`."""
    return _FIT_OPTION_SPECS[name].normalize_value(name, value)


def validate_samples(X: ArrayLike, *, band_count: int | None = None) -> np.ndarray:
    """Return `X` as a finite, numeric (samples, bands) array.

    `band_count` is the number of columns seen in fitting. It is None when `X` is for fitting,
    which needs at least two samples.
    """
    values = _to_array(X, "X")
    if values.dtype == object:
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ThematicaError(f"X must be a dense array of numbers: {error}.") from None
    if values.dtype.kind not in "biuf":
        raise ThematicaError(f"X must contain real numbers; its dtype is {values.dtype}.")
    if values.ndim != 2:
        raise ThematicaError(f"X must have shape (samples, bands); its shape is {values.shape}.")
    if band_count is None:
        if len(values) < 2 or not 1 <= values.shape[1] <= limits.MAX_BANDS:
            raise ThematicaError(
                f"X must have at least 2 samples and from 1 to {limits.MAX_BANDS} bands; "
                f"its shape is {values.shape}."
            )
    elif values.shape[1] != band_count:
        raise ThematicaError(f"X has {values.shape[1]} bands, but had {band_count} in fit.")
    if values.dtype.kind == "f" and values.size:
        limit = float(np.finfo(np.float32).max)
        if not -limit <= float(values.min()) <= float(values.max()) <= limit:
            row, column = np.argwhere(~(np.abs(values, dtype=np.float64) <= limit))[0]
            raise ThematicaError(
                f"X must be finite in float32, but X[{row}, {column}] is {values[row, column]}; "
                "remove the samples that are nodata."
            )
    return values


def validate_labels(labels: ArrayLike, name: str, sample_count: int) -> np.ndarray:
    """Return the argument `name` as a (sample_count,) array without NaN."""
    array = _to_array(labels, name)
    if array.shape != (sample_count,):
        raise ThematicaError(
            f"{name} must have shape ({sample_count},), a value for each row of X; "
            f"its shape is {array.shape}."
        )
    if len(nan_indices := np.flatnonzero(array != array)):
        raise ThematicaError(f"{name} must not contain NaN, but {name}[{nan_indices[0]}] is NaN.")
    return array


def encode_labels(labels: ArrayLike, name: str, sample_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values of the argument `name`, and each sample's index in them."""
    try:
        return np.unique(validate_labels(labels, name, sample_count), return_inverse=True)
    except TypeError as error:
        raise ThematicaError(f"{name} must contain values of one sortable type: {error}.") from None


def _to_array(argument: ArrayLike, name: str) -> np.ndarray:
    # Looked up by attribute, because importing numpy.ma is slow.
    if isinstance(argument, np.ndarray) and np.any(getattr(argument, "mask", False)):
        raise ThematicaError(f"{name} has masked values; remove the samples that are nodata.")
    try:
        return np.asarray(argument)
    except (TypeError, ValueError) as error:
        raise ThematicaError(f"{name} cannot be converted to an array: {error}") from None
