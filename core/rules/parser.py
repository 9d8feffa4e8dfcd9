"""Parser of the rule language (see `docs/guide/rules.md`); statements become a binary tree."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from .. import limits
from ..errors import ThematicaError
from ..legend import (
    MAX_CLASS_CODE,
    MapClass,
    assign_colors,
    get_collation_key,
    get_name_key,
    normalize_name,
)
from .expressions import Node, parse_expression, parse_sum
from .lexer import Statement, build_syntax_error, tokenize_statements

RESERVED_CLASS_NAMES = ("unclassified", "nodata")


class LocatedExpression(NamedTuple):
    node: Node
    location: str


@dataclass
class RuleSet:
    """Parsed rules.

    `steps` is the tree in preorder: a condition, its true branch, then its false branch. A leaf is
    an index in `classes`, `len(classes)` for unclassified, or `len(classes) + 1` for nodata.
    """

    classes: list[MapClass] = field(default_factory=list)
    definitions: dict[str, LocatedExpression] = field(default_factory=dict)
    required_expressions: list[LocatedExpression] = field(default_factory=list)
    steps: list[LocatedExpression | int] = field(default_factory=list)


class _ClassReference(NamedTuple):
    """A reference to a class by `code`, or by `name` if `code` is `None`."""

    name: str
    code: int | None = None
    location: str = ""


@dataclass
class _Block:
    indent: int
    has_rule: bool = False
    is_closed: bool = False


def parse_rules(text: str, source: str = "RULES") -> RuleSet:
    """Parse rule text. `source` names it in the `ThematicaError` of a syntax error."""
    parser = _Parser()
    for index, statement in enumerate(tokenize_statements(text, source)):
        if index == limits.MAX_RULES:
            raise statement.build_error(
                f"there are too many rules; the limit is {limits.MAX_RULES:,}"
            )
        parser.parse_statement(statement)
    return parser.build_rule_set(source)


class _Parser:
    def __init__(self) -> None:
        self._rules = RuleSet()
        self._declared_classes: list[MapClass] = []
        # Quoted names that would shadow a reserved word. Their classes are referenced by code.
        self._quoted_reserved_names: set[str] = set()
        self._steps: list[LocatedExpression | _ClassReference] = []
        self._blocks: list[_Block] = []
        # The last statement, if its class is left to the lines under it.
        self._block_header: Statement | None = None

    def parse_statement(self, statement: Statement) -> None:
        keys = [token.key for token in statement.tokens]
        if ":" in keys or "then" in keys or keys[0] in ("if", "elif", "else", "otherwise"):
            self._parse_rule(statement)
        elif statement.accept_token("class"):
            self._parse_class_declaration(statement)
        elif statement.accept_token("needs"):
            while not statement.is_exhausted:
                self._rules.required_expressions.append(
                    LocatedExpression(parse_sum(statement), statement.location)
                )
                statement.accept_token(",")
        elif self._block_header and not {"=", "<", ">", "<=", ">=", "!="} & set(keys):
            self._resolve_block(statement).is_closed = True
            self._steps.append(_parse_class_reference(statement))
            statement.require_end()
        else:
            self._parse_definition(statement)

    def build_rule_set(self, source: str) -> RuleSet:
        if self._block_header:
            raise self._build_missing_class_error(self._block_header)
        self._close_blocks(-1)
        references: dict[tuple[object, ...], _ClassReference] = {}
        for step in self._steps:
            if isinstance(step, _ClassReference):
                references.setdefault(step[:2], step)
        labels = self._resolve_classes(list(references.values()))
        if not self._rules.classes or not self._steps:
            raise ThematicaError(
                f"{source} has no rule that gives a class, such as nir < 5%: water."
            )
        self._rules.steps = [
            labels[step[:2]] if isinstance(step, _ClassReference) else step for step in self._steps
        ]
        return self._rules

    def _parse_rule(self, statement: Statement) -> None:
        block = self._resolve_block(statement)
        while True:
            if block.is_closed:
                raise statement.build_error(
                    "this rule is never reached, as the one before takes every pixel"
                )
            else_keyword = statement.accept_token("else", "otherwise", "elif")
            if else_keyword and not block.has_rule and len(self._blocks) > 1:
                raise statement.build_error(f"'{else_keyword}' follows no rule at its own indent")
            remaining_keys = [token.key for token in statement.tokens[statement.position :]]
            has_condition = remaining_keys[:1] != [":"] and (
                ":" in remaining_keys or "then" in remaining_keys
            )
            if statement.accept_token("if") or has_condition or else_keyword in ("", "elif"):
                self._steps.append(
                    LocatedExpression(parse_expression(statement), statement.location)
                )
                if not statement.accept_token("then") + statement.accept_token(":"):
                    raise statement.build_unexpected_token_error("a colon and a class")
            else:
                statement.accept_token(":")
                block.is_closed = True
            block.has_rule = True
            if statement.is_exhausted:
                self._block_header = statement
                return
            self._steps.append(_parse_class_reference(statement))
            if statement.peek_token().key not in ("else", "otherwise", "elif"):
                statement.require_end()
                return

    def _resolve_block(self, statement: Statement) -> _Block:
        if self._block_header and statement.indent <= self._block_header.indent:
            raise self._build_missing_class_error(self._block_header)
        if self._block_header or not self._blocks:
            if len(self._blocks) == limits.MAX_RULE_DEPTH:
                raise statement.build_error(
                    f"rules are nested too deeply; the limit is {limits.MAX_RULE_DEPTH}"
                )
            self._blocks.append(_Block(statement.indent))
        elif len(self._blocks) == 1 and statement.indent < self._blocks[0].indent:
            self._blocks[0].indent = statement.indent
        self._block_header = None
        self._close_blocks(statement.indent)
        # Without nesting, an extra space of indent is unambiguous.
        is_top_level = len(self._blocks) == 1 and statement.indent - self._blocks[0].indent < 2
        if not self._blocks or (statement.indent != self._blocks[-1].indent and not is_top_level):
            raise statement.build_error(
                "its indent matches no rule above; nest only under a line that ends in a colon"
            )
        return self._blocks[-1]

    def _close_blocks(self, indent: int) -> None:
        while self._blocks and self._blocks[-1].indent > indent:
            if not self._blocks.pop().is_closed:
                self._steps.append(_ClassReference("unclassified"))

    @staticmethod
    def _build_missing_class_error(statement: Statement) -> ThematicaError:
        return statement.build_error("a class must follow the colon, or indented rules under it")

    def _parse_definition(self, statement: Statement) -> None:
        name = parse_sum(statement)
        if name.kind != "name" or statement.peek_token().text != "=":
            raise statement.build_error("a rule needs a colon and a class, as in nir < 5%: water")
        statement.read_token()
        key, definitions = get_name_key(name.text), self._rules.definitions
        if key in definitions:
            raise statement.build_error(f"'{name.text}' is defined twice")
        if len(definitions) == limits.MAX_RULE_VALUES:
            raise statement.build_error(
                f"there are too many named values; the limit is {len(definitions):,}"
            )
        definitions[key] = LocatedExpression(parse_expression(statement), statement.location)
        statement.require_end()

    def _parse_class_declaration(self, statement: Statement) -> None:
        if statement.peek_token().kind == "text":
            self._quoted_reserved_names |= {get_name_key(statement.peek_token().text)} & set(
                RESERVED_CLASS_NAMES
            )
        reference = _parse_class_reference(statement)
        code = _parse_class_code(statement) if statement.accept_token("=") else reference.code
        statement.accept_token(",")
        color = statement.read_token().text if statement.peek_token().kind == "colour" else ""
        if not statement.is_exhausted:
            raise statement.build_unexpected_token_error(
                "a code and a colour, as in class water = 3 #2b6cc4"
            )
        for declared in self._declared_classes:
            if code is not None and declared.code == code:
                raise statement.build_error(
                    f"'{declared.name}' and '{reference.name}' both have the code {code}"
                )
            if None in (code, declared.code) and get_name_key(declared.name) == get_name_key(
                reference.name
            ):
                raise statement.build_error(f"the class '{reference.name}' is declared twice")
        self._add_class(MapClass(code, reference.name, color), statement.location)

    def _add_class(self, map_class: MapClass, location: str) -> None:
        if len(self._declared_classes) == limits.MAX_CLASSES:
            raise build_syntax_error(
                location, f"there are too many classes; the limit is {limits.MAX_CLASSES}"
            )
        self._declared_classes.append(map_class)

    def _resolve_classes(
        self, class_references: list[_ClassReference]
    ) -> dict[tuple[object, ...], int]:
        """Finalize the legend, and return the label of each class reference."""
        classes, class_indices = self._declared_classes, {}
        for reference in class_references:
            name, code, location = reference
            key = get_name_key(name)
            matches = [
                index
                for index, map_class in enumerate(classes)
                if (get_name_key(map_class.name) == key if code is None else map_class.code == code)
                and key not in self._quoted_reserved_names
            ]
            if len(matches) > 1:
                raise build_syntax_error(
                    location, f"several classes are named '{name}'; give its code instead"
                )
            if not matches and key not in RESERVED_CLASS_NAMES:
                matches = [len(classes)]
                self._add_class(MapClass(code, name), location)
            class_indices[reference[:2]] = (
                matches[0] if matches else -1 - RESERVED_CLASS_NAMES.index(key)
            )
        used_codes = {map_class.code for map_class in classes}
        unused_codes = (code for code in count(1) if code not in used_codes)
        for index in sorted(
            range(len(classes)), key=lambda index: get_collation_key(classes[index].name)
        ):
            if classes[index].code is None:
                classes[index] = replace(
                    classes[index], code=next(unused_codes), has_generated_code=True
                )
        order = sorted(range(len(classes)), key=lambda index: classes[index].code or 0)
        self._rules.classes = assign_colors([classes[index] for index in order])
        index_to_label = {index: label for label, index in enumerate([*order, -1, -2])}
        return {
            reference_key: index_to_label[index] for reference_key, index in class_indices.items()
        }


def _parse_class_reference(statement: Statement) -> _ClassReference:
    if statement.peek_token().kind == "text" and normalize_name(statement.peek_token().text):
        name = normalize_name(statement.read_token().text)
        statement.accept_token(".")
        return _ClassReference(name, None, statement.location)
    if statement.peek_token().key == "-" or (
        statement.peek_token().kind == "number" and statement.peek_token(1).kind != "word"
    ):
        code = _parse_class_code(statement)
        return _ClassReference(str(code), code, statement.location)
    name, omit_space = "", True
    while statement.peek_token().kind in ("word", "number") or statement.peek_token().key in (
        "-",
        "/",
    ):
        if statement.peek_token().key in ("else", "otherwise", "elif"):
            break
        token = statement.read_token()
        name += " " * (not omit_space and token.kind != "sign") + token.text
        omit_space = token.kind == "sign"
    if not name:
        raise statement.build_unexpected_token_error("a class")
    if statement.peek_token().key in (":", "<", "<=", ">", ">=") or name.casefold().startswith(
        "if "
    ):
        raise statement.build_error(
            "a nested rule needs its own indented line; or join the two with 'and'"
        )
    statement.accept_token(".")
    return _ClassReference(normalize_name(name), None, statement.location)


def _parse_class_code(statement: Statement) -> int:
    sign, token = -1 if statement.accept_token("-") else 1, statement.peek_token()
    if token.kind != "number" or token.value % 1 or token.value > MAX_CLASS_CODE:
        raise statement.build_unexpected_token_error(
            f"a whole number up to {MAX_CLASS_CODE:,} as the class's code"
        )
    return sign * int(statement.read_token().value)
