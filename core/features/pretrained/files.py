"""An encoder's files: locating them offline, identifying them, and downloading them."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...archive import get_json_entry, require_valid
from ...errors import ThematicaError, format_list
from ...feedback import Feedback
from ...runtime.dependencies import format_install_hint, require_packages

DEFAULT_ENCODER = "facebook/dinov2-small"
DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
DEFAULT_CHECKSUM = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
REQUIRED_PACKAGES = ("transformers", "torch")
# Architectures whose output ends with one token for each patch, at any image size.
MODEL_TYPES = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit")
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
PREPROCESSOR_FILE = "preprocessor_config.json"
_HUB_NAME = re.compile(r"(?!.*(--|\.\.|\.git$))\w[\w.-]{0,94}\w/\w[\w.-]{0,94}\w", re.ASCII)


@dataclass(frozen=True)
class EncoderIdentity:
    """The encoder that fitted features need.

    Attributes:
        name: A model hub name, or the absolute path of a directory.
        revision: The hub's commit hash. It is empty for a directory.
        checksum: The SHA-256 of the weights file.
    """

    name: str
    revision: str
    checksum: str

    @classmethod
    def from_json(cls, document: Any) -> EncoderIdentity:
        """Invert `to_json`. Raises ValueError for an invalid entry."""
        name, revision, checksum = (
            get_json_entry(document, key, str) for key in ("name", "revision", "sha256")
        )
        require_valid(0 < len(name) <= 4096 and name.isprintable(), "encoder name")
        is_hub_entry = _HUB_NAME.fullmatch(name) and re.fullmatch("[0-9a-f]{40}", revision)
        require_valid(not revision or bool(is_hub_entry), "encoder revision")
        require_valid(bool(re.fullmatch("[0-9a-f]{64}", checksum)), "encoder checksum")
        return cls(name, revision, checksum)

    def to_json(self) -> dict[str, str]:
        return {"name": self.name, "revision": self.revision, "sha256": self.checksum}


@dataclass(frozen=True)
class EncoderFiles:
    """A local directory that holds the encoder `identity`."""

    directory: Path
    identity: EncoderIdentity


def is_encoder_available(name: str | None = None) -> bool:
    """Return whether the packages and the files of encoder `name` are there, without loading."""
    if not all(map(find_spec, REQUIRED_PACKAGES)):
        return False
    directory = _find_directory(_normalize_name(name))
    return directory is not None and not _list_missing_files(directory)


def locate_encoder(name: str | None = None) -> EncoderFiles:
    """Return the files of a directory or of a downloaded hub name; None is the default encoder."""
    require_packages(REQUIRED_PACKAGES, "A pretrained encoder", "run")
    name = _normalize_name(name)
    directory = _find_directory(name)
    if directory is None:
        _require_hub_name(name)
        setting = "" if name == DEFAULT_ENCODER else f" and ENCODER set to {name}"
        raise ThematicaError(
            f"The encoder '{name}' is not on this computer; {format_install_hint('transformers')}"
            f"{setting}, or set ENCODER to a directory that holds it."
        )
    if missing_files := _list_missing_files(directory):
        raise ThematicaError(
            f"The encoder directory '{directory}' has no {' and no '.join(missing_files)}; "
            "weights must be a single safetensors file."
        )
    read_config(directory / CONFIG_FILE)
    checksum = _compute_checksum(directory / WEIGHTS_FILE)
    if _expand_path(name).is_dir():
        return EncoderFiles(directory, EncoderIdentity(str(directory), "", checksum))
    if name == DEFAULT_ENCODER and checksum != DEFAULT_CHECKSUM:
        raise ThematicaError(
            f"The weights of '{name}' in '{directory}' are damaged; "
            f"{format_install_hint('transformers')}."
        )
    return EncoderFiles(directory, EncoderIdentity(name, directory.name, checksum))


def locate_matching_encoder(identity: EncoderIdentity, name: str | None = None) -> EncoderFiles:
    """Return files with the weights of `identity`: at `name` if given, or else where recorded."""
    required = f"the encoder '{identity.name}' (SHA-256 {identity.checksum[:12]})"
    if name:
        files = locate_encoder(name)
        if files.identity.checksum != identity.checksum:
            raise ThematicaError(
                f"The features were fitted with {required}, but ENCODER '{name}' has other "
                f"weights (SHA-256 {files.identity.checksum[:12]})."
            )
        return files
    require_packages(REQUIRED_PACKAGES, "A pretrained encoder", "run")
    is_default = identity.checksum == DEFAULT_CHECKSUM
    directories = [_find_snapshot(DEFAULT_ENCODER, DEFAULT_REVISION)] if is_default else []
    if identity.revision:
        directories.append(_find_snapshot(identity.name, identity.revision))
    # The name comes from a file, and on Windows, opening a UNC path connects to its host.
    elif re.match(r"/\w|[A-Za-z]:", identity.name):
        directories.append(Path(identity.name))
    for directory in filter(None, directories):
        is_complete = not _list_missing_files(directory)
        if is_complete and _compute_checksum(directory / WEIGHTS_FILE) == identity.checksum:
            return EncoderFiles(directory, identity)
    hint = f", or {format_install_hint('transformers')}" if is_default or identity.revision else ""
    setting = " and ENCODER set to that name" if hint and not is_default else ""
    raise ThematicaError(
        f"The features were fitted with {required}, whose weights are not on this computer; "
        f"set ENCODER to a directory that holds them{hint}{setting}."
    )


def download_encoder(name: str | None, feedback: Feedback) -> EncoderFiles:
    """Download encoder `name` into the hub's cache, unless it is already usable."""
    name = _normalize_name(name)
    try:
        return locate_encoder(name)
    except ThematicaError:
        if _expand_path(name).is_dir() or not all(map(find_spec, REQUIRED_PACKAGES)):
            raise
    _require_hub_name(name)
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    revision = _get_revision(name)
    feedback.log_info(f"Downloading the encoder '{name}'.")

    def download_file(file_name: str, force: bool = False) -> Path:
        # Bandit recognizes only a literal revision. Another encoder than the default has none to
        # pin before its download; its commit and checksum are recorded with fitted features.
        path = hf_hub_download(name, file_name, revision=revision, force_download=force)  # nosec B615
        return Path(path)

    try:
        # The configuration shows whether the weights are worth downloading.
        read_config(download_file(CONFIG_FILE))
        try:
            download_file(PREPROCESSOR_FILE)
        except EntryNotFoundError as error:
            # Its subclass for a failed connection is also a FileNotFoundError.
            if isinstance(error, FileNotFoundError):
                raise
        # Cached weights are damaged, since they were not usable.
        download_file(WEIGHTS_FILE, force=_find_snapshot(name, revision) is not None)
    except ThematicaError:
        raise
    except Exception as error:  # The hub client and its HTTP library share no exception class.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise ThematicaError(
            f"Downloading the encoder '{name}' failed ({cause}); check its name and the "
            "connection, or copy its files into a directory and set ENCODER to that."
        ) from None
    return locate_encoder(name)


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the contents of one of an encoder's JSON files."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise ThematicaError(f"The encoder file '{path}' is not a JSON object.")
    return document


