import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.rules.inference import CategoricalField, Interpretation
from thematica.core.rules.semantic_network import parse_network

FIELDS = {
    "class": CategoricalField(np.array([0, 0, 0, 0, 1, -1]), ["Open water", "land"]),
    "elongation": np.array([1, 3.5, 9, np.nan, 9, 9]),
}
NETWORK = """
water: class = open water
river:
    is a water
    elongation rises from 2 to 4
pond: is a water; elongation falls from 2 to 4
"""


def interpret_network(text, warn=pytest.fail):
    interpretation = Interpretation(parse_network(text), FIELDS, None, 6, 0.5, warn)
    return list(zip(*interpretation.build_columns(0, 6), strict=True))


def test_most_specific_concept_is_selected_with_reason():
    concepts, scores, reasons = zip(*interpret_network(NETWORK), strict=True)
    assert concepts == ("pond", "river", "river", "water", None, None)
    assert scores == (1, 0.75, 1, 1, 0, 0)
    assert reasons[1] == "is a water; elongation rises from 2 to 4 (elongation 3.5, scores 0.75)"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + NETWORK.replace("\n", " \r\n").replace("    ", "\t"),
        NETWORK.replace("2 to 4", "2,0 TO 4,0").replace("is a water", "IS A Water."),
        NETWORK.replace("= open water", "is “OPEN  WATER” # by rule").replace("is a", "is-a"),
        NETWORK.replace("water;", "water and").replace("water\n    elong", "water, elong"),
        "water: class in ('open water'); river: elongation rises from 2 to 4 and is a water;"
        "pond: class != land and elongation falls from 2 to 4 and a water",
    ],
)
def test_syntax_variants_give_identical_concepts(text):
    assert [row[:2] for row in interpret_network(text)] == [
        row[:2] for row in interpret_network(NETWORK)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("elongation > 2", "line 1: start with a concept"),
        ("x: elongation > 2\ny: is a z", "line 2: 'z' is not one of the concepts 'x', 'y'"),
        ("x: is a y\ny: inside x", "defined by itself"),
        ("x: elongation > 2\nX: elongation > 3", "line 2: .* twice"),
        ("x:\ny: elongation > 3", "line 1: .* no constraints"),
        ("x: length > 2", "'length' is not a field; there are class, elongation"),
        ("x: class > 2", "'class' is text"),
        ("x: near water", "expected a comparison"),
        ("x: elongation falls from 4 to 2", "lower number first"),
        ("x: shares 30 with x", "such as 30%"),
        ("# nothing", "no concepts"),
    ],
)
def test_syntax_errors_report_line_and_cause(text, message):
    with pytest.raises(ThematicaError, match=message):
        interpret_network(text)


def test_unknown_category_logs_warning():
    warnings = []
    interpret_network("water: class = watr", warnings.append)
    assert warnings == [
        "NETWORK, line 1: no object's class is 'watr'; the values are Open water, land."
    ]
