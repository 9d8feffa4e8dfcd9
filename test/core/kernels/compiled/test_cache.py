import errno
import os

import pytest

numba = pytest.importorskip("numba")
jit = pytest.importorskip("thematica.core.kernels.compiled.jit")


def add_one(value):
    return value + 1


def count_cache_hits(value=2):
    """Call a new dispatcher, as a new process would."""
    kernel = jit.compile_kernel(add_one)
    assert kernel(value) == value + 1
    return sum(kernel.stats.cache_hits.values())


def clear_middle_bytes(content):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: b"garbage" * 100,
    "zeroed": clear_middle_bytes,
}


@pytest.fixture(autouse=True)
def populate_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert count_cache_hits() == 0


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_damaged_cache_file_is_recompiled_and_replaced(tmp_path, suffix, corruption):
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_cache_file_that_cannot_be_read_or_replaced_is_ignored(tmp_path, suffix):
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.unlink()
    path.mkdir()
    assert count_cache_hits() == 0


def test_full_disk_does_not_fail_the_kernel(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert count_cache_hits(2.5) == 0


def test_data_file_of_another_signature_is_recompiled(tmp_path):
    count_cache_hits(2.5)
    integer_path, float_path = sorted(tmp_path.rglob("*.nbc"))
    float_path.write_bytes(integer_path.read_bytes())
    assert count_cache_hits(2.5) == 0
