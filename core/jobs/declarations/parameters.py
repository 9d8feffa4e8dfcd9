"""The input parameters that several algorithms share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .base import Parameter

MODEL_FILTER = "Thematica models (*.thm)"


def create_raster_list_parameter(
    name: str, label: str, help_text: str, optional: bool = False
) -> Parameter:
    """Return a parameter that takes one or more rasters."""
    return Parameter(name, "raster_list", label, help_text, is_optional=optional)


def create_imagery_parameter(optional: bool = False) -> Parameter:
    """Return INPUT, as a stack of bands."""
    help_text = (
        "One or more rasters or satellite products of one place. All their bands are used, in "
        "order. Other grids are aligned to the first raster's, over the area that all cover."
    )
    return create_raster_list_parameter("INPUT", "Imagery", help_text, optional)


def create_quality_parameter(advanced: bool = True) -> Parameter:
    """Return QUALITY, as the cloud masks of a series."""
    help_text = (
        "A cloud mask for each scene, paired by date, or else by order. It masks only its own "
        "scene. Masks among the imagery, and those of products, are applied too."
    )
    parameter = create_raster_list_parameter("QUALITY", "Cloud masks", help_text, optional=True)
    return replace(parameter, is_advanced=advanced)


def create_series_parameters(optional: bool = False) -> Iterator[Parameter]:
    """Yield INPUT and QUALITY, for imagery that may be a time series."""
    yield create_imagery_parameter(optional)
    yield create_quality_parameter()


def create_training_area_parameters(optional: bool = False) -> Iterator[Parameter]:
    """Yield TRAINING and the parameters that name its fields."""
    yield Parameter(
        "TRAINING",
        "vector",
        "Training areas",
        "Polygons, points or lines whose class is known."
        + " Needed, unless the classes come from another input." * optional,
        is_optional=optional,
        geometry="any",
    )
    yield Parameter(
        "CLASS_FIELD",
        "field",
        "Class field",
        "The field that holds each training area's class. Whole numbers keep their values in the "
        "map. Text is numbered from 1 alphabetically.",
        is_optional=optional,
        parent="TRAINING",
    )
    for name, label, help_text in (
        ("NAME_FIELD", "Class name field", "Names for numeric classes, for the legend and tables."),
        (
            "SUBCLASS_FIELD",
            "Subclass field",
            "Spectral subclasses, learnt apart and mapped as their class.",
        ),
        (
            "GROUP_FIELD",
            "Group field",
            "Features with equal values always share a cross-validation fold.",
        ),
    ):
        yield Parameter(
            name,
            "field",
            label,
            help_text,
            is_optional=True,
            is_advanced=name != "NAME_FIELD",
            parent="TRAINING",
        )


def create_validation_and_mask_parameters(
    default_field_help: str = "has the name of the training layer's class field",
) -> Iterator[Parameter]:
    """Yield VALIDATION, VALIDATION_FIELD and MASK."""
    yield Parameter(
        "VALIDATION",
        "vector",
        "Validation layer",
        "Independent polygons, points or lines to measure the map's accuracy on. Pixels that were "
        "used for training are left out, except in a sample from Design a sample, which also "
        "gives areas and confidence intervals.",
        is_optional=True,
        geometry="any",
    )
    yield Parameter(
        "VALIDATION_FIELD",
        "field",
        "Validation class field",
        f"Left blank, it {default_field_help}. Text is matched to the classes by name, and "
        "numbers by code.",
        is_optional=True,
        parent="VALIDATION",
    )
    yield create_mask_parameter(
        "Polygons outside which the map is nodata and is not validated. Training is not limited."
    )


def create_mask_parameter(help_text: str) -> Parameter:
    """Return MASK."""
    return Parameter(
        "MASK",
        "vector",
        "Map only inside",
        help_text,
        is_optional=True,
        is_advanced=True,
        geometry="polygon",
    )


def create_samples_parameter() -> Parameter:
    """Return SAMPLES."""
    return Parameter(
        "SAMPLES",
        "vector_list",
        "Sample layers",
        "Instead of training areas: layers from Extract samples, to train on several scenes, or "
        "tables of labelled time series. The imagery is then only mapped, and may be left out.",
        is_optional=True,
        is_advanced=True,
    )


def create_model_parameter(help_text: str) -> Parameter:
    """Return MODEL."""
    return Parameter("MODEL", "file", "Model", help_text, file_filter=MODEL_FILTER)


def create_reference_parameters(help_text: str) -> Iterator[Parameter]:
    """Yield REFERENCE and its CLASS_FIELD."""
    yield Parameter(
        "REFERENCE", "vector", "Reference layer", help_text, is_optional=True, geometry="any"
    )
    yield Parameter(
        "CLASS_FIELD",
        "field",
        "Reference class field",
        "Left blank, it is class. Text is matched to the classes by name, and numbers by code.",
        is_optional=True,
        parent="REFERENCE",
    )


def create_thematic_parameter(name: str, label: str = "Thematic map") -> Parameter:
    """Return a parameter that takes a thematic map."""
    help_text = (
        "One band of whole-number class codes, from any program. Class names and colours come "
        "from the layer's paletted style, or else from the file."
    )
    return Parameter(name, "raster", label, help_text)


def create_polygon_parameter(name: str, label: str, help_text: str) -> Parameter:
    """Return a parameter that takes a layer of polygons."""
    return Parameter(name, "vector", label, help_text, geometry="polygon")


def create_text_parameter(name: str, label: str, help_text: str) -> Parameter:
    """Return a parameter that takes several lines of text, or a text file."""
    return Parameter(
        name, "text", label, f"{help_text} Type the text, or give the path of a UTF-8 file."
    )
