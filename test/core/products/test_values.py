"""Each product's reflectance, masks and band descriptions, against independent computations."""

import pickle
import re
import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from osgeo import gdal, osr

import thematica
from thematica.core.errors import ThematicaError
from thematica.core.feedback import Feedback
from thematica.core.operations.convert_product import convert_product
from thematica.core.options.products import OpenProductOptions
from thematica.core.raster.source import Raster, RasterSource
from thematica.core.raster.stack import BandStack

from ...support import downloads
from ...support.downloads import assert_bands_equal, convert_download, read_bands
from ...support.files import create_spatial_reference, read_raster
from ...support.public import get_scene_directory

LANDSAT_SCENE = "LC08_L2SP_008059_20191201_20200825_02_T1"
# The writer, the date, and the label and wavelength of the red band.
PRODUCTS = {
    "sentinel2_l2a": (downloads.write_sentinel2, "2023-06-01", "B04", 665),
    "sentinel2_l2a_2021": (
        partial(downloads.write_sentinel2, baseline="03.01"), "2023-06-01", "B04", 665
    ),
    "sentinel2_l1c": (partial(downloads.write_sentinel2, level="L1C"), "2023-06-01", "B04", 665),
    "sentinel2_l1c_2021": (
        partial(downloads.write_sentinel2, level="L1C", baseline="03.01"), "2023-06-01", "B04", 665
    ),
    "landsat9": (partial(downloads.write_landsat, mission=9), "2023-06-02", "SR_B4", 655),
    "landsat8_level1": (partial(downloads.write_landsat, level=1), "2023-06-02", "B4", 655),
    "landsat7": (partial(downloads.write_landsat, mission=7), "2023-06-02", "SR_B3", 660),
    "landsat4_level1": (
        partial(downloads.write_landsat, mission=4, level=1), "2023-06-02", "B3", 660
    ),
    "hls_s30": (downloads.write_hls, "2023-06-01", "B04", 665),
    "hls_l30": (partial(downloads.write_hls, instrument="L30"), "2023-06-01", "B04", 655),
    "planetscope": (downloads.write_planetscope, "2023-06-01", "red", 665),
    "planetscope_radiance": (
        partial(downloads.write_planetscope, band_count=4, is_radiance=True),
        "2023-06-01", "red", 665,
    ),
    "enmap": (downloads.write_enmap, "2022-07-24", "B003", 660.2),
    "enmap_bsq": (partial(downloads.write_enmap, suffix="BSQ"), "2022-07-24", "B003", 660.2),
}  # fmt: skip


@pytest.fixture(scope="module")
def sentinel2(tmp_path_factory):
    return downloads.write_sentinel2(tmp_path_factory.mktemp("sentinel2"))


@pytest.mark.parametrize("name", PRODUCTS)
def test_reflectance_mask_wavelength_and_date(name, tmp_path):
    write_product, date, red_label, wavelength = PRODUCTS[name]
    download = write_product(tmp_path)
    for path in (download.directory, download.metadata, download.make_archive("zip")):
        assert_bands_equal(convert_download(path, tmp_path), download.expected)
    infos = [band.info for band in Raster(RasterSource(str(tmp_path / "out.tif"))).bands]
    assert {(info.date, info.units, info.scale, info.offset) for info in infos} == {
        (date, "reflectance", 1, 0)
    }
    assert {info.label: info.wavelength for info in infos}[red_label] == wavelength


@pytest.mark.skipif(not hasattr(gdal, "GDT_Int8"), reason="GDAL 3.6 cannot write int8 arrays")
def test_embeddings_are_dequantized_and_written_north_up(tmp_path):
    download = downloads.write_alphaearth(tmp_path)
    for path in (download.metadata, download.directory, download.make_archive("zip")):
        assert_bands_equal(convert_download(path, tmp_path), download.expected)
    assert gdal.Open(str(tmp_path / "out.tif")).GetGeoTransform()[3::2] == (5_000_000, -10)

    stack = BandStack([RasterSource(str(download.metadata))])
    values, nodata_mask = stack.read_window(stack.grid.window)
    actual = np.where(nodata_mask, np.nan, values)[:, ::-1]
    np.testing.assert_allclose(actual, list(download.expected.values()), atol=1e-6)


