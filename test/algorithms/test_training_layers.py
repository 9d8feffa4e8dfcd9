"""Training layers in any format, CRS or edit state give the pixels that QGIS shows under them."""

from pathlib import Path

import numpy as np
import pytest
from osgeo import osr
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFeature,
    QgsFillSymbol,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsRendererCategory,
    QgsVectorLayer,
)

from thematica.core.model.serialization import load_model

from ..support.files import (
    UTM_EPSG,
    create_spatial_reference,
    format_map_coordinates,
    make_box_wkt,
    make_point_wkt,
    make_ring_wkt,
    read_map,
    write_raster,
    write_vector,
)
from ..support.running import (
    classify_scene,
    get_scene_error_message,
    run_in_background,
    run_qgis_process,
)
from ..support.scene import compute_expected_map, make_label_image, make_training_features

# Water's label on cropland: using it would change the map.
MISLABELED_FEATURE = (make_box_wkt(0, 9, 18, 7), {"class": 3})


def assert_expected_map(scene, **overrides):
    result = classify_scene(scene, **overrides)
    assert np.array_equal(result.map, scene.expected)
    return result


def assert_training_pixels(scene, label_image, **overrides):
    """Assert that the model has the class pixel counts and means of `label_image`."""
    model = scene.get_path("model.thm")
    result = classify_scene(scene, "minimumdistance", OUTPUT_MODEL=model, **overrides)
    class_samples = [
        scene.values[:, label_image == label] for label in np.unique(label_image) if label
    ]
    assert load_model(model).predictor.labeled_counts.tolist() == [
        samples.shape[1] for samples in class_samples
    ]
    means = load_model(model).signatures.means
    np.testing.assert_allclose(means, [samples.mean(axis=1) for samples in class_samples])
    return result


def format_vertices(vertices, suffix=""):
    return ", ".join(format_map_coordinates(*vertex) + suffix for vertex in vertices)


def create_feature(layer, wkt, **values):
    new_feature = QgsFeature(layer.fields())
    new_feature.setGeometry(QgsGeometry.fromWkt(wkt))
    for name, value in values.items():
        new_feature[name] = value
    return new_feature


@pytest.mark.parametrize(("name", "epsg"), [("a.geojson", 4326), ("a.shp", 3035)])
def test_another_crs_is_reprojected(scene, name, epsg):
    assert_expected_map(
        scene, TRAINING=write_vector(scene.get_path(name), make_training_features(), to_epsg=epsg)
    )


def test_layer_without_a_crs_uses_the_imagery_crs(scene):
    assert_expected_map(
        scene, TRAINING=write_vector(scene.get_path("a.shp"), make_training_features(), epsg=None)
    )


def test_named_layer_of_a_geopackage_is_read(scene):
    path = write_vector(
        scene.get_path("two.gpkg"), make_training_features((3, 1, 2)), layer="first"
    )
    write_vector(path, make_training_features(), layer="second")
    assert_expected_map(scene, TRAINING=f"{path}|layername=second")


def test_filters_and_selections_are_honored(scene, project):
    path = write_vector(
        scene.get_path("more.gpkg"), [*make_training_features(), MISLABELED_FEATURE]
    )
    layer = project.addMapLayer(QgsVectorLayer(path, "more"))
    selected = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    assert "no features; check its filter and selection" in get_scene_error_message(
        scene, TRAINING=selected
    )
    layer.selectByExpression("fid < 10")
    assert_expected_map(scene, TRAINING=selected)

    filtered = QgsProcessingFeatureSourceDefinition(layer.id())
    filtered.filterExpression = "fid < 10"
    assert_expected_map(scene, TRAINING=filtered)
    layer.selectByIds([1])
    layer.setSubsetString("fid < 10")
    assert_expected_map(scene, TRAINING=layer)


def test_unsaved_edits_are_used_from_a_background_task(scene, project):
    path = write_vector(
        scene.get_path("edited.gpkg"),
        [
            MISLABELED_FEATURE,
            (make_training_features()[0][0], {"class": 2}),
            *make_training_features()[1:-1],
        ],
    )
    layer = project.addMapLayer(QgsVectorLayer(path, "edited"))
    layer.startEditing()
    layer.deleteFeature(1)
    layer.changeAttributeValue(2, layer.fields().indexOf("class"), 1)
    layer.addFeature(create_feature(layer, make_training_features()[-1][0], **{"class": 3}))
    succeeded, result = run_in_background(
        "maximumlikelihood", scene.build_parameters(TRAINING=layer.id())
    )
    assert succeeded and np.array_equal(result.map, scene.expected) and layer.isModified()
    layer.rollBack()


