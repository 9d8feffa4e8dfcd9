"""The reduction of tokens to principal components, and the cache of the results."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.decomposition import compute_principal_axes

# At the default scales, this holds the tokens of about 35 million pixels.
CACHE_BYTES = 128 << 20


@dataclass(frozen=True, eq=False)
class TokenProjection:
    """The features of one scale: `axes` @ (token - `mean`).

    Attributes:
        token_size: The side of a token, in pixels.
        mean: (token width,) float32 mean.
        axes: (components, token width) float32 axes.
    """

    token_size: int
    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, token_size: int, tokens: np.ndarray, component_count: int) -> TokenProjection:
        """Fit at most `component_count` components to (n, token width) `tokens`.

        The first has unit variance. The others keep their smaller variances, since whitening them
        makes a regularized linear classifier less accurate.
        """
        variances, axes = compute_principal_axes(np.cov(tokens.T, bias=True))
        rank = int((variances > 1e-10 * variances[0]).sum())
        axes = axes[: max(1, min(component_count, rank))] / np.sqrt(variances[0] or 1)
        return cls(token_size, tokens.mean(axis=0), axes.astype(np.float32))

    def project_tokens(self, tokens: np.ndarray) -> np.ndarray:
        """Return the (components, rows, columns) features of (rows, columns, width) `tokens`."""
        features = self.axes @ (tokens.reshape(-1, len(self.mean)) - self.mean).T
        # Only the axes of a damaged file can overflow.
        return np.asarray(np.nan_to_num(features).clip(-1e6, 1e6).reshape(-1, *tokens.shape[:2]))


class TokenCache:
    """A thread-safe cache of projected windows, which evicts the least recently used.

    Keys come from the encoder's input, so every reader of the same pixels shares an entry.
    """

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._byte_count, self._lock = 0, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenCache, ()

    def get_features(self, key: Hashable) -> np.ndarray | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def add_features(self, key: Hashable, features: np.ndarray) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = features
                self._byte_count += features.nbytes
            while self._byte_count > CACHE_BYTES:
                self._byte_count -= self._entries.popitem(last=False)[1].nbytes


def compute_cache_key(image: np.ndarray, token_size: int, device: str) -> Hashable:
    """Return the key of the window whose channels are the C-contiguous `image`."""
    return hashlib.sha256(image.data).digest(), image.shape, token_size, device
