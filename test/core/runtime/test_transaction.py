"""Replacing files with rollback, with and without hard links."""

import os
from pathlib import Path

import pytest

from thematica.core.errors import ThematicaError
from thematica.core.runtime.transaction import FileTransaction

EARLIER_FILES = {"a": "old a", "b": "old b", "a.ovr": "overview", "a.qml": "style"}


@pytest.fixture(params=["links", "no links"])
def directory(tmp_path, request, monkeypatch):
    def refuse_link(*paths):
        raise PermissionError(1, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse_link)
    for name, text in EARLIER_FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "staging").mkdir()
    return tmp_path


def deliver_files(directory):
    with FileTransaction() as transaction:
        transaction.remove_file(directory / "a.ovr")
        transaction.rename_file(directory / "a.qml", directory / "spare.qml")
        for name in "abc":
            (directory / "staging" / name).write_text(f"new {name}")
            transaction.install_file(directory / "staging" / name, directory / name)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.name != "staging"}


def fail_renames(monkeypatch, is_failing):
    """Fail each rename for whose index `is_failing` is true."""
    replace, indices = Path.replace, iter(range(100))

    def replace_or_fail(source, target):
        if is_failing(next(indices)):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)


@pytest.mark.parametrize("failing_index", range(8))
def test_a_failed_rename_restores_every_file(directory, monkeypatch, failing_index):
    fail_renames(monkeypatch, lambda index: index == failing_index)
    try:
        deliver_files(directory)
        expected = {"a": "new a", "b": "new b", "c": "new c", "spare.qml": "style"}
        assert failing_index > 4
    except ThematicaError as error:
        assert "Access is denied" in str(error)
        expected = EARLIER_FILES
    assert read_files(directory) == expected


def test_a_failed_rollback_keeps_the_backups_and_names_them(directory, monkeypatch):
    fail_renames(monkeypatch, lambda index: index >= 4)
    with pytest.raises(ThematicaError, match="could not be restored") as caught:
        deliver_files(directory)
    (backups,) = directory.glob("thematica-backup-*")
    assert str(backups) in str(caught.value)
    assert (backups / "a").read_text() == "old a"


def test_two_outputs_cannot_be_one_file(directory):
    with pytest.raises(ThematicaError, match="Two outputs"), FileTransaction() as transaction:
        for _ in range(2):
            (directory / "staging" / "a").write_text("new")
            transaction.install_file(directory / "staging" / "a", directory / "a")
    assert read_files(directory) == EARLIER_FILES
