"""The rule language, against a slow interpreter of the same random rules."""

import math
import operator
import random

import numpy as np
import pytest

from thematica.core.bands import BandInfo
from thematica.core.errors import ThematicaError
from thematica.core.features.band_roles import BandCandidate
from thematica.core.rules.binding import Binder
from thematica.core.rules.levels import BandQuantization
from thematica.core.rules.names import RuleBand, find_band
from thematica.core.rules.parser import parse_rules
from thematica.core.rules.unit_checks import PixelSample

NAMES = ["red", "nir", "dem"]
PIXELS = np.random.default_rng(0).integers(0, 9, (3, 80)).astype("u2")
OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPERATORS |= {"=": operator.eq, "!=": operator.ne, "+": operator.add, "-": operator.sub}
OPERATORS |= {"*": operator.mul, "/": lambda a, b: a / b if b else math.nan}


def build_bands(names=NAMES, quantization=None):
    return [
        RuleBand(
            BandCandidate(BandInfo.from_names(name, "s", index + 1, 9), 0),
            ["s"],
            quantization or BandQuantization(),
            [],
        )
        for index, name in enumerate(names)
    ]


def classify_with_rules(text, pixels=PIXELS, scale=1, offset=0):
    values = pixels * scale + offset if offset else pixels
    sample = PixelSample(lambda band: values[band].astype(float))
    rule_bands = build_bands(quantization=BandQuantization(pixels.dtype, scale, offset))
    program = Binder(rule_bands, "auto", sample, lambda *_: np.array([[1, 0]] * 2)).build_program(
        parse_rules(text)
    )
    names = [*(map_class.name for map_class in program.classes), "unclassified", "nodata"]
    return [names[label] for label in program.predict_labels(values[program.band_indices])]


def generate_arithmetic(rng, depth):
    """Return a random expression's minimally bracketed text, precedence and evaluator."""
    if not depth or rng.random() < 0.4:
        index = rng.randrange(3)
        return (
            rng.choice([NAMES[index], NAMES[index].upper(), f"@{index + 1}"]),
            3,
            lambda pixel: pixel[index],
        )
    symbol = rng.choice("+-*/")
    (
        precedence,
        (left, left_precedence, evaluate_left),
        (right, right_precedence, evaluate_right),
    ) = 1 + (symbol in "*/"), *(generate_arithmetic(rng, depth - 1) for _ in "ab")
    left, right = (
        left if left_precedence >= precedence else f"({left})",
        right if right_precedence > precedence else f"({right})",
    )
    text = f"{left}{rng.choice(['', ' '])}{symbol} {right}"
    return (
        text,
        precedence,
        lambda pixel: OPERATORS[symbol](evaluate_left(pixel), evaluate_right(pixel)),
    )


def generate_condition(rng, depth):
    """Like `generate_arithmetic`, evaluating to 0, 0.5 and 1 for false, unknown and true."""
    if not depth or rng.random() < 0.5:
        (text, _, value), symbol, threshold = (
            generate_arithmetic(rng, 2),
            rng.choice([*OPERATORS][:6]),
            rng.randrange(8),
        )
        return (
            f"{text} {symbol} {threshold}",
            3,
            lambda pixel: (
                0.5 if math.isnan(value(pixel)) else OPERATORS[symbol](value(pixel), threshold)
            ),
        )
    (left, left_precedence, evaluate_left), (right, right_precedence, evaluate_right) = (
        generate_condition(rng, depth - 1),
        generate_condition(rng, depth - 1),
    )
    keyword, precedence, join = rng.choice([("or", 1, max), ("and", 2, min), ("not", 3, None)])
    left, right = (
        left if left_precedence >= precedence else f"({left})",
        right if right_precedence >= precedence else f"({right})",
    )
    if not join:
        return f"not {left}", 3, lambda pixel: 1 - evaluate_left(pixel)
    return (
        f"{left} {keyword} {right}",
        precedence,
        lambda pixel: join(evaluate_left(pixel), evaluate_right(pixel)),
    )


def generate_block(rng, depth, indent=""):
    lines, rules, count = [], [], rng.randint(1, 4)
    for index in range(count + rng.randrange(2)):
        text, _, test = (
            generate_condition(rng, 2) if index < count else ("else", 0, lambda pixel: 1)
        )
        prefix = rng.choice(["", "if ", "elif ", "else if "][: 4 if index else 2]) * (index < count)
        if depth and rng.random() < 0.5:
            inner, outcome = generate_block(rng, depth - 1, indent + "  ")
            lines += [f"{indent}{prefix}{text}:", *inner]
        else:
            name = rng.choice(["bare soil", "water", "built-up"])
            lines.append(f"{indent}{prefix}{text}: {name}")
            outcome = lambda pixel, name=name: name  # noqa: E731
        rules.append((test, outcome))

    def classify_pixel(pixel):
        for test, outcome in rules:
            if truth := test(pixel):
                return outcome(pixel) if truth == 1 else "nodata"
        return "unclassified"

    return lines, classify_pixel


def test_random_rules_match_reference_interpreter():
    sizes = []
    for seed in range(120):
        lines, classify_pixel = generate_block(random.Random(seed), seed % 5)
        pixels = PIXELS.astype(["u2", "f4", "f8"][seed % 3])
        assert classify_with_rules("\n".join(lines), pixels) == [
            *map(classify_pixel, PIXELS.T.tolist())
        ], seed
        sizes.append(len(lines))
    assert min(sizes) < 3 and sum(size > 40 for size in sizes) > 5


