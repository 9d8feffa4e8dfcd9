import numpy as np
from osgeo import gdal

from thematica.core.feedback import Feedback
from thematica.core.kernels.subsampling import allocate_quotas
from thematica.core.model.serialization import load_model
from thematica.core.raster.blocks import BlockLoop
from thematica.core.raster.source import Raster
from thematica.core.samples.labeled_pixels import LabeledPixels
from thematica.core.samples.sampling import draw_samples
from thematica.core.vector.labels import LabelAttributes, LabeledGeometries

from ...support.engine import open_band_stack, read_labeled_geometries, run_training_job
from ...support.files import DEFAULT_GEOTRANSFORM, make_box_wkt, write_raster, write_vector


def test_quotas_keep_every_sample_of_small_classes():
    assert allocate_quotas(np.array([5, 1000, 40, 9000]), 245).tolist() == [5, 100, 40, 100]
    assert allocate_quotas(np.array([5, 10]), 245).tolist() == [5, 10]


def test_draw_samples_covers_features_independently_of_tiling(tmp_path):
    numbers = np.arange(400 * 400, dtype=np.int32).reshape(400, 400)
    raster = write_raster(tmp_path / "numbers.tif", numbers)
    shapes = [
        (make_box_wkt(0, 0, 300, 300), 1),
        (make_box_wkt(310, 0, 10, 10), 1),
        (make_box_wkt(0, 310, 400, 80), 2),
    ]
    layer = write_vector(tmp_path / "a.gpkg", [(wkt, {"class": code}) for wkt, code in shapes])
    fields = read_labeled_geometries(layer, "class")
    areas, draws = LabeledGeometries(LabelAttributes(**fields["labels"]), fields["shapes"]), []
    for thread_count, shape in ((1, (400, 400)), (3, (32, 50))):
        source = LabeledPixels(
            areas, BlockLoop(open_band_stack(raster), thread_count, shape=shape), Feedback()
        )
        draws.append(draw_samples(source, source.classes.class_indices, 2000, 0, Feedback()))
    (batch, weights), (second_batch, _) = draws
    assert np.array_equal(batch.pixel_indices, second_batch.pixel_indices) and np.array_equal(
        batch.values[0], batch.pixel_indices
    )
    assert np.bincount(batch.feature_indices).tolist() == [900, 100, 1000]
    np.testing.assert_allclose(np.bincount(batch.feature_indices // 2, weights), [90_100, 32_000])


def test_training_reads_only_the_blocks_with_features(tmp_path, monkeypatch):
    path, size = str(tmp_path / "huge.tif"), 200_000
    options = ["TILED=YES", "SPARSE_OK=YES", "BIGTIFF=YES"]
    dataset = gdal.GetDriverByName("GTiff").Create(path, size, size, 1, gdal.GDT_Byte, options)
    dataset.SetGeoTransform(DEFAULT_GEOTRANSFORM)
    for corner, value in ((0, 10), (size - 8, 90)):
        dataset.WriteArray(np.full((8, 8), value, np.uint8), corner, corner)
    del dataset
    shapes = [
        (make_box_wkt(0, 0, 8, 8), {"class": 1}),
        (make_box_wkt(size - 8, size - 8, 8, 8), {"class": 2}),
    ]
    read_window, sizes = Raster.read_window, []
    monkeypatch.setattr(
        Raster,
        "read_window",
        lambda *arguments: sizes.append(arguments[1].size) or read_window(*arguments),
    )

    layer, model = write_vector(tmp_path / "a.gpkg", shapes), tmp_path / "m.thm"
    run_training_job("minimumdistance", [path], layer, "class", {"OUTPUT_MODEL": model})
    assert load_model(str(model)).signatures.means.tolist() == [[10], [90]]
    assert sum(sizes) < 100_000