@pytest.mark.parametrize("suffix", ["txt", "xml", "json"])
def test_real_landsat_product(suffix, tmp_path):
    stem = get_scene_directory(f"products/{LANDSAT_SCENE}") / LANDSAT_SCENE
    is_flagged = read_raster(f"{stem}_QA_PIXEL.TIF").data & 0b11111 != 0
    factors = {f"SR_B{number}": (2.75e-5, -0.2) for number in range(1, 8)}
    expected = {}
    for label, (gain, bias) in (factors | {"ST_B10": (0.00341802, 149)}).items():
        counts = read_raster(f"{stem}_{label}.TIF").data
        expected[label] = np.where(is_flagged | (counts == 0), np.nan, counts * gain + bias)
    assert 0.05 < np.isfinite(expected["SR_B4"]).mean() < 0.5
    assert_bands_equal(
        convert_download(f"{stem}_MTL.{suffix}", tmp_path, bands="1-7, 10"), expected
    )


@pytest.mark.parametrize(
    ("name", "added_counts", "suffix"),
    [
        ("S2A_MSIL1C_20210908T042701_N0301_R133_T46RER_20210908T070248", 0, ".jp2"),
        ("S2B_MSIL2A_20210122T133229_N0214_R081_T22HBD_20210122T155500", 0, ".jp2"),
        ("S2B_MSIL2A_20220413T150759_N0400_R025_T33XWJ_20220414T082126", 1000, ".tif"),
    ],
)
def test_real_safe_tree_with_generated_pixels(name, added_counts, suffix, tmp_path):
    directory = shutil.copytree(get_scene_directory(f"products/{name}.SAFE"), tmp_path / "scene")
    root = ElementTree.parse(next(directory.glob("MTD_*.xml")))
    files = [element.text for element in root.iter("IMAGE_FILE")]
    expected = downloads.write_sentinel2_images(
        directory, files, added_counts=added_counts, suffix=suffix
    )
    if "L1C" in name:
        downloads.write_cloud_polygons(next(directory.glob("GRANULE/*")) / "QI_DATA")
    result = convert_product(directory, output_path=tmp_path / "out.tif")
    assert_bands_equal(read_bands(result.output_path), downloads.apply_cloud(expected))
    assert result.bands[3].wavelength == float(list(root.iter("CENTRAL"))[3].text)
    assert result.bands[3].date.replace("-", "") == name[11:19]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("B08, b4", "B08 B04"),
        ("Red near infrared", None),
        ("near infrared; RED", "B08 B04"),
        ("red nir", "B04 B08"),
        ("2-4, 11", "B02 B03 B04 B11"),
        ("B02-B04,B8A", "B02 B03 B04 B8A"),
        ("10", None),
    ],
)
def test_bands_are_chosen_by_name_role_or_sensor_number(text, labels, sentinel2, tmp_path):
    if labels is None:
        with pytest.raises(ThematicaError, match="BANDS: no band is named"):
            convert_download(sentinel2.directory, tmp_path, bands=text)
        return
    expected = {label: sentinel2.expected[label] for label in labels.split()}
    assert_bands_equal(convert_download(sentinel2.directory, tmp_path, bands=text), expected)


def test_coarser_resolution_reads_suppliers_files_and_averages_the_rest(sentinel2, tmp_path):
    bands = convert_download(sentinel2.directory, tmp_path, bands="B04,B08,B11", resolution=20)
    expected = {
        label: sentinel2.expected[label][::2, ::2].copy() for label in ("B04", "B08", "B11")
    }
    expected["B04"][-1, [0, -1]] = np.nan
    blocks = np.ma.masked_invalid(sentinel2.expected["B08"]).reshape(24, 2, 30, 2)
    expected["B08"] = blocks.mean(axis=(1, 3)).filled(np.nan)
    assert_bands_equal(bands, expected)


def test_coarser_pixel_is_masked_if_any_part_is_cloud(tmp_path):
    download = downloads.write_landsat(tmp_path)
    (values,) = convert_download(download.directory, tmp_path, bands="red", resolution=40).values()
    expected = downloads.make_cloud_mask().reshape(12, 4, 15, 4).any(axis=(1, 3))
    assert np.array_equal(np.isnan(values), expected)


