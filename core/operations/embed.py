"""Write the features of a pretrained encoder."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from .. import limits
from ..bands import parse_band_indices
from ..errors import ThematicaError
from ..features.band_ranges import MIN_PIXEL_COUNT, QUANTILE_LEVELS, BandRanges
from ..features.base import write_float_blocks
from ..features.pretrained.embedding import Embedding
from ..features.pretrained.features import EncoderFeatures, is_valid_token_size_list
from ..features.pretrained.files import locate_encoder
from ..feedback import Feedback
from ..options.pretrained import EmbedOptions
from ..parsing import parse_integers
from ..pipeline.inputs import open_for_training, open_matching_bands
from ..pipeline.transfer import TrainingBands
from ..raster.band_sampling import sample_bands_by_window
from ..raster.blocks import Block
from ..raster.drivers import get_raster_driver
from ..raster.pixel_size import measure_pixel_size
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..raster.window_sampling import sample_windows, select_valid_pixels
from ..runtime.parallel import resolve_thread_count

# Blocks mostly wait for the reader's own threads, so more of them would only take memory.
_MAX_BLOCK_THREADS = 4


def embed_imagery(
    sources: Sequence[RasterSource],
    *,
    output_path: str | os.PathLike[str],
    transform_path: str | os.PathLike[str] | None = None,
    output_transform_path: str | os.PathLike[str] | None = None,
    options: EmbedOptions | None = None,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> Embedding:
    """Fit an embedding to `sources`, or apply the one that is saved at `transform_path`.

    `output_path` receives the features as float32 bands, which are nodata where a band that the
    encoder sees is. `output_transform_path` receives the embedding.
    """
    options, feedback = options or EmbedOptions(), feedback or Feedback()
    output_path, thread_count = os.fspath(output_path), resolve_thread_count(options.thread_count)
    if transform_path is None:
        get_raster_driver(output_path, options.component_count > 1)
        stack, embedding = _fit_embedding(
            sources, options, thread_count, device, feedback.slice_progress(0, 0.3)
        )
        feedback = feedback.slice_progress(0.3, 1)
    else:
        embedding = Embedding.load(os.fspath(transform_path))
        indices = embedding.band_indices
        training_bands = TrainingBands(
            embedding.bands,
            indices,
            embedding.ranges,
            np.arange(len(indices)),
            embedding.pixel_size,
        )
        stack = open_matching_bands(sources, training_bands, options, thread_count, feedback)
        _sample_bands(stack, thread_count)
    features = embedding.features
    reader = features.bind(stack, encoder=options.encoder, thread_count=thread_count, device=device)

    def compute_block(block: Block) -> np.ndarray:
        values = reader.read_features(block.window)
        if block.pixels.nodata_mask is not None:
            nodata_mask = block.pixels.nodata_mask[features.channels.band_indices].any(axis=0)
            np.copyto(values, np.nan, where=nodata_mask)
        return values

    write_float_blocks(
        output_path,
        stack,
        compute_block,
        bands=embedding.output_bands,
        dtype=np.dtype(np.float32),
        thread_count=min(thread_count, _MAX_BLOCK_THREADS),
        feedback=feedback,
    )
    if output_transform_path is not None:
        embedding.save(os.fspath(output_transform_path))
    return embedding


def _fit_embedding(
    sources: Sequence[RasterSource],
    options: EmbedOptions,
    thread_count: int,
    device: str,
    feedback: Feedback,
) -> tuple[BandStack, Embedding]:
    """Return the stack of the bands that are read, and the embedding fitted to it."""
    token_sizes = _parse_token_sizes(options)
    locate_encoder(options.encoder)  # A missing encoder is reported before any pixel is read.
    imagery = open_for_training(sources, thread_count, feedback)
    stack, band_indices, channel_order = imagery.stack, imagery.band_indices, None
    if options.bands:
        requested_indices = parse_band_indices(options.bands, imagery.bands)
        if unusable := sorted(set(requested_indices) - set(band_indices.tolist())):
            raise ThematicaError(
                f"BANDS includes '{imagery.bands[unusable[0]].label}', which is a quality band, "
                "flagged as bad, or nodata everywhere."
            )
        is_requested = np.isin(band_indices, requested_indices)
        stack = stack.select_bands(np.flatnonzero(is_requested).tolist())
        band_indices = band_indices[is_requested]
        channel_order = np.searchsorted(band_indices, requested_indices).tolist()
    pixels = select_valid_pixels(sample_windows(stack, thread_count), np.arange(len(band_indices)))
    if pixels.shape[1] >= MIN_PIXEL_COUNT:
        ranges = BandRanges.from_pixels(pixels)
    else:
        samples = _sample_bands(stack, thread_count)
        ranges = BandRanges(np.transpose([np.quantile(row, QUANTILE_LEVELS) for row in samples]))
    features = EncoderFeatures.fit(
        stack,
        encoder=options.encoder,
        thread_count=thread_count,
        device=device,
        feedback=feedback,
        token_sizes=token_sizes,
        feature_count=options.component_count,
        band_indices=channel_order,
        precision=options.precision,
    )
    if features.feature_count < options.component_count:
        feedback.log_warning(
            f"The tokens of INPUT yield {features.feature_count} components, fewer than the "
            f"{options.component_count} of COMPONENTS."
        )
    pixel_size = measure_pixel_size(stack.grid)
    return stack, Embedding(features, imagery.bands, band_indices, ranges, pixel_size)


def _parse_token_sizes(options: EmbedOptions) -> list[int]:
    token_sizes = sorted(parse_integers(options.token_sizes, "TOKEN_SIZES"))
    if not is_valid_token_size_list(token_sizes):
        raise ThematicaError(
            f"TOKEN_SIZES must be 1 to {limits.MAX_ENCODER_SCALES} different whole numbers from "
            f"{limits.MIN_TOKEN_SIZE} to {limits.MAX_TOKEN_SIZE}; it is '{options.token_sizes}'."
        )
    if options.component_count < len(token_sizes):
        raise ThematicaError(
            f"COMPONENTS is {options.component_count}, but must be at least one for each of the "
            f"{len(token_sizes)} TOKEN_SIZES."
        )
    return token_sizes


def _sample_bands(stack: BandStack, thread_count: int) -> list[np.ndarray]:
    samples = sample_bands_by_window(stack, thread_count)
    if not all(map(len, samples)):
        raise ThematicaError("INPUT is nodata everywhere.")
    return samples
