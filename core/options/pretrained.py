"""Options of pretrained features."""

from __future__ import annotations

from dataclasses import dataclass

from .. import limits
from ..features.pretrained import PRECISIONS
from ..parameters import define_parameter
from .common import EncoderOptions, MatchOptions, RunOptions


@dataclass
class EmbedOptions(RunOptions, MatchOptions, EncoderOptions):
    """Options of `embed_imagery`."""

    component_count: int = define_parameter(
        "COMPONENTS",
        int,
        "Components",
        32,
        "How many bands to write, shared evenly among the token sizes. The default encoder has up "
        "to 384 for each.",
        min_value=1,
        max_value=limits.MAX_BANDS,
        advanced=False,
    )
    bands: str | None = define_parameter(
        "BANDS",
        str,
        "Bands",
        None,
        "Numbers or names. Three are shown to the encoder as red, green and blue, and more are "
        "reduced to three components. Left blank, it is true colour for multispectral imagery "
        "whose bands are named, and otherwise all bands.",
        advanced=False,
    )
    token_sizes: str = define_parameter(
        "TOKEN_SIZES",
        str,
        "Token sizes (pixels)",
        "10, 28",
        "The encoder describes squares with each of these sides. Halving one gives finer detail, "
        "and takes four times as long.",
    )
    precision: str = define_parameter(
        "PRECISION",
        str,
        "Precision",
        "auto",
        "auto uses 8-bit integers on an x86 processor, which is faster and nearly as accurate. "
        "float32 runs the encoder as published.",
        options=PRECISIONS,
    )
