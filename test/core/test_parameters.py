"""Validation of dataclass fields that are declared with `define_parameter`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.parameters import define_parameter, validate_fields


@dataclass(frozen=True)
class Options:
    tree_count: int = define_parameter("TREES", int, "Trees", 10, "", min_value=1)
    ridge: float | None = define_parameter("RIDGE", float, "Ridge", None, "", min_value=0)
    metric: str = define_parameter("METRIC", str, "Metric", "l2", "", options=("l2", "l1"))
    diagonal: bool = define_parameter("DIAGONAL", bool, "Diagonal", True, "")

    def __post_init__(self):
        validate_fields(self)


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("tree_count", 2**60 + 1, 2**60 + 1),
        ("tree_count", np.int64(3), 3),
        ("tree_count", 3.0, 3),
        ("tree_count", "3", 3),
        ("tree_count", None, 10),
        ("ridge", 0.1 + 0.2, 0.1 + 0.2),
        ("ridge", np.float32(0.1), float(np.float32(0.1))),
        ("ridge", 2, 2.0),
        ("ridge", None, None),
        ("metric", " L1", "l1"),
        ("diagonal", np.False_, False),
    ],
)
def test_validate_fields_normalizes_valid_values(field, value, expected):
    actual = getattr(Options(**{field: value}), field)
    assert actual == expected
    assert type(actual) is type(expected)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tree_count", 0),
        ("tree_count", 2.5),
        ("tree_count", True),
        ("ridge", math.nan),
        ("ridge", math.inf),
        ("ridge", [1.0]),
        ("metric", "l3"),
        ("diagonal", "maybe"),
    ],
)
def test_validate_fields_names_the_invalid_field(field, value):
    with pytest.raises(ThematicaError, match=f"^{field}"):
        Options(**{field: value})
