"""Products through Processing: `openproduct`, and their paths as imagery."""

import shutil

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelParameter,
    QgsProcessingParameterFile,
    QgsProject,
    QgsRectangle,
    QgsReferencedRectangle,
)

import thematica
from thematica.core.errors import ThematicaError

from ..support import downloads
from ..support.downloads import assert_bands_equal, read_bands
from ..support.files import read_map, read_raster
from ..support.running import (
    classify_scene,
    create_algorithm,
    create_context,
    get_error_message,
    run_in_background,
    run_processing,
    run_qgis_process,
)
from ..support.scene import compute_expected_map

TRUE_CODES = np.broadcast_to(np.arange(60) // 20 + 1, (48, 60))


@pytest.fixture
def landsat(scene):
    return downloads.write_landsat(scene.directory)


def compute_map(download):
    values = np.array(list(download.expected.values()))
    return compute_expected_map(values, valid_mask=np.isfinite(values).all(axis=0))


def train_model(scene, paths):
    image = thematica.open_stack(paths)
    samples = thematica.extract_samples(image, scene.training, class_field="class")
    return thematica.train_model(thematica.MinimumDistance(), samples)


def predict_map(scene, model, path):
    thematica.predict_raster(model, thematica.open_stack(path), output_path=scene.output)
    return read_map(scene.output)


def test_one_command_takes_an_archive_to_a_map(scene, landsat):
    archive = landsat.make_archive("gztar")
    shutil.rmtree(landsat.directory)
    names = set(scene.read_directory_contents())
    run_qgis_process("maximumlikelihood", scene.build_parameters(INPUT=archive))
    assert np.array_equal(read_map(scene.output), compute_map(landsat))
    assert all(name.startswith("map.") for name in set(scene.read_directory_contents()) - names)


def test_parameter_check_does_not_load_a_product_as_a_layer(scene, landsat):
    context, algorithm = create_context(), create_algorithm("kmeans")
    definition = algorithm.parameterDefinition("INPUT")
    assert definition.type() == "multilayer"
    assert definition.checkValueIsAcceptable([landsat.make_archive("zip")], context)
    assert not context.temporaryLayerStore().count()
    assert not definition.checkValueIsAcceptable([scene.get_path("absent.tif")], context)
    parameters = {"INPUT": [scene.get_path("absent.zip")], "OUTPUT": scene.output}
    assert "absent.zip' does not exist" in get_error_message("kmeans", parameters)


def test_toolbox_task_takes_a_product_beside_a_raster(scene, landsat):
    parameters = scene.build_parameters(INPUT=[str(landsat.metadata), scene.raster])
    succeeded, result = run_in_background("maximumlikelihood", parameters)
    expected = landsat._replace(expected=landsat.expected | dict(enumerate(scene.values)))
    assert succeeded and np.array_equal(result.map, compute_map(expected))
    assert "Landsat 8 Level-2, 2023-06-02, masked by" in result.log


def test_model_passes_a_file_input_on_as_imagery(scene, landsat):
    model = QgsProcessingModelAlgorithm()
    model.addModelParameter(
        QgsProcessingParameterFile("scene"), QgsProcessingModelParameter("scene")
    )
    child, sources = (
        QgsProcessingModelChildAlgorithm("thematica:indices"),
        QgsProcessingModelChildParameterSource,
    )
    child.addParameterSources("INPUT", [sources.fromModelParameter("scene")])
    child.addParameterSources("OUTPUT", [sources.fromStaticValue(scene.output)])
    model.addChildAlgorithm(child)
    run_processing(model, {"scene": landsat.make_archive("zip")})
    red, nir = landsat.expected["SR_B4"], landsat.expected["SR_B5"]
    actual = read_raster(scene.output).filled(np.nan)
    np.testing.assert_allclose(actual, (nir - red) / (nir + red), atol=1e-5)


def test_workflow_accepts_a_product_and_names_a_damaged_one(scene, landsat):
    parameters = scene.build_parameters(INPUT=[str(landsat.directory)], OUTPUT=None, FOLDS=None)
    run_processing("clusterworkflow", parameters | {"map": scene.output})
    assert np.array_equal(read_map(scene.output) == -999, compute_map(landsat) == -999)
    (path := scene.directory / "partial.zip").write_bytes(b"PK\3\4")
    assert "truncated" in get_error_message("clusterworkflow", parameters | {"INPUT": [str(path)]})


def test_rules_read_a_product_by_role(scene, landsat):
    parameters = {"INPUT": [str(landsat.directory)], "RULES": "nir > 0.25: plant; else other"}
    result = run_processing("rules", parameters | {"OUTPUT": scene.output})
    nir = landsat.expected["SR_B5"]
    assert np.array_equal(result.map == result.map[nir > 0.25][0], nir > 0.25)


@pytest.mark.parametrize("data_name", ["cube.dat", "cube"])
def test_envi_header_stands_for_its_data_file(data_name, scene):
    gdal.Translate(scene.get_path(data_name), scene.raster, format="ENVI")
    (scene.directory / "cube.sta").write_bytes(bytes(30_000))
    shutil.copy(scene.raster, scene.get_path("cube.tif"))
    header = scene.get_path("cube.hdr")
    assert len(thematica.open_stack(header).band_names) == 4
    if data_name == "cube.dat":
        assert np.array_equal(classify_scene(scene, INPUT=[header]).map, scene.expected)


def test_outputs_cannot_overwrite_a_products_files(scene, landsat):
    for suffix in ("SR_B4.TIF", "ST_B10.TIF", "QA_PIXEL.TIF"):
        path = str(next(landsat.directory.glob(f"*{suffix}")))
        parameters = {"PRODUCT": str(landsat.directory), "OUTPUT": path}
        assert "would overwrite the input" in get_error_message("openproduct", parameters)
        parameters = {"INPUT": [str(landsat.metadata)], "OUTPUT": path}
        assert "would overwrite the input" in get_error_message("indices", parameters)
        with pytest.raises(ThematicaError, match="would overwrite the input"):
            thematica.run_algorithm("indices", **parameters)
    archive = landsat.make_archive("tar")
    with pytest.raises(ThematicaError, match="would overwrite the input"):
        train_model(scene, archive).save(archive)


def test_output_inside_the_products_directory_can_be_replaced(scene, landsat):
    output = shutil.copy(scene.raster, landsat.directory / f"{landsat.directory.name}_all.tif")
    result = thematica.run_algorithm("openproduct", PRODUCT=landsat.directory, OUTPUT=output)
    assert_bands_equal(read_bands(output), landsat.expected)
    assert result["DATE"] == "2023-06-02"
    assert result["NODATA_SHARE"] == downloads.make_cloud_mask().mean()


@pytest.mark.parametrize("form", ["text", "rectangle", "layer"])
def test_extent_ignores_the_projects_crs(form, scene, landsat):
    QgsProject.instance().setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    extent = {
        "text": "500030, 500510, 4999600, 4999980",
        "rectangle": QgsReferencedRectangle(
            QgsRectangle(500_030, 4_999_600, 500_510, 4_999_980),
            QgsCoordinateReferenceSystem("EPSG:32633"),
        ),
        "layer": scene.training,
    }[form]
    parameters = {"PRODUCT": str(landsat.directory), "EXTENT": extent, "OUTPUT": scene.output}
    run_processing("openproduct", parameters)
    expected = {label: band[2:40, 3:51] for label, band in landsat.expected.items()}
    assert_bands_equal(read_bands(scene.output), expected)


def test_model_applies_to_other_missions_by_wavelength(scene, landsat):
    landsat7 = downloads.write_landsat(scene.directory, mission=7)
    model = train_model(scene, landsat7.directory)
    for download, labels in (
        (landsat, "SR_B2 SR_B3 SR_B4 SR_B5 SR_B6 SR_B7"),
        (downloads.write_sentinel2(scene.directory), "B02 B03 B04 B08 B11 B12"),
    ):
        codes = predict_map(scene, model, download.directory)
        is_valid = np.isfinite([download.expected[label] for label in labels.split()]).all(axis=0)
        assert np.array_equal(codes != -999, is_valid)
        assert (codes == TRUE_CODES)[is_valid].mean() > 0.97
    with pytest.raises(ThematicaError, match="needs 7 bands, not 6"):
        predict_map(scene, train_model(scene, landsat.directory), landsat7.directory)


def test_model_of_band_files_gives_the_same_map_from_their_product(scene, landsat):
    paths = [*sorted(landsat.directory.glob("*SR_B[345].TIF")), *landsat.directory.glob("*QA*")]
    model = train_model(scene, paths)
    expected = predict_map(scene, model, paths)
    assert np.array_equal(predict_map(scene, model, landsat.directory), expected)


@pytest.mark.parametrize("word", ["sentinel", "landsat"])
def test_toolbox_search_finds_openproduct(word):
    from qgis.gui import QgsProcessingToolboxProxyModel

    def list_names(parent):
        for row in range(proxy.rowCount(parent)):
            yield (index := proxy.index(row, 0, parent)).data()
            yield from list_names(index)

    proxy = QgsProcessingToolboxProxyModel()
    proxy.setFilterString(word)
    assert create_algorithm("openproduct").displayName() in list_names(proxy.index(-1, -1))
