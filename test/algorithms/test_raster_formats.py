"""The same imagery in every kind of file and layer."""

import zipfile

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterDataProvider, QgsRasterLayer

from ..support.files import write_raster
from ..support.running import (
    classify_scene,
    get_scene_error_message,
    run_in_background,
    run_processing,
)
from ..support.scene import compute_expected_map

TOKENS = ("B02", "B03", "B04", "B08")


@pytest.mark.parametrize(
    ("name", "driver", "options"),
    [
        ("a.tif", "GTiff", "BLOCKYSIZE=5 INTERLEAVE=BAND ENDIANNESS=BIG"),
        ("a.tif", "GTiff", "TILED=YES BLOCKXSIZE=16 BLOCKYSIZE=16"),
        ("a.tif", "COG", ""),
        ("a.vrt", "VRT", ""),
        ("a.bil", "ENVI", "INTERLEAVE=BIL"),
        ("a.bip", "ENVI", "INTERLEAVE=BIP"),
        ("a.img", "HFA", ""),
        ("a.jp2", "JP2OpenJPEG", "REVERSIBLE=YES QUALITY=100"),
    ],
)
def test_every_format_gives_the_same_map(scene, name, driver, options):
    gdal.Translate(
        scene.get_path(name), scene.raster, format=driver, creationOptions=options.split()
    )
    assert np.array_equal(classify_scene(scene, INPUT=[scene.get_path(name)]).map, scene.expected)


def write_netcdf_variables(scene):
    path = scene.get_path("cube.nc")
    gdal.Translate(path, scene.raster, format="netCDF", creationOptions=["FORMAT=NC4"])
    group = gdal.OpenEx(path, gdal.OF_MULTIDIM_RASTER | gdal.OF_UPDATE).GetRootGroup()
    for number, token in enumerate(TOKENS, start=1):
        group.OpenMDArray(f"Band{number}").Rename(token)
    return [f'NETCDF:"{path}":{token}' for token in TOKENS]


def write_geopackage_tables(scene):
    path = scene.get_path("bands.gpkg")
    for number, token in enumerate(TOKENS, start=1):
        options = [f"RASTER_TABLE={token}", "APPEND_SUBDATASET=YES"]
        gdal.Translate(path, scene.raster, bandList=[number], creationOptions=options)
    return [f"GPKG:{path}:{token}" for token in TOKENS]


def write_dotted_files(scene):
    pairs = zip(TOKENS, scene.values, strict=True)
    return [
        write_raster(scene.get_path(f"HLS.v2.0.{token}.tif"), band_array)
        for token, band_array in pairs
    ]


def write_zipped_files(scene):
    path = scene.get_path("product.zip")
    with zipfile.ZipFile(path, "w") as archive:
        for token, band_array in zip(TOKENS, scene.values, strict=True):
            archive.write(write_raster(scene.get_path("one.tif"), band_array), f"data/{token}.tif")
    return [f"/vsizip/{path}/data/{token}.tif" for token in TOKENS]


@pytest.mark.parametrize(
    "write_sources",
    [write_netcdf_variables, write_geopackage_tables, write_zipped_files, write_dotted_files],
)
def test_sublayers_give_the_same_map_and_are_matched_by_name(scene, write_sources):
    sources = write_sources(scene)
    trained = classify_scene(scene, INPUT=sources, OUTPUT_MODEL=scene.get_path("model.thm"))
    assert np.array_equal(trained.map, scene.expected)
    assert all(token in trained.log for token in TOKENS)
    layers = [QgsRasterLayer(source, "renamed") for source in reversed(sources)]
    parameters = {
        "INPUT": layers,
        "MODEL": trained["OUTPUT_MODEL"],
        "OUTPUT": scene.get_path("b.tif"),
    }
    assert np.array_equal(run_processing("applymodel", parameters).map, scene.expected)


def test_multi_variable_file_error_lists_the_variables(scene):
    variables = write_netcdf_variables(scene)
    assert ", ".join(variables) in get_scene_error_message(scene, INPUT=[scene.get_path("cube.nc")])


def test_one_geopackage_can_hold_the_imagery_and_the_areas(scene):
    options = ["RASTER_TABLE=red", "APPEND_SUBDATASET=YES"]
    gdal.Translate(scene.training, scene.raster, bandList=[3], creationOptions=options)
    assert np.array_equal(
        classify_scene(scene, INPUT=[scene.training]).map, compute_expected_map(scene.values[2:3])
    )


def test_virtual_raster_is_a_band_with_its_nodata(scene):
    values = scene.values.copy()
    values[2, 4:7, 6:28] = 0
    source_path = write_raster(scene.get_path("holed.tif"), values, nodata=0)
    definition, source = (
        QgsRasterDataProvider.VirtualRasterParameters(),
        QgsRasterDataProvider.VirtualRasterInputLayers(),
    )
    source.name, source.uri, source.provider = "s", source_path, "gdal"
    template_layer = QgsRasterLayer(source_path)
    definition.crs, definition.extent, definition.width, definition.height = (
        template_layer.crs(),
        template_layer.extent(),
        60,
        48,
    )
    definition.formula, definition.rInputLayers = '("s@4" - "s@3") / ("s@4" + "s@3")', [source]
    uri = QgsRasterDataProvider.encodeVirtualRasterProviderUri(definition)
    layer = QgsRasterLayer(uri, "ndvi", "virtualraster")

    visible = write_raster(scene.get_path("visible.tif"), values[:2])
    succeeded, result = run_in_background(
        "maximumlikelihood", scene.build_parameters(INPUT=[visible, layer])
    )
    red, infrared = values[2:].astype(float)
    features = np.array([*values[:2] / 1000, (infrared - red) / (infrared + red)])
    assert succeeded and np.array_equal(
        result.map, compute_expected_map(features, valid_mask=red > 0)
    )


@pytest.mark.parametrize("vrt_in_memory", [True, False])
def test_rasters_in_memory_keep_each_bands_type_scale_and_nodata(scene, vrt_in_memory):
    first, second = scene.values[0].copy(), scene.values[1] / np.float32(1000)
    first[4:6, 6:28], second[20:22, 6:28] = 0, -1
    directory = f"/vsimem/{scene.directory.name}"
    members = [
        write_raster(f"{directory}/first.tif", first, nodata=0, scale=1e-3),
        write_raster(f"{directory}/second.tif", second, nodata=-1),
    ]
    stack = f"{directory}/stack.vrt" if vrt_in_memory else scene.get_path("stack.vrt")
    gdal.BuildVRT(stack, members, separate=True).FlushCache()
    remaining_bands = write_raster(f"{directory}/rest.tif", scene.values[2:])
    mask_values = np.full(first.shape, 255)
    mask_values[36:38] = 0
    masked = gdal.Open(remaining_bands, gdal.GA_Update)
    masked.CreateMaskBand(gdal.GMF_PER_DATASET)
    masked.GetRasterBand(1).GetMaskBand().WriteArray(mask_values)
    masked = None
    result = classify_scene(scene, INPUT=[stack, remaining_bands])
    gdal.RmdirRecursive(directory)
    valid_mask = (first > 0) & (second > 0) & (mask_values > 0)
    assert np.array_equal(result.map, compute_expected_map(scene.values, valid_mask=valid_mask))


def test_complex_numbers_are_rejected(scene):
    write_raster(scene.raster, scene.values.astype("c8"))
    assert "amplitude" in get_scene_error_message(scene)
