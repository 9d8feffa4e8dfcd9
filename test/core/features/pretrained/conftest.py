import pytest

from ....support.encoder import save_tiny_encoder


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    pytest.importorskip("transformers")
    return save_tiny_encoder(tmp_path_factory.mktemp("Zoë's encoder"))
