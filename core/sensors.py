"""What the names of satellite products and bands say about their pixels."""

from __future__ import annotations

import re
from typing import NamedTuple


class Role(NamedTuple):
    """A spectral region: a pattern for its names, without spaces, and wavelengths in nanometres."""

    pattern: str
    min_wavelength: float
    wavelength: float
    max_wavelength: float


ROLES = {
    "blue": Role("blue", 450, 480, 510),
    "green": Role("green", 530, 560, 590),
    "red": Role("red", 630, 665, 690),
    "red_edge": Role("rededge1?", 697, 705, 720),
    "nir": Role("nir|nir08|nearir|nearinfrared", 770, 842, 900),
    "swir1": Role("(swir|shortwaveinfrared)(1|16)", 1550, 1610, 1750),
    "swir2": Role("(swir|shortwaveinfrared)(2|22)", 2080, 2200, 2350),
}

# For each sensor, the role and the central wavelength in nanometres of each band token.
SENSOR_BANDS: dict[str, dict[str, tuple[str, float]]] = {
    "sentinel2": {
        "b1": ("", 443), "b2": ("blue", 492), "b3": ("green", 560), "b4": ("red", 665),
        "b5": ("red_edge", 704), "b6": ("", 740), "b7": ("", 783), "b8": ("nir", 833),
        "b8a": ("", 865), "b9": ("", 945), "b10": ("", 1375), "b11": ("swir1", 1612),
        "b12": ("swir2", 2195),
    },
    "oli": {
        "b1": ("", 443), "b2": ("blue", 482), "b3": ("green", 561), "b4": ("red", 655),
        "b5": ("nir", 865), "b6": ("swir1", 1609), "b7": ("swir2", 2201), "b8": ("", 590),
        "b9": ("", 1373), "b10": ("", 10895), "b11": ("", 12005),
    },
    "tm": {
        "b1": ("blue", 485), "b2": ("green", 560), "b3": ("red", 660), "b4": ("nir", 835),
        "b5": ("swir1", 1650), "b6": ("", 11450), "b7": ("swir2", 2215), "b8": ("", 710),
    },
}  # fmt: skip

_SENSOR_PATTERNS = {
    "sentinel2": r"s2[abcd]_(msil|\d\d?[a-z]{3}_)|t\d\d[a-z]{3}_\d{8}t\d{6}|hls[._]s30[._]",
    "oli": r"l[co](0[89]_|[89]\d{13})|hls[._]l30[._]",
    "tm": r"(lt0[45]|le07)_|(lt[45]|le7)\d{13}",
}
# Informal names. They count only for band files, since a stack may number its bands by position.
_SENSOR_ALIASES = {
    "sentinel2": r"sentinel[-_ ]?2[abcd]?(?![a-z0-9])",
    "oli": r"(landsat[-_ ]?0?|l)[89](?![a-z0-9])",
    "tm": r"(landsat[-_ ]?0?[457]|l7)(?![a-z0-9])",
}


class Calibration(NamedTuple):
    """A stored value × `scale` + `offset` is in `units`; `fill` is the stored value for nodata."""

    units: str = ""
    scale: float = 1.0
    offset: float = 0.0
    fill: float | None = None


_LANDSAT_LEVEL2 = Calibration("reflectance", 2.75e-5, -0.2, 0)
_LANDSAT_THERMAL = Calibration("kelvin", 0.00341802, 149.0, 0)
# The first match counts. The text is a lower-case file name followed by a band description.
_CALIBRATION_PATTERNS = (
    (r"hls[._][ls]30[._]", Calibration("reflectance", 1e-4, 0.0, -9999)),
    (r"(st|l[cote]0\d_(cu|ak|hi)_.*_02_bt)_b(6|1[01])(?![a-z0-9])", _LANDSAT_THERMAL),
    # "SR" also abbreviates other sensors' surface reflectance.
    (r"(s2|sentinel|modis|planet).*sr_b\d", Calibration()),
    # Landsat Collection 1 and its analysis-ready tiles.
    (r"l[cote]0\d_.*(sr_band|toa_band|_(sr|ta)b)\d", Calibration("reflectance", 1e-4, 0.0, -9999)),
    (r"(sr|l[cote]0\d_(cu|ak|hi)_.*toa)_b\d(?![a-z0-9])", _LANDSAT_LEVEL2),
    (r"l[cote]0\d_l2s[pr]_\d{6}_\d{8}_\d{8}_02_", _LANDSAT_LEVEL2),
    (r"l[cote]0\d_(cu|ak|hi)_\d{6}_\d{8}_\d{8}_02_", _LANDSAT_LEVEL2),
    (r"l[cote](0\d_|\d{14}).*(reflectance|temperature|_sr|_toa|_bt)", Calibration()),
    (r"l[cotem](0\d_l1|\d{14})", Calibration("counts", fill=0)),
    (_SENSOR_PATTERNS["sentinel2"], Calibration(fill=0)),
)

