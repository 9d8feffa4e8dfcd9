"""A semantic network, read from text.

network    = {name ":" [constraint] {constraint}}
constraint = ["not"] (link name | "shares" share "with" name) | sum ramp | condition
ramp       = ("rises" | "falls") "from" number "to" number
"""

from __future__ import annotations

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from .. import limits
from ..errors import ThematicaError, format_list
from ..legend import get_name_key, normalize_name
from .expressions import CONDITION_KINDS, Node, parse_expression, parse_sum
from .lexer import Statement, build_syntax_error, tokenize_statements

_RELATION_PHRASES = {
    "is a": "is a", "is an": "is a", "is - a": "is a", "a": "is a", "an": "is a",
    "adjacent to": "adjacent to", "next to": "adjacent to", "touches": "adjacent to",
    "inside": "inside", "enclosed by": "inside", "surrounded by": "inside",
    "has part": "has part", "has - part": "has part", "encloses": "has part",
}  # fmt: skip
_RAMP_KEYWORDS = ("rises", "falls")


@dataclass(frozen=True)
class RelationConstraint:
    """A relation to the concept `target`.

    `kind` is "is a", "adjacent to", "inside" or "has part". An adjacent `target` must cover at
    least `min_border_fraction` of the border.
    """

    location: str
    kind: str
    target: str
    is_negated: bool
    min_border_fraction: float = 0.0


@dataclass(frozen=True)
class AttributeConstraint:
    """A condition or, with `ramp`, a value that scores 0 at `ramp[0]` and 1 at `ramp[1]`."""

    location: str
    text: str
    node: Node
    ramp: tuple[float, float] | None = None


@dataclass
class Concept:
    """A named conjunction of constraints."""

    name: str
    location: str
    constraints: list[RelationConstraint | AttributeConstraint] = field(default_factory=list)

    @property
    def relations(self) -> list[RelationConstraint]:
        return [
            constraint
            for constraint in self.constraints
            if isinstance(constraint, RelationConstraint)
        ]


def normalize_concept_name(name: str) -> str:
    """Return the lookup key of a concept or field name; "_" and "-" count as spaces."""
    return get_name_key(name.replace("_", " ").replace("-", " "))


def parse_network(text: str, source: str = "NETWORK") -> dict[str, Concept]:
    """Return the concepts in source order, keyed by `normalize_concept_name`."""
    concepts: dict[str, Concept] = {}
    current = None
    for statement in tokenize_statements(text, source):
        if any(token.key == ":" for token in statement.tokens):
            current = Concept(_parse_concept_name(statement), statement.location)
            statement.require_token(":")
            if concepts.setdefault(normalize_concept_name(current.name), current) is not current:
                raise statement.build_error(f"the concept '{current.name}' is defined twice")
            if len(concepts) > limits.MAX_CONCEPTS:
                raise statement.build_error(f"the limit is {limits.MAX_CONCEPTS} concepts")
        if current is None:
            raise statement.build_error("start with a concept's name and a colon, such as 'water:'")
        while not statement.is_exhausted:
            current.constraints.append(
                _parse_relation_constraint(statement) or _parse_attribute_constraint(statement)
            )
            if not statement.accept_token(",", "and", "."):
                statement.require_end()
    if not concepts:
        raise ThematicaError(f"{source} has no concepts.")
    for concept in concepts.values():
        if not concept.constraints:
            raise build_syntax_error(
                concept.location, f"the concept '{concept.name}' has no constraints"
            )
        for relation in concept.relations:
            if normalize_concept_name(relation.target) not in concepts:
                names = format_list(f"'{candidate.name}'" for candidate in concepts.values())
                raise build_syntax_error(
                    relation.location, f"'{relation.target}' is not one of the concepts {names}"
                )
    sort_concepts_topologically(concepts)
    return concepts


