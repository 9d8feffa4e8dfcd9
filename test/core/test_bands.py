"""The JSON form of a band's description, which is part of the model file format."""

from dataclasses import fields

import pytest
from osgeo import gdal

from thematica.core.bands import BandInfo
from thematica.core.raster.band_metadata import read_band_infos, write_band_info

ENTRIES = {
    "label": "B04", "name": "b04", "token": "b4", "recipe": "derived", "pixel_size": 10,
    "stem": "scene", "sensor": "sentinel2", "role": "red", "wavelength": 665,
    "units": "reflectance", "scale": 1e-4, "offset": -0.1, "fill": 0, "quality": "scl",
    "date": "2022-04-13",
}  # fmt: skip


def test_json_round_trip_keeps_every_key_in_order():
    assert len(ENTRIES) == len(fields(BandInfo))
    assert list(BandInfo.from_json(ENTRIES).to_json().items()) == list(ENTRIES.items())


@pytest.mark.parametrize("date", ["2022-13-01", "13.04.2022", "2022-04-13T10:00", 20220413])
def test_json_with_invalid_date_is_refused(date):
    with pytest.raises(ValueError, match="'date'"):
        BandInfo.from_json(ENTRIES | {"date": date})


def test_band_date_overrides_dataset_date():
    dataset = gdal.GetDriverByName("MEM").Create("", 1, 1, 2)
    dataset.SetMetadataItem("SENSING_TIME", "2021-06-30T15:07:59.024Z")
    write_band_info(dataset.GetRasterBand(1), BandInfo("red", date="2020-02-29"))
    infos = read_band_infos(dataset, [1, 2], layer_name="scene", stem="scene")
    assert [info.date for info in infos] == ["2020-02-29", "2021-06-30"]
