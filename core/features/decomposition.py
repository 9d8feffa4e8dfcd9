"""A fitted PCA or MNF transform, and its file (.tht)."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..archive import (
    get_json_entry,
    is_index_subset,
    open_archive,
    parse_band_infos,
    require_valid,
    write_archive,
)
from ..bands import BandInfo
from ..kernels.moments import iterate_chunks
from ..raster.source import Pixels
from .band_ranges import QUANTILE_LEVELS, BandRanges
from .provenance import format_transform_provenance

VERSION = 2
_PREFIXES = {"pca": "PC", "mnf": "MNF"}
_ARRAY_LAYOUTS = {
    "read": "int64 read",
    "quantiles": "float64 levels read",
    "mean": "float64 read",
    "axes": "float64 components read",
    "variances": "float64 components",
}


@dataclass(frozen=True)
class Decomposition:
    """A `FeatureTransform` that computes components = `axes` @ (values - `mean`).

    A pixel is nodata in every component if it is nodata in any input band.

    Attributes:
        method: "pca" or "mnf".
        bands: Every band of the imagery that was fitted.
        band_indices: (input bands,) indices of the `bands` that the transform reads.
        ranges: The distribution of each input band.
        mean: (input bands,) mean.
        axes: (components, input bands) projection, for every component.
        variances: (components,) variances, in descending order.
        component_count: The number of leading components in the output.
    """

    halo: ClassVar[int] = 0
    dtype: ClassVar[np.dtype[Any]] = np.dtype(np.float32)

    method: str
    bands: list[BandInfo]
    band_indices: np.ndarray
    ranges: BandRanges
    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    component_count: int

    @property
    def variance_fractions(self) -> np.ndarray:
        return self.variances / self.variances.sum()

    @property
    def component_infos(self) -> list[BandInfo]:
        """Every component's description. Its recipe identifies the fit, for models to check."""
        identity = np.r_[self.mean, self.variances[0]].astype("<f4").tobytes()
        recipe = format_transform_provenance(f"{zlib.crc32(identity):08x}")
        labels = (f"{_PREFIXES[self.method]}{index + 1}" for index in range(len(self.axes)))
        return [BandInfo(label, label.lower(), recipe=recipe) for label in labels]

    @property
    def output_bands(self) -> list[BandInfo]:
        return self.component_infos[: self.component_count]

    def transform_block(self, pixels: Pixels) -> np.ndarray:
        """Return the (component_count, height, width) components of the input bands' pixels."""
        values = pixels.values.reshape(len(pixels.values), -1)
        output = np.empty((self.component_count, values.shape[1]), self.dtype)
        with np.errstate(all="ignore"):
            self.project_pixels(values, output)
        images = output.reshape(-1, *pixels.values.shape[1:])
        if pixels.nodata_mask is not None:
            np.copyto(images, np.nan, where=pixels.nodata_mask.any(axis=0))
        return images

    def project_pixels(self, values: np.ndarray, out: np.ndarray) -> None:
        """Fill the (component_count, pixels) array `out` from (input bands, pixels) `values`."""
        for chunk in iterate_chunks(*values.shape):
            centered = values[:, chunk].astype(np.float64)
            centered -= self.mean[:, None]
            out[:, chunk] = self.axes[: self.component_count] @ centered

    def save(self, path: str) -> None:
        """Write the transform file."""
        document = {
            "format": "thematica-transform",
            "version": VERSION,
            "method": self.method,
            "kept": self.component_count,
            "bands": [band.to_json() for band in self.bands],
        }
        values = {
            "read": self.band_indices,
            "quantiles": self.ranges.quantiles,
            "mean": self.mean,
            "axes": self.axes,
            "variances": self.variances,
        }
        arrays = {
            name: np.asarray(values[name], layout.split()[0])
            for name, layout in _ARRAY_LAYOUTS.items()
        }
        write_archive(path, document, arrays | self.ranges.to_arrays())

    @classmethod
    def load(cls, path: str) -> Decomposition:
        """Read a transform file; raise ThematicaError if it is damaged or too new."""
        with open_archive(path, "transform", VERSION) as (document, archive):
            method = get_json_entry(document, "method", str)
            component_count = get_json_entry(document, "kept", int)
            bands = parse_band_infos(document)
            archive.dimension_sizes["levels"] = len(QUANTILE_LEVELS)
            band_indices, quantiles, mean, axes, variances = (
                archive.read_array(name, layout) for name, layout in _ARRAY_LAYOUTS.items()
            )
            require_valid(method in _PREFIXES, "method")
            require_valid(is_index_subset(band_indices, len(bands)), "bands")
            require_valid(1 <= component_count <= len(axes) <= len(band_indices), "components")
            require_valid(variances.min() >= 0 and variances[0] > 0, "variances")
            ranges = BandRanges.from_archive(archive, quantiles, document["version"])
            return cls(method, bands, band_indices, ranges, mean, axes, variances, component_count)
