"""Evaluation of expressions on arrays.

Arithmetic is float64, so integers never overflow. An undefined result, such as a division by zero,
is NaN, and a comparison with NaN is unknown. `and` and `or` follow Kleene's logic: they are unknown
only if the result depends on an unknown operand.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .expressions import Node

_OPERATIONS: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "=": np.equal, "!=": np.not_equal, "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp,
    "ln": np.log, "log10": np.log10, "min": np.minimum, "max": np.maximum,
}  # fmt: skip


class TruthValue(NamedTuple):
    """A three-valued result. `unknown_mask` is `None` if no element is unknown."""

    true_mask: Any
    unknown_mask: Any = None

    @property
    def possible_mask(self) -> Any:
        return self.true_mask if self.unknown_mask is None else self.true_mask | self.unknown_mask


# A name's float64 values, or its `TruthValue`.
ValueLookup = Callable[[str], Any]


def evaluate_expression(node: Node, lookup: ValueLookup) -> Any:
    """Return a `TruthValue` for a condition, otherwise numbers; scalars if `node` has no names."""
    with np.errstate(all="ignore"):
        return _evaluate_node(node, lookup)


def to_numeric(value: Any) -> Any:
    """Convert a `TruthValue` to 1, 0 or NaN. Numbers pass through."""
    if not isinstance(value, TruthValue):
        return value
    numbers = np.float64(1) * value.true_mask
    return numbers if value.unknown_mask is None else np.where(value.unknown_mask, np.nan, numbers)


def to_truth_value(value: Any) -> TruthValue:
    """Convert numbers to a `TruthValue` that is true where they are nonzero."""
    return value if isinstance(value, TruthValue) else _compare_values("!=", value, np.float64(0))


def replace_infinities(values: Any) -> Any:
    """Replace infinities with NaN, because a later operation could make them finite again."""
    infinite_mask = np.isinf(values)
    return np.where(infinite_mask, np.nan, values) if infinite_mask.any() else values


def _evaluate_node(node: Node, lookup: ValueLookup) -> Any:
    if node.kind == "number":
        return np.float64(node.value)
    if node.kind == "name":
        return lookup(node.text)
    operands = (_evaluate_node(operand, lookup) for operand in node.operands)
    if node.kind == "not":
        truth_value = to_truth_value(next(operands))
        return TruthValue(~truth_value.possible_mask, truth_value.unknown_mask)
    if node.kind in ("and", "or"):
        logical_operator = np.logical_and if node.kind == "and" else np.logical_or
        return reduce(
            lambda left, right: _combine_truth_values(logical_operator, left, right),
            map(to_truth_value, operands),
        )
    result = to_numeric(next(operands))
    if node.kind == "compare":
        return _compare_values(node.text, result, to_numeric(next(operands)))
    if node.kind == "call":
        function = _OPERATIONS[node.text]
        if len(node.operands) == 1:
            return replace_infinities(function(result))
        return reduce(function, map(to_numeric, operands), result)
    for operator, operand_value in zip(node.text, map(to_numeric, operands), strict=True):
        if operator == "^":
            # In IEEE 754, NaN to the power of 0 is 1.
            result = replace_infinities(np.power(result, operand_value)) + 0 * (
                result + operand_value
            )
        else:
            result = _OPERATIONS[operator](result, operand_value)
            result = replace_infinities(result) if operator == "/" else result
    return result


def _compare_values(operator: str, left: Any, right: Any) -> TruthValue:
    true_mask, unknown_mask = _OPERATIONS[operator](left, right), None
    for operand in (left, right):
        if (nan_mask := np.isnan(operand)).any():
            unknown_mask = nan_mask if unknown_mask is None else unknown_mask | nan_mask
    return (
        TruthValue(true_mask)
        if unknown_mask is None
        else TruthValue(true_mask & ~unknown_mask, unknown_mask)
    )


def _combine_truth_values(logical_operator: Any, left: TruthValue, right: TruthValue) -> TruthValue:
    true_mask = logical_operator(left.true_mask, right.true_mask)
    if left.unknown_mask is None and right.unknown_mask is None:
        return TruthValue(true_mask)
    return TruthValue(
        true_mask, logical_operator(left.possible_mask, right.possible_mask) & ~true_mask
    )
