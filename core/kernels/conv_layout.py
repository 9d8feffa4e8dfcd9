"""The shapes of a convolutional network's layers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class ConvLayout:
    """A network's architecture. `pool_size` is the pooling window's size; 1 disables pooling."""

    is_spatial: bool
    input_count: int
    class_count: int
    depth: int
    filter_count: int
    kernel_size: int
    stride: int
    pool_size: int
    uses_max_pooling: bool
    hidden_sizes: tuple[int, ...]

    @property
    def radius(self) -> int:
        """The radius of the receptive field, in pixels."""
        dilations = [self.stride**block for block in range(self.depth + 1)]
        return self.is_spatial * (
            self.kernel_size // 2 * sum(dilations[:-1]) + self.pool_size // 2 * dilations[-1]
        )

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(shape) + shape[0] for shape in self.get_weight_shapes())

    @property
    def flop_count(self) -> int:
        """The approximate cost per pixel. Memory traffic costs as much as the arithmetic."""
        return 4 * self.parameter_count * (1 if self.is_spatial else max(1, self.input_count // 8))

    def should_pool(self, length: int) -> bool:
        """Return whether to pool a spectrum of this `length`. Short ones would lose too much."""
        return self.pool_size > 1 and length >= 8 * self.pool_size

    def get_weight_shapes(self) -> list[tuple[int, ...]]:
        """Return each layer's weight shape, outputs first. Each output also has a bias."""
        filters, size, width = self.filter_count, self.kernel_size, self.filter_count
        shapes: list[tuple[int, ...]] = [(filters, self.input_count)]
        shapes += [(filters, 1, size, size), (filters, filters)] * self.depth
        if not self.is_spatial:
            shapes = [(filters, 1, size), *[(filters, filters, size)] * (self.depth - 1)]
            length = self.input_count
            for _ in range(self.depth):
                length = -(-length // self.stride)
                length //= self.pool_size if self.should_pool(length) else 1
            width *= length
        return shapes + [
            pair[::-1] for pair in pairwise([width, *self.hidden_sizes, self.class_count])
        ]
