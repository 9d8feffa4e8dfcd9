"""Name resolution: binds the names in rules to bands, named values, indices and map classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import ThematicaError, format_list
from ..features.band_roles import find_band_by_role
from ..features.indices import INDICES
from ..legend import find_named_classes, get_name_key
from ..sensors import parse_role
from .evaluation import ValueLookup, evaluate_expression, replace_infinities, to_numeric
from .expressions import CONDITION_KINDS, Node
from .names import RuleBand, find_band, format_band_list
from .parser import LocatedExpression, RuleSet
from .program import DerivedValue, RuleProgram, build_band_node, get_band_index
from .unit_checks import PixelSample

# Maps an index's name, its operands' band indices and their sampled values to a scale and an offset
# per operand.
IndexUnitResolver = Callable[[str, Sequence[int | None], Sequence[np.ndarray]], np.ndarray]


class Binder:
    """Resolves the names in a `RuleSet`, folds its constants and builds its `RuleProgram`."""

    def __init__(
        self,
        bands: Sequence[RuleBand],
        sensor: str,
        sample: PixelSample,
        resolve_index_units: IndexUnitResolver,
    ) -> None:
        self._bands, self._sensor = bands, sensor
        self._sample, self._resolve_index_units = sample, resolve_index_units
        self._definitions: dict[str, Node] = {}
        self._resolved_names: dict[str, Node] = {}
        self._referenced_names: set[str] = set()
        self._derived: dict[str, DerivedValue] = {}
        self._conditions: set[str] = set()
        # Every bound expression that is explicit in the rule text.
        self.bound_expressions: list[LocatedExpression] = []

    def build_program(self, rules: RuleSet) -> RuleProgram:
        """Bind `rules`. A `ThematicaError` gives the location of the invalid statement."""
        for key, expression in rules.definitions.items():
            self._define_name(key, expression)
        steps: list[Node | int] = []
        for step in rules.steps:
            if isinstance(step, LocatedExpression):
                with _wrap_errors_with_location(step.location):
                    steps.append(self._require_condition(self._bind_expression(step)))
            else:
                steps.append(step)
        required_nodes = []
        for expression in rules.required_expressions:
            with _wrap_errors_with_location(expression.location):
                required_nodes.append(self._bind_node(expression.node))
        quantizations = [band.quantization for band in self._bands]
        return RuleProgram(rules.classes, steps, self._derived, required_nodes, quantizations)

    def _bind_expression(self, expression: LocatedExpression) -> Node:
        node = self._bind_node(expression.node)
        self.bound_expressions.append(LocatedExpression(node, expression.location))
        return node

    def _define_name(self, key: str, expression: LocatedExpression) -> None:
        name = parse_role(key) or key
        with _wrap_errors_with_location(expression.location):
            if name in self._definitions:
                raise ThematicaError(f"'{name}' is defined twice.")
            if name in self._referenced_names:
                raise ThematicaError(f"'{key}' is used above, so it must be defined earlier.")
            node = self._bind_expression(expression)
        if node.kind not in ("name", "number"):
            if node.kind in CONDITION_KINDS:
                self._conditions.add(f"={name}")
            node = self._add_derived_value(
                f"={name}", DerivedValue(partial(evaluate_expression, node), node.list_names())
            )
        self._definitions[name] = node

    def _add_derived_value(self, name: str, derived: DerivedValue) -> Node:
        self._derived[name] = derived
        self._sample.add_derived_value(name, derived)
        return Node("name", name)

    def _require_condition(self, node: Node) -> Node:
        if node.kind not in CONDITION_KINDS and node.text not in self._conditions:
            raise ThematicaError("a condition needs a comparison, as in nir < 5%.")
        return node

    def _bind_node(self, node: Node) -> Node:
        if node.kind == "number":
            return node
        if node.kind == "name":
            return self._resolve_name(node.text)
        if node.text in ("=", "!=") and (equality := self._bind_class_comparison(*node.operands)):
            return equality if node.text == "=" else Node("not", "", (equality,))
        operands = tuple(map(self._bind_node, node.operands))
        if node.kind in ("and", "or", "not"):
            operands = tuple(map(self._require_condition, operands))
        node = replace(node, operands=operands)
        if node.kind == "compare":
            return self._normalize_comparison(node)
        if node.kind not in CONDITION_KINDS and all(
            operand.kind == "number" for operand in operands
        ):
            if not np.isfinite(value := float(evaluate_expression(node, self._sample.get_values))):
                raise ThematicaError(
                    "arithmetic on numbers alone is undefined; does it divide by zero?"
                )
            return Node(
                "number", f"{value:g}", (), value, any(operand.is_percent for operand in operands)
            )
        return node

    def _normalize_comparison(self, node: Node) -> Node:
        """Move a literal to the right, and replace it with the band value that it denotes."""
        operator, (left, right) = node.text, node.operands
        if left.kind == right.kind == "number":
            raise ThematicaError(
                f"{left.text} {operator} {right.text} compares two numbers; a band's number needs "
                "an @, as in @4."
            )
        if left.kind == "number":
            operator, left, right = operator.translate(str.maketrans("<>", "><")), right, left
        if right.kind == "number" and (band := get_band_index(left)) is not None:
            right = replace(
                right, value=self._bands[band].quantization.resolve_literal(right.value)
            )
        return Node("compare", operator, (left, right))

    def _bind_class_comparison(self, left: Node, right: Node) -> Node | None:
        """Bind a map's comparison with a class or another map, by name because codes differ."""
        band = (
            get_band_index(self._resolve_name(left.text))
            if left.kind == right.kind == "name"
            else None
        )
        if band is None or not (classes := self._bands[band].classes):
            return None

        def build_code_test(band: int, code: int | None) -> Node:
            return Node("compare", "=", (build_band_node(band), Node("number", value=code or 0)))

        if codes := [classes[index].code for index in find_named_classes(right.text, classes)]:
            return Node("or", "", tuple(build_code_test(band, code) for code in codes))
        if get_name_key(right.text) == "unclassified":
            # A map lists this entry only if some pixel has it.
            return Node("compare", "<", (build_band_node(band), build_band_node(band)))
        if (
            get_name_key(right.text) not in self._definitions
            and find_band(right.text, self._bands) is None
        ):
            names = format_list(f"'{map_class.name}'" for map_class in classes)
            raise ThematicaError(
                f"'{right.text}' is not one of the classes of '{left.text}': {names}."
            )
        right_band = get_band_index(self._resolve_name(right.text))
        if right_band is None or not self._bands[right_band].classes:
            return None
        pairs = [
            Node(
                "and",
                "",
                (
                    build_code_test(band, left_class.code),
                    build_code_test(right_band, right_class.code),
                ),
            )
            for left_class in classes
            for right_class in self._bands[right_band].classes
            if get_name_key(left_class.name) == get_name_key(right_class.name)
        ]
        if not pairs:
            raise ThematicaError(f"'{left.text}' and '{right.text}' have no class name in common.")
        return Node("or", "", tuple(pairs))

    def _resolve_name(self, name: str) -> Node:
        role = parse_role(name)
        key = role or get_name_key(name)
        if key in self._definitions:
            return self._definitions[key]
        if name not in self._resolved_names:
            self._resolved_names[name] = self._look_up_name(name, role)
            self._referenced_names.add(key)
        return self._resolved_names[name]

    def _look_up_name(self, name: str, role: str | None) -> Node:
        if (band := find_band(name, self._bands)) is not None:
            return build_band_node(band)
        if role:
            candidates = [rule_band.candidate for rule_band in self._bands]
            hint = f"add a line such as {role} = @1"
            return build_band_node(find_band_by_role(role, candidates, self._sensor, hint))
        if get_name_key(name) in INDICES:
            return self._bind_spectral_index(get_name_key(name))
        raise ThematicaError(
            f"'{name}' is not a band, an index, a named value or a class in a map's legend; the "
            f"bands are {format_band_list(self._bands)}."
        )

    def _bind_spectral_index(self, name: str) -> Node:
        index = INDICES[name]
        operands = [self._resolve_name(role) for role in index.roles]
        if len(set(operands)) < len(operands) or any(
            operand.kind != "name" for operand in operands
        ):
            raise ThematicaError(
                f"{name} needs a band of its own for each of {format_list(index.roles)}."
            )
        samples = [self._sample.evaluate_node(operand) for operand in operands]
        units = self._resolve_index_units(
            name, [get_band_index(operand) for operand in operands], samples
        ).tolist()

        def compute_index(lookup: ValueLookup) -> Any:
            values = [to_numeric(lookup(operand.text)) for operand in operands]
            values = [
                array if unit == [1, 0] else array * unit[0] + unit[1]
                for array, unit in zip(values, units, strict=True)
            ]
            with np.errstate(all="ignore"):
                return replace_infinities(index.formula(*values))

        return self._add_derived_value(
            name, DerivedValue(compute_index, [operand.text for operand in operands])
        )


@contextmanager
def _wrap_errors_with_location(location: str) -> Iterator[None]:
    try:
        yield
    except ThematicaError as error:
        raise ThematicaError(f"{location}: {error}") from None
