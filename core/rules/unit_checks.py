"""Detection of thresholds whose units differ from those of the compared values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .evaluation import evaluate_expression, to_numeric
from .expressions import Node
from .parser import LocatedExpression
from .program import DerivedValue, get_band_index

# Reflectance, probabilities and most indices stay within this.
_MAX_FRACTION_MAGNITUDE = 2
# Numbers that differ by this factor are in different units.
_UNIT_MISMATCH_RATIO = 20


class PixelSample:
    """A sample of the imagery's pixels. `read_band` returns a band's values, NaN for nodata."""

    def __init__(self, read_band: Callable[[int], np.ndarray]) -> None:
        self._read_band = read_band
        self._values: dict[str, Any] = {}

    def add_derived_value(self, name: str, derived: DerivedValue) -> None:
        """Compute `derived` on the sample, and store it as `name`."""
        self._values[name] = derived.compute(self.get_values)

    def get_values(self, name: str) -> Any:
        """Return the sampled values of a bound name, reading a band on first use."""
        if name not in self._values:
            self._values[name] = self._read_band(int(name[1:]))
        return self._values[name]

    def evaluate_node(self, node: Node) -> np.ndarray:
        """Return the finite values of `node` on the sample."""
        values = np.atleast_1d(to_numeric(evaluate_expression(node, self.get_values)))
        return values[np.isfinite(values)]


class UnitWarning(NamedTuple):
    """A suspected unit mismatch; if severe, an error unless a pixel satisfies `refuted_by`."""

    message: str
    is_severe: bool
    refuted_by: Node | None = None


def find_unit_warnings(
    expressions: Sequence[LocatedExpression],
    used_names: set[str],
    sample: PixelSample,
    band_labels: Sequence[str],
) -> Iterator[UnitWarning]:
    """Yield the first warning of each kind for each compared value."""
    # Zero is zero in any unit, and often fills a border.
    percentiles: dict[Node, list[float]] = {}
    is_integer_band: dict[Node, bool] = {}
    reported = set()
    for expression, location in expressions:
        for value, number, is_compared in _iter_value_literal_pairs(expression):
            if not number.value or not used_names.issuperset(value.list_names()):
                continue
            if value not in percentiles:
                magnitudes = np.abs(sample.evaluate_node(value))
                is_integer_band[value] = (
                    get_band_index(value) is not None and not (magnitudes % 1).any()
                )
                percentiles[value] = (
                    np.percentile(magnitudes[magnitudes > 0], (0, 2, 90, 98, 100)).tolist()
                    if magnitudes.any()
                    else []
                )
            if not percentiles[value]:
                continue
            minimum, low, percentile_90, high, maximum = percentiles[value]
            magnitude, band, operator = abs(number.value), get_band_index(value), ""
            if number.is_percent and (
                high > _MAX_FRACTION_MAGNITUDE
                if band is not None
                else percentile_90 > max(_MAX_FRACTION_MAGNITUDE, _UNIT_MISMATCH_RATIO * magnitude)
            ):
                kind = "per cent"
            elif not is_compared:
                continue
            elif (
                magnitude < 1
                and high > _UNIT_MISMATCH_RATIO
                and magnitude != 0.5
                and is_integer_band[value]
            ):
                # Only 0.5 is a plausible fractional threshold on integers.
                kind = "fraction"
            elif (
                magnitude < 1
                and high > _UNIT_MISMATCH_RATIO
                and minimum > _UNIT_MISMATCH_RATIO * magnitude
            ):
                kind, operator = "fraction", "<="
            elif maximum <= _MAX_FRACTION_MAGNITUDE < magnitude:
                kind, operator = "large", ">="
            elif 2 * magnitude <= minimum or magnitude > 2 * maximum:
                kind = "beyond"
            else:
                continue
            if (value, kind) in reported:
                continue
            reported.add((value, kind))
            name = value.text.lstrip("=") if value.kind == "name" else "what it meets"
            label = name if band is None else repr(band_labels[band])
            range_text = f"{label} is mostly {low:.4g} to {high:.4g}"
            if kind == "beyond":
                yield UnitWarning(
                    f"{location}: {number.text} seems out of range, as {range_text} in size", False
                )
                continue
            hint = (
                "write % after it if it is per cent"
                if kind == "large"
                else "set SCALE and OFFSET for reflectance (0.0001 and -0.1 for recent Sentinel-2; "
                "0.0000275 and -0.2 for Landsat Level-2)"
            )
            yield UnitWarning(
                f"{location}: {number.text} seems to be in other units, as {range_text}; {hint}, "
                "or give the threshold in those units",
                True,
                _build_magnitude_condition(value, operator, magnitude) if operator else None,
            )


def _iter_value_literal_pairs(expression: Node) -> Iterator[tuple[Node, Node, bool]]:
    """Yield each value, a literal that must share its units, and whether they are compared."""
    for node in expression.iter_nodes():
        if node.kind == "compare" and node.operands[1].kind == "number":
            yield node.operands[0], node.operands[1], node.text[0] in "<>"
        elif node.kind == "arithmetic" and node.text[0] in "+-":
            constants = [operand for operand in node.operands if operand.is_percent]
            for value in node.operands:
                yield from (
                    (value, operand, False) for operand in constants if value.kind != "number"
                )


def _build_magnitude_condition(value: Node, operator: str, threshold: float) -> Node:
    """Return a test for any pixel of the threshold's magnitude, which a sample could miss."""
    magnitude = Node("call", "abs", (value,))
    bound = Node(
        "number",
        value=_MAX_FRACTION_MAGNITUDE
        if operator == ">="
        else max(2 * threshold, min(1, _UNIT_MISMATCH_RATIO * threshold)),
    )
    tests = (
        Node("compare", operator, (magnitude, bound)),
        Node("compare", ">", (magnitude, Node("number"))),
    )
    return Node("and", "", tests)
