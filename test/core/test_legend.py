import pytest

from thematica.core.legend import parse_coded_label


@pytest.mark.parametrize(
    "label",
    ["1 - water", "1-water", " 01 \N{EN DASH} water", "1: water", "1. water", "1) water",
     "1 = water", "(1) water", "[1] water", "1_water"],
)  # fmt: skip
def test_coded_label_is_split(label):
    assert parse_coded_label(label) == (1, "water")


def test_coded_label_keeps_sign_and_inner_separators():
    assert parse_coded_label("-1 - Forêt - 2: dense") == (-1, "Forêt - 2: dense")


@pytest.mark.parametrize("label", ["water", "1", "1 - 5", "10-20 m", "1.5 m", "2 lane road", "1 -"])
def test_other_labels_are_not_split(label):
    assert parse_coded_label(label) is None