def sort_concepts_topologically(concepts: dict[str, Concept]) -> list[str]:
    """Return the keys, each after those of its relations' targets. A cycle is an error."""
    dependencies = {
        key: [normalize_concept_name(relation.target) for relation in concept.relations]
        for key, concept in concepts.items()
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = [concepts[key] for key in reversed(error.args[1])]
        names = " → ".join(concept.name for concept in cycle)
        raise build_syntax_error(
            cycle[0].location, f"a concept cannot be defined by itself ({names})"
        ) from None


def _parse_concept_name(statement: Statement) -> str:
    if statement.peek_token().kind == "text" and normalize_name(statement.peek_token().text):
        return normalize_name(statement.read_token().text)
    name = ""
    while (token := statement.peek_token()).key != "and" and (
        token.kind in ("word", "number") or (name and token.key == "-")
    ):
        name += (
            "" if token.key == "-" or name.endswith("-") else " "
        ) + statement.read_token().text
    if not name:
        raise statement.build_unexpected_token_error("a concept's name")
    return name.strip()


def _parse_relation_constraint(statement: Statement) -> RelationConstraint | None:
    start = statement.position
    if not (statement.peek_token().key == "is" and statement.peek_token(1).key == "-"):
        statement.accept_token("is")
    negated = bool(statement.accept_token("not"))
    if statement.accept_token("shares"):
        token = statement.peek_token()
        if token.kind not in ("number", "percent") or not 0 < token.value <= 1:
            raise statement.build_unexpected_token_error(
                "a share of the border up to 100%, such as 30%"
            )
        statement.read_token()
        statement.require_token("with")
        return RelationConstraint(
            statement.location, "adjacent to", _parse_concept_name(statement), negated, token.value
        )
    for length in (3, 2, 1):
        phrase = " ".join(statement.peek_token(offset).key for offset in range(length))
        next_token = statement.peek_token(length)
        # A field may be called inside, too.
        if (
            phrase in _RELATION_PHRASES
            and next_token.kind in ("word", "text")
            and next_token.key not in ("is", "in")
        ):
            statement.position += length
            if statement.peek_token(1).kind in ("word", "text"):
                statement.accept_token("a", "an")
            return RelationConstraint(
                statement.location,
                _RELATION_PHRASES[phrase],
                _parse_concept_name(statement),
                negated,
            )
    statement.position = start
    return None


def _parse_attribute_constraint(statement: Statement) -> AttributeConstraint:
    start = statement.position
    # An "and" that precedes a relation or a ramp ends the condition, and is hidden from its parser.
    tokens, statement.tokens = statement.tokens, statement.tokens[: _find_condition_end(statement)]
    node, ramp = parse_expression(statement, _RAMP_KEYWORDS), None
    if direction := statement.accept_token(*_RAMP_KEYWORDS):
        statement.require_token("from")
        low = _parse_ramp_endpoint(statement)
        statement.require_token("to")
        if low >= (high := _parse_ramp_endpoint(statement)):
            raise statement.build_error(
                f"write the lower number first, as in '{direction} from 2 to 5'"
            )
        ramp = (low, high) if direction == "rises" else (high, low)
    if (node.kind in CONDITION_KINDS) == bool(ramp):
        raise statement.build_error(
            "expected a comparison, a value that rises or falls, or one of the links "
            f"{', '.join(dict.fromkeys(_RELATION_PHRASES.values()))}"
        )
    statement.tokens = tokens
    text = " ".join(token.text for token in tokens[start : statement.position])
    return AttributeConstraint(
        statement.location, text.replace("( ", "(").replace(" )", ")"), node, ramp
    )


def _find_condition_end(statement: Statement) -> int:
    start, depth, last_and = statement.position, 0, None
    for index, token in enumerate(statement.tokens[start:], start):
        depth += (token.key == "(") - (token.key == ")")
        if depth:
            continue
        if token.key == ",":
            return index
        if token.key in _RAMP_KEYWORDS:
            and_indices = (
                end
                for end in range(index, len(statement.tokens))
                if statement.tokens[end].key == "and"
            )
            return last_and or next(and_indices, len(statement.tokens))
        if token.key == "and":
            last_and = index
            if _parse_relation_constraint(
                Statement(statement.tokens[index + 1 :], statement.location, 0)
            ):
                return index
    return len(statement.tokens)


def _parse_ramp_endpoint(statement: Statement) -> float:
    node = parse_sum(statement, ["to"])
    if node.kind != "number":
        raise statement.build_error("a ramp runs from one number to another")
    return node.value
