"""The input features that training samples came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import starmap, zip_longest
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ..samples.multipart import format_feature_id
from ..samples.sample_tables import SampleTable
from ..vector.labels import LabeledGeometries


class SourceFeatures(NamedTuple):
    """Each feature's id and hexadecimal WKB in `crs`, by a training set's feature index."""

    feature_ids: dict[int, str]
    get_geometry: Callable[[int], str]
    crs: str
    geometry_type: str

    @classmethod
    def from_geometries(cls, geometries: LabeledGeometries, crs: str) -> SourceFeatures:
        """Use the ids and shapes of `geometries`, which are in `crs`."""
        pairs = zip_longest(
            geometries.ids or range(len(geometries.shapes)), geometries.labels.parts
        )
        ids = dict(enumerate(starmap(format_feature_id, pairs)))
        return cls(ids, geometries.shapes.__getitem__, crs, "auto")

    @classmethod
    def from_sample_tables(
        cls,
        sample_tables: list[SampleTable],
        layer_indices: np.ndarray,
        coordinates: np.ndarray,
        feature_ids: Sequence[str],
        feature_indices: np.ndarray,
    ) -> SourceFeatures:
        """Represent each feature by its sample points, in the tables that have the first's CRS.

        The arguments after `sample_tables` have an entry for each joined row.
        """
        located_mask = np.array([table.crs == sample_tables[0].crs for table in sample_tables])[
            layer_indices
        ]
        located_mask &= np.isfinite(coordinates).all(axis=1)

        def get_geometry(feature_index: int) -> str:
            points = ogr.Geometry(ogr.wkbMultiPoint)
            for x, y in np.unique(
                coordinates[located_mask & (feature_indices == feature_index)], axis=0
            ).tolist():
                point = ogr.Geometry(ogr.wkbPoint)
                point.AddPoint_2D(x, y)
                points.AddGeometry(point)
            return bytes(points.ExportToIsoWkb()).hex()

        ids_by_index = dict(zip(feature_indices.tolist(), feature_ids, strict=True))
        return cls(ids_by_index, get_geometry, sample_tables[0].crs, "MultiPoint")
