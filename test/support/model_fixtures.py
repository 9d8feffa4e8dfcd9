"""Model files kept from each format version. `scripts/keep_models.py` adds the missing ones."""

import shutil
from pathlib import Path

import numpy as np

from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.clusterers import CLUSTERERS
from thematica.core.jobs.run import run_job
from thematica.core.model.serialization import VERSION, load_model

from .engine import FAST_SETTINGS, predict_image, run_training_job
from .files import write_vector
from .scene import CLASS_NAMES, Scene, make_scene_image, make_training_features
from .series import run_model_job, write_cloudy_series

MODEL_FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "models"
SMALL_MODEL_SETTINGS = {
    "TREES": 9,
    "ROUNDS": 8,
    "VOTERS": 3,
    "SUBCLASSES": 2,
    "PRIORS": "crop=2; forest=1; water=1",
}


def create_missing_model_fixtures(scratch_directory):
    scene, pixels = Scene(scratch_directory), MODEL_FIXTURE_DIRECTORY / "pixels.npy"
    write_vector(scene.training, make_training_features(CLASS_NAMES))
    (MODEL_FIXTURE_DIRECTORY / str(VERSION)).mkdir(parents=True, exist_ok=True)
    if not pixels.exists():
        np.save(pixels, make_scene_image(seed=1)[:, :8, 12:48])
    if not (path := MODEL_FIXTURE_DIRECTORY.parent / "series" / f"{VERSION}.thm").exists():
        paths, masks, _ = write_cloudy_series(scratch_directory, range(90, 300, 30))
        run_model_job(scene, "train", paths, masks)
        shutil.copyfile(scene.get_path("model.thm"), path)
    for name in [*CLASSIFIERS, *CLUSTERERS, "ensemble-spatial", "polynomial-spatial"]:
        path = MODEL_FIXTURE_DIRECTORY / str(VERSION) / f"{name}.thm"
        method, _, features = name.partition("-")
        if path.exists():
            continue
        outputs = {"OUTPUT_MODEL": str(path)}
        if method in CLASSIFIERS:
            settings = SMALL_MODEL_SETTINGS | FAST_SETTINGS.get(method, {})
            settings |= {"FEATURES": features}
            run_training_job(method, [scene.raster], scene.training, "class", outputs, **settings)
        else:
            inputs, settings = {"INPUT": [{"uri": scene.raster}]}, {"METHOD": method, "CLUSTERS": 4}
            run_job({"kind": "cluster", "inputs": inputs, "settings": settings, "outputs": outputs})
        model = load_model(str(path))
        labels, probabilities, _ = predict_image(model, np.load(pixels))
        names = [map_class.name for map_class in model.predictor.classes]
        np.savez_compressed(
            path.with_suffix(".npz"), labels=labels, probabilities=probabilities, names=names
        )
