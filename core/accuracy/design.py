"""The strata of a probability sample, and how they are read from a layer's fields."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import limits
from ..errors import ThematicaError
from ..legend import normalize_name
from ..vector.labels import LabeledGeometries, normalize_values


@dataclass(frozen=True)
class SamplingDesign:
    """A stratified design: within a stratum, every pixel has the same inclusion probability.

    Attributes:
        pixel_counts: (strata,) stratum sizes in pixels, NaN where unknown.
        hectares: (strata,) stratum areas, NaN where unknown.
        stratum_indices: (points,) stratum of each point, or -1 for none.
        point_areas: (points,) relative area of each point's pixel.
        missing_fraction: Fraction of the sampled region in strata that have no point in the layer.
        has_finite_correction: Whether variances include the finite population correction.
    """

    description: str
    stratum_names: list[str]
    pixel_counts: np.ndarray
    hectares: np.ndarray
    stratum_indices: np.ndarray
    point_areas: np.ndarray
    missing_fraction: float = 0.0
    has_finite_correction: bool = True

    @property
    def stratum_fractions(self) -> np.ndarray:
        amounts = self.pixel_counts if np.isnan(self.hectares).any() else self.hectares
        return amounts / amounts.sum()


def read_sampling_design(areas: LabeledGeometries) -> SamplingDesign:
    """Read the design from the fields that the `designsample` algorithm writes.

    Points are recounted, because some may have been deleted.
    """
    layer, columns = areas.labels.layer, areas.design
    keys = normalize_values(columns["stratum"])
    key_to_index = {
        key: index for index, key in enumerate(sorted(set(keys) - {""}, key=_get_natural_sort_key))
    }
    if not 0 < len(key_to_index) <= limits.MAX_CLASSES + 1:
        raise ThematicaError(
            f"Field 'stratum' of '{layer}' must name from 1 to {limits.MAX_CLASSES} strata, and "
            f"has {len(key_to_index):,}."
        )
    stratum_indices = np.array([key_to_index.get(key, -1) for key in keys])
    first_points = np.unique(stratum_indices, return_index=True)[1][-len(key_to_index) :]
    display_names = columns.get("strat_name", columns["stratum"])
    names = [
        normalize_name(str(display_names[index] or keys[index])) for index in first_points.tolist()
    ]
    member_mask = stratum_indices >= 0

    def read_point_values(field: str) -> np.ndarray:
        values = np.array(columns.get(field, [np.nan] * len(keys)), float)
        is_unknown = np.isnan(values[member_mask]).all()
        if not (is_unknown or (values[member_mask] > 0).all()):
            raise ThematicaError(
                f"Field '{field}' of '{layer}' must be above zero at every point with a stratum."
            )
        return values

    def read_stratum_values(field: str) -> np.ndarray:
        values = read_point_values(field)
        mismatch_mask = member_mask & ~np.isclose(
            values, values[first_points][stratum_indices], 1e-4, 0, True
        )
        if mismatch_mask.any():
            raise ThematicaError(
                f"Stratum '{names[stratum_indices[mismatch_mask.argmax()]]}' of '{layer}' has more "
                f"than one '{field}'; samples that were drawn on different maps cannot be merged."
            )
        return values[first_points]

    pixel_counts, hectares = read_stratum_values("stratum_px"), read_stratum_values("stratum_ha")
    if np.isnan(pixel_counts).all() and np.isnan(hectares).all():
        raise ThematicaError(f"'{layer}' gives no size for its strata in stratum_px or stratum_ha.")
    covered_fraction = pixel_counts.sum() / read_stratum_values("total_px").max()
    if covered_fraction > 1 + 1e-9:
        raise ThematicaError(
            f"The strata of '{layer}' add up to more than its 'total_px'; samples that were drawn "
            "on different maps cannot be merged."
        )
    description = "a simple random sample"
    if len(names) > 1 or covered_fraction < 1:
        description = "a stratified sample, weighted by its own strata"
    point_areas = np.nan_to_num(read_point_values("pixel_ha"), nan=1.0)
    missing_fraction = 1 - covered_fraction if covered_fraction < 1 - 1e-9 else 0.0
    return SamplingDesign(
        description, names, pixel_counts, hectares, stratum_indices, point_areas, missing_fraction
    )


def _get_natural_sort_key(key: str) -> tuple[int, str]:
    """Return a key that sorts decimal strings by numeric value."""
    return len(key) * key.isdecimal(), key