def read_config(path: Path) -> dict[str, Any]:
    """Return an encoder's configuration, if its architecture is supported."""
    config = read_json_object(path)
    if config.get("model_type") not in MODEL_TYPES:
        raise ThematicaError(
            f"The encoder's model_type is {config.get('model_type')!r} in '{path}'; "
            f"it must be one of {format_list(MODEL_TYPES)}."
        )
    return config


def _normalize_name(name: str | None) -> str:
    # Windows keeps the quotes of a pasted path.
    name = (name or "").strip(" \t\"'").removeprefix("https://huggingface.co/") or DEFAULT_ENCODER
    if Path(name).name in (CONFIG_FILE, WEIGHTS_FILE):
        name = str(Path(name).parent)
    is_default = name.rstrip("/").lower() == DEFAULT_ENCODER
    return DEFAULT_ENCODER if is_default else name


def _expand_path(name: str) -> Path:
    return (Path(name).expanduser() if name[:2] in ("~/", "~\\") else Path(name)).absolute()


def _require_hub_name(name: str) -> None:
    if not _HUB_NAME.fullmatch(name):
        raise ThematicaError(
            f"ENCODER must be an existing directory or a model hub name such as {DEFAULT_ENCODER}; "
            f"it is '{name}'."
        )


def _get_revision(name: str) -> str:
    return DEFAULT_REVISION if name == DEFAULT_ENCODER else "main"


def _find_directory(name: str) -> Path | None:
    if (directory := _expand_path(name)).is_dir():
        return directory
    return _find_snapshot(name, _get_revision(name)) if _HUB_NAME.fullmatch(name) else None


def _find_snapshot(name: str, revision: str) -> Path | None:
    """Return the directory of a hub model in the local cache. This makes no request."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, WEIGHTS_FILE, revision=revision)
    return Path(path).parent if isinstance(path, str) else None


def _list_missing_files(directory: Path) -> list[str]:
    return [name for name in (CONFIG_FILE, WEIGHTS_FILE) if not (directory / name).is_file()]


def _compute_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
