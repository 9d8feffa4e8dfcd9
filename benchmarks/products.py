"""A full-size Sentinel-2 L2A product to reflectance and to a map, beside plain GDAL and numpy."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr, osr
from scipy.ndimage import zoom

from .blocks import list_windows
from .command import measure_command, measure_idle, run_classifier, run_command
from .paths import create_scratch_directory, get_cached_file

_SIDE, _TILE_SIZE, _LEFT, _TOP = 10_980, 1024, 399_960, 5_400_000
_RESOLUTIONS = {
    "B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10,
    "B8A": 20, "B09": 60, "B11": 20, "B12": 20, "SCL": 20,
}  # fmt: skip
_CLOUD_CODES = (0, 1, 3, 8, 9, 10)


def get_band_path(directory: Path, label: str) -> Path:
    return directory / "GRANULE/L2A/IMG_DATA" / f"T33UVP_{label}_{_RESOLUTIONS[label]}m.jp2"


def write_product(directory: Path) -> None:
    """Write lossless JPEG 2000 tiles, of about 7 bits a pixel as real ones are, with 15% cloud."""
    generator = np.random.default_rng(0)
    get_band_path(directory, "SCL").parent.mkdir(parents=True)
    for label, resolution in _RESOLUTIONS.items():
        side = _SIDE * 10 // resolution
        field = zoom(generator.random((61, 61), np.float32), side / 61, order=1)
        if label == "SCL":
            values = np.where(field > 0.7, np.uint8(9), np.uint8(4))
        else:
            values = (1200 + 2000 * field).astype(np.uint16)
            values += generator.integers(0, 100, values.shape, np.uint16)
        data_type = gdal.GDT_Byte if label == "SCL" else gdal.GDT_UInt16
        dataset = gdal.GetDriverByName("MEM").Create("", side, side, 1, data_type)
        dataset.WriteArray(values)
        dataset.SetGeoTransform((_LEFT, resolution, 0, _TOP, 0, -resolution))
        dataset.SetProjection("EPSG:32633")
        options = "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100"
        gdal.Translate(get_band_path(directory, label), dataset, options=options).Close()
    files = (get_band_path(Path(), label).with_suffix("") for label in _RESOLUTIONS)
    (directory / "MTD_MSIL2A.xml").write_text(
        "<Product><PRODUCT_URI>S2A_MSIL2A</PRODUCT_URI>"
        "<PRODUCT_START_TIME>2023-06-01</PRODUCT_START_TIME>"
        "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        + "".join(f"<IMAGE_FILE>{file.as_posix()}</IMAGE_FILE>" for file in files)
        + "".join(f'<BOA_ADD_OFFSET band_id="{i}">-1000</BOA_ADD_OFFSET>' for i in range(13))
        + "</Product>"
    )


def write_training(path: Path) -> None:
    """Write 40 squares of four classes, scattered over the whole product."""
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as dataset:
        layer = dataset.CreateLayer("areas", osr.SpatialReference(epsg=32633))
        layer.CreateField(ogr.FieldDefn("id", ogr.OFTInteger))
        for index, (x, y) in enumerate(np.random.default_rng(0).uniform(0, 10 * _SIDE, (40, 2))):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature["id"] = 1 + index % 4
            point = ogr.CreateGeometryFromWkt(f"POINT ({_LEFT + x} {_TOP - y})")
            feature.SetGeometry(point.Buffer(100, 1))
            layer.CreateFeature(feature)


def convert_with_gdal(directory: Path, output_path: str) -> None:
    """Stack the bands in a VRT, and scale and mask them with numpy, a tile at a time."""
    gdal.SetConfigOption("GDAL_NUM_THREADS", "ALL_CPUS")
    paths = [get_band_path(directory, label) for label in _RESOLUTIONS]
    stack = gdal.BuildVRT("", paths, separate=True, resolution="highest")
    with gdal.GetDriverByName("GTiff").Create(
        output_path, _SIDE, _SIDE, 12, gdal.GDT_Float32, ["TILED=YES", "INTERLEAVE=BAND"]
    ) as output:
        for window in list_windows(_SIDE, _TILE_SIZE, _TILE_SIZE):
            counts = stack.ReadAsArray(*window, buf_type=gdal.GDT_UInt16)
            counts, is_cloud = counts[:-1], np.isin(counts[-1], _CLOUD_CODES)
            values = counts * np.float32(1e-4) - np.float32(0.1)
            values[(counts == 0) | (counts == 65535) | is_cloud] = np.nan
            output.WriteArray(values, *window[:2])


def read_diagonal(path: Path) -> np.ndarray:
    with gdal.Open(path) as dataset:
        starts = range(0, _SIDE - 256, 900)
        return np.array([dataset.ReadAsArray(start, start, 256, 256) for start in starts])


def main() -> None:
    directory = get_cached_file("sentinel2.SAFE", write_product)
    archive = get_cached_file(
        "sentinel2.zip", lambda path: shutil.make_archive(str(path)[:-4], "zip", directory)
    )
    training = get_cached_file("sentinel2-areas.gpkg", write_training)
    usages, samples = {}, []
    with create_scratch_directory() as scratch:
        output = Path(scratch, "output.tif")
        for case, product in (("directory", directory), ("zip", archive)):
            parameters = {"PRODUCT": product, "OUTPUT": output}
            usages[f"`openproduct`, {case}"] = run_command("openproduct", [], parameters)
            samples.append(read_diagonal(output))
            output.unlink()
        command = [sys.executable, "-m", __spec__.name, str(directory), str(output)]
        baseline = usages["GDAL and numpy, directory"] = measure_command(command)
        if not all(np.allclose(read_diagonal(output), values, 0, 1e-6, True) for values in samples):
            sys.exit("openproduct and GDAL wrote different values")
        usages["`minimumdistance`, zip to map"] = run_classifier(
            "minimumdistance", [archive], training, {"OUTPUT": output}
        )
    print(
        f"{os.cpu_count()} cores, GDAL {gdal.__version__}. The zip has "
        f"{archive.stat().st_size / 1e6:.0f} MB. An idle `qgis_process` takes "
        f"{measure_idle().megabytes:.0f} MB.\n"
    )
    print(
        "| Case | Seconds | Processor seconds | To GDAL and numpy | Peak MB |\n"
        + "| --- " * 5
        + "|"
    )
    for case, usage in usages.items():
        ratio = usage.processor_seconds / baseline.processor_seconds
        print(
            f"| {case} | {usage.seconds:.0f} | {usage.processor_seconds:.0f} | {ratio:.2f}× "
            f"| {usage.megabytes:.0f} |"
        )


if __name__ == "__main__":
    gdal.UseExceptions()
    if sys.argv[1:]:
        convert_with_gdal(Path(sys.argv[1]), sys.argv[2])
    else:
        main()
