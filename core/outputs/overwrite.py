"""What is already at an output's path: its other layers, its sidecars and its style."""

from __future__ import annotations

from contextlib import suppress
from itertools import count
from pathlib import Path

from osgeo import gdal, osr

from ..errors import ThematicaError, format_list
from ..gdal_errors import collect_gdal_errors
from ..runtime.transaction import FileTransaction
from ..vector.databases import DATABASE_SUFFIXES, STYLE_TABLE, copy_styles, list_tables
from .input_guard import InputGuard

# Sidecars that describe the previous file, and would be stale for the new one.
_APPENDED_SUFFIXES = (".aux.xml", ".aux", ".ovr", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg")
_JOURNAL_SUFFIXES = ("-wal", "-shm", "-journal")
_RASTER_SIDECAR_SUFFIXES = (".aux", ".rrd", ".rde", ".ige", ".tfw", ".wld")
_TABLE_SIDECAR_SUFFIXES = {
    ".csv": (".csvt", ".prj"),
    ".shp": (".shx", ".dbf", ".cpg", ".qix", ".sbn", ".sbx", ".qpj", ".prj"),
}
# Datasets that keep their CRS in a .prj file, which all those with one stem therefore share.
_PRJ_DATASET_SUFFIXES = (".shp", ".csvt", ".asc", ".bil", ".bip", ".bsq", ".flt", ".sdat")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# One SQLite page. No database or workbook is smaller.
_MIN_CONTAINER_BYTES = 512


def check_existing_layers(name: str, target: Path) -> bool:
    """Refuse to replace a database or workbook that holds more than an earlier output.

    Returns:
        Whether the file also holds QGIS styles, which the new file must inherit.
    """
    layers = _list_layers(target)
    has_styles = STYLE_TABLE in layers and target.suffix.lower() == ".gpkg"
    if has_styles:
        layers.remove(STYLE_TABLE)
    # A single layer that is named after its file is an earlier output. QGIS stops at the first dot.
    if len(layers) > 1 or (layers and layers[0].lower() not in _get_default_layer_names(target)):
        raise ThematicaError(
            f"{name} would replace '{target.name}' and lose its layers {format_list(layers)}; "
            "choose another file."
        )
    return has_styles


def list_written_sidecars(target: Path) -> list[Path]:
    """Return the files, other than a .prj, that an output may write or remove beside `target`."""
    suffixes = _TABLE_SIDECAR_SUFFIXES.get(target.suffix.lower(), ())
    sidecars = [target.with_suffix(suffix) for suffix in suffixes if suffix != ".prj"]
    return [*sidecars, Path(f"{target}.aux.xml")]


def check_style(name: str, target: Path) -> None:
    """Refuse a raster whose name gives it the style of another raster, which still needs that."""
    if not (style := _find_raster_style(target)):
        return
    for other in target.parent.iterdir():
        has_same_stem = other.stem == target.stem and other != target
        if (
            has_same_stem
            and other.suffix not in _RASTER_SIDECAR_SUFFIXES
            and _list_raster_files(other)
        ):
            raise ThematicaError(
                f"{name}: QGIS would draw '{target.name}' with '{style.name}', the style of "
                f"'{other.name}'; choose another name."
            )


def rename_stale_style(target: Path, transaction: FileTransaction) -> str:
    """Rename the previous raster's style, and return a warning if there was one.

    QGIS would show the previous raster's legend, but the style is the user's work.
    """
    if not (style := _find_raster_style(target)):
        return ""
    candidates = (target.with_suffix(f".earlier-{number}.qml") for number in count(1))
    new_path = next(candidate for candidate in candidates if not candidate.exists())
    transaction.rename_file(style, new_path)
    return f"'{style.name}' styled an earlier raster, so it was renamed '{new_path.name}'."


def replace_output_file(
    name: str, target: Path, staged: Path, transaction: FileTransaction, guard: InputGuard
) -> None:
    """Install the staged file and its sidecars, and remove the previous file's sidecars."""
    # The file may have gained layers, or a lock, while the job ran.
    if check_existing_layers(name, target):
        copy_styles(target, staged)
    moves = {target.with_name(file.name): file for file in sorted(staged.parent.iterdir())}
    moves.pop(target.with_name(staged.name), None)
    stale_files = _list_sidecars(target)
    projection = target.with_suffix(".prj")
    if _is_shared(projection, target, guard):
        stale_files = [file for file in stale_files if file.suffix.lower() != ".prj"]
        if projection in moves and not _is_same_crs(moves.pop(projection), projection):
            raise ThematicaError(
                f"{name} would overwrite '{projection.name}', which gives another dataset a "
                "different CRS; choose another name."
            )
    for file in stale_files:
        if file not in moves and not guard.find_input(file):
            transaction.remove_file(file)
    transaction.install_file(staged, target)
    for destination, file in moves.items():
        guard.check_file(name, destination)
        transaction.install_file(file, destination)


def remove_link_sidecars(link: Path, transaction: FileTransaction) -> None:
    """Remove what GDAL saved beside a symbolic link to the previous file."""
    for suffix in _APPENDED_SUFFIXES:
        if not (sidecar := Path(f"{link}{suffix}")).is_symlink():
            transaction.remove_file(sidecar)


def _list_sidecars(target: Path) -> list[Path]:
    sidecars = [Path(f"{target}{suffix}") for suffix in _APPENDED_SUFFIXES + _JOURNAL_SUFFIXES]
    if target.exists():
        suffix = target.suffix.lower()
        for sidecar_suffix in _TABLE_SIDECAR_SUFFIXES.get(suffix, ()):
            sidecars += map(target.with_suffix, (sidecar_suffix, sidecar_suffix.upper()))
        if suffix in (".tif", ".tiff", ".gtif", ".img"):
            sidecars += [
                file
                for file in _list_raster_files(target)
                if file.suffix in _RASTER_SIDECAR_SUFFIXES and file.stem == target.stem
            ]
    return sidecars


def _is_shared(projection: Path, target: Path, guard: InputGuard) -> bool:
    """Return whether the .prj file exists, and belongs to a dataset other than `target`."""
    target_suffix = target.suffix.lower().replace(".csv", ".csvt")
    datasets = (
        target.with_suffix(suffix) for suffix in _PRJ_DATASET_SUFFIXES if suffix != target_suffix
    )
    return projection.exists() and bool(
        guard.find_input(projection) or any(map(Path.exists, datasets))
    )


def _is_same_crs(first_prj: Path, second_prj: Path) -> bool:
    """Return whether two .prj files define one CRS, or neither defines any."""
    first, second = _read_crs(first_prj), _read_crs(second_prj)
    if first is None or second is None:
        return first is second
    return bool(first.IsSame(second, ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]))


