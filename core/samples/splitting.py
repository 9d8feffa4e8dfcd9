"""Splitting samples for validation: the units that are held out, and their distance buffer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ..kernels.folds import build_folds

# The indices of a fold's training samples and of its test samples.
Fold = tuple[np.ndarray, np.ndarray]
_LATTICE_SIZE = 50


@dataclass(frozen=True)
class CrossValidationSplit:
    """A scheme of grouped cross-validation.

    Attributes:
        fold_count: The requested number of folds.
        unit_name: The noun for a held-out unit, such as "feature".
        unit_indices: (samples,) index of the unit that each sample is held out with.
        buffer_distance: Samples within this many meters of a test sample are not trained on.
        coordinates: (samples, 2) in meters. Needed only with a buffer.
        window_buffer: Nor are those within this many rows and columns, in `pixel_coordinates`.
        uses_derived_features: False if the folds must do without spatial features.
    """

    fold_count: int
    unit_name: str
    unit_indices: np.ndarray
    buffer_distance: float = 0.0
    coordinates: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    window_buffer: int = 0
    pixel_coordinates: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    uses_derived_features: bool = True

    def build_folds(
        self, labels: np.ndarray, sample_indices: np.ndarray | None = None
    ) -> list[Fold]:
        """Return the usable folds of all the samples, or of those at `sample_indices`."""
        sample_indices = np.arange(len(labels)) if sample_indices is None else sample_indices
        folds = []
        for train_positions, test_positions in build_folds(
            labels[sample_indices], self.unit_indices[sample_indices], self.fold_count
        ):
            train, test = sample_indices[train_positions], sample_indices[test_positions]
            for buffer, points, norm in (
                (self.buffer_distance, self.coordinates, 2),
                (self.window_buffer, self.pixel_coordinates, np.inf),
            ):
                if buffer:
                    distances = compute_nearest_distances(points[train], points[test], norm)
                    train = train[distances > buffer]
            trained_labels = np.unique(labels[train])
            test = test[np.isin(labels[test], trained_labels)]
            if len(trained_labels) > 1 and len(test):
                folds.append((train, test))
        return folds

    def describe_scheme(self, fold_count: int) -> str:
        """Return a phrase that describes the scheme with `fold_count` usable folds."""
        buffer_text = f" and {self.buffer_distance:,.10g} m from training" * bool(
            self.buffer_distance
        )
        if self.window_buffer:
            buffer_text += f" and {self.window_buffer} pixels from training"
        if not self.uses_derived_features:
            buffer_text += ", without spatial features as their windows would overlap"
        return f"{fold_count}-fold cross-validation, each {self.unit_name} kept whole{buffer_text}"

    def explain_missing_folds(self, labels: np.ndarray) -> str:
        """Return why there is no usable fold."""
        if self.buffer_distance and replace(self, buffer_distance=0).build_folds(labels):
            return "BUFFER leaves too little to train on"
        return f"cross-validation needs a class with at least two {self.unit_name}s"

    def explain_untested_class(self, labels: np.ndarray, label: int) -> str:
        """Return why no fold tests the class `label`."""
        if len(np.unique(self.unit_indices[labels == label])) == 1:
            return f"it has only one {self.unit_name}"
        if any(
            label in labels[test]
            for _, test in replace(self, buffer_distance=0, window_buffer=0).build_folds(labels)
        ):
            return "it is never far enough from training pixels"
        return f"its {self.unit_name}s all share a fold"


def compute_nearest_distances(
    points: np.ndarray, reference_points: np.ndarray, norm: float = 2
) -> np.ndarray:
    """Return the Minkowski distance from each point to the nearest of `reference_points`."""
    from scipy.spatial import cKDTree

    return np.asarray(cKDTree(reference_points).query(points, p=norm)[0])


def compute_map_distances(coordinates: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the rows or columns to the nearest of `coordinates`, for a lattice over an image."""
    steps = (np.arange(_LATTICE_SIZE) + 0.5) / _LATTICE_SIZE
    lattice = np.stack(np.meshgrid(*(steps * length for length in shape)), axis=-1).reshape(-1, 2)
    return compute_nearest_distances(np.floor(lattice), coordinates, np.inf)


def assign_spatial_blocks(
    coordinates: np.ndarray, feature_indices: np.ndarray, groups: np.ndarray, block_size: float
) -> np.ndarray:
    """Return the index of each sample's square block, which is that of its feature's center.

    Blocks with a group in common are merged. Indices follow the order of the groups.
    """
    feature_indices = np.unique(feature_indices, return_inverse=True)[1]
    centers = np.column_stack([np.bincount(feature_indices, axis) for axis in coordinates.T])
    cells = np.floor(centers / np.bincount(feature_indices)[:, None] / block_size)
    block_indices = (
        np.unique(cells, axis=0, return_inverse=True)[1].ravel()[feature_indices] + groups.max() + 1
    )
    return _label_components(groups, block_indices, block_indices.max() + 1)[groups]


def merge_nearby_units(
    unit_indices: np.ndarray, sample_indices: np.ndarray, coordinates: np.ndarray, distance: int
) -> np.ndarray:
    """Return new `unit_indices`, in which units within `distance` rows and columns are one.

    Distances are measured between the samples at `sample_indices`.
    """
    from scipy.spatial import cKDTree

    tree = cKDTree(coordinates[sample_indices])
    pairs = tree.query_pairs(distance, p=np.inf, output_type="ndarray")
    first, second = unit_indices[sample_indices][pairs.T]
    return _label_components(first, second, unit_indices.max() + 1)[unit_indices]


def _label_components(first: np.ndarray, second: np.ndarray, node_count: int) -> np.ndarray:
    """Return the connected component of each node of the graph with these edges."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_matrix((np.ones(len(first)), (first, second)), (node_count, node_count))
    return np.asarray(connected_components(adjacency, directed=False)[1], np.int64)


def select_validation_features(
    labels: np.ndarray, unit_indices: np.ndarray, validation_fraction: float, seed: int
) -> np.ndarray:
    """Return a mask of features to hold out: whole units, about the fraction of each class.

    Every class keeps a feature for training, and has one for validation if it can.
    """
    totals = np.bincount(labels)
    pairs, counts = np.unique(unit_indices * len(totals) + labels, return_counts=True)
    members: dict[int, dict[int, int]] = {}
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        members.setdefault(pair // len(totals), {})[pair % len(totals)] = count
    order = np.random.default_rng(seed).permutation(list(members)).tolist()
    class_sizes, target_counts = (
        totals.tolist(),
        np.maximum(1, np.floor(validation_fraction * totals + 0.5)).tolist(),
    )
    validation_counts, selected_units = [0] * len(class_sizes), set()

    def select_unit(unit: int) -> None:
        if all(
            validation_counts[label] + count < class_sizes[label]
            for label, count in members[unit].items()
        ):
            selected_units.add(unit)
            for label, count in members[unit].items():
                validation_counts[label] += count

    for unit in order:
        # How the classes' squared distances from their targets would change.
        change = sum(
            count
            * (count + 2 * (validation_counts[label] - target_counts[label]))
            / class_sizes[label]
            for label, count in members[unit].items()
        )
        if change < 0:
            select_unit(unit)
    for unit in sorted(order, key=lambda unit: sum(members[unit].values())):
        if not all(validation_counts[label] for label in members[unit]):
            select_unit(unit)
    return np.isin(unit_indices, list(selected_units))
