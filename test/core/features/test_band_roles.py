"""Finding an index's bands by name."""

import pytest

from thematica.core.bands import BandInfo, infer_sensor
from thematica.core.errors import ThematicaError
from thematica.core.features.band_roles import BandCandidate, find_band_by_role


def make_stack_bands(*names, file="stack"):
    infos = [
        BandInfo.from_names(name, file, number, len(names)) for number, name in enumerate(names, 1)
    ]
    return [BandCandidate(info, 0) for info in infer_sensor(infos)]


def make_file_bands(*stems):
    return [BandCandidate(BandInfo.from_names("", stem), index) for index, stem in enumerate(stems)]


@pytest.mark.parametrize(
    ("bands", "red", "nir"),
    [
        (make_stack_bands("Red edge", "Near Infra-Red", " RED "), 2, 1),
        (make_stack_bands("Band 5 - NIR", "B4 (Red, 665 nm)", "Thermal infrared"), 1, 0),
        (make_stack_bands("B4", "B5", "B8A", "B8"), 0, 3),
        (make_stack_bands("B4", "B5", "B8A"), 0, 2),
        (make_stack_bands("SR_B3", "SR_B4", "SR_B5", file="LC08_L2SP_stack"), 1, 2),
        (make_stack_bands("0.655 Micrometers", "0.664 Micrometers", "0.75 um", "0.85 um"), 1, 3),
        (make_file_bands("site_far_red", "site_near_infra_red", "site_red", "red_river_dem"), 2, 1),
        (make_file_bands(*(f"LT52240631988227CUB02_B{number}" for number in (3, 4, 5))), 0, 1),
        (
            make_file_bands(*(f"T33UUP_20230615T100601_B0{number}_10m" for number in (8, 4, 5))),
            1,
            0,
        ),
    ],
)
def test_bands_are_found_by_name_product_or_wavelength(bands, red, nir):
    assert (find_band_by_role("red", bands, "auto"), find_band_by_role("nir", bands, "auto")) == (
        red,
        nir,
    )


@pytest.mark.parametrize(
    "bands",
    [
        make_stack_bands("B3", "B4", "B5", "B8"),
        make_stack_bands("", "", "", "", file="LC08_L2SP_red"),
        make_stack_bands("Red edge", "Infrared", "Red ratio", "Red 2019"),
        make_stack_bands("Red", "NIR", "Red", "NIR"),
        make_stack_bands("665 nm", "842 nm", "665 nm", "842 nm"),
        make_file_bands("LC08_L1TP_B4", "LE07_L1TP_B3"),
        make_file_bands("LM05_L1TP_B3", "LM05_L1TP_B4"),
    ],
)
def test_ambiguous_role_raises(bands):
    with pytest.raises(ThematicaError, match="RED"):
        find_band_by_role("red", bands, "auto")


@pytest.mark.parametrize(("sensor", "nir"), [("tm", 1), ("oli", 2), ("sentinel2", 3)])
def test_sensor_determines_the_role_of_band_numbers(sensor, nir):
    assert find_band_by_role("nir", make_stack_bands("B3", "B4", "B5", "B8"), sensor) == nir
