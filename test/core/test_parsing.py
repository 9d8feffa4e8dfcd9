"""Text as users type it."""

import numpy as np
import pytest

from thematica.core.band_matching import match_bands
from thematica.core.bands import BandInfo, parse_band_indices
from thematica.core.errors import ThematicaError
from thematica.core.legend import MapClass, assign_colors
from thematica.core.model.priors import parse_priors
from thematica.core.parsing import parse_integers

CLASSES = [MapClass(1, "Bare soil"), MapClass(5, "Forêt"), MapClass(9, "water")]


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.3,0.2", "0.5, 0.3, 0.2", "0,5; 0,3; 0,2", "0,5 0,3 0,2", "0,5, 0,3, 0,2", "5 3 2",
        "5,3,2", "50%, 30%, 20%", "[.5, .3, .2]", "5\r\n3\r\n2\r\n", " Samples ",
        "bare soil=5; forêt=3; water=2", "WATER = 0,2 ;Bare  Soil: 0,5; FORÊT=0,3;",
        "water=0.2,forêt=0.3,bare soil=0.5", "9=2, 5=3, 1=5", "9=2,5=3,1=5", "9=2 5=3 1=5",
        "water=20%\nforêt=30%\nbare soil=50%", "water=2 forêt=3 bare soil=5",
    ],
)  # fmt: skip
def test_parse_priors_accepts_common_formats(text):
    np.testing.assert_allclose(parse_priors(text, CLASSES, np.array([50, 30, 20])), [0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5,0,3,0,2", "3 weights separated by semicolons"),
        ("1; 2", "3 weights"),
        ("1; two; 3", "'two' is not a number"),
        ("1,000; 2; 3", "'1,000' is ambiguous"),
        ("water=1; lake=2", "'lake' is not one of the classes"),
        ("water=1; forêt=2", "no weight for 'Bare soil'"),
        ("water=1; 9=2", "'water' twice"),
        ("1; 0; 2", "'Forêt' must be above 0"),
        ("water=lots", "not of the form"),
    ],
)
def test_parse_priors_error_names_the_invalid_item(text, message):
    with pytest.raises(ThematicaError, match=message):
        parse_priors(text, CLASSES, np.ones(3))


@pytest.mark.parametrize("text", ["3,8-10", "3; 8 - 10", " 3 8 9 10 ", "[3, 8–10]", "3,\n8:10,"])
def test_parse_integers_accepts_lists_and_ranges(text):
    assert parse_integers(text, "X") == [3, 8, 9, 10]


def make_file_bands(*stems):
    return [BandInfo.from_names("", stem, 1, 1) for stem in stems]


def make_named_bands(*names):
    return [
        BandInfo.from_names(name, "stack", number, len(names))
        for number, name in enumerate(names, 1)
    ]


@pytest.mark.parametrize("text", ["3,1", "B8A, b2", "b8a B02", "3; T33_B02_10m"])
def test_parse_band_indices_accepts_numbers_and_names(text):
    assert parse_band_indices(
        text, make_file_bands("T33_B02_10m", "T33_B08_10m", "T33_B8A_20m")
    ) == [2, 0]


@pytest.mark.parametrize(
    ("expected", "actual", "order"),
    [
        (make_named_bands("Red", "NIR"), make_named_bands("nir ", "red"), [1, 0]),
        (
            make_file_bands("a_B04", "a_B08", "dem"),
            make_file_bands("srtm", "x_b8", "x_B4"),
            [2, 1, 0],
        ),
        (make_file_bands("a_B04", "a_B08"), make_named_bands("B8", "B4"), [1, 0]),
        (make_file_bands("red", "nir"), make_file_bands("nir", "red"), [1, 0]),
        (make_file_bands("2019", "2020"), make_file_bands("2020", "2021"), [0, 1]),
        (make_file_bands("may_B04", "june_B04"), make_file_bands("july_B04", "aug_B04"), [0, 1]),
        (make_named_bands("Band 1", "Band 2"), make_named_bands("red", "nir"), [0, 1]),
    ],
)
def test_bands_match_by_name_then_token_then_position(expected, actual, order):
    assert match_bands(expected, actual, True) == order


def test_assigned_colors_are_distinct_and_conventional():
    names = ["Water", "deep water", "non-forest", "forest", *map(str, range(496))]
    classes = assign_colors([MapClass(code, name) for code, name in enumerate(names)])
    assert len({map_class.color for map_class in classes}) == 500
    assert np.argmax(classes[0].rgb) == 2 and np.argmax(classes[3].rgb) == 1
