"""Arithmetic and conditions over named values, parsed into a tree of `Node`.

condition  = both {"or" both}           both = negation {"and" negation}
negation   = "not" negation | sum [comparison sum ... | "between" sum "and" sum | "in" list]
sum        = product {(+|-) product}    product = signed {(*|/) signed}
signed     = (+|-) signed | atom ["^" signed]
atom       = number | name | function "(" arguments ")" | "(" condition ")"
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from .lexer import Statement

MAX_NESTING_DEPTH = 32
# The minimum and maximum argument count of each function.
FUNCTION_ARITIES = dict.fromkeys(("abs", "sqrt", "exp", "ln", "log10"), (1, 1)) | dict.fromkeys(
    ("min", "max"), (2, 2_000)
)
_COMPARISONS = {operator: operator for operator in ("<", "<=", ">", ">=", "=", "!=")} | {
    "under": "<", "below": "<", "less than": "<", "at most": "<=", "over": ">", "above": ">",
    "greater than": ">", "more than": ">", "at least": ">=",
}  # fmt: skip
_NEGATED_COMPARISONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}
_KEYWORDS = {"and", "or", "not", "is", "in", "between", "if", "then", "else"}
CONDITION_KINDS = {"compare", "and", "or", "not"}


@dataclass(frozen=True)
class Node:
    """A node of the syntax tree. The meaning of `text` depends on `kind`.

    number: the literal as typed, parsed in `value`. name: the name. compare: the operator.
    arithmetic: an operator for each operand after the first, applied from left to right. call: the
    function name. and, or, not: empty.
    """

    kind: str
    text: str = ""
    operands: tuple[Node, ...] = ()
    value: float = 0.0
    is_percent: bool = False

    def iter_nodes(self) -> Iterator[Node]:
        """Yield this node and its descendants in preorder."""
        yield self
        for operand in self.operands:
            yield from operand.iter_nodes()

    def list_names(self) -> list[str]:
        """Return the distinct names in the expression, in order of appearance."""
        return list(dict.fromkeys(node.text for node in self.iter_nodes() if node.kind == "name"))


def parse_expression(statement: Statement, stop_words: Collection[str] = ()) -> Node:
    """Parse the longest expression at the cursor, and advance past it.

    Consecutive words form one name, which ends before a keyword or any of `stop_words`.
    """
    return _Parser(statement, stop_words).parse_condition()


def parse_sum(statement: Statement, stop_words: Collection[str] = ()) -> Node:
    """Parse like `parse_expression`, but stop before any comparison."""
    return _Parser(statement, stop_words).parse_sum()


class _Parser:
    def __init__(self, statement: Statement, stop_words: Collection[str]) -> None:
        self._statement, self._stop_words, self._depth = statement, {*_KEYWORDS, *stop_words}, 0

    def parse_condition(self) -> Node:
        return self._parse_logical_chain(
            "or", lambda: self._parse_logical_chain("and", self._parse_negation)
        )

    def parse_sum(self) -> Node:
        return self._parse_arithmetic_chain(
            "+-", lambda: self._parse_arithmetic_chain("*/", self._parse_unary)
        )

    def _parse_nested(self, parse_operand: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > MAX_NESTING_DEPTH:
            raise self._statement.build_error(
                f"the expression is nested too deeply; the limit is {MAX_NESTING_DEPTH}"
            )
        node = parse_operand()
        self._depth -= 1
        return node

    def _parse_logical_chain(self, operator: str, parse_operand: Callable[[], Node]) -> Node:
        operands = [parse_operand()]
        while self._statement.accept_token(operator):
            operands.append(parse_operand())
        return _build_logical_node(operator, operands)

    def _parse_arithmetic_chain(self, operators: str, parse_operand: Callable[[], Node]) -> Node:
        operands, applied_operators = [parse_operand()], ""
        while operator := self._statement.accept_token(*operators):
            operands.append(parse_operand())
            applied_operators += operator
        return (
            Node("arithmetic", applied_operators, tuple(operands))
            if applied_operators
            else operands[0]
        )

    def _parse_negation(self) -> Node:
        statement = self._statement
        if statement.accept_token("not"):
            return Node("not", "", (self._parse_nested(self._parse_negation),))
        left = self.parse_sum()
        has_is, negated = statement.accept_token("is"), statement.accept_token("not")
        if statement.accept_token("between"):
            node = self._parse_range(left)
        elif statement.accept_token("in"):
            node = _build_logical_node(
                "or", [Node("compare", "=", (left, item)) for item in self._parse_list()]
            )
        elif operator := self._parse_comparison_operator() or ("=" if has_is else ""):
            operands = []
            while operator:
                right = self.parse_sum()
                operands.append(Node("compare", operator, (left, right)))
                left, operator = right, self._parse_comparison_operator()
            node = _build_logical_node("and", operands)
        elif negated:
            raise statement.build_unexpected_token_error("a comparison after 'not'")
        else:
            return left
        if negated and node.kind == "compare":
            return Node("compare", _NEGATED_COMPARISONS[node.text], node.operands)
        return Node("not", "", (node,)) if negated else node

    def _parse_range(self, operand: Node) -> Node:
        low = self.parse_sum()
        self._statement.require_token("and")
        high = self.parse_sum()
        if low.kind == high.kind == "number":
            if low.is_percent != high.is_percent and low.value and high.value:
                raise self._statement.build_error(
                    "write % after both ends of the range, or after neither"
                )
            low, high = sorted((low, high), key=lambda bound: bound.value)
        comparisons = Node("compare", ">=", (operand, low)), Node("compare", "<=", (operand, high))
        return Node("and", "", comparisons)

    def _find_comparison_phrase(self) -> str:
        first, second = self._statement.peek_token().key, self._statement.peek_token(1).key
        return next(
            (phrase for phrase in (first, f"{first} {second}") if phrase in _COMPARISONS), ""
        )

    def _parse_comparison_operator(self) -> str:
        phrase = self._find_comparison_phrase()
        self._statement.position += len(phrase.split())
        return _COMPARISONS.get(phrase, "")

    def _parse_list(self) -> list[Node]:
        self._statement.require_token("(")
        items = [self._parse_nested(self.parse_condition)]
        while self._statement.accept_token(","):
            items.append(self._parse_nested(self.parse_condition))
        self._statement.require_token(")")
        return items

    def _parse_unary(self) -> Node:
        if operator := self._statement.accept_token("-", "+"):
            node = self._parse_nested(self._parse_unary)
            if operator == "+":
                return node
            if node.kind == "number":
                return Node("number", f"-{node.text}", (), -node.value, node.is_percent)
            return Node("arithmetic", "-", (Node("number", "0"), node))
        base = self._parse_atom()
        if self._statement.accept_token("^"):
            return Node("arithmetic", "^", (base, self._parse_nested(self._parse_unary)))
        return base

    def _parse_atom(self) -> Node:
        statement, token = self._statement, self._statement.peek_token()
        if token.kind in ("number", "percent"):
            return Node(
                "number", statement.read_token().text, (), token.value, token.kind == "percent"
            )
        if statement.accept_token("("):
            node = self._parse_nested(self.parse_condition)
            statement.require_token(")")
            return node
        if self._is_name_token() and statement.peek_token(1).key == "(":
            if token.key not in FUNCTION_ARITIES:
                raise statement.build_error(
                    f"'{token.text}' is not one of the functions {', '.join(FUNCTION_ARITIES)}"
                )
            min_arity, max_arity = FUNCTION_ARITIES[statement.read_token().key]
            if not min_arity <= len(arguments := self._parse_list()) <= max_arity:
                raise statement.build_error(
                    f"{token.key} takes {'one value' if max_arity == 1 else 'several'}"
                )
            return Node("call", token.key, tuple(arguments))
        name = "" if token.key == "@" else self._parse_name()
        if statement.peek_token().key == "." and statement.peek_token(1).kind in ("word", "text"):
            name += statement.read_token().key + self._parse_name()
        elif statement.accept_token("@"):
            if not statement.peek_token().text.isdecimal():
                raise statement.build_unexpected_token_error("a band's number after @")
            name += f"@{statement.read_token().text}"
        return Node("name", name)

    def _is_name_token(self) -> bool:
        token = self._statement.peek_token()
        return (
            token.kind == "word"
            and token.key not in self._stop_words
            and not self._find_comparison_phrase()
        )

    def _parse_name(self) -> str:
        statement = self._statement
        if statement.peek_token().kind == "text":
            return statement.read_token().text
        if not self._is_name_token():
            raise statement.build_unexpected_token_error("a number or a name")
        words = []
        while self._is_name_token() or (
            statement.peek_token().kind == "number" and statement.peek_token().text.isdecimal()
        ):
            words.append(statement.read_token().text)
        return " ".join(words)


def _build_logical_node(operator: str, operands: list[Node]) -> Node:
    return Node(operator, "", tuple(operands)) if len(operands) > 1 else operands[0]
