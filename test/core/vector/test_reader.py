"""Reading labeled geometries from files, without QGIS."""

from pathlib import Path

import pytest
from osgeo import ogr

from thematica.core.errors import ThematicaError
from thematica.core.vector.reader import read_labeled_geometries, read_mask_geometries

from ...support.files import UTM_EPSG, create_spatial_reference, write_vector
from ...support.scene import make_training_features

CRS = create_spatial_reference(UTM_EPSG).ExportToWkt()


def get_envelope(shape):
    return ogr.CreateGeometryFromWkb(bytes.fromhex(shape)).GetEnvelope()


def test_geometries_are_reprojected_and_labeled(tmp_path):
    features = make_training_features(site=list("aaabbbccc"))
    path = Path(write_vector(tmp_path / "areas.shp", features, to_epsg=4326))
    geometries = read_labeled_geometries(path, class_field="CLASS", crs=CRS, group_field="site")
    assert geometries.labels.classes == [row["class"] for _, row in features]
    assert geometries.labels.groups == list("aaabbbccc")
    for shape, (wkt, _) in zip(geometries.shapes, features, strict=True):
        expected = ogr.CreateGeometryFromWkt(wkt).GetEnvelope()
        assert get_envelope(shape) == pytest.approx(expected, abs=1e-6)
    assert read_mask_geometries(path, crs=CRS) == geometries.shapes


def test_longitude_and_latitude_fields_are_projected(tmp_path):
    (tmp_path / "points.csv").write_text("lon,lat,class\n15,0,water\n")
    geometries = read_labeled_geometries(tmp_path / "points.csv", class_field="class", crs=CRS)
    assert get_envelope(geometries.shapes[0]) == pytest.approx((500_000, 500_000, 0, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("suffix", "class_field", "expected"),
    [
        ("", "cover", "class_field: 'areas' has no field 'cover'; it has fid, class"),
        ("|layername=other", "class", "TRAINING: .* cannot be opened"),
        ("|layer=areas", "class", "TRAINING: 'layer' in"),
        ("|subset=cover >", "class", "TRAINING: the subset 'cover >' is not valid"),
    ],
)
def test_invalid_source_is_named(scene, suffix, class_field, expected):
    with pytest.raises(ThematicaError, match=expected):
        read_labeled_geometries(scene.training + suffix, class_field=class_field, crs=CRS)


def test_truncated_file_is_refused(tmp_path):
    path = Path(write_vector(tmp_path / "areas.shp", make_training_features()))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ThematicaError, match="cannot be read after its first 6 features"):
        read_labeled_geometries(path, class_field="class", crs=CRS)
