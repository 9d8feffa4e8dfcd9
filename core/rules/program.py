"""Evaluation of bound rules on pixels."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import ThematicaError
from ..kernels.forest import FlatForest, VoteCounter, round_down_to_float32
from ..legend import MapClass
from .evaluation import TruthValue, ValueLookup, evaluate_expression, to_truth_value
from .expressions import Node
from .levels import BandQuantization

# Up to this many conditions are tested on every pixel. More go to the tree kernel.
_MAX_MASK_CONDITIONS = 24
_CHUNK_PIXELS = 1 << 16
_CHUNK_BYTES = 32 << 20


class DerivedValue(NamedTuple):
    """A named value or a spectral index. `dependencies` names bands and earlier values."""

    compute: Callable[[ValueLookup], Any]
    dependencies: Sequence[str]


def build_band_node(band_index: int) -> Node:
    """Return the bound name node of a zero-based band index."""
    return Node("name", f"@{band_index}")


def get_band_index(node: Node) -> int | None:
    """Invert `build_band_node`; return `None` for any other node."""
    return int(node.text[1:]) if node.kind == "name" and node.text[0] == "@" else None


class RuleProgram:
    """Executable rules.

    `steps` is as in `RuleSet`. `band_indices` lists the bands that the rules read, as indices in
    `quantizations`.
    """

    def __init__(
        self,
        classes: list[MapClass],
        steps: Sequence[Node | int],
        derived: Mapping[str, DerivedValue],
        required_nodes: Sequence[Node],
        quantizations: Sequence[BandQuantization],
    ) -> None:
        self.classes, self._steps, self._quantizations = classes, steps, quantizations
        conditions = [step for step in steps if isinstance(step, Node)]
        self.used_names = {
            name for node in (*conditions, *required_nodes) for name in node.list_names()
        }
        for name in reversed(list(derived)):
            self.used_names.update(derived[name].dependencies if name in self.used_names else ())
        self._derived = {name: value for name, value in derived.items() if name in self.used_names}
        self.band_indices = sorted(int(name[1:]) for name in self.used_names - derived.keys()) or [
            0
        ]
        self._band_rows = {f"@{band}": row for row, band in enumerate(self.band_indices)}
        self._tree_evaluator: VoteCounter | None = None
        self._features: dict[tuple[Node, bool], int] = {}
        self._thresholds: dict[Node, np.ndarray] = {}
        if len(conditions) > _MAX_MASK_CONDITIONS:
            self._build_tree(conditions)
        pixel_bytes = 8 * (len(self.band_indices) + len(self._derived)) + 4 * len(self._features)
        self._chunk_size = min(
            _CHUNK_PIXELS << 2 * bool(self._tree_evaluator),
            _CHUNK_BYTES // pixel_bytes // 256 * 256,
        )

    def predict_labels(self, values: np.ndarray) -> np.ndarray:
        """Return (n,) labels for `values`, which has a row per entry of `band_indices`.

        A pixel is nodata if it reaches a condition that is undefined for it.
        """
        labels = np.zeros(values.shape[1], np.min_scalar_type(len(self.classes) + 1))
        for chunk, chunk_labels in zip(
            self.split_chunks(values), self.split_chunks(labels), strict=True
        ):
            if self._tree_evaluator:
                chunk_labels[:] = self._tree_evaluator.count_votes(
                    self._compute_tree_features(chunk)
                )[0]
            else:
                self._predict_with_masks(self.build_lookup(chunk), chunk_labels)
        return labels

    def split_chunks(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the last axis into views small enough to hold every derived value in memory."""
        starts = range(0, values.shape[-1], self._chunk_size)
        return [values[..., start : start + self._chunk_size] for start in starts]

    def build_lookup(self, values: np.ndarray) -> ValueLookup:
        """Compute the derived values of a chunk, and return a lookup of values by name."""
        cache: dict[str, Any] = {}

        def get_value(name: str) -> Any:
            if name not in cache:
                cache[name] = values[self._band_rows[name]].astype(np.float64, copy=False)
            return cache[name]

        for name, derived in self._derived.items():
            cache[name] = derived.compute(get_value)
        return get_value

    def _predict_with_masks(self, lookup: ValueLookup, labels: np.ndarray) -> None:
        def assign_label(label: int, mask: np.ndarray) -> None:
            # Arithmetic is several times faster than a masked assignment.
            np.add(labels, mask.view(np.uint8) * np.array([label], labels.dtype), out=labels)

        pending_masks = [np.ones(len(labels), bool)]
        for step in self._steps:
            active_mask = pending_masks.pop()
            if not isinstance(step, Node):
                assign_label(step, active_mask)
            elif active_mask.any():
                outcome = to_truth_value(evaluate_expression(step, lookup))
                if outcome.unknown_mask is not None:
                    assign_label(len(self.classes) + 1, active_mask & outcome.unknown_mask)
                pending_masks += [
                    active_mask & ~outcome.possible_mask,
                    active_mask & outcome.true_mask,
                ]
            else:
                pending_masks += [active_mask, active_mask]

    def _build_tree(self, conditions: Sequence[Node]) -> None:
        """Build the tree kernel's input: a feature per thresholded band and per other condition."""
        general_conditions = {node for node in conditions if not _is_threshold(node)}
        if len(general_conditions) > limits.MAX_RULE_VALUES:
            raise ThematicaError(
                f"RULES has {len(general_conditions):,} conditions other than one band against a "
                f"number; the limit is {limits.MAX_RULE_VALUES:,}."
            )
        band_thresholds: dict[Node, list[float]] = {}
        for node in filter(_is_threshold, conditions):
            band_thresholds.setdefault(node.operands[0], []).append(_get_threshold(node))
        self._thresholds = {
            band: np.unique(thresholds) for band, thresholds in band_thresholds.items()
        }

        # A feature, its threshold and a leaf's label.
        nodes: list[tuple[int, float, int]] = []
        for step in self._steps:
            if not isinstance(step, Node):
                nodes.append((-1, 0, step))
            elif _is_threshold(step):
                encoded_threshold, is_negated = (
                    self._encode_threshold(step.operands[0], _get_threshold(step)),
                    step.text[0] == ">",
                )
                feature = self._features.setdefault(
                    (step.operands[0], is_negated), len(self._features)
                )
                nodes.append(
                    (
                        feature,
                        math.nextafter(-encoded_threshold, -math.inf)
                        if is_negated
                        else encoded_threshold,
                        0,
                    )
                )
            else:
                feature = self._features.setdefault((step, False), len(self._features))
                nodes += [(feature, 0, 0), (-1, 0, len(self.classes) + 1), (feature, 1, 0)]
        band, threshold, label = np.array(nodes).T
        right_children, open_splits = np.full(len(nodes), -1, np.int32), []
        for index, (feature, *_) in enumerate(nodes[:-1]):
            if feature >= 0:
                open_splits.append(index)
            else:
                right_children[open_splits.pop()] = index + 1
        # Each leaf's weight is its label, so a pixel's vote count is its label.
        trees = FlatForest(
            np.zeros(1, np.int32),
            band.astype(np.int32),
            round_down_to_float32(threshold.clip(-3e38, 3e38)),
            right_children,
            np.zeros(len(nodes), np.int32),
            label.astype(np.uint16),
        )
        self._tree_evaluator = VoteCounter(trees, len(self._features), 1)

    def _get_float32_quantization(self, band: Node) -> BandQuantization | None:
        """Return the band's quantization if float32 represents its stored values exactly."""
        quantization = self._quantizations[get_band_index(band) or 0]
        return (
            quantization
            if quantization.is_float32
            or (quantization.is_discrete and quantization.stored_dtype.itemsize <= 2)
            else None
        )

    def _encode_threshold(self, band: Node, threshold: float) -> float:
        """Encode `threshold` for the float32 kernel: as a stored value, or else as its rank."""
        if quantization := self._get_float32_quantization(band):
            return (
                quantization.find_floor_level(threshold) if quantization.is_discrete else threshold
            )
        return float(self._thresholds[band].searchsorted(threshold))

    def _compute_tree_features(self, values: np.ndarray) -> np.ndarray:
        rows = np.empty((len(self._features), values.shape[1]), np.float32)
        lookup = self.build_lookup(values)
        for row, (node, negated) in zip(rows, self._features, strict=True):
            if get_band_index(node) is None:
                outcome: TruthValue = to_truth_value(evaluate_expression(node, lookup))
                # 0 where unknown, 1 where true and 2 where false.
                row[:] = ~outcome.possible_mask * np.float32(2) + outcome.true_mask
                continue
            band_values, quantization = (
                values[self._band_rows[node.text]],
                self._get_float32_quantization(node),
            )
            if quantization is None:
                row[:] = self._thresholds[node].searchsorted(
                    band_values.astype(np.float64, copy=False)
                )
            elif (quantization.scale, quantization.offset) == (1, 0):
                row[:] = band_values
            else:
                np.rint(
                    (band_values - quantization.offset) * (1 / quantization.scale),
                    out=row,
                    casting="unsafe",
                )
            if negated:
                np.negative(row, out=row)
        return rows


def _is_threshold(node: Node) -> bool:
    if node.kind != "compare" or node.text in ("=", "!="):
        return False
    return get_band_index(node.operands[0]) is not None and node.operands[1].kind == "number"


def _get_threshold(node: Node) -> float:
    """Return the greatest value on the lower side of a threshold comparison."""
    value = node.operands[1].value
    return value if node.text in ("<=", ">") else math.nextafter(value, -math.inf)
