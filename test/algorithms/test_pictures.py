"""Byte images: palettes, and a nodata value that the channels share."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer, QgsRasterRange

from ..support.files import read_map, read_raster, write_raster
from ..support.running import classify_scene, run_processing
from ..support.scene import compute_expected_map

TRUTH = np.broadcast_to(np.arange(60) // 20, (48, 60))
BORDER_MASK = np.zeros((48, 60), bool)
BORDER_MASK[44:] = True


def write_paletted(path, indices, colors, driver="GTiff", names=()):
    dataset = gdal.Translate("", write_raster(f"{path}.plain.tif", indices), format="MEM")
    color_table, band = gdal.ColorTable(), dataset.GetRasterBand(1)
    for index, color in enumerate(colors):
        color_table.SetColorEntry(index, tuple(int(level) for level in color))
    band.SetColorTable(color_table)
    if driver == "GIF":
        # This driver takes the transparent entry from the nodata value.
        band.SetNoDataValue(len(colors) - 1)
    if names:
        band.SetCategoryNames(list(names))
    gdal.GetDriverByName(driver).CreateCopy(str(path), dataset)
    return str(path)


def make_picture(color_count=180):
    """Return indices, an RGBA palette in random order, and the (3, height, width) colors."""
    generator = np.random.default_rng(0)
    entry_classes = generator.permutation(np.arange(color_count) % 3)
    means = np.array([(200, 180, 60), (30, 120, 40), (60, 80, 200)])[entry_classes]
    colors = np.c_[means + generator.integers(-25, 25, means.shape), [255] * color_count]
    class_size = color_count // 3
    ranks = TRUTH * class_size + generator.integers(0, class_size, TRUTH.shape)
    indices = np.argsort(entry_classes)[ranks].astype("u1")
    return indices, colors, np.moveaxis(colors[indices, :3], -1, 0)


def prepare_imagery(scene, *rasters):
    return run_processing(
        "prepareimagery", {"INPUT": list(rasters), "OUTPUT": scene.get_path("ready.tif")}
    )["OUTPUT"]


@pytest.mark.parametrize(
    ("driver", "suffix", "transparent_count"),
    [("GTiff", "tif", 0), ("PNG", "png", 2), ("GIF", "gif", 1), ("HFA", "img", 0)],
)
def test_palette_is_expanded_to_colors(scene, driver, suffix, transparent_count):
    indices, colors, expected_colors = make_picture()
    if transparent_count:
        colors = np.vstack([colors, [(9, 9, 9, 0)] * transparent_count])
        indices[BORDER_MASK] = 180 + np.arange(BORDER_MASK.sum()) % transparent_count
    path = write_paletted(scene.get_path(f"scan.{suffix}"), indices, colors, driver)
    values = read_raster(prepare_imagery(scene, path))
    assert (values.mask == (indices >= 180)).all()
    assert (values == expected_colors).all()


@pytest.mark.parametrize("color_count", [15, 180])
def test_paletted_image_is_classified_on_its_colors(scene, color_count):
    indices, colors, _ = make_picture(color_count)
    path = write_paletted(scene.get_path("scan.tif"), indices, colors)
    assert np.array_equal(classify_scene(scene, "minimumdistance", INPUT=[path]).map, TRUTH + 1)


@pytest.mark.parametrize("kind", ["patches", "speckle", "names", "gray", "ramp"])
def test_class_maps_and_ramps_keep_their_values(scene, kind):
    indices, colors, _ = make_picture()
    levels = np.arange(180)
    colors = {
        "gray": np.c_[levels, levels, levels],
        "ramp": np.c_[levels, 200 - levels, levels],
    }.get(kind, colors)
    patches = np.tile(np.arange(60, dtype="u1") // 3, (48, 1))
    indices = {"patches": patches, "speckle": indices % 5}.get(kind, indices)
    names = [f"class {index}" for index in levels] if kind == "names" else ()
    path = write_paletted(scene.get_path("cover.tif"), indices, colors, names=names)
    assert np.array_equal(read_map(prepare_imagery(scene, path)), indices)


def test_rules_read_palette_indices(scene):
    indices, colors, _ = make_picture()
    path = write_paletted(scene.get_path("cover.tif"), indices, colors)
    rules = "class low = 1; class high = 2; cover < 90: low; else high"
    result = run_processing("rules", {"INPUT": [path], "RULES": rules, "OUTPUT": scene.output})
    assert np.array_equal(result.map, np.where(indices < 90, 1, 2))


@pytest.mark.parametrize("training_form", ["indices", "colors"])
def test_model_reads_a_palette_in_the_training_representation(scene, training_form):
    indices, colors, rgb = make_picture()
    write_raster(scene.raster, indices if training_form == "indices" else rgb.astype("u1"))
    trained = classify_scene(scene, OUTPUT_MODEL=scene.get_path("model.thm"))
    path = write_paletted(scene.get_path("scan.tif"), indices, colors)
    parameters = {
        "INPUT": [path],
        "MODEL": trained["OUTPUT_MODEL"],
        "OUTPUT": scene.get_path("b.tif"),
    }
    assert np.array_equal(run_processing("applymodel", parameters).map, trained.map)


def make_clipped_image(nodata, band_count):
    """One class is clipped in the first band, and the border is `nodata` in every band."""
    means = np.array([(nodata, 215, 170, 90), (60, 120, 50, 200), (140, 60, 140, 40)])
    values = means.T[:band_count, TRUTH] + np.random.default_rng(0).normal(
        0, 6, (band_count, *TRUTH.shape)
    )
    return np.where(BORDER_MASK, nodata, values.clip(0, 255)).astype("u1")


@pytest.mark.parametrize("nodata", [0, 255])
@pytest.mark.parametrize(("band_count", "photometric"), [(3, "RGB"), (4, "RGB"), (4, "MINISBLACK")])
def test_clipped_channel_is_not_nodata(scene, nodata, band_count, photometric):
    values = make_clipped_image(nodata, band_count)
    write_raster(scene.raster, values, nodata=nodata, options=[f"PHOTOMETRIC={photometric}"])
    assert np.array_equal(
        classify_scene(scene).map, compute_expected_map(values, valid_mask=~BORDER_MASK)
    )


def test_clipped_channel_is_valid_after_band_selection_and_layer_nodata(scene):
    values = make_clipped_image(255, 3)
    layer = QgsRasterLayer(write_raster(scene.raster, values), "scene")
    for number in (1, 2, 3):
        layer.dataProvider().setUserNoDataValue(number, [QgsRasterRange(255, 255)])
    run_processing("prepareimagery", {"INPUT": [layer], "BANDS": "1", "OUTPUT": scene.output})
    red = read_raster(scene.output)
    assert np.array_equal(red.mask, BORDER_MASK)
    assert (red == values[0]).all()


@pytest.mark.parametrize(
    ("nodata", "photometric", "names"),
    [
        (0, "RGB", ()),
        (0, "MINISBLACK", ()),
        (255, "MINISBLACK", ()),
        (255, "RGB", ("B4", "B3", "B2")),
    ],
)
def test_band_stack_keeps_per_band_nodata(scene, nodata, photometric, names):
    values = (scene.values[:3] // 16).astype("u1")
    values[1, 4:7] = nodata
    options = [f"PHOTOMETRIC={photometric}"]
    write_raster(scene.raster, values, nodata=nodata, names=names, options=options)
    expected = compute_expected_map(values, valid_mask=values[1] != nodata)
    assert np.array_equal(classify_scene(scene).map, expected)
    assert np.array_equal(
        classify_scene(scene, INPUT=[prepare_imagery(scene, scene.raster)]).map, expected
    )


def test_paletted_quality_band_keeps_its_codes(scene):
    _, colors, _ = make_picture()
    codes = np.where(BORDER_MASK, 9, 4).astype("u1")
    path = write_paletted(scene.get_path("T33UUP_20230601T100031_SCL_20m.tif"), codes, colors)
    expected = compute_expected_map(scene.values, valid_mask=~BORDER_MASK)
    assert np.array_equal(classify_scene(scene, INPUT=[scene.raster, path]).map, expected)