def _read_crs(projection: Path) -> osr.SpatialReference | None:
    crs = osr.SpatialReference()
    with suppress(RuntimeError), collect_gdal_errors():
        if crs.ImportFromWkt(projection.read_text("utf-8", "replace")) == 0:
            return crs
    return None


def _list_raster_files(path: Path) -> list[Path]:
    """Return the files that GDAL reads for the raster at `path`; none if it is not a raster."""
    with suppress(RuntimeError):
        if dataset := gdal.OpenEx(str(path), gdal.OF_RASTER):
            return list(map(Path, dataset.GetFileList() or []))
    return []


def _get_default_layer_names(target: Path) -> set[str]:
    return {target.stem.lower(), target.name.partition(".")[0].lower()}


def _list_layers(target: Path) -> list[str]:
    suffix = target.suffix.lower()
    if not target.is_file() or target.stat().st_size < _MIN_CONTAINER_BYTES:
        return []
    if suffix in DATABASE_SUFFIXES:
        # GDAL's layer list omits rasters and unregistered tables.
        return list(list_tables(target))
    if suffix not in _WORKBOOK_SUFFIXES:
        return []
    with suppress(RuntimeError):
        if workbook := gdal.OpenEx(str(target), gdal.OF_VECTOR):
            layers = map(workbook.GetLayer, range(workbook.GetLayerCount()))
            return [layer.GetName() for layer in layers]
    raise ThematicaError(
        f"'{target.name}' cannot be opened to check for other sheets; delete it, or choose "
        "another file."
    )


def _find_raster_style(target: Path) -> Path | None:
    """Return the style that QGIS would give a raster at `target`, ignoring a vector style."""
    style = target.with_suffix(".qml")
    return style if style.is_file() and b"<rasterrenderer" in style.read_bytes() else None
