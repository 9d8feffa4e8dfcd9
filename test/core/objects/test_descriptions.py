import numpy as np
import pytest
from osgeo import gdal, ogr
from scipy import ndimage
from skimage.measure import label, regionprops

from thematica.core import limits
from thematica.core.errors import ThematicaError
from thematica.core.jobs.run import run_job

from ...support.engine import burn_geometry
from ...support.files import DEFAULT_GEOTRANSFORM, write_raster
from ...support.objects import describe_objects


def make_noisy_map(seed, shape=(22, 27)):
    return np.random.default_rng(seed).choice(4, shape, p=(0.03, 0.68, 0.2, 0.09)).astype(np.uint8)


def rasterize_ids(rows, shape):
    target = gdal.GetDriverByName("MEM").Create("", *shape[::-1], 1, gdal.GDT_Int32)
    target.SetGeoTransform(DEFAULT_GEOTRANSFORM)
    for row in rows:
        burn_geometry(target, row["shape"], row["id"], ["MERGE_ALG=ADD"])
    return target.ReadAsArray()


@pytest.mark.parametrize(("seed", "strip_height"), [(0, 0), (1, 1), (2, 5), (3, 11)])
def test_descriptions_match_scikit_image_and_ogr(tmp_path, seed, strip_height):
    codes = make_noisy_map(seed)
    image = np.random.default_rng(seed).normal(1e6, 1, codes.shape)
    image[::3, ::2] = np.nan
    imagery = [write_raster(tmp_path / "image.tif", image, names=["Near IR"])]
    rows = describe_objects(
        write_raster(tmp_path / "map.tif", codes, nodata=0), strip_height, imagery
    )
    ids, components = rasterize_ids(rows, codes.shape), label(codes, connectivity=1)
    assert len(np.unique([ids.ravel(), components.ravel()], axis=1).T) == components.max() + 1
    assert len(rows) == components.max()
    padded = np.pad(ids, 1)
    holes = {row["id"]: ndimage.binary_fill_holes(padded == row["id"]) for row in rows}
    for row, region in zip(rows, regionprops(ids), strict=True):
        object_mask, shape = padded == row["id"], row["shape"]
        assert shape.IsValid() and {row["code"]} == set(codes[object_mask[1:-1, 1:-1]])
        assert row["pixels"] == object_mask.sum() and row["area_ha"] == pytest.approx(
            shape.Area() / 1e4
        )
        assert row["perimeter_m"] == pytest.approx(shape.Boundary().Length())
        assert row["holes"] == ndimage.label(~object_mask)[1] - 1
        major, minor = np.add(region.inertia_tensor_eigvals, 1 / 12)
        assert row["axis_ratio"] == pytest.approx((major / minor) ** 0.5, rel=1e-5)
        values = np.ma.masked_invalid(image[object_mask[1:-1, 1:-1]]).compressed()
        expected = (values.mean(), values.std()) if len(values) else (None, None)
        assert (row["mean_near_ir"], row["std_near_ir"]) == pytest.approx(expected, abs=0.02)

        neighbor_ids = np.hstack(
            [np.roll(padded, by, axis)[object_mask] for by in (1, -1) for axis in (0, 1)]
        )
        adjacent_ids, counts = np.unique(
            neighbor_ids[neighbor_ids != row["id"]], return_counts=True
        )
        fractions = dict(zip(adjacent_ids.tolist(), counts / counts.sum(), strict=True))
        assert row["edge_share"] == pytest.approx(fractions.pop(0, 0), abs=1e-5)
        actual_fractions = {
            int(k): float(v) for k, v in (entry.split(":") for entry in row["borders"].split())
        }
        assert actual_fractions == pytest.approx(fractions, rel=1e-3) and row["neighbours"] == len(
            fractions
        )
        enclosing = [
            k for k, filled in holes.items() if k != row["id"] and filled[object_mask].all()
        ]
        if row["inside"]:
            assert row["inside"] == min(enclosing, key=lambda k: holes[k].sum())
        elif enclosing:
            # What adjoins nodata is not known to be enclosed.
            regions = ndimage.label(padded != min(enclosing, key=lambda k: holes[k].sum()))[0]
            assert (padded[regions == regions[object_mask][0]] == 0).any()


def test_descriptions_do_not_depend_on_strips_threads_or_backend(tmp_path, force_backend):
    path = write_raster(
        tmp_path / "map.tif", make_noisy_map(5, (40, 40)).astype(np.int32) * -70_000
    )

    def convert_to_wkt(rows):
        return [row | {"shape": row["shape"].ExportToWkt()} for row in rows]

    expected = convert_to_wkt(describe_objects(path))
    force_backend("numba")
    assert convert_to_wkt(describe_objects(path, 3, thread_count=3)) == expected


