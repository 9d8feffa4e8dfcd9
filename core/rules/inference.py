"""Fuzzy matching of a semantic network: a concept's score is the minimum over its constraints."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import format_list
from ..legend import get_name_key
from .evaluation import TruthValue, evaluate_expression, to_numeric
from .expressions import Node
from .lexer import build_syntax_error
from .semantic_network import (
    AttributeConstraint,
    Concept,
    RelationConstraint,
    normalize_concept_name,
    sort_concepts_topologically,
)

# Stored fractions have four digits, so a complete border may sum to slightly under 1.
_ROUNDING_TOLERANCE = 1e-3


@dataclass(frozen=True)
class CategoricalField:
    """A text field: `codes` is each object's index in `categories`, or -1 if it is blank."""

    codes: np.ndarray
    categories: list[str]


@dataclass(frozen=True)
class ObjectGraph:
    """Adjacency of objects, given as indices; -1 means none, or one that the layer lacks.

    Object `sources[i]` shares `border_fractions[i]` of its border with `targets[i]`.
    `enclosing_indices` gives each object's enclosing object.
    """

    sources: np.ndarray
    targets: np.ndarray
    border_fractions: np.ndarray
    enclosing_indices: np.ndarray
    edge_mask: np.ndarray


class Interpretation:
    """The best-matching concept of each object.

    `fields` is keyed by `normalize_concept_name`. `concept_indices` index `concepts`, with -1 where
    no concept reaches `min_score`.
    """

    def __init__(
        self,
        concepts: dict[str, Concept],
        fields: Mapping[str, np.ndarray | CategoricalField],
        graph: ObjectGraph | None,
        object_count: int,
        min_score: float,
        warn: Callable[[str], None],
    ) -> None:
        self.concepts = list(concepts.values())
        self._fields, self._graph, self._object_count = fields, graph, object_count
        self._min_score, self._warn = min_score - 1e-6, warn
        self._scores: dict[str, np.ndarray] = {}
        order = sort_concepts_topologically(concepts)
        for key in order:
            self._scores[key] = np.ones(object_count, np.float32)
            for constraint in concepts[key].constraints:
                np.minimum(
                    self._scores[key], self._score_constraint(constraint), out=self._scores[key]
                )

        # A matching subconcept takes precedence over its parent.
        superseded_masks = {key: np.zeros(object_count, bool) for key in concepts}
        for key in order:
            for relation in concepts[key].relations:
                if relation.kind == "is a" and not relation.is_negated:
                    superseded_masks[normalize_concept_name(relation.target)] |= (
                        self._scores[key] >= self._min_score
                    )
        self._best_concept_indices, self.best_scores = (
            np.zeros(object_count, np.int16),
            np.full(object_count, -1, np.float32),
        )
        for index, key in enumerate(concepts):
            improved_mask = ~superseded_masks[key] & (self._scores[key] > self.best_scores)
            self._best_concept_indices[improved_mask], self.best_scores[improved_mask] = (
                index,
                self._scores[key][improved_mask],
            )
        self.concept_indices = np.where(
            self.best_scores >= self._min_score, self._best_concept_indices, -1
        )

    def build_columns(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the concept names, scores and reasons of the objects in [start, stop)."""
        best_indices, concept_indices = (
            self._best_concept_indices[start:stop],
            self.concept_indices[start:stop],
        )
        scores, reasons = (
            self.best_scores[start:stop],
            np.full(len(concept_indices), "no concept fits", object),
        )
        for index in np.unique(best_indices).tolist():
            offsets = np.flatnonzero(
                (best_indices == index) & ((scores > 0) | (concept_indices >= 0))
            )
            reasons[offsets] = self._format_reasons(index, offsets + start)
            unmatched = offsets[concept_indices[offsets] < 0]
            reasons[unmatched] = f"nearest is {self.concepts[index].name}: " + reasons[unmatched]
        names = np.array([*(concept.name for concept in self.concepts), None], object)
        return names[concept_indices], scores.astype(float).round(4), reasons

    def _format_reasons(self, concept_index: int, object_indices: np.ndarray) -> list[str]:
        concept_objects, scores = self._constraint_scores[concept_index]
        clauses, offsets = [], concept_objects.searchsorted(object_indices)
        for constraint, score in zip(
            self.concepts[concept_index].constraints, scores[:, offsets], strict=True
        ):
            names = (
                constraint.node.list_names() if isinstance(constraint, AttributeConstraint) else ()
            )
            fields = {name: self._fields.get(normalize_concept_name(name)) for name in names}
            numeric_values = {
                name: field[object_indices]
                for name, field in fields.items()
                if isinstance(field, np.ndarray)
            }
            # A template for a full score, and one for a lower. Formatting dominates the run time.
            text = _escape_percent(
                constraint.text
                if isinstance(constraint, AttributeConstraint)
                else _format_relation(constraint)
            )
            notes = [f"{_escape_percent(name)} %.6g" for name in numeric_values]
            full_template = f"{text} ({', '.join(notes)})" if notes else text
            partial_template = f"{text} ({', '.join([*notes, 'scores %.2f'])})"
            rows = zip(
                *(values.tolist() for values in (*numeric_values.values(), score)), strict=True
            )
            clauses.append(
                [
                    partial_template % row if row[-1] < 1 else full_template % row[:-1]
                    for row in rows
                ]
            )
        return (
            list(map("; ".join, zip(*clauses, strict=True)))
            if clauses
            else [""] * len(object_indices)
        )

    @cached_property
    def _constraint_scores(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each concept, the objects that match it best and their score on each constraint."""
        results = []
        for index, concept in enumerate(self.concepts):
            object_indices = np.flatnonzero(self._best_concept_indices == index)
            scores = [
                self._score_constraint(constraint, quiet=True)[object_indices]
                for constraint in concept.constraints
            ]
            results.append((object_indices, np.reshape(scores, (len(scores), len(object_indices)))))
        return results

    def _score_constraint(
        self, constraint: RelationConstraint | AttributeConstraint, quiet: bool = False
    ) -> np.ndarray:
        if isinstance(constraint, RelationConstraint):
            score = self._score_relation(constraint)
            return 1 - score if constraint.is_negated else score
        bindings: dict[str, Any] = {}
        value = evaluate_expression(
            self._bind_node(constraint.node, constraint.location, bindings, quiet), bindings.get
        )
        if constraint.ramp:
            start, end = constraint.ramp
            value = np.clip((value - start) / (end - start), 0, 1)
        return np.broadcast_to(
            np.nan_to_num(to_numeric(value)).astype(np.float32), self._object_count
        )

    def _bind_node(self, node: Node, location: str, bindings: dict[str, Any], quiet: bool) -> Node:
        """Add the values that `node` needs to `bindings`. A text comparison becomes a name."""
        if node.kind == "compare" and node.text in ("=", "!="):
            for field_node, literal in (node.operands, node.operands[::-1]):
                field = (
                    self._fields.get(normalize_concept_name(field_node.text))
                    if field_node.kind == "name"
                    else None
                )
                if isinstance(field, CategoricalField) and literal.kind in ("name", "number"):
                    category_key = get_name_key(literal.text)
                    match_mask = np.array(
                        [get_name_key(name) == category_key for name in field.categories] + [False]
                    )
                    if not (match_mask.any() or quiet):
                        self._warn(
                            f"{location}: no object's {field_node.text} is '{literal.text}'; the "
                            f"values are {format_list(sorted(field.categories))}."
                        )
                    blank_mask = field.codes < 0
                    key = f"\n{len(bindings)}"
                    bindings[key] = TruthValue(
                        (match_mask[field.codes] == (node.text == "=")) & ~blank_mask, blank_mask
                    )
                    return Node("name", key)
        if node.kind == "name":
            bindings[node.text] = self._fields.get(normalize_concept_name(node.text))
            if bindings[node.text] is None:
                raise build_syntax_error(
                    location,
                    f"'{node.text}' is not a field; there are {format_list(self._fields, 40)}",
                )
            if isinstance(bindings[node.text], CategoricalField):
                raise build_syntax_error(
                    location, f"'{node.text}' is text, which takes only = or != and a word"
                )
        bound = (self._bind_node(operand, location, bindings, quiet) for operand in node.operands)
        return replace(node, operands=tuple(bound))

    def _score_relation(self, relation: RelationConstraint) -> np.ndarray:
        target, graph = self._scores[normalize_concept_name(relation.target)], self._graph
        if relation.kind == "is a" or graph is None:
            return target
        # The last entry is for index -1, a missing object.
        target, score = (
            np.append(target, np.float32(0)),
            np.zeros(self._object_count + 1, np.float32),
        )
        if relation.kind == "has part":
            np.maximum.at(score, graph.enclosing_indices, target[:-1])
        elif relation.kind == "inside":
            # In a hole of one such object, or with no other kind of neighbor, as among segments.
            outer_mask = graph.enclosing_indices[graph.targets] != graph.sources
            score[graph.sources[outer_mask]] = 1
            np.minimum.at(score, graph.sources[outer_mask], target[graph.targets[outer_mask]])
            score[:-1] = np.maximum(score[:-1] * ~graph.edge_mask, target[graph.enclosing_indices])
        elif relation.min_border_fraction:
            match_mask = target[graph.targets] >= self._min_score
            border_fractions = np.bincount(
                graph.sources[match_mask], graph.border_fractions[match_mask], len(score)
            )
            score[:] = border_fractions >= relation.min_border_fraction * (1 - _ROUNDING_TOLERANCE)
        else:
            np.maximum.at(score, graph.sources, target[graph.targets])
        return score[:-1]


def _escape_percent(text: str) -> str:
    return text.replace("%", "%%")


def _format_relation(relation: RelationConstraint) -> str:
    kind = (
        f"shares {100 * relation.min_border_fraction:g}% with"
        if relation.min_border_fraction
        else relation.kind
    )
    if relation.is_negated:
        kind = "is not a" if kind == "is a" else f"not {kind}"
    return f"{kind} {relation.target}"
