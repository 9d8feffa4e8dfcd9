"""The bounded sample of encoded windows to which a scale's PCA is fitted."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from ...feedback import Feedback
from ...raster.block_source import BlockSource
from ...runtime.parallel import map_lazily
from .channels import ChannelMapping
from .lattice import TokenLattice
from .reader import MAX_ENCODER_THREADS
from .tokens import compute_cache_key

if TYPE_CHECKING:
    from .network import Encoder

# Windows with data are taken in a fixed pseudorandom order, until one of these is reached.
_SAMPLE_TOKEN_COUNT, _MAX_SAMPLE_WINDOWS = 12_000, 48


def sample_tokens(
    source: BlockSource,
    channels: ChannelMapping,
    encoder: Encoder,
    token_size: int,
    device: str,
    thread_count: int,
    feedback: Feedback,
) -> tuple[dict[Hashable, np.ndarray], np.ndarray]:
    """Return the tokens of some windows by cache key, and the (n, width) ones that hold data."""
    lattice = TokenLattice(source.grid.window, token_size)
    windows = lattice.list_windows(lattice.extent)
    thread_count = min(thread_count, MAX_ENCODER_THREADS)

    def read_window(index: int) -> tuple[np.ndarray, np.ndarray]:
        image, valid_mask = channels.read_channels(source, lattice.to_pixels(windows[index]))
        shape = windows[index].height, token_size, windows[index].width, token_size
        return image, valid_mask.reshape(shape).any(axis=(1, 3))

    # A multiplicative hash shuffles the windows alike in every version of numpy.
    order = sorted(range(len(windows)), key=lambda index: (index + 1) * 2654435761 % 2**32)
    token_masks: list[np.ndarray] = []

    def generate_images() -> Iterator[np.ndarray]:
        # The selection precedes the encoding, so that no window is encoded and then discarded.
        with closing(map_lazily(read_window, order, thread_count)) as results:
            for image, token_mask in results:
                if token_mask.any():
                    token_masks.append(token_mask)
                    yield image
                token_count = sum(map(np.count_nonzero, token_masks))
                if token_count >= _SAMPLE_TOKEN_COUNT or len(token_masks) == _MAX_SAMPLE_WINDOWS:
                    return

    def encode_image(image: np.ndarray) -> tuple[Hashable, np.ndarray]:
        key = compute_cache_key(image, token_size, device)
        return key, encoder.encode_image(image, token_size)

    encoded, samples = {}, []
    expected_count = min(len(windows), _SAMPLE_TOKEN_COUNT / lattice.blend_weights.size)
    for index, (key, tokens) in enumerate(
        map_lazily(encode_image, generate_images(), thread_count)
    ):
        encoded[key] = tokens
        samples.append(tokens[token_masks[index]])
        feedback.set_progress(min(1, len(samples) / expected_count))
    return encoded, np.vstack(samples)
