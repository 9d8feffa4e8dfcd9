"""The change matrix of two maps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..legend import UNCLASSIFIED, MapClass
from ..tables import Table
from .matrix import build_class_column_names, convert_nan_to_none


@dataclass(frozen=True)
class ChangeMatrix:
    """Cross-tabulation of two maps.

    Rows are the first map's `legend_entries` and columns the second's. Unknown `hectares` are NaN.
    A pixel that either map leaves unclassified is neither changed nor unchanged.
    """

    classes: list[MapClass]
    pixel_counts: np.ndarray
    hectares: np.ndarray

    @property
    def legend_entries(self) -> list[MapClass]:
        return [*self.classes, MapClass(None, UNCLASSIFIED, "#000000")]

    @property
    def visible_indices(self) -> list[int]:
        """Indices of the entries, with "unclassified" only if either map has any."""
        has_unclassified = self.pixel_counts[-1].any() or self.pixel_counts[:, -1].any()
        return list(range(len(self.classes) + bool(has_unclassified)))

    @property
    def has_areas(self) -> bool:
        return not np.isnan(self.hectares).any()

    @property
    def amounts(self) -> np.ndarray:
        """Hectares, or pixels where those are unknown."""
        return self.hectares if self.has_areas else self.pixel_counts

    @property
    def changed_fraction(self) -> float:
        """The changed fraction of the area that both maps classify."""
        return float(self.amounts[self.change_codes > 0].sum() / self.amounts[:-1, :-1].sum())

    @property
    def changed_hectares(self) -> float:
        return float(self.changed_fraction * self.hectares[:-1, :-1].sum())

    @property
    def unclassified_fraction(self) -> float:
        """The fraction of the common area that either map leaves unclassified."""
        return float((self.amounts[-1].sum() + self.amounts[:-1, -1].sum()) / self.amounts.sum())

    @property
    def unclassified_hectares(self) -> float:
        return float(self.unclassified_fraction * self.hectares.sum())

    @property
    def change_codes(self) -> np.ndarray:
        """Each cell's value in the change map: 0, from 1 for the changes, or -1 for nodata."""
        change_mask = (self.pixel_counts[:-1, :-1] > 0) & ~np.eye(len(self.classes), dtype=bool)
        return np.pad(
            change_mask.cumsum().reshape(change_mask.shape) * change_mask,
            (0, 1),
            constant_values=-1,
        )

    @property
    def transitions(self) -> list[list[int]]:
        """The row and column of each change that occurs, in the order of `change_codes`."""
        return np.argwhere(self.change_codes > 0).tolist()

    def build_matrix_table(self) -> Table:
        """Return the pixel counts, with the first map's classes as rows."""
        indices, entries = self.visible_indices, self.legend_entries[: len(self.visible_indices)]
        columns = {"code": "int", "name": "str"} | dict.fromkeys(
            build_class_column_names("to", entries), "int"
        )
        rows = zip(entries, self.pixel_counts[np.ix_(indices, indices)].tolist(), strict=True)
        return Table(columns, [[entry.code, entry.name, *counts] for entry, counts in rows])

    def build_transition_table(self) -> Table:
        """Return a row per class pair that occurs, with its change code and size."""
        columns = {"from_code": "int", "from_name": "str", "to_code": "int", "to_name": "str"}
        columns |= {"change": "int", "pixels": "int", "area_ha": "float"}
        entries, codes = (
            [(entry.code, entry.name) for entry in self.legend_entries],
            self.change_codes,
        )
        return Table(
            columns,
            [
                [
                    *entries[row], *entries[column],
                    int(codes[row, column]) if codes[row, column] >= 0 else None,
                    int(self.pixel_counts[row, column]),
                    convert_nan_to_none(self.hectares[row, column]),
                ]
                for row, column in np.argwhere(self.pixel_counts).tolist()
            ],
        )  # fmt: skip
