"""Small products laid out as their suppliers deliver them, each with its expected reflectance."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from thematica.core.operations.convert_product import convert_product
from thematica.core.options.products import OpenProductOptions

from .files import DEFAULT_GEOTRANSFORM, write_raster
from .scene import make_scene_image

SENTINEL2_RESOLUTIONS = {
    "B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10,
    "B8A": 20, "B09": 60, "B10": 60, "B11": 20, "B12": 20,
}  # fmt: skip
# Index in the generated scene (blue, green, red, near infrared) of each band's spectrum.
SENTINEL2_SPECTRA = (0, 0, 1, 2, 2, 3, 3, 3, 3, 3, 0, 2, 1)
CLOUD_ROWS, CLOUD_COLS = slice(12, 18), slice(6, 30)


class Download(NamedTuple):
    """`expected` maps each default band's label to its (48, 60) values, with NaN for nodata."""

    directory: Path
    metadata: Path
    expected: dict

    def make_archive(self, archive_format, *, has_top_directory=True):
        root = self.directory.parent if has_top_directory else self.directory
        base = self.directory.name if has_top_directory else "."
        return shutil.make_archive(str(self.directory), archive_format, root, base)


def read_bands(path):
    """Return a raster's arrays by band description."""
    dataset = gdal.Open(str(path))
    bands = map(dataset.GetRasterBand, range(1, dataset.RasterCount + 1))
    return {band.GetDescription(): band.ReadAsArray() for band in bands}


def convert_download(path, output_directory, **options):
    output_path = output_directory / "out.tif"
    convert_product(path, output_path=output_path, options=OpenProductOptions(**options))
    return read_bands(output_path)


def assert_bands_equal(actual, expected):
    assert list(actual) == list(expected)
    np.testing.assert_allclose(list(actual.values()), list(expected.values()), 1e-6, 1e-6)


def make_reflectance(spectra, seed=0):
    """Return (bands, 48, 60) reflectance in steps of 0.0001, with separate noise in each band."""
    bands = [make_scene_image(100 * seed + index)[band] for index, band in enumerate(spectra)]
    return np.array(bands) / 10_000


def make_cloud_mask():
    mask = np.zeros((48, 60), bool)
    mask[CLOUD_ROWS, CLOUD_COLS] = True
    return mask


