"""Builds thematica.zip, and checks it against the rules of the QGIS plugin repository.

    python3 scripts/run.py python scripts/package.py

Without the publisher's details, the zip installs in QGIS but the repository would refuse it.
"""

from __future__ import annotations

import argparse
import configparser
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = (
    *("*.py", "metadata.txt", "LICENSE", "README.md", ".bandit"),
    *("algorithms/**/*.py", "core/**/*.py", "gui/**/*.py", "resources/**/[!.]*"),
)
_ADDRESS = (r"https?://[^\s/]+\S*", "a web address")
PUBLISHER = {
    "author": (r"[^/\r\n]+", "a name without a slash"),
    "email": (r"[^@\s]+@[^@\s]+\.[^@\s]+", "an e-mail address"),
    "repository": _ADDRESS,
    "tracker": _ADDRESS,
    "homepage": _ADDRESS,
}
_REQUIRED = ("name", "description", "about", "version", "qgisMinimumVersion", "icon")
_MAX_BYTES = 25_000_000
_BINARY_SUFFIXES = (".pyc", ".pyd", ".so", ".dll", ".dylib", ".exe", ".whl", ".jar")
# Linux, Windows and macOS programs.
_BINARY_STARTS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def build_zip(target: Path, publisher: Mapping[str, str]) -> None:
    files = {file for pattern in SHIPPED for file in ROOT.glob(pattern) if file.is_file()}
    # QGIS saves statistics beside the sample scene whenever it opens it.
    files -= set(ROOT.glob("resources/sample/*.aux.xml"))
    with zipfile.ZipFile(target, "w") as archive:
        for file in sorted(files):
            content = file.read_bytes()
            if file == ROOT / "metadata.txt":
                lines = (f"{key}={value.replace('%', '%%')}\n" for key, value in publisher.items())
                content += "".join(lines).encode()
            # With no dates, the same source gives the same bytes.
            entry = zipfile.ZipInfo(f"thematica/{file.relative_to(ROOT).as_posix()}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def find_violations(path: Path) -> Iterator[str]:
    """The repository's rules that the zip breaks, apart from Bandit's and the publisher's."""
    if path.stat().st_size > _MAX_BYTES:
        yield f"it is larger than {_MAX_BYTES:,} bytes"
    with zipfile.ZipFile(path) as archive:
        files = {name.removeprefix("thematica/"): archive.read(name) for name in archive.namelist()}
    for name, content in files.items():
        if name.endswith(_BINARY_SUFFIXES) or content.startswith(_BINARY_STARTS):
            yield f"{name} is a binary"
    metadata = configparser.ConfigParser()
    try:
        metadata.read_string(files.get("metadata.txt", b"").decode())
        general = dict(metadata.items("general"))
    except configparser.Error as error:
        yield f"metadata.txt cannot be read: {error}"
        return
    yield from (f"metadata.txt has no {key}" for key in _REQUIRED if not general.get(key.lower()))
    required_files = ("__init__.py", "LICENSE", general.get("icon", "icon"))
    yield from (f"it has no {name}" for name in required_files if name not in files)


def run_bandit(path: Path) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        shutil.unpack_archive(path, directory)
        # Bandit finds the zip's own .bandit, as it does in the repository.
        command = [sys.executable, "-m", "bandit", "--quiet", "--recursive", "thematica"]
        return subprocess.run(command, cwd=directory).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for key, (_, form) in PUBLISHER.items():
        parser.add_argument(f"--{key}", type=str.strip, help=form)
    parser.add_argument("--output", type=Path, default=ROOT / "thematica.zip")
    parser.add_argument("--check", action="store_true", help="check the rules, and keep no zip")
    arguments = parser.parse_args()
    publisher = {key: value for key in PUBLISHER if (value := getattr(arguments, key))}
    for key, value in publisher.items():
        if not re.fullmatch(PUBLISHER[key][0], value):
            parser.error(f"--{key} must be {PUBLISHER[key][1]}, not '{value}'")
    missing_options = ", ".join(f"--{key}" for key in PUBLISHER if key not in publisher)
    if publisher and missing_options:
        parser.error(f"the plugin repository also needs {missing_options}")
    if not arguments.output.parent.is_dir():
        parser.error(f"the folder '{arguments.output.parent}' does not exist")

    with tempfile.TemporaryDirectory() as directory:
        draft = Path(directory, "thematica.zip")
        build_zip(draft, publisher)
        if violations := list(find_violations(draft)):
            sys.exit(f"The plugin repository would refuse the zip: {'; '.join(violations)}.")
        if not run_bandit(draft):
            sys.exit("The plugin repository would refuse the zip, for Bandit's findings above.")
        if arguments.check:
            return
        shutil.move(draft, arguments.output)
    print(
        f"Wrote {arguments.output}."
        + (f" To publish it, add {missing_options}." if missing_options else "")
    )


if __name__ == "__main__":
    main()
