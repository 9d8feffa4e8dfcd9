"""The transform that `embed` fits, and its file (.the)."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from ...archive import (
    get_json_entry,
    is_index_subset,
    open_archive,
    parse_band_infos,
    require_valid,
    write_archive,
)
from ...bands import BandInfo
from ..band_ranges import QUANTILE_LEVELS, BandRanges
from ..provenance import format_transform_provenance
from .features import EncoderFeatures

# Archives share one numbering, in which version 1 has no full band descriptions.
VERSION = 2


@dataclass(frozen=True)
class Embedding:
    """Encoder features, with a description of the imagery that they were fitted to.

    Attributes:
        bands: Every band of that imagery.
        band_indices: (input bands,) indices of the `bands` that `features` reads.
        ranges: The distribution of each input band.
        pixel_size: In meters, if known.
    """

    features: EncoderFeatures
    bands: list[BandInfo]
    band_indices: np.ndarray
    ranges: BandRanges
    pixel_size: float | None

    @property
    def output_bands(self) -> list[BandInfo]:
        """Each feature's description. Its recipe identifies the fit, for models to check."""
        identity = b"".join(array.tobytes() for array in self.features.to_arrays().values())
        recipe = format_transform_provenance(f"{zlib.crc32(identity):08x}")
        return [BandInfo(name, name, recipe=recipe) for name in self.features.feature_names]

    def save(self, path: str) -> None:
        """Write the embedding file."""
        document = {
            "format": "thematica-embedding",
            "version": VERSION,
            "bands": [band.to_json() for band in self.bands],
            "pixel_size": self.pixel_size or 0,
            "features": self.features.to_json(),
        }
        arrays = {"read": self.band_indices.astype(np.int64)} | self.ranges.to_arrays()
        write_archive(path, document, arrays | self.features.to_arrays())

    @classmethod
    def load(cls, path: str) -> Embedding:
        """Read an embedding file; raise ThematicaError if it is damaged or too new."""
        with open_archive(path, "embedding", VERSION) as (document, archive):
            bands = parse_band_infos(document)
            pixel_size = get_json_entry(document, "pixel_size", float)
            band_indices = archive.read_array("read", "int64 read")
            require_valid(is_index_subset(band_indices, len(bands)), "bands")
            require_valid(0 <= pixel_size < 1e38, "pixel size")
            archive.dimension_sizes["levels"] = len(QUANTILE_LEVELS)
            quantiles = archive.read_array("quantiles", "float64 levels read")
            ranges = BandRanges.from_archive(archive, quantiles, VERSION)
            features = EncoderFeatures.from_archive(
                get_json_entry(document, "features", dict), archive, len(band_indices)
            )
            return cls(features, bands, band_indices, ranges, pixel_size or None)