def write_band(path, values, resolution=10, origin=DEFAULT_GEOTRANSFORM[::3], **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jp2":
        options |= {"driver": "JP2OpenJPEG", "options": ["REVERSIBLE=YES", "QUALITY=100"]}
    write_raster(path, values, (origin[0], resolution, 0, origin[1], 0, -resolution), **options)


def write_sentinel2_images(directory, image_files, *, added_counts, suffix=".jp2", **options):
    """Write each listed image, and return the expected 10 m reflectance without a cloud mask."""
    reflectance = dict(zip(SENTINEL2_RESOLUTIONS, make_reflectance(SENTINEL2_SPECTRA), strict=True))
    expected = {}
    for name in image_files:
        label, _, size = Path(name).name.split("_", 2)[2].partition("_")
        if label not in (*reflectance, "SCL"):
            continue
        resolution = int(size[:2]) if size else SENTINEL2_RESOLUTIONS[label]
        step = resolution // 10
        if label == "SCL":
            counts = np.where(make_cloud_mask(), 9, 4).astype("u1")[::step, ::step]
        else:
            values = reflectance[label][::step, ::step].copy()
            counts = np.rint(values * 10_000 + added_counts).astype("u2")
            counts[-1, -1], counts[-1, 0], values[-1, [0, -1]] = 0, 65535, np.nan
            if resolution == SENTINEL2_RESOLUTIONS[label]:
                expected[label] = values.repeat(step, 0).repeat(step, 1)
        write_band(directory / (name + suffix), counts, resolution, **options)
    return {label: expected[label] for label in SENTINEL2_RESOLUTIONS if label in expected}


def apply_cloud(expected):
    return {label: np.where(make_cloud_mask(), np.nan, band) for label, band in expected.items()}


def write_sentinel2(parent, *, level="L2A", baseline="05.09", date="2023-06-01"):
    time = date.replace("-", "") + "T100031"
    name = f"S2A_MSI{level}_{time}_N{baseline.replace('.', '')}_R122_T33UVP_{time}.SAFE"
    directory, granule = Path(parent, name), f"GRANULE/{level}_T33UVP_A041456_{time}"
    if level == "L2A":
        files = [
            f"{granule}/IMG_DATA/R{size}m/T33UVP_{time}_{label}_{size}m"
            for label, resolution in (SENTINEL2_RESOLUTIONS | {"SCL": 20}).items()
            for size in (10, 20, 60)
            if label != "B10" and (size == resolution or (size > resolution and label != "B08"))
        ]
    else:
        files = [f"{granule}/IMG_DATA/T33UVP_{time}_{label}" for label in SENTINEL2_RESOLUTIONS]
    has_offset = float(baseline) >= 4
    expected = write_sentinel2_images(directory, files, added_counts=1000 * has_offset)
    quality_directory = directory / granule / "QI_DATA"
    if level == "L1C" and has_offset:
        # Opaque cloud, cirrus and snow.
        classes = np.zeros((3, 8, 10), "u1")
        classes[0, 2, 1:3], classes[1, 2, 3:5], classes[2, 5] = 1, 1, 1
        write_band(quality_directory / "MSK_CLASSI_B00.jp2", classes, 60)
    elif level == "L1C":
        write_cloud_polygons(quality_directory)
    tags = ("BOA_QUANTIFICATION_VALUE", "BOA_ADD_OFFSET")
    scale_tag, offset_tag = tags if level == "L2A" else (tags[0][4:], "RADIO_ADD_OFFSET")
    offsets = (f'<{offset_tag} band_id="{index}">-1000</{offset_tag}>' for index in range(13))
    metadata = directory / f"MTD_MSI{level}.xml"
    metadata.write_text(
        f'<n1:User_Product xmlns:n1="urn:sentinel2"><PRODUCT_URI>{name}</PRODUCT_URI>'
        f"<PRODUCT_START_TIME>{date}T10:00:31.024Z</PRODUCT_START_TIME>"
        f"<PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE>"
        + "".join(f"<IMAGE_FILE>{file}</IMAGE_FILE>" for file in files)
        + f"<{scale_tag}>10000</{scale_tag}>{''.join(offsets) * has_offset}</n1:User_Product>"
    )
    return Download(directory, metadata, apply_cloud(expected))


def write_cloud_polygons(directory, origin=DEFAULT_GEOTRANSFORM[::3]):
    """Write `make_cloud_mask` as the GML of a Sentinel-2 L1C product from before 2022."""
    corners = ((60, 120), (300, 120), (300, 180), (60, 180), (60, 120))
    positions = " ".join(f"{origin[0] + x} {origin[1] - y}" for x, y in corners)
    directory.mkdir(exist_ok=True)
    (directory / "MSK_CLOUDS_B00.gml").write_text(
        '<Mask xmlns:gml="http://www.opengis.net/gml/3.2"><gml:Polygon><gml:exterior>'
        f'<gml:LinearRing><gml:posList srsDimension="2">{positions}</gml:posList></gml:LinearRing>'
        "</gml:exterior></gml:Polygon></Mask>"
    )


def write_landsat(parent, *, mission=8, level=2, date="2023-06-02", resolution=10):
    """Write a Collection 2 product. Its pixels are by default those of the generated scene."""
    is_oli = mission >= 8
    instrument = "OLI_TIRS" if is_oli else "ETM" if mission == 7 else "TM"
    processing = "L2SP" if level == 2 else "L1TP"
    name = f"L{'C' if is_oli else instrument[0]}0{mission}_{processing}_190026_"
    name += f"{date.replace('-', '')}_20230607_02_T1"
    numbers = (1, 2, 3, 4, 5, 6, 7) if is_oli else (1, 2, 3, 4, 5, 7)
    reflectance = make_reflectance((0, 0, 1, 2, 3, 2, 1)[not is_oli :], seed=mission)
    directory, prefix, expected = Path(parent, name), "SR_B" if level == 2 else "B", {}
    # The sine of the sun's elevation is 0.5.
    gain, bias, sine = (2.75e-5, -0.2, 1) if level == 2 else (2e-5, -0.1, 0.5)
    files = {"QUALITY_L1_PIXEL": "QA_PIXEL"}
    for number, values in zip(numbers, reflectance, strict=True):
        counts = np.rint((values * sine - bias) / gain).astype("u2")
        counts[-1, -number] = 0
        files[f"BAND_{number}"] = label = f"{prefix}{number}"
        write_band(directory / f"{name}_{label}.TIF", counts, resolution)
        expected[label] = np.where(counts, (counts * gain + bias) / sine, np.nan)
    thermal = "ST_B10" if is_oli else "ST_B6"
    if level == 2:
        files[f"BAND_{thermal}"] = thermal
        write_band(directory / f"{name}_{thermal}.TIF", np.full((48, 60), 44000, "u2"), resolution)
    quality = np.where(make_cloud_mask(), 22280, 21824).astype("u2")
    write_band(directory / f"{name}_QA_PIXEL.TIF", quality, resolution, nodata=1)

    def list_factors(*factors):
        return {
            f"REFLECTANCE_{term}_BAND_{number}": factor
            for term, factor in zip(("MULT", "ADD"), factors, strict=True)
            for number in numbers
        }

    groups = {
        "PRODUCT_CONTENTS": {"LANDSAT_PRODUCT_ID": f'"{name}"', "PROCESSING_LEVEL": processing}
        | {f"FILE_NAME_{key}": f'"{name}_{label}.TIF"' for key, label in files.items()},
        "IMAGE_ATTRIBUTES": {
            "SPACECRAFT_ID": f'"LANDSAT_{mission}"',
            "SENSOR_ID": f'"{instrument}"',
            "DATE_ACQUIRED": date,
            "SUN_ELEVATION": 30,
        },
    }
    if level == 2:
        groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"] = list_factors(gain, bias)
        groups["LEVEL2_SURFACE_TEMPERATURE_PARAMETERS"] = {
            f"TEMPERATURE_MULT_BAND_{thermal}": 0.00341802,
            f"TEMPERATURE_ADD_BAND_{thermal}": 149.0,
        }
    groups["LEVEL1_RADIOMETRIC_RESCALING"] = list_factors(2e-5, -0.1)
    lines = [
        f"{key} = {value}"
        for group, entries in groups.items()
        for key, value in (("GROUP", group), *entries.items(), ("END_GROUP", group))
    ]
    metadata = directory / f"{name}_MTL.txt"
    metadata.write_text("\n".join([*lines, "END\n"]))
    return Download(directory, metadata, apply_cloud(expected))


def write_hls(parent, *, instrument="S30", day=152):
    name, directory = f"HLS.{instrument}.T33UVP.2023{day}T100031.v2.0", Path(parent, "hls")
    labels = [f"B{number:02}" for number in (1, 2, 3, 4, 5, 6, 7, 9)]
    labels = labels if instrument == "L30" else list(SENTINEL2_RESOLUTIONS)
    expected = dict(zip(labels, make_reflectance(SENTINEL2_SPECTRA[: len(labels)]), strict=True))
    for label, values in expected.items():
        counts = np.rint(values * 10_000).astype("i2")
        counts[0, 0], values[0, 0] = -9999, np.nan
        # A declared scale must not be applied twice.
        write_band(directory / f"{name}.{label}.tif", counts, scale=1e-4 if label < "B04" else 1)
    # Shadow, in a scene of low aerosol.
    quality = np.where(make_cloud_mask(), 72, 64).astype("u1")
    write_band(directory / f"{name}.Fmask.tif", quality, nodata=255)
    (metadata := directory / f"{name}.cmr.xml").write_text("<Granule/>")
    return Download(directory, metadata, apply_cloud(expected))


def write_planetscope(parent, *, band_count=8, is_radiance=False):
    name, directory = "20230601_091530_42_24a1", Path(parent, "order")
    labels = ["coastal_blue", "blue", "green_i", "green", "yellow", "red", "red_edge", "nir"]
    labels = labels if band_count == 8 else labels[1::2]
    counts = np.rint(make_reflectance([0, 1, 2, 3] * (band_count // 4)) * 10_000).astype("u2")
    counts[:, 0, 0] = 0
    stem, variant = f"{directory}/PSScene/{name}_3B", "_8b" * (band_count == 8)
    write_band(Path(f"{stem}_AnalyticMS{'_SR' * (not is_radiance)}{variant}_clip.tif"), counts)
    usable_data = np.zeros((8, 48, 60), "u1")
    usable_data[0], usable_data[5] = ~make_cloud_mask(), make_cloud_mask()
    write_band(Path(f"{stem}_udm2_clip.tif"), usable_data)
    coefficients = 2e-5 * np.arange(1, band_count + 1)
    entries = (
        f"<ps:bandSpecificMetadata><ps:bandNumber>{number}</ps:bandNumber>"
        f"<ps:reflectanceCoefficient>{value}</ps:reflectanceCoefficient></ps:bandSpecificMetadata>"
        for number, value in enumerate(coefficients, start=1)
    )
    metadata = Path(f"{stem}_AnalyticMS{variant}_metadata_clip.xml")
    metadata.write_text(f'<ps:Scene xmlns:ps="urn:planet">{"".join(entries)}</ps:Scene>')
    values = np.where(counts, counts, np.nan) * (
        coefficients[:, None, None] if is_radiance else 1e-4
    )
    return Download(directory, metadata, apply_cloud(dict(zip(labels, values, strict=True))))


def write_enmap(parent, *, suffix="TIF"):
    name = "ENMAP01-____L2A-DT0000001867_20220724T104526Z_008_V010302_20230628T165614Z"
    directory = Path(parent, name)
    counts = np.rint(make_reflectance([0, 1, 2, 3, 3, 2]) * 10_000).astype("i2")
    counts[4], counts[:, 0, 0] = -32768, -32768
    driver = "GTiff" if suffix == "TIF" else "ENVI"
    write_band(directory / f"{name}-SPECTRAL_IMAGE.{suffix}", counts, driver=driver)
    for flag, columns in (("CLOUD", (6, 14)), ("CLOUDSHADOW", (14, 22)), ("CIRRUS", (22, 30))):
        mask = np.zeros((48, 60), "u1")
        mask[CLOUD_ROWS, slice(*columns)] = 1 + (flag == "CIRRUS")
        write_band(directory / f"{name}-QL_QUALITY_{flag}.TIF", mask)
    entries = (
        f'<bandID number="{index + 1}"><wavelengthCenterOfBand>{wavelength}'
        f"</wavelengthCenterOfBand><GainOfBand>0.0001</GainOfBand>"
        f"<OffsetOfBand>{index / 1000}</OffsetOfBand></bandID>"
        for index, wavelength in enumerate((482.4, 561.1, 660.2, 863.5, 1390.5, 1609.0))
    )
    metadata = directory / f"{name}-METADATA.XML"
    metadata.write_text(
        "<level_X><base><temporalCoverage><startTime>2022-07-24T10:45:26.1Z</startTime>"
        "</temporalCoverage></base><specific>"
        f"<bandCharacterisation>{''.join(entries)}</bandCharacterisation></specific></level_X>"
    )
    expected = {
        f"B{index + 1:03}": np.where(band == -32768, np.nan, band * 1e-4 + index / 1000)
        for index, band in enumerate(counts)
    }
    return Download(directory, metadata, apply_cloud(expected))


def write_alphaearth(parent):
    """Write a bottom-up tile, as Google's are."""
    codes = np.random.default_rng(0).integers(-127, 128, (64, 48, 60)).astype("i1")
    codes[:, 0, 0] = -128
    labels = [f"A{index:02}" for index in range(64)]
    path = Path(parent, "2024", "x8qqwcsisbgygl2ry-0000008192-0000000000.tiff")
    path.parent.mkdir()
    left, top = DEFAULT_GEOTRANSFORM[::3]
    write_raster(path, codes[:, ::-1], (left, 10, 0, top - 480, 0, 10), names=labels)
    values = np.where(codes == -128, np.nan, np.sign(codes) * (codes / 127.5) ** 2)
    return Download(path.parent, path, dict(zip(labels, values, strict=True)))
