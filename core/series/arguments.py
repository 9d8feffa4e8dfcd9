"""The imagery of an algorithm that may be given a time series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..options.series import GapOptions
from ..raster.source import RasterSource


@dataclass(frozen=True)
class SeriesSources(Sequence[RasterSource]):
    """The rasters of INPUT, with the cloud masks and the options that make them a time series."""

    sources: Sequence[RasterSource]
    quality_sources: Sequence[RasterSource] = ()
    options: GapOptions = field(default_factory=GapOptions)

    @classmethod
    def from_sources(cls, sources: Sequence[RasterSource]) -> SeriesSources:
        """Return `sources` themselves, or plain ones with no masks and the default options."""
        return sources if isinstance(sources, SeriesSources) else cls(sources)

    def __getitem__(self, index: Any) -> Any:
        return self.sources[index]

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def is_explicit(self) -> bool:
        """Whether the user gave masks, dates or a quality rule."""
        options = self.options
        typed_values = options.dates, options.quality_values, options.quality_bits
        return bool(self.quality_sources) or any(typed_values) or options.quality_preset != "auto"
