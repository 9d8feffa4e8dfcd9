"""Fitted encoder features: the channels, the encoder's identity, and a PCA for each scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import limits
from ...archive import ArchiveReader, get_json_entry, require_valid
from ...errors import ThematicaError
from ...feedback import Feedback
from ...raster.block_source import BlockSource
from ...runtime.devices import uses_cuda
from . import PRECISIONS
from .channels import ChannelMapping
from .files import EncoderIdentity, locate_encoder, locate_matching_encoder
from .reader import EncoderReader
from .sampling import sample_tokens
from .tokens import TokenCache, TokenProjection

DEFAULT_TOKEN_SIZES, DEFAULT_FEATURE_COUNT = (7, 28), 64
# The default encoder's work for a token, with the overlap of windows.
_FLOPS_PER_TOKEN = 7e7


@dataclass(frozen=True, eq=False)
class EncoderFeatures:
    """Principal components of a frozen encoder's patch tokens, at several scales.

    Attributes:
        identity: The encoder that the projections were fitted to.
        precision: One of `PRECISIONS`; see `network.load_encoder`.
        projections: One for each scale. The features follow their order.
        cache: The windows that `fit` and every reader have encoded. It is not saved or pickled.
    """

    identity: EncoderIdentity
    precision: str
    channels: ChannelMapping
    projections: tuple[TokenProjection, ...]
    cache: TokenCache = field(default_factory=TokenCache, repr=False)

    @property
    def feature_count(self) -> int:
        return sum(len(projection.axes) for projection in self.projections)

    @property
    def feature_names(self) -> list[str]:
        return [
            f"embedding {projection.token_size}px {index + 1}"
            for projection in self.projections
            for index in range(len(projection.axes))
        ]

    @classmethod
    def fit(
        cls,
        source: BlockSource,
        *,
        encoder: str | None = None,
        thread_count: int = 1,
        device: str = "auto",
        feedback: Feedback | None = None,
        token_sizes: Sequence[int] = DEFAULT_TOKEN_SIZES,
        feature_count: int = DEFAULT_FEATURE_COUNT,
        band_indices: Sequence[int] | None = None,
        precision: str = "auto",
    ) -> EncoderFeatures:
        """Fit to a bounded sample of `source`, without labels.

        Args:
            encoder: A hub name or a directory; None is the default encoder.
            token_sizes: The side of a token at each scale, in pixels.
            feature_count: Divided evenly among the scales. A small image yields fewer.
            band_indices: The bands that the channels come from; see `ChannelMapping.fit`.
        """
        feedback, files = feedback or Feedback(), locate_encoder(encoder)
        channels = ChannelMapping.fit(source, band_indices, thread_count, feedback)
        from .network import load_encoder

        device = _select_device(device, source, token_sizes, thread_count)
        network = load_encoder(files, device, precision)
        cache, projections, scale_count = TokenCache(), [], len(token_sizes)
        for index, token_size in enumerate(token_sizes):
            progress = feedback.slice_progress(index / scale_count, (index + 1) / scale_count)
            windows, tokens = sample_tokens(
                source, channels, network, token_size, device, thread_count, progress
            )
            component_count = len(range(index, feature_count, scale_count))
            projections.append(TokenProjection.fit(token_size, tokens, component_count))
            for key, window_tokens in windows.items():
                cache.add_features(key, projections[-1].project_tokens(window_tokens))
        return cls(files.identity, precision, channels, tuple(projections), cache)

    def bind(
        self,
        source: BlockSource,
        *,
        encoder: str | None = None,
        thread_count: int = 1,
        device: str = "auto",
    ) -> EncoderReader:
        """Return a reader for `source`, whose bands must be the fitted ones in order and units.

        `encoder` says where the fitted weights are, if not under their recorded name.
        """
        if len(source.band_infos) != len(self.channels.center):
            raise ValueError(
                f"source has {len(source.band_infos)} bands; expected {len(self.channels.center)}"
            )
        files = locate_matching_encoder(self.identity, encoder)
        from .network import load_encoder

        token_sizes = [projection.token_size for projection in self.projections]
        device = _select_device(device, source, token_sizes, thread_count)
        network = load_encoder(files, device, self.precision)
        if network.token_width != (token_width := len(self.projections[0].mean)):
            raise ThematicaError(
                f"The features were fitted to tokens of {token_width} values, but those of the "
                f"encoder in '{files.directory}' have {network.token_width}."
            )
        return EncoderReader(self, source, network, encoder, thread_count, device)

    def to_json(self) -> dict[str, Any]:
        """Return the document that `from_archive` takes."""
        return {
            "encoder": self.identity.to_json(),
            "precision": self.precision,
            "token_sizes": [projection.token_size for projection in self.projections],
        }

    def to_arrays(self, prefix: str = "encoder_") -> dict[str, np.ndarray]:
        """Return the archive's arrays, whose names start with `prefix`."""
        arrays = {
            "center": self.channels.center,
            "weights": self.channels.weights,
            "offset": self.channels.offset,
        }
        for index, projection in enumerate(self.projections):
            arrays |= {f"mean_{index}": projection.mean, f"axes_{index}": projection.axes}
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_archive(
        cls, document: Any, archive: ArchiveReader, band_count: int, prefix: str = "encoder_"
    ) -> EncoderFeatures:
        """Invert `to_json` and `to_arrays`, without the encoder. Raises ValueError if invalid."""
        identity = EncoderIdentity.from_json(get_json_entry(document, "encoder", dict))
        precision = get_json_entry(document, "precision", str)
        token_sizes = get_json_entry(document, "token_sizes", list)
        require_valid(precision in PRECISIONS, "encoder precision")
        require_valid(is_valid_token_size_list(token_sizes), "token sizes")
        bands, channels, width = (prefix + name for name in ("bands", "channels", "width"))
        archive.dimension_sizes |= {bands: band_count, channels: 3}
        mapping = ChannelMapping(
            archive.read_array(f"{prefix}center", f"float64 {bands}"),
            archive.read_array(f"{prefix}weights", f"float64 {channels} {bands}"),
            archive.read_array(f"{prefix}offset", f"float64 {channels}"),
        )
        projections = tuple(
            TokenProjection(
                token_size,
                archive.read_array(f"{prefix}mean_{index}", f"float32 {width}"),
                archive.read_array(f"{prefix}axes_{index}", f"float32 {prefix}{index} {width}"),
            )
            for index, token_size in enumerate(token_sizes)
        )
        features = cls(identity, precision, mapping, projections)
        require_valid(all(projection.axes.size for projection in projections), "token axes")
        require_valid(features.feature_count <= limits.MAX_BANDS, "token axes")
        return features


def is_valid_token_size_list(token_sizes: Sequence[Any]) -> bool:
    """Return whether `token_sizes` are distinct integers, within the limits on size and count."""
    return (
        0 < len(token_sizes) <= limits.MAX_ENCODER_SCALES
        and all(
            type(size) is int and limits.MIN_TOKEN_SIZE <= size <= limits.MAX_TOKEN_SIZE
            for size in token_sizes
        )
        and len(set(token_sizes)) == len(token_sizes)
    )


def _select_device(
    requested_device: str, source: BlockSource, token_sizes: Sequence[int], thread_count: int
) -> str:
    token_count = sum(source.grid.window.size / size**2 for size in token_sizes)
    is_cuda = uses_cuda(requested_device, token_count * _FLOPS_PER_TOKEN, thread_count)
    return "cuda" if is_cuda else "cpu"
