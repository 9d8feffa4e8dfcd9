"""Locating, identifying and downloading encoders, with a local server as the model hub."""

import hashlib
import http.server
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from thematica.core.errors import ThematicaError
from thematica.core.features.pretrained import files
from thematica.core.features.pretrained.files import (
    is_encoder_available,
    locate_encoder,
    locate_matching_encoder,
)
from thematica.core.jobs.run import run_job

from ....support.encoder import save_tiny_encoder

COMMIT_HASH = "1" * 40


@pytest.fixture
def requested_paths(tmp_path, encoder, monkeypatch):
    """Serve the tiny encoder under every name but test/unknown, and return the paths requested."""
    from huggingface_hub import constants

    paths = []

    class HubHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            *_, revision, file_name = ["", *self.path.split("/")]
            path = Path(encoder, file_name)
            file_exists = path.is_file() and "test/unknown" not in self.path
            content = path.read_bytes() if file_exists else b""
            self.send_response(200 if file_exists else 404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT_HASH if revision == "main" else revision)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

    with http.server.HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield paths
        server.shutdown()


def run_packages_job(name, download):
    settings = {"ENCODER": name, "DOWNLOAD": download}
    job = {"kind": "packages", "inputs": {}, "settings": settings, "outputs": {}}
    return run_job(job).values["encoder"]


def test_only_the_installer_downloads(requested_paths, encoder):
    identity = replace(locate_encoder(encoder).identity, name="test/tiny", revision=COMMIT_HASH)
    assert not is_encoder_available("test/tiny") and not is_encoder_available()
    assert "with PRETRAINED on, or set ENCODER" in run_packages_job(None, False)["message"]
    with pytest.raises(ThematicaError, match="PRETRAINED on and ENCODER set to test/tiny"):
        locate_encoder("test/tiny")
    with pytest.raises(ThematicaError, match=r"'test/tiny' .* not on this computer"):
        locate_matching_encoder(identity)
    assert not requested_paths

    directory = run_packages_job("test/tiny", True)["folder"]
    requested_paths.clear()
    assert is_encoder_available("test/tiny") and locate_encoder("test/tiny").identity == identity
    assert str(locate_matching_encoder(identity).directory) == directory
    assert run_packages_job("test/tiny", True)["folder"] == directory and not requested_paths
    with pytest.raises(ThematicaError, match="Downloading the encoder 'test/unknown' failed"):
        run_packages_job("test/unknown", True)


def test_default_encoder_is_pinned_verified_and_repaired(requested_paths, encoder, monkeypatch):
    with pytest.raises(ThematicaError, match="are damaged"):
        run_packages_job(None, True)
    assert f"/facebook/dinov2-small/resolve/{files.DEFAULT_REVISION}/model.safetensors" in (
        requested_paths
    )
    identity = locate_encoder(encoder).identity
    monkeypatch.setattr(files, "DEFAULT_CHECKSUM", identity.checksum)
    weights_path = locate_encoder().directory / "model.safetensors"
    weights_path.write_bytes(b"truncated")
    assert run_packages_job(None, True)["folder"] == str(weights_path.parent)
    # Features fitted with a copy of the default encoder need no ENCODER where it is installed.
    moved = replace(identity, name="/no/such/directory")
    assert locate_matching_encoder(moved).directory == weights_path.parent


def test_moved_directory_file_exists_through_encoder_and_other_weights_are_refused(
    tmp_path, encoder
):
    identity = locate_encoder(save_tiny_encoder(tmp_path / "encoder")).identity
    other = save_tiny_encoder(tmp_path / "encoder", seed=1)
    with pytest.raises(ThematicaError, match="set ENCODER to a directory that holds them"):
        locate_matching_encoder(identity)
    with pytest.raises(ThematicaError, match="has other weights"):
        locate_matching_encoder(identity, other)
    for name in (encoder, f' "{encoder}/" ', f"{encoder}/model.safetensors"):
        assert locate_matching_encoder(identity, name).directory == Path(encoder)


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", b"version https://git-lfs", "cannot be loaded"),
        ("model.safetensors", b"\x02\0\0\0\0\0\0\0{}", "model.safetensors lacks"),
        ("config.json", b"[", "is not a JSON object"),
        ("config.json", b'{"model_type": "bert"}', "model_type is 'bert'"),
        ("config.json", b'{"model_type": "dinov2", "num_hidden_layers": 1}', "cannot be loaded"),
        ("preprocessor_config.json", b'{"image_std": [0, 0, 0]}', "not finite"),
    ],
)
def test_invalid_encoder_directory_is_reported(tmp_path, encoder, file_name, content, message):
    path = shutil.copytree(encoder, tmp_path / "encoder") / file_name
    path.write_bytes(content) if content else path.unlink()
    with pytest.raises(ThematicaError, match=message):
        run_packages_job(str(path.parent), True)


def test_availability_check_does_not_import_torch(encoder):
    script = (
        f"import sys, {files.__name__} as files; files.is_encoder_available();"
        "assert files.is_encoder_available(sys.argv[1]) and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, encoder], check=True)
