"""Series as users store them: their dates, bands, masks, footprints and units."""

import numpy as np
import pytest
from osgeo import gdal

from thematica.core.errors import ThematicaError

from ...support.files import DEFAULT_GEOTRANSFORM, write_raster
from ...support.series import format_day, run_series_job, write_scenes

DAYS = (4, 14, 44, 54)
DATES = [format_day(day) for day in DAYS]
# (dates, bands, height, width)
VALUES = np.random.default_rng(0).integers(500, 6000, (4, 2, 6, 8)).astype(np.int16)
MONTHLY_MEANS = np.concatenate([VALUES[:2].mean(axis=0), VALUES[2:].mean(axis=0)])


def write_files(directory, file_names, arrays, **keywords):
    for name in file_names:
        (directory / name).parent.mkdir(exist_ok=True)
    return [
        write_raster(directory / n, a, **keywords) for n, a in zip(file_names, arrays, strict=True)
    ]


def write_band_files(directory, pattern, band_names, dates=DATES, **keywords):
    names = [pattern.format(date=date, band=band) for date in dates for band in band_names]
    return write_files(directory, names, np.concatenate(VALUES), **keywords)


def write_netcdf(directory):
    dataset = gdal.GetDriverByName("netCDF").CreateMultiDimensional(str(directory / "cube.nc"))
    group, float_type = dataset.GetRootGroup(), gdal.ExtendedDataType.Create(gdal.GDT_Float64)
    axes = {"time": np.array(DAYS) * 24.0 - 2, "y": -np.arange(6.0), "x": np.arange(8.0)}
    dimensions = [group.CreateDimension(name, "", "", len(axis)) for name, axis in axes.items()]
    for dimension, (name, axis) in zip(dimensions, axes.items(), strict=True):
        array = group.CreateMDArray(name, [dimension], float_type)
        array.Write(axis)
        array.SetUnit("hours since 2023-1-1 12:00:00" if name == "time" else "m")
        array.CreateAttribute("axis", [], gdal.ExtendedDataType.CreateString()).Write(
            name[0].upper()
        )
    for index, name in enumerate(("red", "nir")):
        group.CreateMDArray(name, dimensions, float_type).Write(VALUES[:, index].astype(float))
    return [f'NETCDF:"{directory / "cube.nc"}":{name}' for name in ("red", "nir")]


def write_with_metadata(directory):
    paths = write_files(directory, [f"{name}.tif" for name in "abcd"], VALUES)
    for path, date in zip(paths, DATES, strict=True):
        gdal.Open(path, gdal.GA_Update).SetMetadataItem("SENSING_TIME", f"{date}T10:00:00Z")
    return paths


def write_cube(directory, names=()):
    return [write_raster(directory / "cube.tif", np.concatenate(VALUES), names=names)]


