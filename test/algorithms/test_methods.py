"""Every classifier through Processing, and the method-specific outputs."""

import base64
import html
import re
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from thematica.core.estimators.classifiers import CLASSIFIERS

from ..support.engine import FAST_SETTINGS
from ..support.files import read_raster, write_raster
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_processing,
)


def generate_report(scene, method, **settings):
    result = classify_scene(scene, method, OUTPUT_REPORT=scene.get_path("report.html"), **settings)
    return html.unescape(Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8"))


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_each_method_maps_validates_reports_and_saves(scene, method):
    outputs = {
        "OUTPUT_MODEL": scene.get_path("m.thm"),
        "OUTPUT_REPORT": scene.get_path("report.html"),
    }
    trained = classify_scene(scene, method, FOLDS=2, **outputs, **FAST_SETTINGS.get(method, {}))
    assert (trained.map == np.arange(60) // 20 + 1).mean() > 0.75
    assert trained["OVERALL_ACCURACY"] > 0.7
    assert CLASSIFIERS[method].info.title in Path(outputs["OUTPUT_REPORT"]).read_text(
        encoding="utf-8"
    )
    parameters = {"INPUT": [scene.raster], "MODEL": outputs["OUTPUT_MODEL"]}
    applied = run_processing("applymodel", parameters | {"OUTPUT": scene.get_path("again.tif")})
    assert np.array_equal(applied.map, trained.map)


def test_reliability_is_low_for_out_of_distribution_pixels(scene):
    values = scene.values.copy()
    values[:, 44:, :5], values[:, 0, 0] = 6000, 0
    write_raster(scene.raster, values, nodata=0)
    outputs = {
        "OUTPUT_RELIABILITY": scene.get_path("r.tif"),
        "OUTPUT_MODEL": scene.get_path("m.thm"),
    }
    reliability = read_raster(classify_scene(scene, "pnn", **outputs)["OUTPUT_RELIABILITY"])
    assert reliability[44:, :5].max() == 0 and reliability.mask.sum() == 1
    assert reliability[:44].mean() == pytest.approx(0.5, abs=0.06)
    apply_parameters = {"INPUT": [scene.raster], "MODEL": scene.get_path("m.thm")}
    apply_parameters["OUTPUT_RELIABILITY"] = scene.get_path("again.tif")
    assert np.ma.allequal(
        read_raster(run_processing("applymodel", apply_parameters)["OUTPUT_RELIABILITY"]),
        reliability,
    )
    classify_scene(scene, OUTPUT_MODEL=scene.get_path("m.thm"))
    assert "needs a pnn model" in get_error_message("applymodel", apply_parameters)


def test_reports_show_the_learning_curve_and_the_rules(scene):
    page = generate_report(scene, "mlp", EPOCHS=20)
    curves = re.findall(r'points="([^"]+)"[^>]*><title>(Training pixels|Held-out features)', page)
    assert len(curves) == 2 and len(curves[0][0].split()) == len(curves[1][0].split()) > 5
    assert re.search(r"<pre>if @\d <= \d+\.\d+:", generate_report(scene, "decisiontree"))


def test_decision_regions_use_the_two_selected_bands(scene, tmp_path):
    page = generate_report(scene, "minimumdistance", REGIONS="4; 3")
    section = page[page.index("Decision regions") :]
    assert "scene band 3 against scene band 4" in section
    (tmp_path / "regions.png").write_bytes(
        base64.b64decode(re.search('base64,([^"]+)', section)[1])
    )
    image = gdal.Open(str(tmp_path / "regions.png")).ReadAsArray()[:3]
    image_match = re.search(
        r'x="(.+?)" y="(.+?)" width="(.+?)" height="(.+?)"', section[section.index("<image") :]
    )
    left, top, width, height = map(float, image_match.groups())
    points = re.findall(r'<circle cx="(.+?)" cy="(.+?)" r="2.5" fill="#(.+?)"', section)
    color_matches = [
        bytes(image[:, int((float(y) - top) / height * 329), int((float(x) - left) / width * 479)])
        == bytes.fromhex(color)
        for x, y, color in points
    ]
    assert len(points) == 432 and np.mean(color_matches) > 0.9
    assert "two bands" in get_scene_error_message(scene, REGIONS="1,2,3")
    assert "REGIONS must be from 1 to 4" in get_scene_error_message(scene, REGIONS="1,9")
