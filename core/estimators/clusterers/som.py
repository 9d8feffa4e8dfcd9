"""Kohonen's (2001) self-organizing map.

Units lie on a grid. Each unit's vector w is the mean of the samples x, weighted by h(d), a function
that falls with the grid distance d from the unit to the best-matching unit of x. Each unit that is
the best match for some sample is a cluster.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ... import limits
from ...errors import ThematicaError
from ...kernels.som import fit_self_organizing_map
from ...legend import MapClass
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from .base import define_cluster_count_parameter
from .centroid_base import CentroidClusterer

# The RGB colors of the grid's upper and lower corners; other units interpolate them.
_CORNER_COLORS = np.array([[(20, 60, 190), (215, 40, 70)], [(20, 175, 120), (250, 225, 50)]])


@dataclass
class KohonenMap(CentroidClusterer):
    """A self-organizing map of `cluster_count` units."""

    info = EstimatorInfo(
        id="som",
        title="Self-organising map",
        group="Unsupervised",
        help=(
            "Clusters the pixels on a grid of units in which neighbours have similar spectra, and "
            "colours the map so that similar clusters look alike. The report's U-matrix shows "
            "where natural groups of units part."
        ),
        tags=("kohonen", "self-organizing", "u-matrix", "neural", "topology"),
        labels_by_probability=False,
    )

    units_ = FittedArray("units_", "float64 rows columns bands")
    # The row-major index of each cluster's unit.
    unit_indices_ = FittedArray("places_", "int64 classes")

    cluster_count: int = define_cluster_count_parameter(
        25, "They form the squarest grid possible: 25 is 5 × 5, and 12 is 3 × 4.", "Number of units"
    )
    row_count: int | None = define_parameter(
        "ROWS",
        int,
        "Rows of units",
        None,
        "For another shape of grid. It must divide the number of units; 1 gives a chain.",
        min_value=1,
        max_value=limits.MAX_CLASSES,
    )

    def _fit_centers(self, X: np.ndarray, fit_context: FitContext) -> np.ndarray:
        row_counts = range(1, math.isqrt(self.cluster_count) + 1)
        grid_height = self.row_count or max(
            row_count for row_count in row_counts if self.cluster_count % row_count == 0
        )
        grid_width, remainder = divmod(self.cluster_count, grid_height)
        if remainder:
            raise ThematicaError(
                f"ROWS is {grid_height}, which does not divide CLUSTERS, {self.cluster_count}."
            )
        fit_context.feedback.log_info(f"The grid has {grid_height} × {grid_width} units.")
        units = fit_self_organizing_map(X, grid_height, grid_width)
        self.units_, self.unit_indices_ = (
            units.reshape(grid_height, grid_width, -1),
            np.arange(len(units)),
        )
        return units

    def _order_clusters(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.unique(labels)

    def build_inference_state(self) -> None:
        super().build_inference_state()
        unit_count = math.prod(self.units_.shape[:2])
        if (
            unit_count != self.cluster_count
            or not np.isin(self.unit_indices_, np.arange(unit_count)).all()
        ):
            raise ValueError(
                f"units_ has {unit_count} units; it and unit_indices_ must fit "
                f"CLUSTERS={self.cluster_count}"
            )

    def explain_missing_clusters(self) -> str:
        return "the other units won no pixel of the sample" * (self.n_classes_ < self.cluster_count)

    def build_legend(self) -> list[MapClass]:
        """Return classes whose codes are unit numbers and whose colors follow the grid position."""
        row_weights, column_weights = (
            np.linspace([1, 0], [0, 1], length) for length in self.units_.shape[:2]
        )
        if len(row_weights) == 1 or len(column_weights) == 1:
            # A one-dimensional grid follows three edges of the color square, for more contrast.
            path_colors, path_positions = (
                _CORNER_COLORS[[0, 1, 1, 0], [0, 0, 1, 1]],
                np.linspace(0, 3, self.cluster_count),
            )
            colors = np.column_stack(
                [np.interp(path_positions, range(4), channel) for channel in path_colors.T]
            )
        else:
            colors = np.einsum(
                "ra,cb,abk->rck", row_weights, column_weights, _CORNER_COLORS
            ).reshape(-1, 3)
        rgb = colors.round().astype(np.uint8)
        return [
            MapClass(
                unit_index + 1, f"Cluster {unit_index + 1}", f"#{rgb[unit_index].tobytes().hex()}"
            )
            for unit_index in self.unit_indices_.tolist()
        ]

    def compute_u_matrix(self) -> np.ndarray:
        """Return the (2 × rows - 1, 2 × columns - 1) U-matrix (Ultsch and Siemon 1990).

        A cell between two units is their distance. Any other is the mean of the adjacent distances.
        """
        grid_height, grid_width, _ = self.units_.shape
        distances = np.full((2 * grid_height + 1, 2 * grid_width + 1), np.nan)
        distances[2:-1:2, 1::2] = np.linalg.norm(np.diff(self.units_, axis=0), axis=2)
        distances[1::2, 2:-1:2] = np.linalg.norm(np.diff(self.units_, axis=1), axis=2)
        interior = distances[1:-1, 1:-1]
        neighbors = [
            distances[:-2, 1:-1],
            distances[2:, 1:-1],
            distances[1:-1, :-2],
            distances[1:-1, 2:],
        ]
        return np.nanmean([interior, *neighbors], axis=0)
