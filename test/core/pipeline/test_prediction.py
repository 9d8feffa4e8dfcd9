import numpy as np
import pytest
from osgeo import gdal

from thematica.core.feedback import Feedback
from thematica.core.model.block_predictor import ModelPredictor
from thematica.core.pipeline import prediction
from thematica.core.pipeline.arguments import MapPaths

from ...support.engine import open_band_stack, predict_image, train_scene_model
from ...support.files import read_raster, write_raster


@pytest.mark.parametrize(("method", "compression"), [("knn", "DEFLATE"), ("polynomial", None)])
def test_write_maps_compresses_only_compressible_probabilities(
    scene, monkeypatch, method, compression
):
    monkeypatch.setattr(prediction, "_MIN_COMPRESSION_PROBE_PIXELS", 0)
    model, shape = train_scene_model(scene, method), (len(scene.values), 150, 170)
    values = np.random.default_rng(0).uniform(scene.values.min(), scene.values.max(), shape)
    stack = open_band_stack(write_raster(scene.get_path("noise.tif"), values))
    paths = MapPaths(classes=scene.output, probabilities=scene.get_path("p.tif"))
    prediction.write_maps(
        ModelPredictor(model.predictor), stack, paths, thread_count=2, feedback=Feedback()
    )
    actual_compressions = [
        gdal.Open(path).GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE")
        for path in paths.to_dict().values()
    ]
    assert actual_compressions == ["DEFLATE", compression]
    expected = predict_image(model, values).probabilities.reshape(-1, *shape[1:])
    np.testing.assert_allclose(read_raster(scene.get_path("p.tif")), expected, atol=1e-6)