# Each kind of quality band. "auxiliary" describes the observation, and flags no pixel.
_QUALITY_PATTERNS = {
    "hls": r"hls[^a-z].*fmask",
    "pyfmask": r"(ga_(ls|s2).*|oa_|py(thon)?[-_]?)fmask",
    "cfmask": "cfmask",
    "fmask": "fmask",
    "qa_pixel": "qa_pixel",
    "pixel_qa": "pixel_?qa",
    "scl": "scl|scene[ _]classification",
    "qa60": "qa60",
    "udm2": "udm2",
    "reliability": "pixel[ _]reliability|summaryqa",
    "cloud_probability": "(msk_)?cld(prb)?|cloud[ _]prob(ability)?",
    "cloud_mask": "clm|cloud[ _-]?mask",
    "auxiliary": (
        r"aot|wvp|snw|b?qa(10|20)?|udm|vi[ _]quality|detailedqa|atmos_opacity|sr_aerosol|[sv][az]a"
        r"|msk_(classi|detfoo|qualit|snwprb)\w*|st_(atran|cdist|drad|emis|emsd|trad|urad)"
    ),
}
# These are also ordinary abbreviations, which count only at the end of a name.
_SHORT_NAME_SUFFIX = r"(_(aerosol|radsat|lineage|\d+m|median|clip(ped)?))*"
# A file with one of these words is imagery to which a mask was applied.
_MASKED_IMAGERY = re.compile(r"(?<![a-z])(masked|applied|filtered|free|ndvi|stack)(?![a-z])")
_TERRAIN = re.compile(
    r"(?<![a-z])(d[est]m|ndsm|chm|srtm|elev(ation)?|altitude|height|slope|aspect|hillshade"
    r"|bathymetry|depth|dist(ance)?|population|canopy|fractions?|^p\d\d$)(?![a-z])"
)

_WAVELENGTH = re.compile(r"(?<![\d.,])(\d+(?:[.,]\d+)?) ?(nm|nanomet\w+|[uμ]m|micromet\w+)\b")
_FILLER_WORDS = {"band", "sr", "toa", "boa", "reflectance", "surface"}
# Before a colour's name, these make it another band.
_QUALIFIERS = {"infra", "far", "deep", "coastal", "ultra", "edge"}


def identify_sensor(product_name: str, *, is_band_file: bool = False) -> str:
    """Return the key of `SENSOR_BANDS` for a lower-case name with a product identifier, or ""."""
    patterns = [*_SENSOR_PATTERNS.items(), *(_SENSOR_ALIASES.items() if is_band_file else ())]
    return next((sensor for sensor, pattern in patterns if _has_match(pattern, product_name)), "")


def identify_calibration(product_name: str) -> Calibration:
    """Return what a lower-case product and band name implies about the stored values."""
    matches = (
        value for pattern, value in _CALIBRATION_PATTERNS if _has_match(pattern, product_name)
    )
    return next(matches, Calibration())


def identify_quality_kind(name: str, *, product_name: str = "") -> str:
    """Return the kind of quality band that a lower-case band or file name stands for, or ""."""
    # GDAL's Sentinel-2 driver writes "SCL, Scene Classification".
    name = name.partition(",")[0]
    if _MASKED_IMAGERY.search(name):
        return ""
    for kind, pattern in _QUALITY_PATTERNS.items():
        is_short = kind in ("auxiliary", "cloud_probability") and not identify_sensor(name)
        ending = f"{_SHORT_NAME_SUFFIX}$" if is_short else "(?![a-z])"
        text = f"{product_name} {name}" if kind in ("hls", "pyfmask") and "fmask" in name else name
        if re.search(rf"(?<![a-z])({pattern}){ending}", text):
            return kind
    return ""


def is_terrain_name(name: str) -> bool:
    """Return whether a lower-case name is that of a quantity for which 0 is an ordinary value."""
    return bool(_TERRAIN.search(name))


def is_polarization_name(name: str) -> bool:
    """Return whether a lower-case name is that of a radar channel, such as ``sigma0_vv``."""
    return bool(re.search(r"(?<![a-z])[hv]{2}(?![a-z])", name))


def parse_wavelength(text: str) -> float | None:
    """Return the nanometres in lower-case text such as ``0.665 um``, if it has any."""
    if match := _WAVELENGTH.search(text):
        return float(match[1].replace(",", ".")) * (1 if match[2][0] == "n" else 1000)
    return None


def parse_role(word: str) -> str | None:
    """Return the role that a word stands for, such as ``nir`` for "near infrared"."""
    letters = re.sub(r"[\W_]", "", word.casefold())
    return next((name for name, role in ROLES.items() if re.fullmatch(role.pattern, letters)), None)


def identify_role(name: str, *, is_file_name: bool) -> str:
    """Return the role in a lower-case name, or "".

    A band description must say nothing else. A file name must end in it.
    """
    words = re.findall(r"[^\W_]+", _WAVELENGTH.sub(" ", name))
    words = [
        word
        for word in words
        if word not in _FILLER_WORDS and not re.fullmatch(r"b(and)?\d{1,3}a?", word)
    ]
    if not is_file_name and words and words[0].isdecimal():
        # As in "Band 4 - Red".
        words = words[1:]
    for start in range(len(words) if is_file_name else min(1, len(words))):
        if role := parse_role("".join(words[start:])):
            return "" if start and words[start - 1] in _QUALIFIERS else role
    return ""


def _has_match(pattern: str, text: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9])(?:{pattern})", text))
