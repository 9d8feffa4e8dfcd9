"""The values that a band can hold, so that thresholds on it are exact."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np


class BandQuantization(NamedTuple):
    """A band's values are its stored values × `scale` + `offset`, in float64."""

    stored_dtype: np.dtype[Any] = np.dtype(np.float64)
    scale: float = 1.0
    offset: float = 0.0

    @property
    def is_discrete(self) -> bool:
        """Whether the values are evenly spaced levels that float64 resolves reliably."""
        is_narrow_integer = self.stored_dtype.kind in "iu" and self.stored_dtype.itemsize <= 4
        return is_narrow_integer and self.scale > 1e-9 * abs(self.offset)

    @property
    def is_float32(self) -> bool:
        return self == (np.float32, 1, 0)

    def decode_value(self, level: float) -> float:
        """Return the band value of a stored `level`."""
        return level * self.scale + self.offset

    def find_floor_level(self, threshold: float) -> float:
        """Return the highest stored level whose value is at most `threshold`."""
        level = round(min(max((threshold - self.offset) / self.scale, -1e12), 1e12))
        return level - (self.decode_value(level) > threshold)

    def resolve_literal(self, literal: float) -> float:
        """Return the band value that a decimal literal denotes, as 0.05 for 1500 × 0.0001 - 0.1."""
        if self.is_discrete:
            nearest = self.decode_value(self.find_floor_level(literal + self.scale / 2))
            is_scaled = (self.scale, self.offset) != (1, 0)
            is_short_decimal = float(f"{literal:.12g}") == literal
            return (
                nearest
                if is_scaled and is_short_decimal and abs(nearest - literal) < 1e-6 * self.scale
                else literal
            )
        if self.is_float32 and abs(literal) < 1e38 and float(str(np.float32(literal))) == literal:
            return float(np.float32(literal))
        return literal

    def format_threshold(self, threshold: float) -> str:
        """Return a short decimal that, after `resolve_literal`, splits values like `threshold`."""
        if self.is_discrete:
            floor_value = self.decode_value(self.find_floor_level(threshold))
            if (self.scale, self.offset) == (1, 0):
                return f"{floor_value:.0f}"
            decimals = max(0, 1 - math.floor(math.log10(self.scale)))
            return np.format_float_positional(floor_value + self.scale / 2, decimals, trim="-")
        if self.is_float32:
            rounded = np.float32(threshold)
            return str(
                rounded
                if float(rounded) <= threshold
                else np.nextafter(rounded, np.float32("-inf"))
            )
        return repr(threshold)
