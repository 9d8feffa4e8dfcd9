"""Where the real scenes are found and the generated ones are kept."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "resources" / "sample"
DATA = Path(os.environ.get("THEMATICA_TEST_DATA") or ROOT.parent / "shared" / "data")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thematica/benchmarks"


class MissingData(Exception):
    """A real scene is absent, so whatever is built on it is skipped."""


def find_public_file(name: str) -> Path:
    if not (DATA / name).exists():
        raise MissingData(f"{name} is not in THEMATICA_TEST_DATA ({DATA})")
    return DATA / name


def create_scratch_directory() -> tempfile.TemporaryDirectory[str]:
    """A temporary directory on the scenes' disk: the system's own may be held in memory."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=CACHE, prefix="scratch-")


def get_cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """The generated file `name`, which appears with its sidecars only once it is whole."""
    directory = CACHE / name
    if not directory.exists():
        print(f"Generating {name}", file=sys.stderr)
        with create_scratch_directory() as staging:
            partial = Path(staging, name)
            partial.mkdir()
            write(partial / name)
            partial.rename(directory)
        os.sync()  # Or the disk would still be busy during the first timing.
    return directory / name