def test_default_resolution_is_that_of_the_finest_chosen_band(sentinel2, tmp_path):
    bands = convert_download(sentinel2.directory, tmp_path, bands="B01,B11", mask_clouds=False)
    assert bands["B01"].shape == (24, 30)
    assert np.isnan(bands["B11"]).sum() == 2


def test_bounds_in_any_crs_select_the_pixels_that_they_touch(sentinel2, tmp_path):
    convert = partial(convert_product, sentinel2.directory, output_path=tmp_path / "out.tif")
    expected = {label: band[5:21, 3:60] for label, band in sentinel2.expected.items()}
    assert_bands_equal(
        read_bands(convert(bounds=(500_035, 509_000, 4_999_795, 4_999_950)).output_path), expected
    )
    to_degrees = osr.CoordinateTransformation(*map(create_spatial_reference, (32633, 4326)))
    corners = to_degrees.TransformPoints([(500_035, 4_999_795), (500_700, 4_999_945)])
    result = convert(bounds=np.array(corners).T[:2].ravel(), bounds_crs="EPSG:4326")
    assert_bands_equal(read_bands(result.output_path), expected)
    assert gdal.Open(result.output_path).GetGeoTransform()[::3] == (500_030, 4_999_950)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"bounds": (15, 16, 45, 46)},
            "off the imagery, which covers 500000,500600,4999520,5000000",
        ),
        ({"bounds": (16, 15, 45, 46)}, "xmin,xmax,ymin,ymax"),
        ({"bounds": (15, 16, 45, 46), "bounds_crs": "EPSG:1"}, "unknown CRS 'EPSG:1'"),
        ({"bounds": (500_100, 500_200, 4_999_830, 4_999_870)}, "all fill, cloud or shadow"),
        ({"options": OpenProductOptions(resolution=0.0001)}, "RESOLUTION must be at least 1"),
    ],
)
def test_unusable_grid_is_refused(arguments, message, sentinel2, tmp_path):
    with pytest.raises(ThematicaError, match=re.escape(message)):
        convert_product(sentinel2.directory, output_path=tmp_path / "out.tif", **arguments)


def test_multispectral_scanner_has_its_own_band_roles(tmp_path):
    download = downloads.write_landsat(tmp_path, mission=5, level=1)
    text = re.sub(r"FILE_NAME_BAND_[57].*", "", download.metadata.read_text())
    download.metadata.write_text(text.replace('"TM"', '"MSS"'))
    expected = {label: download.expected[label] for label in ("B2", "B4")}
    assert_bands_equal(convert_download(download.directory, tmp_path, bands="red,nir"), expected)


def test_pickled_stack_reads_the_same_pixels(sentinel2):
    stack = BandStack([RasterSource(sentinel2.make_archive("zip"), is_product=True)])
    copy = pickle.loads(pickle.dumps(stack.select_bands([3])))
    values, nodata_mask = copy.read_window(stack.grid.window)
    assert_bands_equal(
        {"B04": np.where(nodata_mask, np.nan, values)[0]}, {"B04": sentinel2.expected["B04"]}
    )


def test_absent_optional_mask_is_a_warning(tmp_path):
    download, messages = downloads.write_planetscope(tmp_path), []
    next(download.directory.rglob("*udm2*")).unlink()
    feedback = Feedback(lambda kind, value: messages.append((kind, value)))
    convert_product(download.directory, output_path=tmp_path / "out.tif", feedback=feedback)
    assert ["udm2" in value for kind, value in messages if kind == "warning"] == [True]


def test_open_stack_takes_options_after_the_path(sentinel2):
    image = thematica.open_stack(f"{sentinel2.directory}|option:BANDS=4,11|option:RESOLUTION=60")
    assert (image.band_names, image.grid.width) == (["B04", "B11"], 10)
    with pytest.raises(ThematicaError, match="no option SIZE; its options are BANDS"):
        thematica.open_stack(f"{sentinel2.directory}|option:SIZE=60")
