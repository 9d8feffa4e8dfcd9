"""A small generated scene, and the maps that textbook formulas give for it."""

import numpy as np
from scipy.stats import multivariate_normal

from .files import DEFAULT_GEOTRANSFORM, make_box_wkt, write_raster, write_vector

CLASS_NAMES = ("crop", "forest", "water")
CLASS_MEANS = np.array([[900, 1200, 1300, 2600], [700, 1000, 900, 2900], [800, 900, 700, 2200]])
# Three boxes per class; each class is a stripe 20 pixels wide.
TRAINING_BOXES = [(20 * label + 3, 2 + 16 * step, 8, 6) for label in range(3) for step in range(3)]


def make_scene_image(seed=0, height=48):
    truth = np.broadcast_to(np.arange(60) // 20, (height, 60))
    noise = np.random.default_rng(seed).normal(0, 1, (4, height, 60)) * (110 + 25 * truth)
    return (CLASS_MEANS[truth].transpose(2, 0, 1) + noise).round().astype(np.uint16)


def make_training_features(classes=(1, 2, 3), transform=DEFAULT_GEOTRANSFORM, **columns):
    """Return (WKT, attributes) per box; `columns` are extra fields with one value per box."""
    return [
        (
            make_box_wkt(*extent, transform),
            {"class": classes[index // 3]} | {key: row[index] for key, row in columns.items()},
        )
        for index, extent in enumerate(TRAINING_BOXES)
    ]


def make_label_image(shape=(48, 60)):
    """Return the training boxes rasterized as class codes from 1, with 0 elsewhere."""
    label_image = np.zeros(shape, int)
    for index, (col, row, width, height) in enumerate(TRAINING_BOXES):
        label_image[row : row + height, col : col + width] = index // 3 + 1
    return label_image


def compute_log_likelihoods(values, training_labels=None, target_values=None):
    """Return (classes, height, width) Gaussian log-densities, computed with SciPy."""
    training_labels = (
        make_label_image(values.shape[1:]) if training_labels is None else training_labels
    )
    pixels = np.moveaxis(values if target_values is None else target_values, 0, -1).astype(float)
    class_samples = [
        values[:, training_labels == label].astype(float)
        for label in np.unique(training_labels)
        if label
    ]
    return np.array(
        [multivariate_normal(X.mean(1), np.cov(X)).logpdf(pixels) for X in class_samples]
    )


def compute_expected_map(values, training_labels=None, target_values=None, valid_mask=None):
    """Return the maximum likelihood class codes from 1, with -999 outside `valid_mask`."""
    valid_mask = np.ones(values.shape[1:], bool) if valid_mask is None else valid_mask
    training_labels = (
        make_label_image(values.shape[1:]) if training_labels is None else training_labels
    ) * valid_mask
    codes = (
        compute_log_likelihoods(
            np.where(valid_mask, values, 0), training_labels, target_values
        ).argmax(axis=0)
        + 1
    )
    return np.where(valid_mask, codes, -999) if target_values is None else codes


class Scene:
    def __init__(self, directory):
        self.directory, self.values = directory, make_scene_image()
        self.raster = write_raster(directory / "scene.tif", self.values)
        self.training = write_vector(directory / "areas.gpkg", make_training_features())
        self.output = str(directory / "map.tif")
        self.expected = compute_expected_map(self.values)

    def get_path(self, name):
        return str(self.directory / name)

    def build_parameters(self, **overrides):
        defaults = {
            "INPUT": [self.raster],
            "TRAINING": self.training,
            "CLASS_FIELD": "class",
            "FOLDS": 0,
            "OUTPUT": self.output,
        }
        return {key: value for key, value in (defaults | overrides).items() if value is not None}

    def read_directory_contents(self):
        """Return {name: content} for the scene's directory, with False for a subdirectory."""
        return {
            path.name: path.is_file() and path.read_bytes() for path in self.directory.iterdir()
        }
