"""Temporary directories, so that an output appears complete or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import tempfile
from itertools import count
from pathlib import Path
from typing import TypeVar

from ..errors import ThematicaError
from ..vector.databases import DATABASE_SUFFIXES

_StagingT = TypeVar("_StagingT", bound="Staging")


class Staging:
    """A scratch directory, and a directory beside each output. All are deleted on exit."""

    def __init__(self, temporary_directory: str | None = None) -> None:
        """Create the scratch directory in `temporary_directory`, or else in the system's."""
        self.scratch_directory = Path(
            tempfile.mkdtemp(prefix="thematica-", dir=temporary_directory)
        )
        self.directories = [self.scratch_directory]
        self._file_counter = count()

    def __enter__(self: _StagingT) -> _StagingT:
        return self

    def __exit__(self, *exc_info: object) -> None:
        for directory in self.directories:
            shutil.rmtree(directory, ignore_errors=True)

    def allocate_scratch_path(self, suffix: str) -> Path:
        """Return an unused path in the scratch directory."""
        return self.scratch_directory / f"{next(self._file_counter)}{suffix}"

    def stage_output(self, target: Path) -> Path:
        """Check that `target` can be written, and return its staged path, on its file system.

        The directory is not created yet, since only a worker can remove it if QGIS is killed.
        """
        # Not mkdtemp: on Windows, files moved out of its directories stay private to their owner.
        directory = target.with_name(f".thematica-{secrets.token_hex(6)}")
        try:
            if target.exists():
                if not target.is_file():
                    raise ThematicaError(f"'{target}' cannot be written: it is not a file.")
                # Closing a database would release the locks that QGIS's layers hold on it.
                if target.suffix.lower() not in DATABASE_SUFFIXES or not os.access(target, os.W_OK):
                    target.open("r+b").close()
            directory.mkdir()
            directory.rmdir()
        except FileNotFoundError:
            raise ThematicaError(f"The folder '{target.parent}' does not exist.") from None
        except OSError as error:
            raise ThematicaError(f"'{target}' cannot be written: {error.strerror}.") from None
        self.directories.append(directory)
        return directory / target.name

    def create_directories(self) -> None:
        """Create the outputs' directories, for a job that runs in this process."""
        for directory in self.directories:
            directory.mkdir(exist_ok=True)
