"""Extract samples, and training on its layers."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessing
from sklearn import metrics

from ..support import public
from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    make_box_wkt,
    read_legend,
    read_map,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_processing,
    run_qgis_process,
)
from ..support.scene import (
    CLASS_NAMES,
    compute_expected_map,
    make_label_image,
    make_scene_image,
    make_training_features,
)

BANDS = ["blue", "coastal aerosol", "red edge 1", "près infrarouge"]


def extract_samples(scene, output="samples.gpkg", **overrides):
    parameters = scene.build_parameters(FOLDS=None, OUTPUT=scene.get_path(output), **overrides)
    return run_processing("extractsamples", parameters)["OUTPUT"]


def extract_samples_from_array(scene, name, values, **overrides):
    raster = write_raster(scene.get_path(f"{name}.tif"), values)
    return extract_samples(scene, f"{name}.gpkg", INPUT=[raster], **overrides)


def build_sample_overrides(*layers, **overrides):
    return {"TRAINING": None, "CLASS_FIELD": None, "SAMPLES": list(layers)} | overrides


def test_each_training_pixel_becomes_a_row(scene):
    rows = read_table(extract_samples(scene, SCENE="may"))
    assert len(rows) == np.count_nonzero(make_label_image())
    for row in rows:
        column, row_index = (
            int(row["x"] - DEFAULT_GEOTRANSFORM[0]) // 10,
            int(DEFAULT_GEOTRANSFORM[3] - row["y"]) // 10,
        )
        assert [row[f"b{band}"] for band in (1, 2, 3, 4)] == scene.values[
            :, row_index, column
        ].tolist()
        assert (row["class"], row["scene"], row["weight"]) == (
            make_label_image()[row_index, column],
            "may",
            1,
        )
        assert row["feature"] == column // 20 * 3 + row_index // 16 + 1


@pytest.mark.parametrize("suffix", ["gpkg", "csv", "shp", "temporary"])
def test_samples_give_the_map_and_accuracy_of_their_areas(scene, project, suffix):
    values = (scene.values / 9973).astype(np.float32)
    scene.raster = write_raster(scene.get_path("named.tif"), values, names=BANDS)
    names = np.repeat(["=1+1", "forêt, dense", "水"], 3).tolist()
    scene.training = write_vector(
        scene.get_path("named.gpkg"), make_training_features((-1, 0, 70000), label=names)
    )
    if suffix == "temporary":
        temporary = QgsProcessing.TEMPORARY_OUTPUT
        extraction = run_processing(
            "extractsamples", scene.build_parameters(NAME_FIELD="label", OUTPUT=temporary)
        )
        layer = project.addMapLayer(extraction.context.takeResultLayer(extraction["OUTPUT"])).id()
    else:
        layer = extract_samples(scene, f"samples.{suffix}", NAME_FIELD="label")
    result = classify_scene(scene, **build_sample_overrides(layer, FOLDS=3))
    assert np.array_equal(result.map, np.array([-1, 0, 70000])[scene.expected - 1])
    assert list(read_legend(scene.output).values()) == names[::3]
    assert result["KAPPA"] == classify_scene(scene, FOLDS=3)["KAPPA"]


def test_samples_preserve_subclasses_and_groups(scene):
    features = make_training_features(
        (1, 2, 1), kind=["dry"] * 6 + ["wet"] * 3, site=[1, 1, 2, 2, 1, 2, 1, 2, 2]
    )
    scene.training = write_vector(scene.get_path("kinds.gpkg"), features)
    fields = {"SUBCLASS_FIELD": "kind", "GROUP_FIELD": "site"}
    direct_result = classify_scene(scene, FOLDS=5, **fields)
    expected = direct_result.map
    result = classify_scene(
        scene, **build_sample_overrides(extract_samples(scene, "s.csv", **fields), FOLDS=5)
    )
    assert np.array_equal(result.map, expected) and result["KAPPA"] == direct_result["KAPPA"]


def test_two_scenes_train_and_a_third_is_mapped_from_the_command_line(scene):
    images, layers = [make_scene_image(seed) for seed in (1, 2, 3)], []
    for number, values in enumerate(images[:2]):
        transform = (600_000 + 600 * number, *DEFAULT_GEOTRANSFORM[1:])
        parameters = {
            "INPUT": write_raster(scene.get_path(f"scene{number}.tif"), values, transform),
            "TRAINING": write_vector(
                scene.get_path(f"areas{number}.gpkg"),
                make_training_features(CLASS_NAMES, transform),
            ),
            "CLASS_FIELD": "class",
            "OUTPUT": scene.get_path(("first.gpkg", "second.csv")[number]),
        }
        layers.append(run_qgis_process("extractsamples", parameters)["OUTPUT"])
    third = write_raster(scene.get_path("third.tif"), images[2])
    results = run_qgis_process(
        "maximumlikelihood",
        scene.build_parameters(
            **build_sample_overrides(*layers, INPUT=third, FOLDS=5, HOLD_OUT="scene")
        ),
    )
    pooled_training = np.hstack(images[:2]), np.vstack([make_label_image()] * 2)
    assert np.array_equal(
        read_map(scene.output), compute_expected_map(*pooled_training, target_values=images[2])
    )

    mapped = [
        compute_expected_map(images[1 - index], target_values=images[index])[make_label_image() > 0]
        for index in (0, 1)
    ]
    truth = np.tile(make_label_image()[make_label_image() > 0], 2)
    assert results["KAPPA"] == pytest.approx(metrics.cohen_kappa_score(truth, np.hstack(mapped)))
    assert results["ACCURACY_SOURCE"].startswith("2-fold cross-validation, each scene")


def test_band_files_are_matched_by_their_names(scene):
    files = [
        write_raster(scene.get_path(f"{name}.tif"), band)
        for name, band in zip(("blue", "green", "red", "nir"), scene.values, strict=True)
    ]
    layers = (
        extract_samples(scene, "a.csv", INPUT=files),
        extract_samples(scene, "b.gpkg", INPUT=files[::-1]),
    )
    result = classify_scene(scene, **build_sample_overrides(*layers, INPUT=files[1:] + files[:1]))
    pooled_training = np.hstack([scene.values] * 2), np.vstack([make_label_image()] * 2)
    assert np.array_equal(
        result.map, compute_expected_map(*pooled_training, target_values=scene.values)
    )


def test_samples_in_other_units_are_rejected_unless_allowed(scene):
    baseline = extract_samples(scene)
    for name, values in (
        ("scaled", make_scene_image(1) / 10_000),
        ("offset", make_scene_image(1) + 1000),
    ):
        overrides = build_sample_overrides(
            baseline, extract_samples_from_array(scene, name, values), INPUT=None, OUTPUT=None
        )
        message = get_scene_error_message(scene, **overrides, FOLDS=2)
        assert f"scene '{name}'" in message and "ALLOW_MISMATCH" in message
    result = classify_scene(scene, **overrides, FOLDS=2, ALLOW_MISMATCH=True)
    assert "differ in their units or offset" in result.log and result["KAPPA"] > 0


@pytest.mark.parametrize(
    ("algorithm", "changed", "suffix", "hint"),
    [
        ("texture", {"LEVELS": 24}, "shp", "LIKE"),
        ("reduce", {"SCALING": "standard"}, "csv", "TRANSFORM"),
    ],
)
def test_samples_record_band_provenance(scene, algorithm, changed, suffix, hint):
    def derive_rasters(name, settings):
        parameters = {"INPUT": [scene.raster], "OUTPUT": scene.get_path(f"{name}.tif")}
        return [scene.raster, run_processing(algorithm, parameters | settings)["OUTPUT"]]

    baseline, other = derive_rasters("usual", {}), derive_rasters("other", changed)
    first, second = (
        extract_samples(scene, f"first.{suffix}", INPUT=baseline),
        extract_samples(scene, INPUT=other),
    )
    model = scene.get_path("model.thm")
    classify_scene(scene, **build_sample_overrides(first, INPUT=baseline, OUTPUT_MODEL=model))
    assert hint in get_error_message(
        "applymodel", {"INPUT": other, "MODEL": model, "OUTPUT": scene.output}
    )
    update = {"SAMPLES": [second], "MODEL": model, "OUTPUT_MODEL": scene.get_path("updated.thm")}
    assert hint in get_error_message("updatemodel", update)
    pooled = get_scene_error_message(scene, **build_sample_overrides(first, second, INPUT=baseline))
    assert hint in pooled and "'first'" in pooled and "'samples'" in pooled
    assert hint in get_scene_error_message(scene, **build_sample_overrides(first, INPUT=other))
    assert (
        hint
        in classify_scene(
            scene, **build_sample_overrides(first, INPUT=other, ALLOW_MISMATCH=True)
        ).log
    )


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_samples_pool_only_with_matching_texture_settings(scene, suffix):
    def extract_texture_samples(name, values, **settings):
        raster = write_raster(scene.get_path(f"{name}.tif"), np.tile(values, (3, 1, 1)))
        parameters = {"INPUT": [raster], "MEASURES": "contrast,local_mean"} | settings
        texture = run_processing(
            "texture", parameters | {"OUTPUT": scene.get_path(f"{name}-texture.tif")}
        )
        return texture["OUTPUT"], extract_samples(
            scene, f"{name}.{suffix}", INPUT=[texture["OUTPUT"]]
        )

    texture, may = extract_texture_samples("may", make_scene_image(0))
    _, june = extract_texture_samples("june", make_scene_image(1), LIKE=texture)
    _, july = extract_texture_samples("july", make_scene_image(1), RANGE="0 to 20000")
    pooled = classify_scene(
        scene, "minimumdistance", **build_sample_overrides(may, june, INPUT=[texture])
    )
    assert "grey levels" not in pooled.log and np.mean(pooled.map == scene.expected) > 0.8
    assert "from 0 to 20000" in get_scene_error_message(
        scene, **build_sample_overrides(may, july, INPUT=[texture])
    )


def test_scenes_with_other_classes_are_no_mismatch(scene):
    values = make_scene_image(1)
    values[:, :, :20] += 6000
    snow_features = [
        (make_box_wkt(0, 0, 20, 48), {"class": 4}),
        (make_box_wkt(45, 0, 4, 4), {"class": 3}),
    ]
    other = extract_samples_from_array(
        scene, "hills", values, TRAINING=write_vector(scene.get_path("s.gpkg"), snow_features)
    )
    classify_scene(scene, **build_sample_overrides(extract_samples(scene), other))
    assert list(read_legend(scene.output)) == [1, 2, 3, 4]


@pytest.mark.parametrize("name", public.SCENES)
def test_real_scene_matches_samples_extracted_from_it(scene, name):
    parameters = public.get_scene_inputs(name)
    direct_result = classify_scene(scene, "minimumdistance", **parameters).map
    overrides = build_sample_overrides(
        extract_samples(scene, **parameters), INPUT=parameters["INPUT"]
    )
    assert np.array_equal(classify_scene(scene, "minimumdistance", **overrides).map, direct_result)


def test_band_with_blank_values_is_excluded(scene):
    path = Path(extract_samples(scene, "samples.csv"))
    header, *lines = path.read_text(encoding="utf-8").splitlines()
    path.write_text("\n".join([header, *(line.rpartition(",")[0] + "," for line in lines[::-1])]))
    result = classify_scene(scene, **build_sample_overrides(str(path)))
    assert np.array_equal(result.map, compute_expected_map(scene.values[:3]))


def test_layers_that_cannot_be_pooled_are_rejected(scene):
    baseline = extract_samples(scene)
    text = extract_samples(
        scene,
        "text.gpkg",
        TRAINING=write_vector(scene.get_path("t.gpkg"), make_training_features(CLASS_NAMES)),
    )
    for overrides, expected_message in (
        (
            build_sample_overrides(
                baseline, extract_samples_from_array(scene, "three", make_scene_image()[:3])
            ),
            "have different bands",
        ),
        (build_sample_overrides(baseline, text), "numbers as classes and others have text"),
        (build_sample_overrides(baseline, HOLD_OUT="scene", FOLDS=5), "its own SCENE name"),
        (build_sample_overrides(scene.training), "lacks the fields feature, scene, b1"),
        ({"SAMPLES": [baseline]}, "not both"),
    ):
        assert expected_message in get_scene_error_message(scene, **overrides)


def test_table_saved_by_a_spreadsheet_gives_the_same_map(scene):
    scene.raster = write_raster(scene.get_path("eighths.tif"), scene.values / 8)
    path = Path(extract_samples(scene, "samples.csv"))
    header, *lines = path.read_text(encoding="utf-8").replace('"', "").splitlines()
    lines = [f"{header.upper()},Colour", *(f"{line},red" for line in lines), "," * 10]
    text = "\r\n".join(lines).replace(",", ";").replace(".", ",")
    path.write_text(text, encoding="utf-8-sig")
    assert np.array_equal(
        classify_scene(scene, **build_sample_overrides(str(path))).map, scene.expected
    )

    for row_text, expected_message in (
        ('b1,b2\n1,1,a,0.5,2\n2,2,a,"1,500",3', "'1,500' is ambiguous"),
        ("b1,b2\ncrop,1,a,1,2\nwood,2,a,2,3\nTotal,3,,3,5", "class 'total' without a scene"),
        ("b1,b3\n1,1,a,1,2\n2,2,a,2,3", "one field for each band from b1 on"),
    ):
        path.with_name("odd.csv").write_text(f"class,feature,scene,{row_text}\n")
        assert expected_message in get_scene_error_message(
            scene, **build_sample_overrides(scene.get_path("odd.csv"))
        )
