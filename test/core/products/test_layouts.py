"""Products as users store them, and damaged ones."""

import os
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from osgeo import gdal

import thematica
from thematica.core.errors import ThematicaError

from ...support import downloads
from ...support.downloads import assert_bands_equal, convert_download


@pytest.fixture
def landsat(tmp_path):
    return downloads.write_landsat(tmp_path / "downloads")


@pytest.fixture
def sentinel2(tmp_path):
    return downloads.write_sentinel2(tmp_path / "downloads")


def get_error_message(path, tmp_path, **options):
    with pytest.raises(ThematicaError) as exception_info:
        convert_download(path, tmp_path, **options)
    return str(exception_info.value)


def replace_text(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("has_top_directory", [True, False])
def test_archive_is_read_in_place(archive_format, has_top_directory, landsat, tmp_path):
    archive = Path(landsat.make_archive(archive_format, has_top_directory=has_top_directory))
    shutil.rmtree(landsat.directory)
    archive = archive.rename(archive.with_name("Forêt 1" + "".join(archive.suffixes).upper()))
    assert_bands_equal(convert_download(archive, tmp_path), landsat.expected)
    assert list(archive.parent.iterdir()) == [archive]


def test_zip_inside_a_tarball(tmp_path):
    download = downloads.write_enmap(tmp_path)
    with tarfile.open(tmp_path / "order.tar.gz", "w:gz") as archive:
        archive.add(download.make_archive("zip"), "dims_op_oc/ENMAP.HSI.L2A/scene.ZIP")
    assert_bands_equal(convert_download(tmp_path / "order.tar.gz", tmp_path), download.expected)


@pytest.mark.parametrize("convert_case", [str.upper, str.lower])
def test_renamed_directories_and_other_letter_case(convert_case, sentinel2, tmp_path):
    for path in sorted(sentinel2.directory.rglob("*"), reverse=True):
        is_granule = path.parent.name == "GRANULE"
        path.rename(path.with_name("g" if is_granule else convert_case(path.name)))
    directory = sentinel2.directory.rename(tmp_path / "june [v2]")
    assert_bands_equal(convert_download(f"{directory}{os.sep}", tmp_path), sentinel2.expected)


def test_metadata_saved_on_windows_and_archive_made_on_macos(landsat, tmp_path):
    text = landsat.metadata.read_text().replace("\n", "\r\n")
    landsat.metadata.write_bytes(text.encode("utf-8-sig"))
    with zipfile.ZipFile(path := landsat.make_archive("zip"), "a") as archive:
        archive.writestr(f"__MACOSX/._{landsat.metadata.name}", b"\0\5\26\7")
    assert_bands_equal(convert_download(path, tmp_path), landsat.expected)


def test_directory_of_several_products(landsat, sentinel2, tmp_path):
    parent = landsat.directory.parent
    sentinel2.make_archive("zip")
    Path(landsat.make_archive("tar")).rename(parent / "copy.tar")
    assert "set SCENE" in get_error_message(parent, tmp_path)
    assert_bands_equal(convert_download(parent, tmp_path, scene="2023-06-02"), landsat.expected)
    assert_bands_equal(convert_download(parent, tmp_path, scene="s2a"), sentinel2.expected)
    assert thematica.open_stack(parent).band_names == [*sentinel2.expected, *landsat.expected]


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("fraction", [0, 0.3, 0.8])
def test_truncated_archive_is_refused(archive_format, fraction, landsat, tmp_path):
    path = Path(landsat.make_archive(archive_format))
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert "is truncated" in get_error_message(path, tmp_path)


@pytest.mark.parametrize("pattern", ["*B04_10m.jp2", "*SCL_20m.jp2", "MTD_MSIL2A.xml"])
@pytest.mark.parametrize("fraction", [0, 0.9])
def test_truncated_file_is_refused(pattern, fraction, sentinel2, tmp_path):
    (path,) = sentinel2.directory.rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    message = get_error_message(sentinel2.directory, tmp_path)
    assert path.stem in message and "damaged" in message


def test_missing_file_is_refused_only_if_it_is_needed(sentinel2, tmp_path):
    next(sentinel2.directory.rglob("*B04_10m.jp2")).unlink()
    next(sentinel2.directory.rglob("*SCL_20m.jp2")).unlink()
    assert "band B04 is missing" in get_error_message(sentinel2.directory, tmp_path)
    assert "cloud mask is missing" in get_error_message(sentinel2.directory, tmp_path, bands="8")
    bands = convert_download(sentinel2.directory, tmp_path, bands="8", mask_clouds=False)
    assert list(bands) == ["B08"]


def test_missing_calibration_is_refused(landsat, sentinel2, tmp_path):
    replace_text(sentinel2.metadata, "<BOA_ADD_OFFSET.*</BOA_ADD_OFFSET>", "")
    assert "BOA_ADD_OFFSET" in get_error_message(sentinel2.directory, tmp_path)
    replace_text(landsat.metadata, "REFLECTANCE_ADD_BAND_4.*", "")
    assert "REFLECTANCE_ADD_BAND_4" in get_error_message(landsat.directory, tmp_path)


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        ("2023-06-02", "06/02/2023", "no date of acquisition"),
        ("2.75e-05", "0", "positive gain"),
        ("2.75e-05", "2,75e-05", "2,75e-05"),
        ("LANDSAT_8", "LANDSAT_3", "Landsat 3 OLI_TIRS are not supported"),
        (
            "END_GROUP = IMAGE_ATTRIBUTES",
            "END_GROUP = PRODUCT_METADATA",
            "before Landsat Collection 2",
        ),
    ],
)
def test_unusable_metadata_is_refused(pattern, replacement, cause, landsat, tmp_path):
    replace_text(landsat.metadata, pattern, replacement)
    assert cause in get_error_message(landsat.directory, tmp_path)


