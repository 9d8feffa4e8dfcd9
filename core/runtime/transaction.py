"""Replacing several files so that either all of them change or none does."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ..errors import ThematicaError, format_list


class FileTransaction:
    """A context manager that undoes its changes, in reverse order, if its block raises.

    Replaced files stay in a backup directory beside them until the block ends. That directory is
    not a staging directory, so it remains if the process is killed or the rollback fails.
    """

    def __init__(self) -> None:
        self._undo_steps: list[tuple[str, Callable[[], object]]] = []
        self._backup_directories: dict[Path, Path] = {}
        self._installed_paths: list[Path] = []

    def __enter__(self) -> FileTransaction:
        return self

    def __exit__(self, exc_type: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and (failed_names := self._roll_back()):
            directories = format_list(f"'{path}'" for path in self._backup_directories.values())
            raise ThematicaError(
                f"{error} The earlier {format_list(failed_names)} could not be restored."
                + f" Backups are in {directories}." * bool(directories)
            )
        for directory in self._backup_directories.values():
            shutil.rmtree(directory, ignore_errors=True)

    def install_file(self, staged: Path, target: Path) -> None:
        """Move `staged` to `target`, which must be on the same file system."""
        with _describe_failure(target):
            if target.exists() and any(map(target.samefile, self._installed_paths)):
                raise ThematicaError(f"Two outputs both write '{target}'; each needs its own name.")
            if backup := self._link_backup(target):
                staged.replace(target)
                self.add_undo_step(target.name, partial(backup.replace, target))
            else:
                self.remove_file(target)
                staged.replace(target)
                self.add_undo_step(target.name, target.unlink)
        self._installed_paths.append(target)

    def remove_file(self, path: Path) -> None:
        """Delete the file at `path`, if there is one."""
        with _describe_failure(path):
            if path.is_file() or path.is_symlink():
                self.rename_file(path, self.allocate_backup(path))

    def rename_file(self, source: Path, destination: Path) -> None:
        """Move `source` to `destination`, which must not exist."""
        with _describe_failure(source):
            source.replace(destination)
        self.add_undo_step(source.name, partial(destination.replace, source))

    def allocate_backup(self, path: Path) -> Path:
        """Return an unused path for a backup of `path`, which is deleted with the transaction."""
        if path.parent not in self._backup_directories:
            directory = path.with_name(f"thematica-backup-{secrets.token_hex(6)}")
            directory.mkdir()
            self._backup_directories[path.parent] = directory
        return self._backup_directories[path.parent] / path.name

    def add_undo_step(self, name: str, undo: Callable[[], object]) -> None:
        """Call `undo` on rollback. `name` is what it restores, for the message if it fails."""
        self._undo_steps.append((name, undo))

    def _link_backup(self, target: Path) -> Path | None:
        """Return a hard link to `target`, with which the file is never absent from its path."""
        # Windows cannot delete any link to an open file, and FAT has no links.
        if os.name == "posix" and target.is_file() and not target.is_symlink():
            backup = self.allocate_backup(target)
            with suppress(OSError):
                os.link(target, backup)
                return backup
        return None

    def _roll_back(self) -> list[str]:
        """Run every undo step, and return the names of those that failed."""
        failed_names = []
        for name, undo in reversed(self._undo_steps):
            try:
                undo()
            except (OSError, ThematicaError):
                failed_names.append(f"'{name}'")
        return failed_names


@contextmanager
def _describe_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ThematicaError(
            f"'{path}' could not be replaced ({error.strerror or error}); close any program that "
            "has it open, or choose another name."
        ) from None