COMPACT_DATES = [date.replace("-", "") for date in DATES]
LAYOUTS = {
    "band files": lambda d: write_band_files(
        d, "T33TVM_{date}T1000_{band}.tif", ("B04", "B08"), COMPACT_DATES
    ),
    "polarizations": lambda d: write_band_files(d, "{band}_{date}.tif", ("vv", "vh")),
    "directories": lambda d: write_band_files(d, "{date}/{band}.tif", ("first", "second")),
    "day first": lambda d: write_band_files(
        d, "{band}_{date}.tif", "pq", [".".join(date.split("-")[::-1]) for date in DATES]
    ),
    "unrelated names": lambda d: write_files(
        d, [f"{n}_{x}.tif" for n, x in zip("abcd", DATES, strict=True)], VALUES
    ),
    "band names": lambda d: write_cube(
        d, [f"{x}_{b}" for x in COMPACT_DATES for b in ("B4", "B8")]
    ),
    "metadata": write_with_metadata,
    "netcdf": write_netcdf,
    "statistics of a band": lambda d: write_band_files(d, "B4_{band}_{date}.tif", ("mean", "std")),
    "percentiles": lambda d: write_band_files(d, "ndvi_{band}_{date}.tif", ("10pct", "90pct")),
    "equal descriptions": lambda d: write_band_files(
        d, "{band}_{date}.tif", ("vv", "vh"), names=["Sigma0"]
    ),
    "numbers with equal descriptions": lambda d: write_band_files(
        d, "{band}_{date}.tif", ("B04", "B08"), names=["reflectance"]
    ),
    "variable directories": lambda d: write_band_files(d, "{band}/{date}.tif", ("wet", "dry")),
}
UNDATED_LAYOUTS = {
    "scenes": lambda d: write_files(d, [f"{name}.tif" for name in "abcd"], VALUES),
    "band files": lambda d: write_band_files(d, "{date}_{band}.tif", ("vv", "vh"), "abcd"),
    "cube": write_cube,
    "numbered bands": lambda d: write_cube(d, [f"t{number}" for number in range(8)]),
    "variable cubes": lambda d: write_files(d, ["red.tif", "nir.tif"], VALUES.swapaxes(0, 1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_composites(layout, tmp_path):
    actual, names, _ = run_series_job(
        "composite", tmp_path, LAYOUTS[layout](tmp_path), PERIOD="month"
    )
    assert np.array_equal(actual, MONTHLY_MEANS)
    assert [name[-10:] for name in names] == ["2023-01-15"] * 2 + ["2023-02-15"] * 2


@pytest.mark.parametrize("layout", UNDATED_LAYOUTS)
def test_undated_imagery_needs_typed_dates(layout, tmp_path):
    paths = UNDATED_LAYOUTS[layout](tmp_path)
    with pytest.raises(ThematicaError, match=r"No date was found .* set DATES"):
        run_series_job("composite", tmp_path, paths)
    with pytest.raises(ThematicaError, match="DATES has 3 dates"):
        run_series_job("composite", tmp_path, paths, DATES=" ".join(DATES[:3]))
    actual = run_series_job("composite", tmp_path, paths, PERIOD="month", DATES=" ".join(DATES))[0]
    assert np.array_equal(actual, MONTHLY_MEANS)


def test_ambiguous_dates_are_refused_until_they_are_typed(tmp_path):
    names = ["01-01-2023", "02-01-2023", "01-02-2023", "02-02-2023"]
    paths = write_files(tmp_path, [f"s_{name}.tif" for name in names], VALUES)
    masks = write_files(
        tmp_path, [f"cloud_{name}.tif" for name in names], np.zeros((4, 6, 8), np.uint8)
    )
    with pytest.raises(ThematicaError, match="'s_02-01-2023' is ambiguous"):
        run_series_job("composite", tmp_path, paths)
    actual = run_series_job(
        "composite", tmp_path, paths, masks, PERIOD="month", DATES=",".join(DATES)
    )
    assert np.array_equal(actual[0], MONTHLY_MEANS)


@pytest.mark.parametrize(
    "names",
    [("2003.05 nm", "2010.11 nm"), ("0.419580 Micrometers", "0.429410 Micrometers")],
)
def test_wavelengths_in_band_names_are_not_dates_or_scene_identifiers(names, tmp_path):
    paths = write_cube(tmp_path, [f"{name} {date}" for date in DATES for name in names])
    actual, actual_names, _ = run_series_job("composite", tmp_path, paths)
    assert np.array_equal(actual, np.median(VALUES, axis=0))
    assert actual_names == list(names)


@pytest.mark.parametrize("names", [("value", "value"), ("ndvi_10pct", "ndvi_50pct")])
def test_similarly_named_bands_of_one_scene_are_not_merged(names, tmp_path):
    actual = run_series_job("composite", tmp_path, write_scenes(tmp_path, VALUES, DAYS, names))[0]
    assert np.array_equal(actual, np.median(VALUES, axis=0))


def test_masks_are_not_paired_by_position_if_some_match_the_typed_dates(tmp_path):
    paths = UNDATED_LAYOUTS["scenes"](tmp_path)
    masks = write_scenes(tmp_path, np.zeros((4, 6, 8), np.uint8), DAYS[::-1], prefix="cloud")
    with pytest.raises(ThematicaError, match="no mask for a scene of 2023-01-01"):
        run_series_job(
            "composite", tmp_path, paths, masks, DATES=" ".join(["2023-01-01", *DATES[1:]])
        )


def test_seasons_start_in_december(tmp_path):
    paths = write_scenes(tmp_path, VALUES, (-32, -31, 58, 59), ("a", "b"))
    actual, names, counts = run_series_job("composite", tmp_path, paths, PERIOD="season")
    assert names[::2] == ["a 2022-10-15", "a 2023-01-15", "a 2023-04-15"]
    assert np.array_equal(actual[2:4], VALUES[1:3].mean(axis=0))
    assert counts[:, 0, 0].tolist() == [1, 2, 1]
    actual = run_series_job("composite", tmp_path, paths, START="2022-12-01", END="28 Feb 2023")[0]
    assert np.array_equal(actual, VALUES[1:3].mean(axis=0))


def test_scenes_of_one_day_are_merged_each_with_its_own_mask(tmp_path):
    times = ["2023-05-01T100409", "2023-05-01T101125"]
    paths = write_files(tmp_path, [f"ndvi_{time}.tif" for time in times], VALUES[:2, 0])
    clouds = np.zeros((2, 6, 8), np.uint8)
    clouds[0, :2] = clouds[1, 1:3] = 1
    masks = write_files(tmp_path, [f"cloud_{time}.tif" for time in times], clouds)
    actual, _, counts = run_series_job("composite", tmp_path, paths, masks[::-1])
    expected = np.ma.array(VALUES[:2, 0], mask=clouds).mean(axis=0).filled(np.nan)
    np.testing.assert_array_equal(actual[0], expected)
    assert counts[0, :, 0].tolist() == [1, 0, 1, 1, 1, 1]


def test_output_covers_scenes_of_other_footprints_and_crs(tmp_path):
    west, size, _, north, *_ = DEFAULT_GEOTRANSFORM
    paths = [
        write_raster(
            tmp_path / "east_2023-05-01.tif", VALUES[0], (west + 60, size, 0, north, 0, -size)
        ),
        write_raster(tmp_path / "west_2023-05-01.tif", VALUES[1]),
        # The southern zone's coordinates of the same meridian differ only by the false northing.
        write_raster(
            tmp_path / "south_2023-05-11.tif",
            VALUES[2],
            (west, size, 0, north + 1e7 - 60, 0, -size),
            32733,
        ),
    ]
    expected = np.full((2, 12, 14), np.nan)
    expected[:, :6, 6:], expected[:, :6, :8], expected[:, 6:, :8] = VALUES[:3]
    expected[:, :6, 6:8] = (VALUES[0, :, :, :2] + VALUES[1, :, :, 6:]) / 2
    np.testing.assert_array_equal(run_series_job("composite", tmp_path, paths)[0], expected)
    assert gdal.Open(str(tmp_path / "OUTPUT.tif")).GetGeoTransform() == DEFAULT_GEOTRANSFORM
    actual = run_series_job("composite", tmp_path, paths, grid=paths[1:2])[0]
    np.testing.assert_array_equal(actual, expected[:, :6, :8])


@pytest.mark.parametrize("layout", ["stacked", "input", "cube", "undated", "typed rule"])
def test_each_mask_applies_only_to_its_own_date(layout, tmp_path):
    codes = np.full((4, 1, 6, 8), 4, np.int16)
    for index in range(4):
        codes[index, 0, index] = 9
    paths, masks, settings = write_scenes(tmp_path, VALUES, DAYS, ("B4", "B8")), [], {}
    if layout == "stacked":
        paths = write_scenes(tmp_path, np.hstack([VALUES, codes]), DAYS, ("B4", "B8", "SCL"))
    elif layout == "input":
        paths += write_scenes(tmp_path, codes, DAYS, prefix="SCL")
    elif layout == "cube":
        masks = [write_raster(tmp_path / "scl.tif", codes[::-1, 0], names=DATES[::-1])]
    elif layout == "undated":
        masks = write_files(tmp_path, [f"{name}_SCL.tif" for name in "dcba"], codes)
    else:
        masks, settings = write_scenes(tmp_path, codes, DAYS, prefix="m"), {"QUALITY_VALUES": "8-9"}
    expected = np.nanmedian(np.where(codes == 9, np.nan, VALUES), axis=0)
    assert np.array_equal(
        run_series_job("composite", tmp_path, paths, masks, **settings)[0], expected
    )


def test_buffer_widens_a_mask_and_its_outside_is_a_gap(tmp_path):
    clouds = np.zeros((1, 1, 6, 7), np.uint8)
    clouds[..., 2, 2] = 1
    paths = write_scenes(tmp_path, VALUES[:1], DAYS[:1])
    masks = write_scenes(tmp_path, clouds, DAYS[:1], prefix="cloud")
    expected = np.ones((6, 8))
    expected[1:4, 1:4] = expected[:, 7] = 0
    assert np.array_equal(
        run_series_job("composite", tmp_path, paths, masks, BUFFER=1)[2][0], expected
    )


@pytest.mark.parametrize(
    ("prefix", "mask_count", "code", "message"),
    [
        ("cloud", 3, 0, "no mask for a scene of 2023-02-24"),
        ("layer", 4, 0, "does not tell what kind"),
        ("cloud", 4, 37, "holds the value 37"),
        ("cloud", 4, 1, "No pixel has enough clear dates"),
    ],
)
def test_unusable_masks_are_refused(prefix, mask_count, code, message, tmp_path):
    masks = write_scenes(tmp_path, np.full((4, 6, 8), code, np.uint8), DAYS, prefix=prefix)
    with pytest.raises(ThematicaError, match=message):
        run_series_job(
            "composite", tmp_path, write_scenes(tmp_path, VALUES, DAYS), masks[:mask_count]
        )


def test_landsat_sensors_are_matched_by_role(tmp_path):
    names = [f"LC08_L2SP_047027_20230105_20230313_02_T1_SR_B{number}.TIF" for number in (1, 4, 5)]
    names += [f"LE07_L2SP_047027_20230113_20230313_02_T1_SR_B{number}.TIF" for number in (4, 3)]
    counts = VALUES.astype(np.uint16) + 8000
    paths = write_files(tmp_path, names, [counts[3, 0], *counts[0], *counts[1, ::-1]])
    actual, names, _ = run_series_job("composite", tmp_path, paths)
    assert names == ["red", "nir"]
    assert np.array_equal(actual, counts[:2].mean(axis=0))


def test_declared_offsets_are_converted_and_unrelated_units_are_refused(tmp_path):
    paths = write_scenes(tmp_path, [VALUES[0], VALUES[1] + 1000], DAYS[:2], ("B4", "B8"))
    for path, offset in zip(paths, ("0", "-1000"), strict=True):
        gdal.Open(path, gdal.GA_Update).SetMetadataItem("BOA_ADD_OFFSET", offset)
    np.testing.assert_allclose(run_series_job("composite", tmp_path, paths)[0], MONTHLY_MEANS[:2])
    paths = write_scenes(tmp_path, [VALUES[0], VALUES[1] / 1e4], DAYS[:2], ("a", "b"))
    with pytest.raises(ThematicaError, match="differ in their units: 'a' reaches"):
        run_series_job("composite", tmp_path, paths)


def test_indices_are_computed_date_by_date(tmp_path):
    paths = write_scenes(tmp_path, VALUES, DAYS, ("red", "nir"))
    clouds = (VALUES[:, 0] % 5 == 0).astype(np.uint8)
    masks = write_scenes(tmp_path, clouds, DAYS, prefix="cloud")
    red, nir = VALUES.swapaxes(0, 1)
    ndvi = (nir - red) / (nir + red)
    actual, names, _ = run_series_job("indices", tmp_path, paths[::-1], masks, INDICES="ndvi, sr")
    np.testing.assert_allclose(actual[::2], np.where(clouds, np.nan, ndvi), rtol=1e-6)
    assert names[:3] == ["NDVI 2023-01-05", "SR 2023-01-05", "NDVI 2023-01-15"]
    # Numbers beyond one date's bands count through the whole stack.
    actual = run_series_job("indices", tmp_path, paths, RED="3", NIR="4")[0]
    np.testing.assert_allclose(actual, ndvi[1:2], rtol=1e-6)
