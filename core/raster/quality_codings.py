"""Which values of a quality band mean cloud, shadow or no observation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ThematicaError
from ..parsing import parse_integers


@dataclass(frozen=True)
class QualityCoding:
    """The meaning of a quality band's values.

    Attributes:
        name: The preset's name; empty for a coding that the user typed.
        values: The values to mask.
        bits: A value is masked if any of these bits, counted from 0, is set.
        max_value: The largest value, other than a masked one, that such a band can hold.
        zero_is_clear: Whether 0 is clear even if it is tagged as nodata, as stacking a quality band
            with its imagery often does.
    """

    name: str = ""
    values: tuple[int, ...] = ()
    bits: tuple[int, ...] = ()
    max_value: float = np.inf
    zero_is_clear: bool = False

    def extend_flags(self, values: Sequence[int], bits: Sequence[int]) -> QualityCoding:
        """Return the coding that also masks these values and bits."""
        return replace(self, values=(*self.values, *values), bits=(*self.bits, *bits))

    def flag_pixels(
        self, codes: np.ndarray, nodata_mask: np.ndarray | None, *, band_label: str
    ) -> np.ndarray:
        """Return where the imagery is unusable, in the shape of `codes`."""
        flagged, invalid = self.classify_codes(codes, nodata_mask)
        if invalid.any():
            raise ThematicaError(
                f"'{band_label}' holds the value {codes[invalid][0]:g}, which a "
                f"{self.name or 'quality'} layer cannot; check QUALITY_PRESET and QUALITY_BAND."
            )
        return flagged

    def classify_codes(
        self, codes: np.ndarray, nodata_mask: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of flagged codes and of codes that this coding does not have."""
        if codes.dtype in (np.uint8, np.uint16) and codes.size > np.iinfo(codes.dtype).max + 1:
            every_code = np.arange(np.iinfo(codes.dtype).max + 1, dtype=codes.dtype)
            flagged, invalid = (table[codes] for table in self.classify_codes(every_code, None))
        else:
            integers = np.where(np.abs(codes) < 2.0**62, codes, np.int64(-1)).astype(np.int64)
            flagged = np.isin(integers, self.values)
            is_listed = flagged.copy()
            flagged |= integers & sum(1 << bit for bit in set(self.bits)) != 0
            # In a median composite, a value may lie halfway between two codes.
            is_code = (codes == integers) | (bool(self.name) & (codes == integers + 0.5))
            invalid = ~is_listed & (~is_code | (codes > self.max_value))
        if nodata_mask is not None:
            nodata_mask = nodata_mask & (codes != 0) if self.zero_is_clear else nodata_mask
            invalid &= ~nodata_mask
            # A product's nodata is missing imagery; a custom mask's often means "clear".
            flagged[nodata_mask] = bool(self.name) or np.isin(codes[nodata_mask], self.values)
        return flagged, invalid


CODINGS = {
    coding.name: coding
    for coding in (
        # No data, saturated, cloud shadow, cloud of medium and high probability, thin cirrus.
        QualityCoding("scl", values=(0, 1, 3, 8, 9, 10), max_value=11),
        # Landsat Collection 2: fill, dilated cloud, cirrus, cloud, cloud shadow.
        QualityCoding("qa_pixel", bits=(0, 1, 2, 3, 4)),
        # Landsat Collection 1: fill, cloud shadow, cloud.
        QualityCoding("pixel_qa", bits=(0, 3, 5)),
        # Cloud shadow, cloud, no observation.
        QualityCoding("fmask", values=(2, 4, 255), max_value=4, zero_is_clear=True),
        # No data, cloud, cloud shadow.
        QualityCoding("pyfmask", values=(0, 2, 3), max_value=5),
        # Cloud, adjacent to cloud or shadow, cloud shadow.
        QualityCoding("hls", bits=(1, 2, 3), max_value=255, zero_is_clear=True),
        # Opaque cloud, cirrus.
        QualityCoding("qa60", bits=(10, 11), zero_is_clear=True),
        # Not clear.
        QualityCoding("udm2", values=(0,), max_value=1),
        # MODIS vegetation indices: fill, cloud.
        QualityCoding("reliability", values=(-1, 3, 255), max_value=3, zero_is_clear=True),
        # Per cent.
        QualityCoding(
            "cloud_probability", values=(*range(50, 101), 255), max_value=100, zero_is_clear=True
        ),
        QualityCoding("cloud_mask", bits=tuple(range(8)), max_value=255, zero_is_clear=True),
        # A layer that is only called "cloud" may hold probabilities, which this refuses.
        QualityCoding("cloud_flag", values=(1, 255), max_value=1, zero_is_clear=True),
    )
}
CODINGS["cfmask"] = CODINGS["fmask"]


def parse_quality_rule(
    preset: str, values_text: str | None, bits_text: str | None, *, has_layers: bool
) -> tuple[list[int], list[int]]:
    """Return QUALITY_VALUES and QUALITY_BITS. These and a preset need layers to apply to."""
    values = parse_integers(values_text or "", "QUALITY_VALUES")
    bits = parse_integers(bits_text or "", "QUALITY_BITS")
    if any(not 0 <= bit < 32 for bit in bits):
        raise ThematicaError("QUALITY_BITS must be from 0 to 31.")
    if not has_layers and (values or bits or preset != "auto"):
        raise ThematicaError("A quality rule is set, but QUALITY has no layer to apply it to.")
    return values, bits


def identify_fmask_coding(codes: np.ndarray, imagery_mask: np.ndarray) -> str:
    """Return the key of `CODINGS` for a band that is only called Fmask, or "" if it is ambiguous.

    Fmask has 0 clear, 1 water, 2 shadow, 3 snow, 4 cloud and 255 fill. python-fmask has 0 fill,
    1 clear, 2 cloud, 3 shadow, 4 snow and 5 water. HLS packs bits.

    Args:
        codes: A sample of the band's stored values.
        imagery_mask: Whether the imagery has data at each of those pixels.
    """
    if ((codes > 5) & (codes < 255)).any():
        return "hls"
    if (codes == 5).any():
        return "pyfmask"
    zero_count, one_count = (np.count_nonzero((codes == code) & imagery_mask) for code in (0, 1))
    # Clipping also gives python-fmask's output a border of 255.
    if zero_count > one_count or (zero_count and (codes == 255).any()):
        return "fmask"
    if zero_count < 0.05 * np.count_nonzero(codes == 0):
        return "pyfmask"
    # Without a cloud, a shadow or snow, nothing over the imagery is masked in either coding.
    return "" if np.isin(codes, (2, 3, 4)).any() else "fmask"


def format_fmask_error(label: str) -> str:
    """Return the message for an Fmask band whose coding cannot be told from its values."""
    return (
        f"'{label}' may have Fmask's codes (0 clear, 2 shadow, 4 cloud) or python-fmask's "
        "(1 clear, 2 cloud, 3 shadow); give it to prepareimagery as QUALITY, with "
        "QUALITY_PRESET=fmask or QUALITY_PRESET=pyfmask."
    )