def test_mutated_rules_run_or_raise_with_line_number():
    fragments = [
        *"():;#\"'@.,%=<^-\n\t\0",
        " else ",
        " if ",
        "class ",
        "needs ",
        "1e999",
        " in ",
        "²",
    ]
    error_count = 0
    for seed in range(1500):
        rng = random.Random(seed)
        text = "class water = 3 #102030\nx = ndvi + 1\n" + "\n".join(generate_block(rng, 1)[0])
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(text))
            text = text[:index] + rng.choice([*fragments, ""]) + text[index + rng.randrange(5) :]
        try:
            assert len(classify_with_rules(text)) == 80
        except ThematicaError as error:
            error_count += 1
            assert str(error).startswith(("RULES, line ", "RULES has no rule")), text
    assert 500 < error_count < 1500


@pytest.mark.parametrize(
    "text",
    [
        "near-infrared under 2.5: water; else red under 4: vegetation; else bare.",
        "\ufeff# A\r\n\r\nIF NIR < 2,5 THEN water\r\n ELSE IF Red<4 : vegetation\r\nELSE: bare",
        "if near infrared is less than 250 % then water else if 4 > red then vegetation else bare",
        "wet = band 2 ≤ 2\nwet -> “water”\nnot wet and\n"
        "  b1 in (0,1,2,3) → vegetation\notherwise bare",
        "nir between 2 and 0:\n\twater\nelse:\n\t-1 < s@1 < 2^2: vegetation // green\n\telse: bare",
    ],
)
def test_syntax_variants_give_identical_labels(text):
    red, nir, _ = PIXELS
    assert (
        classify_with_rules(text)
        == np.select([nir < 3, red < 4], ["water", "vegetation"], "bare").tolist()
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("red < 1: a\nswirl > 2: b", "line 2: 'swirl' is not a band"),
        ("red < 1 water", "line 1: a rule needs a colon"),
        ("red: a", "needs a comparison"),
        ("4 < 5: a", "needs an @"),
        ("red < 1,000: a", "ambiguous"),
        ("max(red, 0,5) > 1: a", "ambiguous"),
        ("red < 1/0: a", "divide by zero"),
        ("red < 1: a\nelse: b\nnir < 1: c", "line 3: this rule is never reached"),
        ("red < 1: a\n    nir < 1: c", "line 2: its indent"),
        ("red < 1:\nnir < 1: c", "line 1: a class must follow"),
        ("class a = 1\nclass b = 1", "line 2: 'a' and 'b' both have"),
        ("x = nir\nnir = @3\nx > 1: a", "line 2: 'nir' is used above"),
        ("__import__('os') > 1: a", "not one of the functions"),
        ("(" * 33 + "red" + ")" * 33 + " > 1: a", "the limit is 32"),
        ("not " * 1000 + "red > 1: a", "the limit is 32"),
        ("".join(f"{' ' * index}red > 1:\n" for index in range(999)), "line 129: rules are nested"),
        ("red+" * 9000 + "1 > 1: a", "the limit is 5,000"),
        ("".join(f"red > 1: c{index}\n" for index in range(501)), "line 501: there are too many"),
    ],
    ids=lambda text: text[:20],
)
def test_syntax_errors_report_line_and_cause(text, cause):
    with pytest.raises(ThematicaError, match=cause):
        classify_with_rules(text)


def test_maximum_nesting_and_long_rule_lists_evaluate():
    deep = "".join(f"{' ' * index}red > {index - 124}:\n" for index in range(127)) + " " * 127
    text = deep + "(" * 32 + "nir" + ")" * 32 + " > 4: a"
    assert (
        classify_with_rules(text)
        == np.where((PIXELS[0] > 2) & (PIXELS[1] > 4), "a", "unclassified").tolist()
    )
    pixels = np.tile(np.arange(3000, dtype="u2"), (3, 1))
    table = "\n".join(f"red <= {index}: c{index % 300}" for index in range(3000))
    assert classify_with_rules(table, pixels) == [f"c{index % 300}" for index in range(3000)]


def test_integer_arithmetic_does_not_overflow():
    pixels = np.array([[60000], [65000], [0]], "u2")
    assert classify_with_rules("red - nir = -5000 and red * nir = 3.9e9: a", pixels) == ["a"]


@pytest.mark.parametrize("padding", ["", "red < -9: z\n" * 30])
def test_decimal_literal_equals_quantized_band_value(padding):
    text, counts = padding + "red < 5%: under; red <= 5%: at; else over", [[1499, 1500, 1501]] * 3
    assert classify_with_rules(text, np.array(counts, "u2"), 1e-4, -0.1) == ["under", "at", "over"]
    assert classify_with_rules(text, np.array([[0.049, 0.05, 0.051]] * 3, "f4")) == [
        "under",
        "at",
        "over",
    ]


def test_classes_without_codes_get_unused_codes_alphabetically():
    rules = parse_rules("class sea = 1 #0000FF\nred > 3: Wood; red > 2: 7; red > 1: ash; else wood")
    assert [(map_class.code, map_class.name) for map_class in rules.classes] == [
        (1, "sea"), (2, "ash"), (3, "Wood"), (7, "7"),
    ]  # fmt: skip
    assert rules.classes[0].color == "#0000ff"


def test_sensor_band_number_is_not_resolved_as_position():
    rule_bands = build_bands(["B02", "B03", "B04", "B08"])
    assert [find_band(name, rule_bands) for name in ("b4", "B8", "@4", "b1", "@0")] == [
        2,
        3,
        3,
        None,
        None,
    ]
    with pytest.raises(ThematicaError, match="write @3 or @4"):
        find_band("band 4", rule_bands)
