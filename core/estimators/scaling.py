"""The transform from band values to an estimator's float32 features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import ThematicaError
from ..outliers import mask_block_outliers
from .base import Estimator
from .validation import validate_fit_option

# The standard deviations of one sensor's bands differ by up to about 30 times; those of an index
# and of digital numbers, by 1,000.
_MAX_STD_RATIO = 50


@dataclass(frozen=True)
class Scaler:
    """feature = (value - origin) × gain - shift, for the band indices in `columns`.

    `origin` is a value that occurs in the band, and is subtracted in the input's precision. So 10⁶
    ± 1 loses no digits, and the features do not depend on the band's dtype. `value_range` is the
    (2, bands) minimum and maximum in training.
    """

    columns: np.ndarray
    origin: np.ndarray
    gain: np.ndarray
    shift: np.ndarray
    value_range: np.ndarray | None = None

    @classmethod
    def fit(cls, values: np.ndarray, scaling: str, estimator: Estimator) -> Scaler:
        """Fit to the nonconstant bands of (samples, bands) `values`; `scaling` is as SCALING."""
        minimum, maximum = values.min(axis=0), values.max(axis=0)
        columns, value_range = (
            np.flatnonzero(minimum != maximum),
            np.array([minimum, maximum], float),
        )
        values = values[:, columns]
        stds, zeros = values.std(axis=0, dtype=np.float64), np.zeros(len(columns))
        units_differ = len(columns) > 1 and stds.max() > _MAX_STD_RATIO * stds.min()
        is_standardized = scaling == "standard" or (
            scaling == "auto" and estimator.needs_standardization(bool(units_differ))
        )
        gain = 1 / stds if is_standardized else zeros + 1
        origin = np.partition(values, len(values) // 2, axis=0)[len(values) // 2].astype(float)
        if estimator.is_shift_invariant:
            return cls(columns, origin, gain, zeros, value_range)
        if is_standardized and (scaling == "standard" or estimator.info.allows_centering):
            return cls(columns, origin, gain, (values - origin).mean(axis=0) * gain, value_range)
        return cls(columns, zeros, gain, zeros, value_range)

    @property
    def is_standardizing(self) -> bool:
        """Whether any band is rescaled."""
        return bool((self.gain != 1).any())

    def select_features(self, count: int) -> Scaler:
        """Return the scaler of the first `count` features."""
        arrays = self.columns, self.origin, self.gain, self.shift
        return Scaler(*(array[:count] for array in arrays))

    def transform_samples(self, values: np.ndarray) -> np.ndarray:
        """Return float32 (samples, features) for (samples, bands) `values`."""
        features = np.empty((len(self.columns), len(values)), np.float32)
        self.fill_features(features, values.T)
        return features.T

    def transform_image(
        self, values: np.ndarray, nodata_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (features, height, width) for (bands, height, width), and the zeroed pixels' mask.

        The mask is `nodata_mask` plus the outliers, which would change their neighbors' classes.
        """
        if self.value_range is not None:
            bands = values[: self.value_range.shape[1]]
            nodata_mask = mask_block_outliers(bands, nodata_mask, self.value_range)
        features = np.empty((len(self.columns), nodata_mask.size), np.float32)
        with np.errstate(all="ignore"):
            self.fill_features(features, values.reshape(len(values), -1))
        features[:, np.flatnonzero(nodata_mask)] = 0
        return features.reshape(-1, *nodata_mask.shape), nodata_mask

    def fill_features(self, features: np.ndarray, values: np.ndarray) -> None:
        """Write (features, n) `features` from (bands, n) `values`."""
        if len(values) > len(self.columns):
            values = values[self.columns]
        if np.can_cast(values.dtype, np.float32):
            if values.dtype != np.float32:
                np.copyto(features, values)
                values = features
            np.subtract(values, self._float32_coefficients[0], out=features)
        else:
            np.subtract(values, self.origin[:, None], out=features, casting="unsafe")
        if self._active_steps[0]:
            features *= self._float32_coefficients[1]
        if self._active_steps[1]:
            features -= self._float32_coefficients[2]

    @cached_property
    def _float32_coefficients(self) -> np.ndarray:
        return np.array([self.origin, self.gain, self.shift], np.float32)[:, :, None]

    @cached_property
    def _active_steps(self) -> tuple[bool, bool]:
        return self.is_standardizing, bool(self.shift.any())


def fit_sample_scaler(X: np.ndarray, scaling: str, estimator: Estimator) -> Scaler:
    """Fit a `Scaler` to the arguments `X` and `scaling` of an estimator's `fit`."""
    scaler = Scaler.fit(X, validate_fit_option("scaling", scaling), estimator)
    if not len(scaler.columns):
        raise ThematicaError("X must have a band that varies; every band is constant.")
    return scaler