@pytest.mark.parametrize(
    ("epsg", "transform"),
    [
        (4326, (10, 0.001, 0, 60, 0, -0.001)),
        (3857, (1e6, 30, 0, 8.4e6, 0, -30)),
        (2264, (2e6, 80, 30, 7e5, 60, -40)),
        (32633, (5e5, 10, 0, 5e6, 0, 20)),
    ],
)
def test_sizes_match_qgis_in_any_crs(tmp_path, qgis, epsg, transform):
    from qgis import core

    codes = np.pad(np.ones((30, 12), np.uint8), 3)
    (row,) = describe_objects(write_raster(tmp_path / "map.tif", codes, transform, epsg, nodata=0))
    distance_area, shape = (
        core.QgsDistanceArea(),
        core.QgsGeometry.fromWkt(row["shape"].ExportToWkt()),
    )
    crs = core.QgsCoordinateReferenceSystem.fromEpsgId(epsg)
    distance_area.setSourceCrs(crs, core.QgsCoordinateTransformContext())
    distance_area.setEllipsoid("EPSG:7030")
    assert row["area_ha"] == pytest.approx(distance_area.measureArea(shape) / 1e4, rel=2e-3)
    assert row["perimeter_m"] == pytest.approx(distance_area.measurePerimeter(shape), rel=2e-3)
    a, b, c = shape.asPolygon()[0][:3]
    short, long = sorted([distance_area.measureLine(a, b), distance_area.measureLine(b, c)])
    assert row["axis_ratio"] == pytest.approx(long / short, rel=2e-3)


def test_border_fractions_use_ground_lengths_in_a_geographic_crs(tmp_path):
    codes = np.array([[1, 2], [3, 3]], np.uint8)
    path = write_raster(tmp_path / "map.tif", codes, (10, 0.001, 0, 60, 0, -0.001), 4326)
    # At 60° a pixel is half as wide as it is high.
    fractions = [
        float(entry.partition(":")[2]) for entry in describe_objects(path)[0]["borders"].split()
    ]
    assert fractions == pytest.approx([1 / 3, 1 / 6], rel=5e-3)


def test_elongation_follows_bends_and_ignores_staircases(tmp_path):
    rows, cols = np.mgrid[:120, :240]
    radius = np.hypot(rows - 60, cols - 60)
    codes = 1 * (radius < 20) + 2 * ((abs(radius - 50) < 3) & (cols > 20))
    codes += 3 * ((abs(rows - cols + 120) < 6) & (abs(rows + cols - 240) < 80))
    path = write_raster(tmp_path / "map.tif", codes.astype(np.uint8), epsg=None, nodata=0)
    disc, arc, bar = sorted(describe_objects(path), key=lambda row: row["code"])
    assert disc["elongation"] == pytest.approx(1) and disc["compactness"] > 0.88
    assert arc["elongation"] == pytest.approx(250 / 6, rel=0.15) and arc["axis_ratio"] < 1.5
    assert bar["elongation"] == pytest.approx(160 / 11, rel=0.1)
    assert disc["area_ha"] is disc["length_m"] is None
    assert disc["shape"].GetGeometryType() == ogr.wkbPolygon


@pytest.mark.parametrize(
    ("limit", "noun"), [("MAX_OBJECTS", "objects"), ("MAX_OBJECT_VERTICES", "corners")]
)
def test_object_and_vertex_limits_are_enforced(tmp_path, monkeypatch, limit, noun):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(ThematicaError, match=f"limit of 20 {noun}"):
        describe_objects(write_raster(tmp_path / "map.tif", make_noisy_map(0)), 5)


def test_describe_job_writes_an_indexed_geopackage(tmp_path):
    path, output = (
        write_raster(tmp_path / "map.tif", make_noisy_map(1)),
        str(tmp_path / "lacs.gpkg"),
    )
    inputs = {"INPUT": {"raster": {"uri": path}}}
    run_job({"kind": "describe", "inputs": inputs, "settings": {}, "outputs": {"OUTPUT": output}})
    source, rows = ogr.Open(output), describe_objects(path)
    layer, box = source.GetLayerByName("lacs"), rows[30]["shape"].Buffer(1)
    assert len(layer) == len(rows) and layer.TestCapability(ogr.OLCFastSpatialFilter)
    layer.SetSpatialFilter(box)
    assert sorted((entry.items() | {"shape": 0} for entry in layer), key=lambda row: row["id"]) == [
        row | {"shape": 0} for row in rows if row["shape"].Intersects(box)
    ]