def test_scratch_layer_with_repeated_fids_keeps_its_features_and_colors(scene):
    layer = QgsVectorLayer(
        f"Polygon?crs=EPSG:{UTM_EPSG}&field=fid:int&field=class:int", "a", "memory"
    )
    layer.dataProvider().addFeatures(
        [create_feature(layer, wkt, **row) for wkt, row in make_training_features(fid=[1] * 9)]
    )
    colors = ["#112233", "#445566", "#778899"]
    categories = [
        QgsRendererCategory(str(code), QgsFillSymbol.createSimple({"color": color}), "")
        for code, color in enumerate(colors, 1)
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    result = assert_expected_map(
        scene, TRAINING=layer, FOLDS=3, OUTPUT_MODEL=scene.get_path("m.thm")
    )
    assert result["ACCURACY_SOURCE"].startswith("3-fold")
    assert [
        map_class.color for map_class in load_model(scene.get_path("m.thm")).predictor.classes
    ] == colors


def test_every_geometry_type_gives_the_covered_pixels(scene):
    rows, cols = np.mgrid[:48, :60] + 0.5
    corners = [(2, 30), (12, 30), (12, 34), (2, 34), (2, 30)]
    bow_tie = [(40, 2), (52, 9), (52, 2), (40, 9), (40, 2)]
    shapes = {
        f"MULTIPOLYGON (({make_ring_wkt(0, 0, 3, 2)}), ({make_ring_wkt(5, 0, 2, 2)}))": (
            (rows < 2) & ((cols < 3) | (abs(cols - 6) < 1))
        ),
        f"POLYGON ({make_ring_wkt(0, 10, 8, 8)}, {make_ring_wkt(2, 12, 4, 4)})": (
            np.maximum(abs(cols - 4), abs(rows - 14)) // 2 == 1
        ),
        f"CURVEPOLYGON (CIRCULARSTRING ({format_vertices([(25, 10), (35, 10), (25, 10)])}))": (
            np.hypot(cols - 30, rows - 10) < 5
        ),
        f"POLYGON ZM (({format_vertices(corners, ' 7 9')}))": (
            (abs(cols - 7) < 5) & (abs(rows - 32) < 2)
        ),
        f"POLYGON (({format_vertices(bow_tie)}))": (
            (abs(cols - 46) < 6) & (abs(rows - 5.5) < abs(cols - 46) * 7 / 12)
        ),
        make_box_wkt(20.1, 40.1, 0.2, 0.2): (cols == 20.5) & (rows == 40.5),
        f"LINESTRING ({format_vertices([(30.5, 30.5), (36.5, 30.5), (36.5, 33.5)])})": (
            ((rows == 30.5) & (abs(cols - 33.5) < 4)) | ((cols == 36.5) & (abs(rows - 32) < 2))
        ),
        f"MULTIPOINT M (({format_map_coordinates(50.2, 40.9)} 1), "
        f"({format_map_coordinates(52.7, 40.1)} 2))": ((rows == 40.5) & (abs(cols - 51.5) == 1)),
        f"GEOMETRYCOLLECTION ({make_point_wkt(58, 46)}, {make_box_wkt(56, 20, 2, 1)})": (
            ((cols == 58.5) & (rows == 46.5)) | ((rows == 20.5) & (abs(cols - 57) < 1))
        ),
    }
    features = [(wkt, {"class": code}) for code, wkt in enumerate(shapes, 1)]
    features += [("POLYGON EMPTY", {"class": 1}), ("", {"class": 2})]
    label_image = sum(code * covered for code, covered in enumerate(shapes.values(), 1))
    result = assert_training_pixels(
        scene, label_image, TRAINING=write_vector(scene.get_path("a.gpkg"), features)
    )
    assert "empty or off the image: 2." in result.log


def test_excluded_features_are_counted_and_empty_classes_are_explained(scene):
    values = scene.values.copy()
    values[2, 44:, :10] = 0
    raster = write_raster(
        scene.get_path("gap.tif"), values, nodata=0, names=["b", "g", "swir", "n"]
    )
    extra = [
        (make_box_wkt(100, 0, 5, 5), "snow"), (make_box_wkt(1, 45, 3, 2), "rock"),
        (MISLABELED_FEATURE[0], None), (MISLABELED_FEATURE[0], "  "),
    ]  # fmt: skip
    extra = [(wkt, {"class": name}) for wkt, name in extra]
    layer = write_vector(scene.get_path("a.gpkg"), make_training_features(("a", "b", "c")) + extra)
    report = scene.get_path("report.html")
    result = classify_scene(scene, INPUT=[raster], TRAINING=layer, OUTPUT_REPORT=report)
    assert np.array_equal(result.map, compute_expected_map(values, valid_mask=values[2] > 0))
    for expected_message in (
        "no class: 2.",
        "off the image: 1.",
        "nodata: 6 (features lost entirely: 1)",
    ):
        assert expected_message in result.log
    assert "'rock' has no pixel, because it lies on nodata in 'swir'" in result.log
    assert "'snow' has no pixel, because its features are empty or off" in result.log
    assert "has no pixel, because it lies on nodata" in Path(report).read_text(encoding="utf-8")

    layer = write_vector(scene.get_path("b.gpkg"), make_training_features(("a",) * 3) + extra)
    message = get_scene_error_message(scene, INPUT=[raster], TRAINING=layer)
    assert "two classes" in message and "'a' has 432 pixels, 'rock' has no pixel" in message


def test_conflicting_pixels_are_excluded_and_duplicates_count_once(scene):
    extra = [(make_box_wkt(3, 2, 4, 3), {"class": 2}), (make_box_wkt(23, 2, 8, 7), {"class": 2})]
    label_image = make_label_image()
    label_image[2:5, 3:7], label_image[8, 23:31] = 0, 2
    layer = write_vector(scene.get_path("a.gpkg"), make_training_features() + extra)
    assert (
        "classes overlap there: 12."
        in assert_training_pixels(scene, label_image, TRAINING=layer).log
    )


def test_training_pixels_are_subsampled_by_class(scene):
    values = np.random.default_rng(0).integers(0, 50, (2, 1500, 1500), np.uint8)
    values[:, 1000:] += 100
    values[0, 1490:] += 100
    shapes = [
        make_box_wkt(0, 0, 1500, 1000),
        make_box_wkt(0, 1000, 1500, 490),
        make_box_wkt(0, 1490, 10, 10),
    ]
    layer = [(wkt, {"class": code}) for code, wkt in enumerate(shapes, 1)]
    result = classify_scene(
        scene, INPUT=[write_raster(scene.get_path("big.tif"), values)],
        TRAINING=write_vector(scene.get_path("a.gpkg"), layer),
        OUTPUT_MODEL=scene.get_path("m.thm"),
    )  # fmt: skip
    assert "Of 2,235,100 labelled pixels, 200,000 were sampled" in result.log
    predictor = load_model(scene.get_path("m.thm")).predictor
    np.testing.assert_allclose(predictor.labeled_counts, [1_500_000, 735_000, 100])
    assert (
        predictor.fitted_counts[2] == 100
        and predictor.fitted_counts[0] == predictor.fitted_counts[1]
    )
    assert (result.map[:1000] == 1).all() and (result.map[1000:1490] == 2).all()


def write_csv_points(scene, header, format_row, epsg=UTM_EPSG):
    """Write a point per labeled pixel; `format_row` formats its line from x, y and the class."""
    transformation = osr.CoordinateTransformation(
        create_spatial_reference(UTM_EPSG), create_spatial_reference(epsg)
    )
    lines = [header]
    for row_index, column in np.argwhere(make_label_image()):
        x, y, _ = transformation.TransformPoint(
            *map(float, format_map_coordinates(column + 0.5, row_index + 0.5).split())
        )
        lines.append(format_row(x, y, make_label_image()[row_index, column]))
    Path(scene.get_path("points.csv")).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return scene.get_path("points.csv")


def test_plain_csv_file_trains_from_the_command_line(scene):
    path = write_csv_points(scene, "Latitude,Longitude,class", "{1},{0},{2}".format, 4326)
    run_qgis_process("maximumlikelihood", scene.build_parameters(TRAINING=path))
    assert np.array_equal(read_map(scene.output), scene.expected)


@pytest.mark.parametrize(
    ("header", "format_row", "epsg"),
    [
        ("x,y,class\n,,1\n500005,4999995,NA", "{},{},{}".format, UTM_EPSG),
        ("X,Y,class", "{},{},{}".format, 4326),
        (
            "\ufeffEasting (m);Northing (m);CLASS \n;;",
            lambda *format_row: "{};{};{}.0".format(*format_row).replace(".", ","),
            UTM_EPSG,
        ),
        ("x,y,class", '"{:,.2f}","{:,.2f}",{}'.format, UTM_EPSG),
        ("WKT,class", "POINT ({} {}),{}".format, UTM_EPSG),
    ],
)
def test_csv_points_accept_formatting_variants(scene, header, format_row, epsg):
    assert_expected_map(scene, TRAINING=write_csv_points(scene, header, format_row, epsg))


def test_delimited_text_layer_keeps_its_crs(scene):
    path = Path(write_csv_points(scene, "e,n,class", "{},{},{}".format, 3857))
    uri = f"{path.as_uri()}?xField=e&yField=n&crs=EPSG:3857"
    assert_expected_map(scene, TRAINING=QgsVectorLayer(uri, "points", "delimitedtext"))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (b"e,n,class\n1,2,3\n", "no fields x and y, or lon and lat; it has e, n, class"),
        (b"x,y,class\n500005,north,3\n", "field 'y', feature 1: 'north' is not a number"),
        (b'x,y,class\n"500,005",4999995,3\n', "'500,005' is ambiguous"),
        (b"500005,4999995,1\n500055,4999995,2\n", "must name its fields"),
        (b"x,y,easting,northing,class\n1,2,3,4,5\n", "several pairs of coordinates"),
        (b"x,y,class\n4999995,500005,1\n4999905,500005,2\n", "is the layer's CRS right?"),
        (b"x,y,class\n500005,4999995,\xeb\xe5\xf1\n500055,4999995,\xeb\xf3\xe3\n", "as UTF-8"),
    ],
)
def test_ambiguous_csv_points_are_rejected_with_the_cause(scene, text, expected_message):
    Path(scene.get_path("points.csv")).write_bytes(text)
    assert expected_message in get_scene_error_message(scene, TRAINING=scene.get_path("points.csv"))
