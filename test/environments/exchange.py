"""`exchange.py save|check NAME DIRECTORY`: test model portability between environments."""

import sys
from importlib.util import find_spec
from pathlib import Path

from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.jobs.run import run_job
from thematica.core.raster.source import configure_gdal

from ..support.engine import FAST_SETTINGS, run_training_job
from ..support.files import read_map, write_raster
from ..support.scene import Scene, make_scene_image


def apply_model(model, raster, output):
    inputs = {"INPUT": [{"uri": str(raster)}], "MODEL": str(model)}
    run_job({"kind": "apply", "inputs": inputs, "settings": {}, "outputs": {"OUTPUT": str(output)}})
    return read_map(output)


def save_models(directory):
    directory.mkdir()
    scene, target_raster = (
        Scene(directory),
        write_raster(directory / "unseen.tif", make_scene_image(seed=1)),
    )
    for method, classifier_type in CLASSIFIERS.items():
        if all(map(find_spec, classifier_type.info.required_packages)):
            model, settings = directory / f"{method}.thm", FAST_SETTINGS.get(method, {})
            outputs = {"OUTPUT_MODEL": model}
            run_training_job(method, [scene.raster], scene.training, "class", outputs, **settings)
            apply_model(model, target_raster, model.with_suffix(".tif"))


def check_models(directory):
    """Exit with an error unless each other environment's model reproduces its saved map."""
    mismatch_counts = {}
    for model in sorted(directory.parent.glob("*/*.thm")):
        if model.parent != directory and all(
            map(find_spec, CLASSIFIERS[model.stem].info.prediction_packages)
        ):
            actual = apply_model(model, model.with_name("unseen.tif"), directory / "moved.tif")
            expected = read_map(model.with_suffix(".tif"))
            mismatch_counts[f"{model.parent.name}/{model.stem}"] = int((actual != expected).sum())
    mismatches = {name: pixel_count for name, pixel_count in mismatch_counts.items() if pixel_count}
    match_count = len(mismatch_counts) - len(mismatches)
    print(f"{directory.name}: {match_count} of {len(mismatch_counts)} models map the same")
    if mismatches or not mismatch_counts:
        sys.exit(f"Pixels that differ: {mismatches}")


if __name__ == "__main__":
    step, name, root = sys.argv[1:]
    configure_gdal()
    {"save": save_models, "check": check_models}[step](Path(root, name))