def test_unknown_product_is_refused(landsat, tmp_path):
    landsat.metadata.unlink()
    for path in (landsat.directory, landsat.make_archive("zip"), next(landsat.directory.iterdir())):
        assert "is not a known product: Sentinel-2" in get_error_message(path, tmp_path)
    assert "does not exist" in get_error_message(tmp_path / "absent.SAFE", tmp_path)
    with pytest.raises(ThematicaError, match="neither a raster nor a known product"):
        thematica.open_stack(landsat.directory)


@pytest.mark.parametrize("prefix", ["../", "..\\\\", "{parent}/", "GRANULE/../../"])
def test_path_outside_the_product_is_refused(prefix, landsat, sentinel2, tmp_path):
    parent = landsat.directory.parent
    for download, pattern, reference in (
        (landsat, "*SR_B4.TIF", r"LC08\w*SR_B4"),
        (sentinel2, "*B04_10m.jp2", r"GRANULE[\w/]*B04_10m"),
    ):
        (path,) = download.directory.rglob(pattern)
        path.rename(parent / path.name)
        replace_text(download.metadata, reference, prefix.format(parent=parent) + path.stem)
        assert "outside the product" in get_error_message(download.directory, tmp_path)


def test_external_entity_is_not_loaded(sentinel2, tmp_path):
    (tmp_path / "value.txt").write_text("10000")
    declaration = f'<!DOCTYPE p [<!ENTITY value SYSTEM "{(tmp_path / "value.txt").as_uri()}">]>'
    sentinel2.metadata.write_text(
        declaration + sentinel2.metadata.read_text().replace(">10000<", ">&value;<")
    )
    assert "undefined entity" in get_error_message(sentinel2.directory, tmp_path)


def test_virtual_rasters_inside_a_product_are_not_followed(landsat, tmp_path):
    (path,) = landsat.directory.glob("*SR_B4.TIF")
    outside = shutil.copy(path, tmp_path / "outside.tif")
    # As a sidecar, this would mask every pixel.
    mask = gdal.Translate(f"{path}.msk", outside, format="VRT", scaleParams=[[0, 1, 0, 0]])
    mask.SetMetadataItem("INTERNAL_MASK_FLAGS_1", "2")
    del mask
    assert_bands_equal(convert_download(landsat.directory, tmp_path), landsat.expected)
    gdal.GetDriverByName("VRT").CreateCopy(str(path), gdal.Open(str(outside)))
    assert "is not a GeoTIFF" in get_error_message(landsat.directory, tmp_path)


def test_zip_of_one_raster_and_zarr_store_still_open_as_rasters(scene):
    with zipfile.ZipFile(scene.get_path("scene.zip"), "w") as archive:
        archive.write(scene.raster, "scene.tif")
    gdal.Translate(scene.get_path("band.zarr"), scene.raster, format="Zarr", bandList=[1])
    image = thematica.open_stack([f"/vsizip/{archive.filename}", scene.get_path("band.zarr")])
    assert len(image.band_names) == 5
