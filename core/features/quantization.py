"""Dividing a band's values into the grey levels that co-occurrence counts."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from ..errors import ThematicaError
from ..parameters import parse_number

_NUMBER = r"[-+−]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?"
_RANGE_PATTERN = re.compile(rf"({_NUMBER})(?:\s*(?:to|\.\.|[-–:])\s*|,\s+|\s+)({_NUMBER})")
_RECIPE = re.compile(rf"(\d{{1,3}}) grey levels from ({_NUMBER}) to ({_NUMBER})")


@dataclass(frozen=True)
class GrayLevelQuantizer:
    """`level_count` equal steps from `low` to `high`. Values outside take the nearest level."""

    level_count: int
    low: float
    high: float

    @classmethod
    def fit(cls, sample: np.ndarray, level_count: int) -> GrayLevelQuantizer:
        """Fit the range to percentiles, so that a few glints or dead pixels do not compress it."""
        if not len(sample):
            return cls(level_count, 0, level_count)
        minimum, low, high, maximum = np.percentile(sample.astype(float), (0, 1, 99, 100)).tolist()
        if low == high:
            low, high = minimum, maximum
        if high - low < level_count and (sample == np.round(sample)).all():
            # Steps under 1 would leave levels empty between whole numbers.
            if maximum - minimum < level_count:
                low = 0 if minimum >= 0 and maximum < level_count else minimum
            else:
                low = max(minimum, math.ceil((low + high - level_count) / 2))
            return cls(level_count, low, low + level_count)
        if low == high:
            return cls(level_count, low, low + max(1, abs(low)))
        # Short numbers can be typed back in.
        digits = 3 - math.floor(math.log10(high - low))
        return cls(level_count, round(low, digits), round(high, digits))

    @classmethod
    def from_range_text(cls, text: str, level_count: int) -> GrayLevelQuantizer:
        """Parse a value of RANGE, such as "0 to 4000"."""
        stripped = text.casefold().strip(" ()[]")
        match = _RANGE_PATTERN.fullmatch(stripped) or re.fullmatch(
            r"(-?[\d.]+),(-?[\d.]+)", stripped
        )
        low, high = (parse_number(bound, "RANGE") for bound in match.groups()) if match else (0, 0)
        if not low < high:
            raise ThematicaError(f"RANGE: '{text}' is not a rising range like 0 to 4000.")
        return cls(level_count, low, high)

    @classmethod
    def from_recipe(cls, recipe: str) -> GrayLevelQuantizer | None:
        """Parse the result of `str`; return None for any other text."""
        match = _RECIPE.fullmatch(recipe.replace(",", ".").replace("−", "-"))
        if not match:
            return None
        quantizer = cls(int(match[1]), float(match[2]), float(match[3]))
        return (
            quantizer
            if 2 <= quantizer.level_count <= 256 and 0 < quantizer.span < math.inf
            else None
        )

    def __str__(self) -> str:
        return f"{self.level_count} grey levels from {self.low:.15g} to {self.high:.15g}"

    @property
    def span(self) -> float:
        return self.high - self.low

    def is_equivalent(self, other: GrayLevelQuantizer, *, same_start: bool) -> bool:
        """Return whether both give the same measures for the same texture.

        Unless `same_start`, the range may be displaced by whole steps, or by so much that it
        must follow an offset in the imagery.
        """
        if self.level_count != other.level_count or not math.isclose(
            self.span, other.span, rel_tol=1e-6
        ):
            return False
        step_count = abs(self.low - other.low) / self.span * self.level_count
        if same_start:
            return step_count < 1e-4
        return abs(step_count - round(step_count)) < 1e-4 or step_count > self.level_count / 4

    def quantize_values(self, values: np.ndarray, nodata_mask: np.ndarray | None) -> np.ndarray:
        """Return int16 levels from 0, with -1 for nodata."""
        with np.errstate(all="ignore"):
            steps = np.subtract(values, self.low, dtype=np.float64)
            steps *= self.level_count
            steps /= self.span
            levels = steps.clip(0, self.level_count - 1, out=steps).astype(np.int16)
        if nodata_mask is not None:
            levels[nodata_mask] = -1
        return levels
