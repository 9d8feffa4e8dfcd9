"""The model file (.thm). `docs/reference/model-file.md` describes the format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import limits
from ..archive import (
    NEWER_VERSION_MESSAGE,
    ArchiveReader,
    UnsupportedFormatError,
    get_json_entry,
    is_index_subset,
    open_archive,
    parse_band_infos,
    require_valid,
    write_archive,
)
from ..estimators.categorical import CategoricalEstimator
from ..estimators.classifiers import CLASSIFIERS
from ..estimators.clusterers import CLUSTERERS
from ..estimators.scaling import Scaler
from ..features.band_ranges import QUANTILE_LEVELS, BandRanges
from ..legend import MAX_CLASS_CODE, MapClass
from ..options.mrf import ContextOptions
from ..parameters import get_params, parse_parameters
from .model import Model
from .predictor import Predictor
from .signatures import Signatures

if TYPE_CHECKING:
    from ..features.derived import DerivedFeatures

FORMAT = "thematica-model"
VERSION = 3

_METHODS: dict[str, type[CategoricalEstimator]] = {**CLASSIFIERS, **CLUSTERERS}
_ARRAY_LAYOUTS = {
    "read": "int64 read",
    "quantiles": "float64 levels read",
    "counts": "float64 map_classes",
    "means": "float64 map_classes read",
    "squares": "float64 map_classes read",
    "marks": "uint64 marks",
    "columns": "int64 bands",
    "anchor": "float64 bands",
    "gain": "float64 bands",
    "shift": "float64 bands",
    "class_of": "int64 classes",
    "labelled": "float64 classes",
    "fitted": "float64 classes",
}


def save_model(model: Model, path: str) -> None:
    """Write `model` to the file `path`."""
    predictor, classifier = model.predictor, model.predictor.classifier
    features = predictor.derived_features
    document = {
        "format": FORMAT,
        "version": VERSION,
        "method": classifier.info.id,
        "settings": get_params(classifier),
        "classes": [
            {"code": map_class.code, "name": map_class.name, "colour": map_class.color}
            for map_class in predictor.classes
        ],
        "subclasses": predictor.subclass_names,
        "class_field": model.class_field,
        "numeric": model.has_numeric_classes,
        "bands": [band.to_json() for band in model.bands],
        "scaling": model.scaling,
        "priors": None if predictor.priors is None else predictor.priors.tolist(),
        "prior_rule": predictor.prior_rule,
        "reject": predictor.reject_threshold,
        "seed": model.seed,
        "context": get_params(model.context),
        "pixel_size": model.pixel_size,
        "features": features.to_json() if features else None,
    }
    values = {
        "read": model.band_indices,
        "quantiles": model.ranges.quantiles,
        "counts": model.signatures.counts,
        "means": model.signatures.means,
        "squares": model.signatures.squared_deviations,
        "marks": model.sample_hashes,
        "columns": predictor.scaler.columns,
        "anchor": predictor.scaler.origin,
        "gain": predictor.scaler.gain,
        "shift": predictor.scaler.shift,
        "class_of": predictor.subclass_to_class,
        "labelled": predictor.labeled_counts,
        "fitted": predictor.fitted_counts,
    }
    arrays = {
        name: np.asarray(values[name], layout.split()[0]) for name, layout in _ARRAY_LAYOUTS.items()
    }
    arrays |= model.ranges.to_arrays() | (features.to_arrays() if features else {})
    arrays |= {f"learned/{key}": array for key, array in classifier.get_state().items()}
    write_archive(path, document, arrays)


def load_model(path: str) -> Model:
    """Read and validate a model file of any format version. No code in it is executed.

    Raises:
        ThematicaError: The file is missing, damaged or from a newer version.
    """
    with _open_model_archive(path) as (document, archive):
        return _read_model(document, archive)


def read_class_field(path: str) -> str:
    """Return the name of the field that a model's classes came from, without loading the model."""
    with _open_model_archive(path) as (document, _):
        return str(get_json_entry(document, "class_field", str))


@contextmanager
def _open_model_archive(path: str) -> Iterator[tuple[dict[str, Any], ArchiveReader]]:
    with open_archive(path, "model", VERSION) as (document, archive):
        if get_json_entry(document, "method", str) not in _METHODS:
            raise UnsupportedFormatError(NEWER_VERSION_MESSAGE)
        yield document, archive


