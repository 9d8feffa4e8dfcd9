"""The error matrix and the measures that follow from it (Congalton 1991)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..legend import UNCLASSIFIED, MapClass, get_name_key
from ..tables import Table
from .estimates import AccuracyEstimates


@dataclass(frozen=True)
class ErrorMatrix:
    """An error matrix and its accuracy measures. Undefined measures are NaN.

    Attributes:
        counts: (classes + 1, classes) counts. Rows are the map's classes, then "unclassified";
            columns are the reference classes.
        source: Description of the data that the counts were measured on.
        notes: Why a class's accuracy is unknown, keyed by class index.
        estimates: Set for a probability sample, whose measures are weighted.
        is_partial: Whether too much is untested to give an overall accuracy or kappa.
    """

    classes: list[MapClass]
    counts: np.ndarray
    source: str
    notes: dict[int, str]
    estimates: AccuracyEstimates | None = None
    is_cross_validated: bool = False
    is_partial: bool = False

    @classmethod
    def create_unmeasured(cls, classes: list[MapClass], reason: str) -> ErrorMatrix:
        """Return an all-zero matrix with `reason` as the note of every class."""
        counts = np.zeros((len(classes) + 1, len(classes)), np.int64)
        return cls(
            classes, counts, f"not measured: {reason}", dict.fromkeys(range(len(classes)), reason)
        )

    @property
    def total_count(self) -> int:
        return int(self.counts.sum())

    @property
    def proportions(self) -> np.ndarray:
        """The cells as fractions of the map, or without a design as fractions of the counts."""
        return _compute_ratio(self._cells, self._cells.sum())

    @property
    def overall_accuracy(self) -> float:
        return (
            np.nan
            if self.is_partial
            else float(_compute_ratio(self._cells.trace(), self._cells.sum()))
        )

    @property
    def overall_ci95(self) -> float:
        return self.estimates.overall_ci95 if self.estimates else np.nan

    @property
    def quantity_disagreement(self) -> float:
        """Disagreement from wrong amounts of the classes (Pontius and Millones 2011)."""
        deficit = np.maximum(self._reference_totals - self._map_totals, 0).sum()
        return float(_compute_ratio(deficit, self._cells.sum()))

    @property
    def allocation_disagreement(self) -> float:
        """The rest of the disagreement, which swapping pixels could undo."""
        misallocated = np.minimum(self._reference_totals, self._map_totals) - self._cells.diagonal()
        return float(_compute_ratio(misallocated.sum(), self._cells.sum()))

    @property
    def kappa(self) -> float:
        total = float(self._cells.sum())
        chance_agreement = _compute_ratio(
            self._map_totals.astype(float) @ self._reference_totals, total**2
        )
        return float(_compute_ratio(self.overall_accuracy - chance_agreement, 1 - chance_agreement))

    @property
    def users_accuracy(self) -> np.ndarray:
        return self._compute_class_ratios(self._map_totals)

    @property
    def producers_accuracy(self) -> np.ndarray:
        return self._compute_class_ratios(self._reference_totals)

    @property
    def f1(self) -> np.ndarray:
        return self._compute_class_ratios((self._map_totals + self._reference_totals) / 2)

    @property
    def class_messages(self) -> dict[int, str]:
        """`notes` and the warnings about intervals, keyed by class index."""
        return (self.estimates.warnings if self.estimates else {}) | self.notes

    def list_rows(self, cells: np.ndarray | None = None) -> list[tuple[int | None, str, list[Any]]]:
        """Return each row's code, name and counts (or `cells`); "unclassified" only if nonzero."""
        values = (self.counts if cells is None else cells).tolist()
        rows = [
            (entry.code, entry.name, row) for entry, row in zip(self.classes, values, strict=False)
        ]
        if self.counts[-1].any():
            rows.append((None, UNCLASSIFIED, values[-1]))
        return rows

    def build_matrix_table(self, as_proportions: bool = False) -> Table:
        """Return the matrix as a table of counts or of proportions."""
        columns = {"code": "int", "name": "str"}
        columns |= dict.fromkeys(
            build_class_column_names("ref", self.classes), "float" if as_proportions else "int"
        )
        rows = (
            self.list_rows(self.proportions if as_proportions else None) if self.total_count else []
        )
        return Table(columns, [[code, name, *cells] for code, name, cells in rows])

    def build_accuracy_table(self) -> Table:
        """Return a row of accuracy measures per class."""
        measures = {
            "users_accuracy": self.users_accuracy,
            "producers_accuracy": self.producers_accuracy,
        }
        measures |= {"f1": self.f1} | (self.estimates.columns if self.estimates else {})
        columns = {"code": "int", "name": "str"} | dict.fromkeys(measures, "float")
        columns |= {"map_pixels": "int", "reference_pixels": "int", "note": "str"}
        values, messages = np.array(list(measures.values())).T.tolist(), self.class_messages
        counts = np.array([self.counts[:-1].sum(axis=1), self.counts.sum(axis=0)]).T.tolist()
        return Table(
            columns,
            [
                [
                    entry.code,
                    entry.name,
                    *map(convert_nan_to_none, values[index]),
                    *counts[index],
                    messages.get(index),
                ]
                for index, entry in enumerate(self.classes)
            ],
        )

    @property
    def _cells(self) -> np.ndarray:
        return self.estimates.weighted_matrix if self.estimates else self.counts

    @property
    def _map_totals(self) -> np.ndarray:
        return self._cells[:-1].sum(axis=1)

    @property
    def _reference_totals(self) -> np.ndarray:
        return self._cells.sum(axis=0)

    def _compute_class_ratios(self, totals: np.ndarray) -> np.ndarray:
        measure = _compute_ratio(self._cells.diagonal(), totals)
        measure[list(self.notes)] = np.nan
        return measure


def build_class_column_names(prefix: str, classes: Sequence[MapClass]) -> list[str]:
    """Return a column name per class, suffixed with its code where names repeat."""
    name_counts = Counter(get_name_key(entry.name) for entry in classes)
    return [
        f"{prefix}_{entry.name}" + f"_{entry.code}" * (name_counts[get_name_key(entry.name)] > 1)
        for entry in classes
    ]


def count_label_pairs(
    predicted_labels: np.ndarray, reference_labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Return the `counts` of an `ErrorMatrix` from two (n,) arrays of class indices.

    A predicted label equal to `class_count` means "unclassified".
    """
    cells = predicted_labels.astype(np.int64) * class_count + reference_labels
    return np.bincount(cells, None, (class_count + 1) * class_count).reshape(
        class_count + 1, class_count
    )


def convert_nan_to_none(value: float) -> float | None:
    """Return `value`, or `None` (NULL in a table) if it is NaN."""
    return None if np.isnan(value) else value


def _compute_ratio(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))
