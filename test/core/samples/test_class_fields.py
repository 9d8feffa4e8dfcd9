"""Large legends are accepted, and measurements are not."""

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.feedback import Feedback
from thematica.core.legend import MapClass
from thematica.core.samples.class_fields import validate_class_field
from thematica.core.vector.labels import LabelAttributes, read_classes

# The number of third-level classes under each second-level class of CORINE Land Cover.
CORINE_SIZES = {11: 2, 12: 4, 13: 3, 14: 2, 21: 3, 22: 3, 23: 1, 24: 4, 31: 3, 32: 4, 33: 5}
CORINE_SIZES |= {41: 2, 42: 3, 51: 2, 52: 3}
CORINE = [10 * group + 1 + index for group, size in CORINE_SIZES.items() for index in range(size)]
# Sparse codes with a few common classes, as in a crop map.
CROPS = [*range(1, 7), *range(10, 15), *range(21, 62), *range(66, 78), 111, 121, 141, 176, 190]
LEGENDS = {
    "corine_once": lambda random: CORINE,
    "corine_subset": lambda random: np.repeat(
        random.choice(CORINE, 28, replace=False), random.integers(1, 7, 28)
    ),
    "consecutive": lambda random: np.repeat(np.arange(80), random.integers(1, 4, 80)),
    "balanced": lambda random: np.repeat(random.choice(120, 90, replace=False), 2),
    "long_tail": lambda random: random.permutation(CROPS)[random.zipf(1.3, 600) % len(CROPS)],
}
MEASUREMENTS = {
    "biomass": lambda random: random.normal(150, 28, 200),
    "few_plots": lambda random: random.normal(150, 28, 50),
    "many_plots": lambda random: random.normal(150, 28, 1000),
    "elevation": lambda random: random.uniform(200, 2500, 80),
    "percentage": lambda random: random.uniform(0, 100, 200),
    "zero_inflated": lambda random: random.normal(20, 60, 300).clip(0),
    "identifier": lambda random: np.arange(200),
}


def is_accepted(values, names=(), map_classes=()):
    labels = LabelAttributes("plots", "value", np.array(values).astype(int).tolist(), list(names))
    try:
        validate_class_field(read_classes(labels, Feedback()), map_classes=map_classes)
    except ThematicaError:
        return False
    return True


@pytest.mark.parametrize("name", LEGENDS)
def test_legend_is_accepted(name):
    assert all(is_accepted(LEGENDS[name](np.random.default_rng(seed))) for seed in range(50))


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement_is_rejected(name):
    samples = (MEASUREMENTS[name](np.random.default_rng(seed)) for seed in range(50))
    assert sum(map(is_accepted, samples)) <= 2


def test_named_or_mapped_codes_are_accepted():
    codes = range(200)
    assert is_accepted(codes, names=[f"species {code}" for code in codes])
    assert is_accepted(codes, map_classes=[MapClass(code, str(code)) for code in codes])