def _read_model(document: dict[str, Any], archive: ArchiveReader) -> Model:
    classes = _parse_classes(
        get_json_entry(document, "classes", list), get_json_entry(document, "numeric", bool)
    )
    bands = parse_band_infos(document)
    archive.dimension_sizes.update(levels=len(QUANTILE_LEVELS), map_classes=len(classes))
    arrays = {name: archive.read_array(name, layout) for name, layout in _ARRAY_LAYOUTS.items()}
    band_indices, columns, subclass_to_class = arrays["read"], arrays["columns"], arrays["class_of"]
    require_valid(is_index_subset(band_indices, len(bands)), "bands")
    features, value_range = _read_features(document, archive), arrays["quantiles"][[0, -1]]
    derived_count = len(features.describe_features()) if features else 0
    column_count = len(band_indices) + derived_count
    require_valid(is_index_subset(columns, column_count) and (arrays["gain"] > 0).all(), "scaling")
    require_valid(
        np.array_equal(np.unique(subclass_to_class), np.arange(len(classes))), "subclasses"
    )
    require_valid(min(arrays["labelled"].min(), arrays["fitted"].min()) > 0, "pixel counts")
    require_valid(len(arrays["marks"]) > 0, "training pixels")
    require_valid(arrays["counts"].min() >= 1 and arrays["squares"].min() >= 0, "signatures")
    names = get_json_entry(document, "subclasses", list)
    require_valid([type(name) for name in names] == [str] * len(subclass_to_class), "subclasses")

    priors, reject = document["priors"], get_json_entry(document, "reject", float)
    if priors is not None:
        priors = np.array(priors, float)
        require_valid(
            priors.shape == (len(classes),) and ((priors > 0) & (priors <= 1)).all(), "priors"
        )
    require_valid(0 <= reject <= 1, "reject threshold")
    pixel_size = document.get("pixel_size")
    require_valid(
        pixel_size is None or get_json_entry(document, "pixel_size", float) > 0, "pixel size"
    )
    settings = get_json_entry(document, "settings", dict)
    predictor = Predictor(
        _read_classifier(_METHODS[document["method"]], settings, archive),
        Scaler(columns, arrays["anchor"], arrays["gain"], arrays["shift"], value_range),
        classes, subclass_to_class, arrays["labelled"], arrays["fitted"], names,
        priors, get_json_entry(document, "prior_rule", str), reject, features,
    )  # fmt: skip
    return Model(
        predictor, bands, band_indices,
        BandRanges.from_archive(archive, arrays["quantiles"], document["version"]),
        Signatures(arrays["counts"], arrays["means"], arrays["squares"]), arrays["marks"],
        get_json_entry(document, "class_field", str), get_json_entry(document, "numeric", bool),
        get_json_entry(document, "scaling", str), get_json_entry(document, "seed", int),
        parse_parameters(ContextOptions, get_json_entry(document, "context", dict)), pixel_size,
    )  # fmt: skip


def _read_features(document: dict[str, Any], archive: ArchiveReader) -> DerivedFeatures | None:
    if document["version"] < 3 or document["features"] is None:
        return None
    from ..features.derived import DerivedFeatures

    entry = get_json_entry(document, "features", dict)
    return DerivedFeatures.from_archive(entry, archive, archive.dimension_sizes["read"])


def _read_classifier(
    classifier_type: type[CategoricalEstimator], params: dict[str, Any], archive: ArchiveReader
) -> CategoricalEstimator:
    classifier = parse_parameters(classifier_type, params)
    if set(params) - set(get_params(classifier)):
        raise UnsupportedFormatError(NEWER_VERSION_MESSAGE)
    require_valid(archive.dimension_sizes["classes"] <= classifier.info.max_classes, "classes")
    classifier.read_state(archive.open_scope("learned/", **archive.dimension_sizes))
    return classifier


def _parse_classes(entries: list[Any], has_numeric_classes: bool) -> list[MapClass]:
    classes = [
        MapClass(
            get_json_entry(entry, "code", int),
            get_json_entry(entry, "name", str),
            get_json_entry(entry, "colour", str),
            has_generated_code=not has_numeric_classes,
        )
        for entry in entries
    ]
    codes = {map_class.code for map_class in classes if abs(map_class.code or 0) <= MAX_CLASS_CODE}
    require_valid(2 <= len(codes) == len(classes) <= limits.MAX_CLASSES, "classes")
    require_valid(
        all(re.fullmatch("#[0-9a-f]{6}", map_class.color) for map_class in classes), "colours"
    )
    return classes
