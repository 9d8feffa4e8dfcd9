"""Imagery and training samples."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..feedback import Feedback
from ..jobs.inputs.file_reader import FileInputReader
from ..jobs.job import decode_raster_source, select_palette_mode
from ..legend import MapClass
from ..options.common import TrainOptions
from ..pipeline.arguments import TrainingInputs
from ..pipeline.training_data import TrainingData, load_training_data
from ..raster.grid import Grid
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..runtime.parallel import resolve_thread_count
from ..samples.multipart import split_single_features
from ..vector.data_source import Source
from ..vector.labels import LabeledGeometries
from ..vector.reader import read_labeled_geometries, read_mask_geometries
from .validation import StrPath, enter_engine_context, parse_path, require_type, resolve_feedback


@dataclass(frozen=True, eq=False)
class ImageStack:
    """The bands of one or more rasters, as `open_stack` returns them. It holds no pixels.

    Attributes:
        band_names: A label for each band, in order.
        grid: The `width`, `height`, GDAL `transform` and WKT `crs` of the rasters' common area.
    """

    band_names: list[str]
    grid: Grid = field(repr=False)
    _sources: list[RasterSource] = field(repr=False)
    _extent: Sequence[float] = field(repr=False)
    _files: list[Source] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Labeled pixels and the features that they came from, as `extract_samples` returns them."""

    _inputs: TrainingInputs
    _data: TrainingData
    _files: list[Source]

    @property
    def values(self) -> np.ndarray:
        """A copy of the (samples, bands) values, in the bands' units. None is nodata."""
        return self._data.samples.values.copy()

    @property
    def labels(self) -> np.ndarray:
        """The (samples,) class codes, which are the values that a map has."""
        return np.array([map_class.code for map_class in self.classes])[self._data.samples.labels]

    @property
    def groups(self) -> np.ndarray:
        """The (samples,) group indices. Cross-validation must not split a group."""
        return self._data.samples.groups.copy()

    @property
    def classes(self) -> list[MapClass]:
        """The code, name and color of each class."""
        return list(self._data.samples.classes)

    @property
    def band_names(self) -> list[str]:
        """A label for each column of `values`. Quality bands and empty bands are omitted."""
        return [self._data.bands[index].label for index in self._data.band_indices]

    def __len__(self) -> int:
        return len(self._data.samples.values)

    def __repr__(self) -> str:
        names = [map_class.name for map_class in self.classes]
        return f"<Samples: {len(self):,} pixels, {len(self.band_names)} bands, classes {names}>"


def open_stack(paths: StrPath | Iterable[StrPath]) -> ImageStack:
    """Open one or more rasters as a stack of all their bands, on the grid of the first.

    Args:
        paths: Anything that GDAL opens: files, subdatasets or virtual file system paths.

    Raises:
        ThematicaError: A raster cannot be opened, or the rasters do not overlap.
    """
    if isinstance(paths, (str, bytes, os.PathLike)) or not isinstance(paths, Iterable):
        paths = [paths]
    uris = [parse_path("paths", path) for path in paths]
    with enter_engine_context(INPUT="paths"):
        reader = FileInputReader({"INPUT": uris}, Feedback())
        entries, file_paths = reader.describe_rasters("INPUT")
        palette = select_palette_mode(len(entries))
        sources = [decode_raster_source(entry, palette).to_absolute() for entry in entries]
        stack = BandStack(sources)
        band_names = [info.label for info in stack.band_infos]
        files = [resolve_source(path) for path in file_paths]
        return ImageStack(band_names, stack.grid, sources, reader.get_imagery_frame().extent, files)


def extract_samples(
    image: ImageStack,
    vector_path: StrPath,
    *,
    class_field: str,
    name_field: str | None = None,
    subclass_field: str | None = None,
    group_field: str | None = None,
    seed: int = 0,
    thread_count: int = 0,
    feedback: Feedback | None = None,
) -> Samples:
    """Read the pixels of `image` under labeled polygons, lines or points.

    Pixels that are nodata in any band are skipped. Very large classes are subsampled.

    Args:
        vector_path: Any vector file or table that OGR opens, optionally with "|layername=NAME".
            It is reprojected to the CRS of `image`.
        class_field: The field of class codes or names.
        name_field: The field that names numeric classes.
        subclass_field: The field of spectral subclasses.
        group_field: The field whose equal values share a cross-validation fold.
        seed: The random seed of the subsampling.
        thread_count: The number of threads; 0 uses every core.
        feedback: Receives progress and messages. By default they go to the "thematica" logger.

    Raises:
        ThematicaError: An argument is invalid, or fewer than two classes have valid pixels.
    """
    require_image(image)
    path, feedback = parse_path("vector_path", vector_path), resolve_feedback(feedback)
    options = TrainOptions(seed=seed, thread_count=thread_count)
    with enter_engine_context(
        INPUT="image",
        TRAINING="vector_path",
        CLASS_FIELD="class_field",
        NAME_FIELD="name_field",
        SUBCLASS_FIELD="subclass_field",
        GROUP_FIELD="group_field",
    ):
        geometries = read_geometries(
            image,
            path,
            feedback,
            parameter="vector_path",
            class_field=class_field,
            name_field=name_field,
            subclass_field=subclass_field,
            group_field=group_field,
        )
        inputs = TrainingInputs(sources=image._sources, geometries=geometries)
        data = load_training_data(
            inputs,
            options,
            seed=options.seed,
            thread_count=resolve_thread_count(options.thread_count),
            feedback=feedback,
        )
    return Samples(inputs, data, [*image._files, resolve_source(path)])


def require_image(image: object) -> None:
    """Raise `ThematicaError` unless `image` is an `ImageStack`."""
    require_type("image", image, ImageStack, "the result of open_stack()")


def read_geometries(
    image: ImageStack,
    path: str,
    feedback: Feedback,
    *,
    parameter: str,
    class_field: str,
    name_field: str | None = None,
    subclass_field: str | None = None,
    group_field: str | None = None,
    with_design: bool = False,
) -> LabeledGeometries:
    """Read labeled features in the CRS of `image`, as a job receives them."""
    require_type("class_field", class_field, str, "a field name")
    optional_fields = {
        "name_field": name_field,
        "subclass_field": subclass_field,
        "group_field": group_field,
    }
    for name, value in optional_fields.items():
        if value is not None:
            require_type(name, value, str, "a field name")
    geometries = read_labeled_geometries(
        path,
        class_field=class_field,
        crs=image.grid.crs,
        name_field=name_field,
        subclass_field=subclass_field,
        group_field=group_field,
        parameter=parameter,
        with_design=with_design,
        extent=image._extent,
        feedback=feedback,
    )
    return split_single_features(geometries)


def read_mask(image: ImageStack, path: str, feedback: Feedback) -> list[str]:
    """Read a mask's polygons in the CRS of `image`, as hexadecimal WKB."""
    return read_mask_geometries(
        path, crs=image.grid.crs, parameter="mask_path", extent=image._extent, feedback=feedback
    )


def resolve_source(uri: str) -> Source:
    """Return the file that `uri` reads, independent of the working directory."""
    return Source(RasterSource(uri.partition("|")[0]).to_absolute().uri)
