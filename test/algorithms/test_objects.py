import re
import shlex

import numpy as np
import pytest
from osgeo import gdal

from ..support import public
from ..support.files import read_legend, read_map, read_table, write_raster, write_vector
from ..support.objects import SHAPES, format_polygon_wkt, make_outline
from ..support.running import get_error_message, run_in_background, run_processing


def test_segment_majority_vote_converts_a_noisy_map_to_an_object_map(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.broadcast_to(np.arange(60) // 20 + 1, (40, 60))
    image = write_raster(tmp_path / "image.tif", truth + rng.normal(0, 0.05, truth.shape))
    noisy = np.where(rng.random(truth.shape) < 0.4, rng.integers(0, 4, truth.shape), truth)
    pixels = write_raster(tmp_path / "pixels.tif", (noisy * 100).astype(np.uint16), nodata=0)
    segments = run_processing(
        "segment", {"INPUT": [image], "OUTPUT": str(tmp_path / "segments.img")}
    )
    assert segments["SEGMENTS"] == 3
    outputs = {"OUTPUT": str(tmp_path / "objets é.gpkg"), "OUTPUT_MAP": str(tmp_path / "map.tif")}
    succeeded, result = run_in_background(
        "describeobjects",
        {"INPUT": segments["OUTPUT"], "IMAGERY": [image], "MAP": pixels} | outputs,
    )
    assert succeeded, result.log
    assert np.array_equal(read_map(outputs["OUTPUT_MAP"]), truth * 100)
    assert list(read_legend(outputs["OUTPUT_MAP"])) == [100, 200, 300]
    for number, row in enumerate(read_table(outputs["OUTPUT"]), start=1):
        votes = noisy[(truth == number) & (noisy > 0)]
        assert (row["segment"], row["code"], row["area_ha"]) == (number, 100 * number, 8)
        assert row["share"] == pytest.approx((votes == number).mean())
        assert row["mean_1"] == pytest.approx(number, abs=0.01)


def test_relations_distinguish_islands_lakes_and_shores(tmp_path):
    code_rows = [
        "11111111111131",
        "12222222211131",
        "12112213211111",
        "12112213231221",
        "12222222231221",
        "11111111111111",
        "22241111111111",
        "21241111111111",
        "44441111111111",
    ]
    codes = np.array([list(row) for row in code_rows]).astype(np.uint8)
    path = write_raster(tmp_path / "map.tif", codes)
    objects = run_processing(
        "describeobjects", {"INPUT": path, "OUTPUT": str(tmp_path / "o.gpkg")}
    )["OUTPUT"]
    network = """
        water: code in (2, 4)
        land: not a water
        island: is a land; inside water
        lake with island: is a water; has part island
        beach: is a land; code = 3; not an island; shares 30% with water
        dune: is a land; code = 3; not adjacent to water
    """
    parameters = {"INPUT": objects, "NETWORK": network, "OUTPUT": str(tmp_path / "i.gpkg")}
    rows = read_table(run_processing("interpretobjects", parameters)["OUTPUT"])
    assert sorted((row["concept"], row["code"], row["pixels"]) for row in rows) == [
        ("beach", 3, 2), ("dune", 3, 2), ("island", 1, 1), ("island", 1, 2), ("island", 1, 4),
        ("island", 3, 2), ("lake with island", 2, 24), ("land", 1, 74), ("water", 2, 4),
        ("water", 2, 5), ("water", 4, 6),
    ]  # fmt: skip
    edited = str(tmp_path / "cut.gpkg")
    query = "SELECT geom, id, code, inside, edge_share, substr(borders, 1, 9) AS borders FROM o"
    gdal.VectorTranslate(edited, objects, SQLStatement=query, layerName="cut")
    assert "cut short" in get_error_message("interpretobjects", parameters | {"INPUT": edited})


def test_documented_example_distinguishes_river_from_pond(tmp_path, monkeypatch):
    page = (public.ROOT / "docs/guide/objects.md").read_text(encoding="utf-8")
    example = page.partition("## Example")[2].partition("\n## ")[0]
    network, commands = re.findall(r"```\w*\n(.*?)```", example, re.DOTALL)
    (tmp_path / "water.txt").write_text(network, encoding="utf-8")
    for band in (4, 5):
        source = next(public.get_scene_directory("amazon_landsat5").glob(f"*_B{band}.TIF"))
        (tmp_path / f"B{band}.TIF").write_bytes(source.read_bytes())
    monkeypatch.chdir(tmp_path)
    for command in commands.replace("\\\n", "").splitlines():
        _, _, name, _, *pairs = shlex.split(command)
        run_processing(name.removeprefix("thematica:"), dict(pair.split("=", 1) for pair in pairs))
    rows = read_table(tmp_path / "named.gpkg")
    for concept, count in re.findall(r"\| `(\w+)` \| (\d+) \|", example):
        assert sum(row["concept"] == concept for row in rows) == int(count)
    water = sorted((row for row in rows if row["class"] == "water"), key=lambda row: -row["pixels"])
    assert water[0]["concept"] == "river" and water[0]["edge_share"] > 0
    ponds = [row for row in water if row["concept"] == "pond"]
    assert len(ponds) > 5 and max(row["area_ha"] for row in ponds) < water[0]["area_ha"] / 100


def write_example_shapes(directory):
    shapes = [
        (format_polygon_wkt(make_outline(name) * 50 + (5e5, 5e6)), {"kind": name})
        for name in SHAPES
    ]
    return {"TRAINING": write_vector(directory / "examples.gpkg", shapes), "CLASS_FIELD": "kind"}


def test_rotated_scaled_and_noisy_shapes_are_recognized_in_another_crs(tmp_path):
    rng = np.random.default_rng(0)
    shapes = [
        (
            format_polygon_wkt(
                make_outline(name, rng, 0.05) * 10 ** rng.uniform(0.5, 3) + (4e5, 7.7e6)
            ),
            {"truth": name},
        )
        for name in SHAPES
        for _ in range(40)
    ]
    objects = write_vector(
        tmp_path / "objects.gpkg", [*shapes, (None, {"truth": ""})], to_epsg=4326
    )
    parameters = write_example_shapes(tmp_path) | {
        "INPUT": objects,
        "OUTPUT": str(tmp_path / "out.gpkg"),
    }
    *rows, empty = read_table(run_processing("classifyshapes", parameters)["OUTPUT"])
    assert np.mean([row["shape_class"] == row["truth"] for row in rows]) >= 0.95
    assert empty["shape_class"] is empty["likeness"] is None


def test_mirrored_and_unmatched_shapes_can_be_left_unclassified(tmp_path):
    frame = "MULTIPOLYGON Z (((0 0 1,9 0 1,9 9 1,0 9 1,0 0 1),(1 1 1,8 1 1,8 8 1,1 8 1,1 1 1)))"
    shapes = [
        format_polygon_wkt(make_outline("ess") * (3, 3)),
        format_polygon_wkt(make_outline("ess") * (3, -3)),
        frame,
    ]
    objects = write_vector(tmp_path / "o.geojson", [(wkt, {"n": 1}) for wkt in shapes])
    parameters = {"INPUT": objects, "MIN_SCORE": 0.9, "OUTPUT": str(tmp_path / "out.gpkg")}
    for mirror, expected in ((True, ["ess", "ess", None]), (False, ["ess", None, None])):
        result = run_processing(
            "classifyshapes", write_example_shapes(tmp_path) | parameters | {"MIRROR": mirror}
        )
        assert [row["shape_class"] for row in read_table(result["OUTPUT"])] == expected


def test_unsuitable_inputs_are_rejected(scene):
    output = {"OUTPUT": scene.get_path("out.gpkg")}
    assert "4 bands, not one" in get_error_message(
        "describeobjects", output | {"INPUT": scene.raster}
    )
    fractions = write_raster(scene.directory / "ndvi.tif", np.full((4, 4), 0.25))
    assert "holds 0.25" in get_error_message("describeobjects", output | {"INPUT": fractions})
    assert "constant" in get_error_message(
        "segment", {"INPUT": [fractions], "OUTPUT": scene.output}
    )
    far = write_raster(scene.directory / "far.tif", np.ones((4, 4)), (0, 10, 0, 0, 0, -10))
    assert "overlap" in get_error_message(
        "describeobjects", output | {"INPUT": far, "IMAGERY": [fractions]}
    )
    boxes = output | {"INPUT": scene.training}
    network = {"NETWORK": "x: class = 1; y: inside x"}
    assert "needs the fields id" in get_error_message("interpretobjects", boxes | network)
    training = {"TRAINING": scene.training, "CLASS_FIELD": "class"}
    assert "same shape" in get_error_message("classifyshapes", boxes | training)
