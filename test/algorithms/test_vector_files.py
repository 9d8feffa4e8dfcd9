"""Files with several layers, preambles, read errors or archives give every feature, or an error."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from qgis.core import QgsProcessingFeatureSourceDefinition, QgsVectorLayer

from ..support.files import (
    UTM_EPSG,
    create_spatial_reference,
    format_map_coordinates,
    make_box_wkt,
    read_table,
    write_vector,
)
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_in_background,
    run_processing,
)
from ..support.scene import CLASS_NAMES, make_label_image, make_training_features

POINT_ROWS = [
    [
        *format_map_coordinates(column + 0.5, row + 0.5).split(),
        CLASS_NAMES[make_label_image()[row, column] - 1],
    ]
    for row, column in np.argwhere(make_label_image())
]
POINT_LINES = [",".join(row) for row in POINT_ROWS]


def assert_expected_map(scene, **overrides):
    np.testing.assert_array_equal(classify_scene(scene, **overrides).map, scene.expected)


def write_text(scene, name, lines):
    Path(scene.get_path(name)).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return scene.get_path(name)


def to_degrees(wkt):
    geometry = ogr.CreateGeometryFromWkt(wkt)
    geometry.Transform(
        osr.CoordinateTransformation(
            create_spatial_reference(UTM_EPSG), create_spatial_reference(4326)
        )
    )
    return geometry


def write_kml(scene, kml_groups):
    """Write (name, features) folders, of which the first has no Folder element."""
    lines = ['<?xml version="1.0"?><kml><Document>']
    for index, (name, features) in enumerate(kml_groups):
        placemarks = "".join(
            f"<Placemark><name>{row['class']}</name>{to_degrees(wkt).ExportToKML()}</Placemark>"
            for wkt, row in features
        )
        lines.append(f"<Folder><name>{name}</name>{placemarks}</Folder>" if index else placemarks)
    return write_text(scene, "areas.kml", [*lines, "</Document></kml>"])


def write_workbook(path, worksheets):
    """Write {name: rows} with every cell as text, so that OGR finds no header."""
    dataset = ogr.GetDriverByName(Path(path).suffix[1:].upper()).CreateDataSource(path)
    for name, rows in worksheets.items():
        layer = dataset.CreateLayer(name, geom_type=ogr.wkbNone)
        for index in range(max(map(len, rows), default=0)):
            layer.CreateField(ogr.FieldDefn(f"Field{index + 1}"))
        for row in rows:
            feature = ogr.Feature(layer.GetLayerDefn())
            for index, cell in enumerate(row):
                feature.SetField(index, cell)
            layer.CreateFeature(feature)
    return path


def write_archive(scene, directories):
    """Write a zip file with a shapefile of the given features in each directory."""
    with zipfile.ZipFile(scene.get_path("survey.zip"), "w") as archive:
        for directory, features in directories.items():
            write_vector(scene.get_path("plots.shp"), features)
            for path in scene.directory.glob("plots.*"):
                archive.write(path, f"{directory}/{path.name}")
                archive.writestr(f"__MACOSX/{directory}/._{path.name}", "metadata")
    return scene.get_path("survey.zip")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_every_kml_folder_is_read(scene, is_compressed):
    features = make_training_features(CLASS_NAMES)
    names = ["", "day", "day", "empty", 'a "b" | c &amp; é\\']
    groups = [features[:1], features[1:4], features[4:6], [], features[6:]]
    path = write_kml(scene, list(zip(names, groups, strict=True)))
    if is_compressed:
        with zipfile.ZipFile(scene.get_path("areas.kmz"), "w") as archive:
            archive.write(path, "doc.kml")
        path = scene.get_path("areas.kmz")
    parameters = scene.build_parameters(TRAINING=path, CLASS_FIELD="Name", FOLDS=3)
    succeeded, result = run_in_background("maximumlikelihood", parameters)
    assert succeeded and result["ACCURACY_SOURCE"].startswith("3-fold"), result.log
    np.testing.assert_array_equal(result.map, scene.expected)


def test_splitsamples_keeps_every_kml_geometry(scene):
    points = [(f"POINT ({format_map_coordinates(5, row)})", {"class": "well"}) for row in (1, 2)]
    path = write_kml(scene, [("", points), ("fields", make_training_features(CLASS_NAMES))])
    outputs = {
        name: scene.get_path(f"{name}.gpkg") for name in ("OUTPUT_TRAINING", "OUTPUT_VALIDATION")
    }
    run_processing("splitsamples", {"INPUT": path, "CLASS_FIELD": "Name"} | outputs)
    datasets = [ogr.Open(output) for output in outputs.values()]
    dimensions = [row.geometry().GetDimension() for dataset in datasets for row in dataset[0]]
    assert sorted(dimensions) == [0] * 2 + [2] * 9


def test_only_layer_with_class_field_is_selected(scene):
    path = write_vector(
        scene.get_path("site.gpkg"),
        [(f"POINT ({format_map_coordinates(1, 1)})", {"id": 1})],
        layer="wells",
    )
    write_vector(path, make_training_features(), layer="forêts")
    lookup = write_text(scene, "legend.csv", ["class,name", "1,crop"])
    gdal.VectorTranslate(path, lookup, accessMode="update")
    assert_expected_map(scene, TRAINING=path)
    assert (classify_scene(scene, MASK=path).map > 0).sum() == np.count_nonzero(make_label_image())
    definition = QgsProcessingFeatureSourceDefinition(path)
    definition.filterExpression = "class < 3"
    assert classify_scene(scene, TRAINING=definition).map.max() == 2


@pytest.mark.parametrize("parameter", ["TRAINING", "VALIDATION", "MASK", "SAMPLES"])
def test_ambiguous_layers_are_listed(scene, parameter):
    path = write_vector(scene.get_path("survey.gpkg"), make_training_features()[:6], layer="monday")
    write_vector(path, make_training_features()[6:], layer="tuesday")
    message = get_scene_error_message(
        scene, **{parameter: [path] if parameter == "SAMPLES" else path}
    )
    assert message.startswith(parameter) and "'monday', 'tuesday'" in message
    assert f"{path}|layername=monday" in message


def test_archive_subdirectory_is_read(scene):
    assert_expected_map(
        scene, TRAINING=write_archive(scene, {"export/2024": make_training_features()})
    )
    path = write_archive(
        scene, {"north": make_training_features(), "south": make_training_features()}
    )
    assert "north/plots.shp" in get_scene_error_message(scene, TRAINING=path)
    assert_expected_map(scene, TRAINING=f"/vsizip/{path}/north/plots.shp")


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
@pytest.mark.parametrize("preamble", [[], [["Survey"], ["Site", "North"]]])
def test_all_text_workbook_is_read(scene, suffix, preamble):
    worksheets = {"notes": [["Read me"]], "plots": [*preamble, ["X", "Y", "Class"], *POINT_ROWS]}
    path = write_workbook(scene.get_path("plots" + suffix), worksheets)
    assert_expected_map(scene, TRAINING=path)
    assert_expected_map(scene, TRAINING=f"{path}|layername=plots")


@pytest.mark.parametrize(
    ("name", "preamble", "separator"),
    [
        ("plots.csv", ["\ufeffsep=;"], ";"),
        ("plots.csv", ["Survey, forêt,,", "", "Field,class"], ","),
        ("plots.txt", [], "\t"),
    ],
)
def test_csv_header_is_found_below_preamble(scene, name, preamble, separator):
    lines = [line.replace(",", separator) for line in ["x,y,class,2024", *POINT_LINES]]
    assert_expected_map(scene, TRAINING=write_text(scene, name, [*preamble, *lines]))


def test_samples_header_is_found_below_title(scene):
    path = run_processing(
        "extractsamples", scene.build_parameters(OUTPUT=scene.get_path("samples.csv"))
    )["OUTPUT"]
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    samples = write_text(scene, "titled.csv", ["Samples of 2024", *lines])
    assert_expected_map(scene, TRAINING=None, SAMPLES=[samples])


@pytest.mark.parametrize(
    ("field", "export"), [(".geo", "ExportToJson"), ("geometry", "ExportToWkt")]
)
def test_geometry_text_field_is_read(scene, field, export):
    path = scene.get_path("export.csv")
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        rows = [
            [row["class"], getattr(to_degrees(wkt), export)()]
            for wkt, row in make_training_features()
        ]
        csv.writer(file).writerows([["class", field], *rows])
    assert_expected_map(scene, TRAINING=path)
    assert (classify_scene(scene, MASK=path).map > 0).sum() == np.count_nonzero(make_label_image())


def test_utf16_is_named_as_a_cause(scene):
    Path(scene.get_path("plots.csv")).write_text("\n".join(["x,y,class", *POINT_LINES]), "utf-16")
    assert "UTF-16" in get_scene_error_message(scene, TRAINING=scene.get_path("plots.csv"))


@pytest.mark.parametrize(
    "notes", [{5: '"Old mill'}, {5: '"Old mill', 6: '"New mill'}, {5: '"Old mill', 9: 'pipe 5"'}]
)
def test_unclosed_quote_is_rejected_with_its_line(scene, notes):
    lines = [f"{line},{notes.get(index, '')}" for index, line in enumerate(POINT_LINES)]
    path = write_text(scene, "plots.csv", ["x,y,class,note", *lines])
    assert "line 7 of 'plots.csv'" in get_scene_error_message(scene, TRAINING=path)
    layer = QgsVectorLayer(f"{Path(path).as_uri()}?xField=x&yField=y", "plots", "delimitedtext")
    assert "line 7 of 'plots.csv'" in get_scene_error_message(scene, VALIDATION=layer)


def test_stray_quotes_in_an_archived_csv_are_rejected(scene):
    notes = {5: '"oak', 9: '"ash'}
    lines = [f"{line},{notes.get(index, '')}" for index, line in enumerate(POINT_LINES)]
    path = scene.get_path("plots.zip")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("plots.csv", "\n".join(["x,y,class,note", *lines]))
    for uri in (path, f"/vsizip/{path}/plots.csv"):
        assert "line 7 of 'plots.csv'" in get_scene_error_message(scene, TRAINING=uri)


def test_quoted_line_breaks_are_read(scene):
    lines = [f'{line},"oak,\n""ash"", elm, yew, 3\nfir","a\nb"' for line in POINT_LINES]
    path = write_text(scene, "plots.csv", ["x,y,class,note,other", *lines])
    result = run_processing(
        "extractsamples", scene.build_parameters(TRAINING=path, OUTPUT=scene.get_path("out.csv"))
    )
    assert len(read_table(result["OUTPUT"])) == len(POINT_ROWS)


@pytest.mark.parametrize("suffix", [".shp", ".dbf"])
def test_truncated_file_is_rejected(scene, suffix):
    features = [
        (make_box_wkt(index % 50, index // 50, 1, 1), {"class": index % 3}) for index in range(600)
    ]
    path = write_vector(scene.get_path("plots.shp"), features)
    truncated = Path(path).with_suffix(suffix)
    truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size * 2 // 3])
    assert "'plots' cannot be read after its first 39" in get_scene_error_message(
        scene, TRAINING=path
    )
    parameters = {"INPUT": path, "NETWORK": "concept field", "OUTPUT": scene.get_path("out.gpkg")}
    assert "cannot be read after" in get_error_message("interpretobjects", parameters)
